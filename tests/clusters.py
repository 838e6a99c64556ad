"""Ray clusters on this machine, whose cores, memory and GPUs may be pretended."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import ray
from loopback import free_port

GIB = 1 << 30
RAY = str(Path(sys.executable).with_name("ray"))
CHECKOUT = Path(__file__).parent.parent


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(port, *command):
    process = subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_for(lambda: listens(port))
        yield
    finally:
        children = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        for child in psutil.wait_procs([psutil.Process(process.pid), *children], 5)[1]:
            child.kill()


@contextmanager
def ray_head(*options):
    """Yields its address, a function that submits a job from the checkout, and the address of its API."""
    port, dashboard = free_port(), free_port()
    ports = f"--port={port}", f"--dashboard-port={dashboard}", f"--dashboard-agent-listen-port={free_port()}"
    api = f"http://127.0.0.1:{dashboard}"

    def submit(*words):
        command = [RAY, "job", "submit", f"--address={api}", *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, cwd=CHECKOUT, timeout=200)

    with serving(dashboard, RAY, "start", "--head", "--block", "--node-ip-address=127.0.0.1", *ports, *options):
        yield f"127.0.0.1:{port}", submit, api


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
