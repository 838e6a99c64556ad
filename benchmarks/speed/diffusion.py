"""One hop, the whole of `preprocess`, and Ray against threads."""

import logging
import shutil
import sys
import time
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
from infomlp.pipeline.preprocessing.budget import Plan
from infomlp.pipeline.preprocessing.size import Size
from infomlp.pipeline.runtime import machine
from infomlp.storage import FeatureStore

from .timing import INFOMLP, PEERS, figure, gib, in_turn, process, ratio, seconds

SHAPED = ("arxiv", "yelp", "reddit")
OTHERS = ("no-communities", "arxiv-graph", "flickr-graph", "cora", "physics")
LIBRARIES = ("dgl", "embedding_bag", "torch.sparse", "scipy")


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
        self.engine = (make_engine or partial(Engine, threads=machine.cores()))(operator, plan.width)

    def fill(self, first, panel):
        columns = self.x[:, first : first + panel.shape[1]]
        panel[self.engine.operator.place_of, : columns.shape[1]] = columns
        panel[:, columns.shape[1] :] = 0

    def __call__(self):
        packing = hops = 0
        for first in range(0, self.x.shape[1], self.engine.width):
            depths = self.engine.run(partial(self.fill, first), [0.0, 1.0, 1.0])
            filled, started, hop = (seconds(next, depths) for _ in range(3))
            packing, hops = packing + filled + max(started - hop, 0), hops + hop
        return hops + (packing + self.ordering) / 10


def hop(repeats, names):
    import torch

    rows = []
    block = torch.ones(1 << 28)
    bandwidth = block.nbytes / min(seconds(block.sum) for _ in range(5))
    for name in names or (*SHAPED, *OTHERS):
        store = FeatureStore(graphs.store(name))
        x, adjacency = store.read("x", store.rows()), adjacency_of(store)
        # Peers are timed on the bare neighbour sum, with none of the scaling or adding up that ours includes.
        peers = {library: partial(seconds, summing(library, adjacency), torch.from_numpy(x)) for library in LIBRARIES}
        contenders = {"ours": OurHop(store, x), **peers}
        first = {key: run() for key, run in contenders.items()}
        close = {
            key: run
            for key, run in contenders.items()
            if key == "ours" or first[key] < max(2.5 * min(first[p] for p in peers), 1)
        }
        times = {**first, **in_turn(close, repeats)}
        best = min(LIBRARIES, key=lambda library: np.median(times[library]))
        gathered = adjacency.nnz * x.shape[1] * 4 / np.median(times["ours"])
        ratios = ratio(times[best], times["ours"]), ratio(times["dgl"], times["ours"])
        rows.append([name, *(figure(times[key]) for key in contenders), *ratios, f"{gathered / 1e9:.0f}"])
    print_table(["One hop, s", "ours", *LIBRARIES, "against the fastest", "against DGL", "GB/s gathered"], rows)
    print(f"Memory bandwidth, reading 1 GiB with every core: {bandwidth / 1e9:.0f} GB/s.\n")


def whole(repeats, names):
    rows, out = [], graphs.WORK / "out"
    for name in names or SHAPED:
        graphs.store(name)  # also warms Numba's cache and the file cache
        folder = graphs.generated(name)
        contenders = {"ours": partial(process, *INFOMLP, "preprocess", folder, "--out", out, fresh=out)}
        for library in LIBRARIES[:2]:
            contenders[library] = partial(
                process, sys.executable, PEERS / "preprocess.py", library, folder, out, fresh=out
            )
        runs = in_turn(contenders, repeats)
        times, peaks = ({key: values[:, column] for key, values in runs.items()} for column in (0, 1))
        best, leanest = (min(LIBRARIES[:2], key=lambda library: np.median(of[library])) for of in (times, peaks))
        ratios = (
            ratio(times[best], times["ours"]),
            ratio(times["dgl"], times["ours"]),
            ratio(peaks["ours"], peaks[leanest]),
        )
        rows.append([name, *(f"{figure(times[key])} s, {gib(peaks[key])} GiB" for key in runs), *ratios])
    print_table(
        ["preprocess", "ours", *LIBRARIES[:2], "against the fastest", "against DGL", "share of the memory"], rows
    )


class _SweepTime(logging.Handler):
    def emit(self, record):
        if record.getMessage().startswith("Sweeping K:") and record.getMessage().endswith(" s"):
            self.seconds = float(record.getMessage().split()[-2])


def on_ray(repeats, names):
    """The Reddit-shaped sweep on threads, and on one and two Ray workers of one core each. Start-up is not counted."""
    import ray

    handler, out, log = _SweepTime(), graphs.WORK / "out", logging.getLogger("infomlp")
    log.addHandler(handler)
    log.setLevel(logging.INFO)

    def run(workers):
        shutil.rmtree(out, ignore_errors=True)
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
