"""Making traces and real runs, and printing what the replay says of them."""

import json
import multiprocessing
import os
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import cache
from pathlib import Path

import graphs
from caching import package_fingerprint
from records import print_table

from infomlp.pipeline import preprocess
from infomlp.pipeline.options import parse_size

from .recording import record
from .replay import ONE_HOST, Cluster, replay, seconds
from .trace import Trace

OBJECT_STORE_BYTES = 3 << 30
WARM_UP = "papers-500th"  # just large enough to use every kernel
WARM_UP_MACHINES = (1, 4, 8, 16, 32)  # one for each width of panel


@cache
def _compile_kernels():
    """Numba keeps them on disk, so that no trace has to."""
    for machines in WARM_UP_MACHINES:
        with tempfile.TemporaryDirectory(dir=graphs.WORK) as folder:
            preprocess(graphs.generated(WARM_UP), folder, machines=machines)


def _pinned(cores, function, *arguments):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    with tempfile.TemporaryDirectory(dir=graphs.WORK) as folder:
        preprocess(graphs.generated(WARM_UP), Path(folder, "warm-up"))
        return function(Path(folder, "store"), *arguments)


def _in_new_process(cores, function, *arguments):
    """Call `function(a path for a store, *arguments)` on so many cores, with the imports behind it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_pinned, cores, function, *arguments).result()


def _record(out, graph, machines, memory):
    return record(graphs.generated(graph), out, machines, memory)


def traced(graph, machines, memory):
    """A job is cut up for the machines that run it, so each number has a trace. It is kept until the code changes."""
    file = graphs.WORK / "traces" / f"{graph}-{machines}-{memory}-{package_fingerprint()}.json"
    if not file.exists():
        graphs.generated(graph)
        _compile_kernels()
        trace = _in_new_process(1, _record, graph, machines, memory)
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(asdict(trace)))
    return Trace.from_json(json.loads(file.read_text()))


def _run_on_ray(out, graph, workers, memory):
    from ray.cluster_utils import Cluster as RayCluster

    cluster = RayCluster()
    try:
        cluster.add_node(num_cpus=0, include_dashboard=False, object_store_memory=OBJECT_STORE_BYTES)
        for _ in range(workers):
            cluster.add_node(num_cpus=1, memory=parse_size(memory), object_store_memory=OBJECT_STORE_BYTES)
        started = time.perf_counter()
        preprocess(graphs.generated(graph), out, ray=cluster.address, memory=memory)
        return time.perf_counter() - started
    finally:
        cluster.shutdown()


def check(arguments):
    """The replay against real runs on Ray, with a core for each worker."""
    rows = []
    for workers in (1, 2):
        replayed = seconds(traced(arguments.graph, workers, arguments.memory), ONE_HOST)
        _in_new_process(workers, _run_on_ray, WARM_UP, workers, arguments.memory)  # Ray's arrays need other kernels
        real = _in_new_process(workers, _run_on_ray, arguments.graph, workers, arguments.memory)
        rows.append([workers, f"{real:.1f}", f"{replayed:.1f}", f"{replayed / real - 1:+.0%}"])
    print_table([f"Workers, {arguments.graph}", "real, s", "replayed, s", "error"], rows)


def simulate(arguments):
    """Speed-ups over the first number of machines, and where the time goes on the last."""
    cluster = Cluster.of_gigabits(arguments.gigabits)
    traces = [traced(arguments.graph, machines, arguments.memory) for machines in arguments.machines]
    times = [seconds(trace, cluster) for trace in traces]
    rows = [[trace.machines, f"{took:.1f}", f"{times[0] / took:.1f}x"] for trace, took in zip(traces, times)]
    print_table([f"Machines, {arguments.graph}", f"simulated s at {arguments.gigabits:g} Gbit/s", "speed-up"], rows)

    parts = Counter()
    for stage, took in zip(traces[-1].stages, replay(traces[-1], cluster)):
        parts["the driver alone"] += took.driver
        parts["sending shared values and results"] += took.sending
        parts["stages of one task" if len(stage.tasks) == 1 else stage.title] += took.tasks
    print_table([f"On {traces[-1].machines} machines", "s"], [[name, f"{s:.1f}"] for name, s in parts.most_common()])
