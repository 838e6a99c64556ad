"""Large tables, and the memory budget."""

import shutil
import sys
from functools import partial

import graphs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from records import print_table

from infomlp.storage import FeatureStore

from .timing import INFOMLP, PEERS, figure, gib, in_turn, process, ratio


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
