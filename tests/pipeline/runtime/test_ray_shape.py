"""Planning and requests for made-up clusters, larger than any that a test could start."""

import numpy as np
import pytest

from infomlp.pipeline.options import TrainingResources
from infomlp.pipeline.runtime.placement import trains_on_ray
from infomlp.pipeline.runtime.ray_session import connected
from infomlp.pipeline.runtime.ray_shape import Amount, Node, Shape, main_nodes
from infomlp.pipeline.runtime.runner import Needs
from infomlp.storage.errors import InputError

GIB = 1 << 30


def cluster(*sizes):
    """Each node's cores, GiB and perhaps GPUs, with the head first. Ray gives 30% of memory to its object store."""
    nodes = []
    for number, (cores, gib, *gpus) in enumerate(sizes):
        store = int(0.3 * gib * GIB)
        total = Amount(cores, gib * GIB - store, *gpus)
        nodes.append(Node(id=str(number), total=total, free=total, object_store=store, is_head=number == 0))
    return nodes


def shape_of(nodes, gpu=False, given=None):
    smallest = min(node.size for node in main_nodes(nodes, gpu, given))
    return Shape.of(nodes, gpu, given, int(0.6 * smallest))


def at_once(request, node):
    return min(request.places([node]), request.per_node or np.inf)


@pytest.mark.parametrize(
    ("sizes", "cores", "gib", "machines"),
    [
        ([(1, 2), (32, 128), (32, 128)], 32, 128, 2),
        ([(0, 256), (8, 32)], 8, 32, 1),
        ([(16, 64), (16, 64), (16, 64)], 16, 64, 3),
        ([(1, 2), (8, 32), (8, 32), (8, 32), (32, 128)], 8, 32, 7),
        ([(1, 2), (2, 4), (64, 256)], 64, 256, 1),
        ([(1, 2)], 1, 2, 1),
    ],
)
def test_the_plan_suits_the_nodes_that_hold_most_of_the_cluster(sizes, cores, gib, machines):
    shape = shape_of(cluster(*sizes))
    assert (shape.machine.cores, shape.budget, shape.machines) == (cores, int(0.6 * gib * GIB), machines)


def test_gpu_workers_divide_the_node_that_has_the_gpus():
    nodes = cluster((16, 64), (16, 64, 2))
    request = shape_of(nodes, gpu=True).team_request(2, 1000 * GIB, nodes)
    assert (request.amount.cores, request.amount.gpus) == (8, 1)
    assert [request.places([node]) for node in nodes] == [0, 2]


@pytest.mark.parametrize("given", [None, 20 * GIB])
def test_cpu_workers_on_one_node_divide_its_cores_and_its_memory(given):
    nodes = cluster((1, 2), (16, 64))
    shape = shape_of(nodes, given=given)
    request = shape.team_request(4, 1000 * GIB, nodes)
    assert (request.amount.cores, request.least_memory, request.places(nodes)) == (4, shape.budget // 4, 4)


@pytest.mark.parametrize("seed", range(200))
def test_any_task_fits_a_node_and_no_node_runs_more_than_its_memory_holds(seed):
    rng = np.random.default_rng(seed)
    sizes = [(int(2 ** rng.integers(7)), int(2 ** rng.integers(1, 10))) for _ in range(rng.integers(1, 6))]
    nodes = cluster(*sizes)
    given = int(2 ** rng.integers(8)) * GIB if rng.random() < 0.5 else None
    shape = shape_of(nodes, given=given)
    slots = int(rng.integers(1, shape.machine.cores + 1))
    cores = int(rng.integers(1, shape.machine.cores // slots + 1))
    needs = Needs(cores=cores, memory=int(rng.uniform(0.01, 1) * shape.budget / slots), slots=slots)

    request = shape.request(needs, nodes)
    assert request.places(nodes) >= 1
    for node in request.allowed(nodes):
        count = at_once(request, node)
        assert count * needs.cores <= node.total.cores
        assert count * needs.memory <= min(given or 0.6 * node.size, node.size)
        if node.total == shape.machine:
            assert count == slots


@pytest.mark.parametrize(
    ("variables", "options", "on_ray"),
    [
        ({}, {}, False),
        ({}, {"workers": 2}, True),
        ({"RAY_JOB_CONFIG_JSON_ENV_VAR": "{}"}, {}, True),
        ({"RAY_JOB_CONFIG_JSON_ENV_VAR": "{}", "CUDA_VISIBLE_DEVICES": "0"}, {}, False),
        ({"RAY_JOB_CONFIG_JSON_ENV_VAR": "{}", "CUDA_VISIBLE_DEVICES": "0"}, {"ray": "auto"}, True),
    ],
)
def test_a_job_trains_on_ray_if_it_was_submitted_and_holds_no_gpu(variables, options, on_ray, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert trains_on_ray(TrainingResources(**options)) == on_ray


def test_a_ray_client_address_is_refused():
    with pytest.raises(InputError, match="ray job submit"):
        connected("ray://127.0.0.1:10001")
