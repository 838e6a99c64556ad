"""Ray clusters of several nodes on this machine, whose cores, memory and GPUs are pretended."""

import time
from contextlib import contextmanager

import ray

GIB = 1 << 30


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive():
    return {node["NodeID"] for node in ray.nodes() if node["Alive"]}


def remove(cluster, node):
    """A node that is told to stop says so, and Ray need not wait for its heartbeats to fail."""
    cluster.remove_node(node)
    wait_for(lambda: node.node_id not in alive())


@contextmanager
def holding(node, **resources):
    """Keep a part of a node busy, as another job would."""
    group = ray.util.placement_group([resources], bundle_label_selector=[{"ray.io/node-id": node.node_id}])
    try:
        assert group.wait(60)
        yield
    finally:
        ray.util.remove_placement_group(group)
