"""Every command and reader on the Arxiv shape and on a tenth of it, to see that none grows faster than its job."""

import gzip
import shutil
import time
from dataclasses import replace
from functools import partial

import graphs
import numpy as np
import pyarrow.parquet as pq
from pyarrow import feather
from records import print_table

from infomlp import pipeline
from infomlp.pipeline.serving.predictor import Predictor
from infomlp.pipeline.sources.generator import WRITERS, write_graph

from .timing import figure, ratio
from .updating import CHANGE, changing_tables

SIZES = ("arxiv-tenth", "arxiv")
QUICK = {"epochs": 1, "hidden": 64}
ONE_HOP = {"max_k": 1, "neighbours": False, "setting": "transductive", "overwrite": True}
REQUESTS = 500
EDGES = 10


def _write_json_lines(table, file):
    table.to_pandas().to_json(file, orient="records", lines=True, double_precision=6)


def _write_gzipped(table, file):
    with gzip.open(file, "wb", compresslevel=1) as stream:
        stream.write(file.with_name(file.name.removeprefix("draft-")).with_suffix("").read_bytes())


CONVERTERS = {"feather": feather.write_feather, "jsonl": _write_json_lines, "csv.gz": _write_gzipped}


def _table_files(name, suffix):
    """The graph before its change, in one format."""
    folder = changing_tables(name)
    files = {role: folder / f"old-{role}.{suffix}" for role in ("nodes", "edges")}
    for role, file in files.items():
        if not file.exists():
            draft = file.with_name(f"draft-{file.name}")
            CONVERTERS[suffix](pq.read_table(folder / f"old-{role}.parquet"), draft)
            draft.rename(file)
    return files


def _in_layout(name, layout):
    folder = graphs.WORK / "graphs" / f"{name}-as-{layout}"
    if not folder.exists():
        shape = replace(graphs.GENERATED[name], layout=layout)
        write_graph(shape, folder.with_suffix(".part"), graphs.SEED).rename(folder)
    return folder


def _readers(name, work):
    read = partial(pipeline.preprocess, out=work / "read", **ONE_HOP)
    for suffix in ("csv", "csv.gz", "parquet", "feather", "jsonl"):
        yield f"preprocess, one hop, from .{suffix} tables", partial(read, **_table_files(name, suffix))
    for layout in WRITERS:
        yield f"preprocess, one hop, from the {layout} layout", partial(read, _in_layout(name, layout))


def _requests(name):
    """New nodes, with edges to those of the store."""
    table = pq.read_table(changing_tables(name) / "old-nodes.parquet")
    ids = np.random.default_rng(graphs.SEED).choice(table["id"].to_numpy(), (REQUESTS, EDGES)).tolist()
    nodes = table.slice(0, REQUESTS).drop_columns("label").to_pylist()
    return [{"nodes": [node | {"id": -1}], "edges": [[-1, other] for other in own]} for node, own in zip(nodes, ids)]


def _commands(name, work):
    """In order, since later ones use what earlier ones made."""
    store, model = work / "store", work / "model"
    change = {role.replace("-", "_"): changing_tables(name) / f"{role}.parquet" for role in CHANGE}
    yield (
        "preprocess, with the neighbour sets",
        partial(pipeline.preprocess, out=store, **_table_files(name, "parquet")),
    )
    yield "train hybrid", partial(pipeline.train, store, model, **QUICK)
    yield "predict on the store", partial(pipeline.predict, model, store, work / "predictions.csv")
    yield "evaluate", partial(pipeline.evaluate, model, store)
    yield "report", partial(pipeline.report, store, work / "report.html", [model])
    yield "serve: loading", partial(Predictor, model, store)
    answer, requests = Predictor(model, store).predict, _requests(name)
    yield f"serve: {REQUESTS} requests", lambda: [answer(request) for request in requests]
    yield "update, by 1%", partial(pipeline.update, store, **change)
    yield "add hops --k 3", partial(pipeline.add, store, "hops", k=3)
    yield "add ppr", partial(pipeline.add, store, "ppr")
    yield "add gpca", partial(pipeline.add, store, "gpca", components=64)
    yield "add labels", partial(pipeline.add, work / "read", "labels", seed=1)  # which is transductive
    yield "tune, 3 trials", partial(pipeline.tune, store, work / "tuned.json", method="distill", trials=3, **QUICK)
    yield "compare", partial(pipeline.compare, store, seeds=1, **QUICK)
    yield "info --verify", partial(pipeline.info, store, verify=True)


def _cpu_seconds(name):
    work = graphs.WORK / "growing"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    times = {}
    for calls in (_readers, _commands):
        for label, call in calls(name, work):
            started = time.process_time()
            call()
            times[label] = time.process_time() - started
    shutil.rmtree(work)
    return times


def growth(repeats, names):
    _cpu_seconds(SIZES[0])  # imports and compilation
    small, large = map(_cpu_seconds, SIZES)
    rows = [[label, figure(small[label]), figure(large[label]), ratio(large[label], small[label])] for label in small]
    print_table(["Python call, CPU s", "17,000 nodes", "169,000 nodes", "growth"], rows)
