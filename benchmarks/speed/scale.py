"""Large tables, the memory budget, and every other command at two sizes."""

import shutil
import sys
import tempfile
from functools import partial

import graphs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from records import print_table

from infomlp import pipeline
from infomlp.storage import FeatureStore

from .timing import INFOMLP, PEERS, figure, gib, in_turn, process, ratio, seconds


def _tables(nodes, edges, features=4):
    """Text ids in shuffled order, and edges between them drawn uniformly, which is the worst case for the caches."""
    folder, rng = graphs.WORK / "graphs" / f"tables-{nodes}-{features}", np.random.default_rng(graphs.SEED)
    if not (folder / "nodes.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        ids, plain = (
            pc.binary_join_element_wise("user_", pa.array(rng.permutation(nodes)).cast(pa.string()), ""),
            csv.WriteOptions(quoting_style="none"),
        )
        with csv.CSVWriter(
            folder / "edges.csv", pa.schema({"src": pa.string(), "dst": pa.string()}), write_options=plain
        ) as writer:
            for _ in range(10):
                writer.write_table(
                    pa.table({end: ids.take(rng.integers(nodes, size=edges // 10)) for end in ("src", "dst")})
                )
        columns = {f"f{n}": rng.standard_normal(nodes, np.float32) for n in range(features)}
        csv.write_csv(
            pa.table({"id": ids, **columns, "label": rng.choice(list("abcde"), nodes)}), folder / "nodes.csv", plain
        )
    return folder / "nodes.csv", folder / "edges.csv"


def tables(repeats, names):
    """Ours is a whole `preprocess` with one hop, store included. The peer stops once it has a matrix in memory."""
    out, contenders = graphs.WORK / "out", {}
    for name, (nodes, edges) in {"tenth": _tables(200_000, 5_000_000), "ours": _tables(2_000_000, 50_000_000)}.items():
        options = "--nodes", nodes, "--edges", edges, "--max-k", 1, "--setting", "transductive"
        contenders[name] = partial(process, *INFOMLP, "preprocess", *options, "--out", out, fresh=out)
    contenders["tenth"]()
    runs = in_turn(
        {**contenders, "pandas": partial(process, sys.executable, PEERS / "tables.py", nodes, edges)}, repeats
    )
    rows = [
        [
            label,
            *(show(runs[name][:, n]) for name in ("ours", "pandas")),
            ratio(runs["ours"][:, n], runs["pandas"][:, n]),
            ratio(runs["ours"][:, n], runs["tenth"][:, n]),
        ]
        for n, (label, show) in enumerate((("seconds", figure), ("peak GiB", gib)))
    ]
    print_table(
        ["2 million text ids, 50 million edges", "ours", "pandas", "ours over pandas", "over a tenth of the rows"], rows
    )


def memory(repeats, names):
    rows, out = [], graphs.WORK / "out"
    for name in names or ("yelp", "papers-tenth"):
        budget = {"yelp": "1GiB", "papers-tenth": "6GiB"}[name]
        took, peak, disk = process(
            *INFOMLP, "preprocess", graphs.generated(name), "--out", out, "--memory", budget, fresh=out, watch=out
        )
        rows.append(
            [
                f"preprocess {name}-shaped",
                budget,
                gib(peak),
                figure(took),
                gib(disk),
                gib(FeatureStore(out).summary()["bytes"]),
            ]
        )
        budget = {"yelp": "1GiB", "papers-tenth": "2GiB"}[name]
        took, peak, _ = process(
            *INFOMLP,
            "train",
            out,
            "--out",
            graphs.WORK / "model",
            "--epochs",
            1,
            "--memory",
            budget,
            "--overwrite",
            watch=out,
        )
        rows.append([f"train one epoch, {name}-shaped", budget, gib(peak), figure(took), "-", "-"])
    shutil.rmtree(out)
    print_table(["Job", "--memory", "peak PSS, GiB", "s", "peak disk with the store, GiB", "store, GiB"], rows)


def _others(name):
    path, work = graphs.WORK / "out", graphs.WORK
    shutil.rmtree(path, ignore_errors=True)
    quick, times = (
        {"epochs": 2, "hidden": 128},
        {"preprocess": seconds(pipeline.preprocess, graphs.generated(name), path, k=5)},
    )
    store, size = FeatureStore(path), graphs.GENERATED[name]
    nodes, edges = _tables(size.nodes, size.edges, 32)
    calls = {
        "preprocess, CSV tables": partial(pipeline.preprocess, out=work / "out-tables", nodes=nodes, edges=edges, k=5),
        "add hops --k 3": partial(pipeline.add, path, "hops", k=3),
        "add ppr": partial(pipeline.add, path, "ppr"),
        "add gpca": partial(pipeline.add, path, "gpca", components=64),
        "add labels": partial(pipeline.add, path, "labels", seed=1),
        "train, 2 epochs": partial(pipeline.train, path, work / "model", overwrite=True, **quick),
        "tune, 3 trials": partial(pipeline.tune, path, work / "tuned.json", trials=3, overwrite=True, **quick),
        "compare, 5 methods": partial(pipeline.compare, path, seeds=1, **quick),
        "report": partial(pipeline.report, path, work / "report.html", [work / "model"], overwrite=True),
        "predict on the store": partial(pipeline.predict, work / "model", path, work / "p.csv", overwrite=True),
        "evaluate": partial(pipeline.evaluate, work / "model", path),
        "export": partial(pipeline.export, work / "model", work / "model.onnx", overwrite=True),
        "info --verify": partial(pipeline.info, path, verify=True),
        "lookup of 1 id": partial(store.lookup, [7]),
        "lookup of 1,000 ids": partial(store.lookup, range(1000)),
        "to_numpy": store.to_numpy,
        "to_arrow": store.to_arrow,
        "dataset, one epoch": lambda: list(store.dataset()),
    }
    shutil.rmtree(work / "out-tables", ignore_errors=True)
    return times | {label: seconds(call) for label, call in calls.items()}


def others(repeats, names):
    _others("arxiv-tenth")  # imports and compilation
    small, large = _others("arxiv-tenth"), _others("arxiv-npz")
    rows = [[label, figure(small[label]), figure(large[label]), ratio(large[label], small[label])] for label in small]
    print_table(["Python call, s", "17,000 nodes", "169,000 nodes", "growth"], rows)
    out = graphs.WORK / "out"
    run = partial(process, *INFOMLP, "preprocess", graphs.generated("arxiv-tenth"), "--out", out, fresh=out)
    with tempfile.TemporaryDirectory() as cache:
        cold = run(environment={"NUMBA_CACHE_DIR": cache})[0]
    rows = [
        ["Numba's cache cold", figure(cold)],
        ["warm", figure(run()[0])],
        ["--ray local", figure(run("--ray", "local")[0])],
    ]
    print_table(["infomlp preprocess, 17,000 nodes", "s"], rows)
