"""A change of 1% to a graph that is held as tables: `update`, against `preprocess` on the merged tables."""

import shutil
from functools import partial

import graphs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
from records import print_table

from infomlp.pipeline.sources.generator import generate

from .timing import INFOMLP, figure, gib, in_turn, process, ratio

# Shares of the nodes, which add up to 1%. Edges come and go with their nodes, and some between other nodes too.
NEW, CHANGED, REMOVED = 0.006, 0.002, 0.002
OTHER_EDGES = 0.002
CHANGE = ("nodes", "edges", "labels", "remove-nodes", "remove-edges")
WRITERS = {"csv": csv.write_csv, "parquet": pq.write_table}
CASES = {"CSV": ("csv", ()), "CSV, --no-neighbours": ("csv", ("--no-neighbours",)), "Parquet": ("parquet", ())}


def _tables(shape):
    """The graph before and after, and the change between them."""
    graph = generate(shape, graphs.SEED)
    rng = np.random.default_rng(graphs.SEED)
    bounds = (np.cumsum([NEW, CHANGED, REMOVED]) * shape.nodes).astype(int)
    new, changed, removed, rest = np.split(rng.permutation(shape.nodes), bounds)
    relabelled = rest[: len(changed)]

    def nodes(chosen, features, labels):
        columns = {f"f{place}": column for place, column in enumerate(features[chosen].T)}
        return pa.table({"id": chosen, **columns, "label": labels[chosen]})

    def edges(chosen):
        return pa.table({"src": graph.pairs[0, chosen], "dst": graph.pairs[1, chosen]})

    features, labels = graph.features.copy(), graph.labels.copy()
    features[changed] += rng.standard_normal((len(changed), shape.features), np.float32)
    labels[relabelled] = rng.permutation(labels[relabelled])
    draws = rng.random(graph.pairs.shape[1])
    comes = np.isin(graph.pairs, new).any(axis=0) | (draws < OTHER_EDGES)
    is_cut = (draws > 1 - OTHER_EDGES) & ~comes
    goes = np.isin(graph.pairs, removed).any(axis=0) | is_cut
    everyone = np.arange(shape.nodes)
    return {
        "old-nodes": nodes(np.setdiff1d(everyone, new), graph.features, graph.labels),
        "old-edges": edges(~comes),
        "merged-nodes": nodes(np.setdiff1d(everyone, removed), features, labels),
        "merged-edges": edges(~goes),
        "nodes": nodes(np.concatenate([new, changed]), features, labels),
        "edges": edges(comes & ~goes),
        "labels": pa.table({"id": relabelled, "label": labels[relabelled]}),
        "remove-nodes": pa.table({"id": removed}),
        "remove-edges": edges(is_cut),
    }


def changing_tables(name):
    folder = graphs.WORK / "graphs" / f"{name}-changing"
    if not folder.exists():
        draft = folder.with_suffix(".part")
        draft.mkdir(parents=True, exist_ok=True)
        for role, table in _tables(graphs.GENERATED[name]).items():
            for suffix, write in WRITERS.items():
                write(table, draft / f"{role}.{suffix}")
        draft.rename(folder)
    return folder


def _contenders(folder, suffix, options):
    old, out = graphs.WORK / "before", graphs.WORK / "out"

    def whole(which, path, *more):
        tables = (f"--{role}={folder}/{which}-{role}.{suffix}" for role in ("nodes", "edges"))
        return process(*INFOMLP, "preprocess", *tables, *options, *more, "--out", path, fresh=path)

    def by_update():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(old, out)
        return process(*INFOMLP, "update", out, *(f"--{role}={folder}/{role}.{suffix}" for role in CHANGE))

    whole("old", old)
    return {
        "update": by_update,
        "rebuild": partial(whole, "merged", out),
        "like": partial(whole, "merged", out, "--like", old),
    }


def update(repeats, names):
    rows = []
    for name in names or ("arxiv",):
        for case, (suffix, options) in CASES.items():
            runs = in_turn(_contenders(changing_tables(name), suffix, options), repeats)
            times = [f"{figure(run[:, 0])} s, {gib(run[:, 1])} GiB" for run in runs.values()]
            rows.append([f"{name}-shaped, {case}", *times, ratio(runs["update"][:, 0], runs["rebuild"][:, 0])])
    print_table(["A change of 1%", "update", "preprocess", "preprocess --like", "update over preprocess"], rows)
