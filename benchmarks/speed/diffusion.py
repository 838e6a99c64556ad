"""One hop, the whole of `preprocess`, and Ray against threads."""

import logging
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import graphs
import numpy as np
import scipy.sparse as sp
from peers.preprocess import summing
from records import print_table

from infomlp.pipeline import preprocess
from infomlp.pipeline.diffusion.engine import Engine
from infomlp.pipeline.graph.edges import store_edges
from infomlp.pipeline.graph.preparing import build_operator
from infomlp.pipeline.options import Resources
from infomlp.pipeline.preprocessing.budget import Plan
from infomlp.pipeline.preprocessing.size import Size
from infomlp.pipeline.runtime import machine
from infomlp.pipeline.runtime.runner import Runner
from infomlp.storage import FeatureStore
from infomlp.storage.checksums import file_checksum
from infomlp.storage.location import Location

from .timing import INFOMLP, PEERS, figure, gib, in_turn, process, ratio, seconds

SHAPED = ("arxiv", "yelp", "reddit")
OTHERS = ("no-communities", "arxiv-graph", "flickr-graph", "cora", "physics")
LIBRARIES = ("dgl", "embedding_bag", "torch.sparse", "scipy")
SCRIPTS = LIBRARIES[:2]  # the others take several times as long
LONG_HOP = 2e8  # edges times features, from which two hops are timed in place of ten


def adjacency_of(store):
    sources, targets = np.hstack([np.stack(chunk[:2]) for chunk in store_edges(store).chunks()])
    upper = sp.csr_matrix((np.ones(len(sources), bool), (sources, targets)), (len(store),) * 2)
    return upper + upper.T + sp.identity(len(store), bool, "csr")


class OurHop:
    """A hop over every panel as the sweep makes it, plus a tenth of the time to order the nodes and pack the panels."""

    def __init__(self, store, x, make_engine=None):
        edges, self.x = store_edges(store), x
        size = Size(
            nodes=len(store), edges=store.manifest.tables["edges"].details["listed"], features=x.shape[1], depth=10
        )
        plan = Plan(size, machine.memory_budget(None), machine.cores())
        planned = plan.operator(edges.count, "symmetric", True, store.root)
        build_operator(edges, planned, len(store))
        started = time.perf_counter()
        operator = build_operator(edges, planned, len(store))
        # Every contender needs a CSR matrix, so only what ordering adds to building one is counted.
        plain = seconds(build_operator, edges, replace(planned, reorder=False), len(store)) if planned.reorder else 0
        self.ordering = max(time.perf_counter() - started - 2 * plain, 0) if planned.reorder else 0
        # As in a pass, two panels are under way at once, and share the threads.
        slots = 1 if make_engine else Runner(Resources()).panel_slots(plan.panel_slots(edges.count))
        make_engine = make_engine or partial(Engine, threads=machine.cores())
        self.engines = [make_engine(operator, plan.width) for _ in range(slots)]
        self.hops = 10 if edges.count * x.shape[1] < LONG_HOP else 2

    def fill(self, first, panel):
        columns = self.x[:, first : first + panel.shape[1]]
        panel[self.engines[0].operator.place_of, : columns.shape[1]] = columns
        panel[:, columns.shape[1] :] = 0

    def _panels(self, engine, firsts):
        """The seconds that this engine spends on packing, and on hops."""
        packing = hops = 0
        for first in firsts:
            depths = engine.run(partial(self.fill, first), [0.0] + [1.0] * self.hops)
            filled, started, *later = (seconds(next, depths) for _ in range(self.hops + 1))
            scaling = max(started - np.mean(later), 0)
            packing, hops = packing + filled + scaling, hops + started - scaling + sum(later)
        return packing, hops

    def __call__(self):
        firsts = iter(range(0, self.x.shape[1], self.engines[0].width))
        started = time.perf_counter()
        with ThreadPoolExecutor(len(self.engines)) as pool:
            spent = np.sum(list(pool.map(partial(self._panels, firsts=firsts), self.engines)), axis=0)
        packing, hops = (time.perf_counter() - started) * spent / spent.sum()
        return hops / self.hops + (packing + self.ordering) / 10


def _store(name):
    return graphs.store(name, rank=0) if name == "physics" else graphs.store(name)  # every column, as for the peers


def _hop_times(name, repeats, libraries):
    """Each contender's seconds, the fastest library, and the bytes that a hop gathers."""
    import torch

    store = FeatureStore(_store(name))
    x, adjacency = store.read("x", store.rows()), adjacency_of(store)
    # Peers are timed on the bare neighbour sum, with none of the scaling or adding up that ours includes.
    peers = {library: partial(seconds, summing(library, adjacency), torch.from_numpy(x)) for library in libraries}
    first = {library: run() for library, run in peers.items()}
    close = {library: run for library, run in peers.items() if first[library] < max(1.5 * min(first.values()), 0.1)}
    ours = OurHop(store, x)
    if ours.hops == 10:
        ours()  # a longer run hides the loading of its kernel
    times = first | in_turn({"ours": ours, **close}, repeats)
    return times, min(close, key=lambda library: np.median(times[library])), adjacency.nnz * x[0].nbytes


def hop(repeats, names):
    import torch

    rows = []
    block = torch.ones(1 << 28)
    bandwidth = block.nbytes / min(seconds(block.sum) for _ in range(5))
    for name in names or (*SHAPED, *OTHERS):
        times, best, gathered = _hop_times(name, repeats, LIBRARIES)
        figures = [figure(times[key]) for key in ("ours", *LIBRARIES)]
        rate = f"{gathered / np.median(times['ours']) / 1e9:.0f}"
        rows.append([name, *figures, ratio(times[best], times["ours"]), rate])
    print_table(["One hop, s", "ours", *LIBRARIES, "against the fastest", "GB/s gathered"], rows)
    print(f"Memory bandwidth, reading 1 GiB with every core: {bandwidth / 1e9:.0f} GB/s.\n")


def _preprocess(name, *options, **running):
    out = graphs.WORK / "out"
    return process(*INFOMLP, "preprocess", graphs.generated(name), "--out", out, *options, fresh=out, **running)


def _script(name, library):
    out = graphs.WORK / "out"
    return process(sys.executable, PEERS / "preprocess.py", library, graphs.generated(name), out, fresh=out)


def _whole_runs(name, repeats, libraries):
    """Each contender's seconds, and its peak memory."""
    graphs.store(name)  # it warms Numba's cache
    for file in graphs.generated(name).rglob("*.*"):
        file_checksum(Location.of(file))  # and this the file cache
    contenders = {"ours": partial(_preprocess, name), "inductive": partial(_preprocess, name, "--setting", "inductive")}
    runs = in_turn(contenders | {library: partial(_script, name, library) for library in libraries}, repeats)
    return ({key: values[:, column] for key, values in runs.items()} for column in (0, 1))


def whole(repeats, names):
    rows = []
    for name in names or SHAPED:
        times, peaks = _whole_runs(name, repeats, SCRIPTS)
        best = min(SCRIPTS, key=lambda library: np.median(times[library]))
        ratios = ratio(times[best], times["ours"]), ratio(times["inductive"], times["ours"])
        rows.append([name, *(f"{figure(times[key])} s, {gib(peaks[key])} GiB" for key in times), *ratios])
    print_table(["preprocess", "ours", "inductive", *SCRIPTS, "against the fastest", "inductive over ours"], rows)


def headline_preprocess(repeats):
    """The script is built on the library whose hop was faster. To save minutes, the large graphs get one round."""
    rows = []
    for name, title, rounds in (
        ("arxiv", "Arxiv-shaped", repeats),
        ("yelp", "Yelp-shaped", 1),
        ("reddit-half", "half of the Reddit shape", 1),
    ):
        hops, best, _ = _hop_times(name, rounds, SCRIPTS)
        times, _ = _whole_runs(name, rounds, [best])
        rows += [
            (f"One hop, {title}", best, hops[best] / hops["ours"]),
            (f"Whole preprocess, {title}", f"a script on {best}", times[best] / times["ours"]),
            (f"Time of inductive preprocess, {title}", "our transductive time", times["inductive"] / times["ours"]),
        ]
    hops, best, _ = _hop_times("cora", 5 * repeats, LIBRARIES)
    return [*rows, ("One hop, Cora", best, hops[best] / hops["ours"])]


def _first_run_delay():
    with tempfile.TemporaryDirectory() as cache:
        first, later = (_preprocess("arxiv-tenth", environment={"NUMBA_CACHE_DIR": cache})[0] for _ in range(2))
    return first - later


def headline_first_run(repeats):
    delays = np.array([_first_run_delay() for _ in range(repeats)])
    return [("Seconds more for the first preprocess, with nothing compiled", "a later run", delays)]


class _SweepTime(logging.Handler):
    def emit(self, record):
        if record.getMessage().startswith("Sweeping K:") and record.getMessage().endswith(" s"):
            self.seconds += float(record.getMessage().split()[-2])


def on_ray(repeats, names):
    """The Reddit-shaped sweep on threads, and on one and two Ray workers of one core each. Start-up is not counted."""
    import ray

    handler, out, log = _SweepTime(), graphs.WORK / "out", logging.getLogger("infomlp")
    log.addHandler(handler)
    log.setLevel(logging.INFO)

    def run(workers):
        shutil.rmtree(out, ignore_errors=True)
        handler.seconds = 0  # of the sketch's sweep and of the exact one
        if workers:
            ray.init("local", num_cpus=workers, include_dashboard=False, logging_level=logging.ERROR)
        try:
            total = seconds(preprocess, graphs.generated("reddit"), out, ray="auto" if workers else None)
            return handler.seconds, total
        finally:
            ray.shutdown()

    runs = in_turn({"threads": partial(run, 0), "one worker": partial(run, 1), "two workers": partial(run, 2)}, repeats)
    log.removeHandler(handler)
    rows = [
        [
            part,
            *(figure(times[:, n]) for times in runs.values()),
            ratio(runs["one worker"][:, n], runs["two workers"][:, n]),
            ratio(runs["two workers"][:, n], runs["threads"][:, n]),
        ]
        for n, part in enumerate(("diffusion", "whole job"))
    ]
    print_table(["Reddit-shaped, s", *runs, "two workers against one", "Ray's time over threads'"], rows)
