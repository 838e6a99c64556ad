"""`predict`, from file to file, against pandas with onnxruntime on the exported model."""

import sys
from functools import partial

import graphs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from infomlp.pipeline import export, preprocess, train

from .timing import INFOMLP, PEERS, in_turn, process

# A shaped graph, whose features and classes the model has; the rows to classify; and their format.
CASES = (
    ("arxiv", 1000, "csv"),
    ("arxiv", 169_343, "csv"),
    ("arxiv", 1_000_000, "parquet"),
    ("reddit", 232_965, "parquet"),
)
TRAINING_NODES = 4000


def _table(name, rows, kind):
    file = graphs.WORK / f"{name}-{rows}.{kind}"
    if not file.exists():
        values = np.random.default_rng(0).standard_normal((graphs.GENERATED[name].features, rows), np.float32)
        columns = {f"f{place}": column for place, column in enumerate(values)}
        table = pa.table({"id": [f"n{row}" for row in range(rows)], **columns})
        (pq.write_table if kind == "parquet" else csv.write_csv)(table, file.with_suffix(".part"))
        file.with_suffix(".part").rename(file)
    return file


def _model(name):
    """It is barely trained, since only its shape counts, which is the default one."""
    folder = graphs.WORK / "predicting" / name
    shape = graphs.GENERATED[name]
    rng = np.random.default_rng(graphs.SEED)
    graph = {
        "features": rng.standard_normal((TRAINING_NODES, shape.features), np.float32),
        "edges": rng.integers(TRAINING_NODES, size=(2, TRAINING_NODES)),
        "labels": rng.integers(shape.classes, size=TRAINING_NODES),
    }
    preprocess(graph, folder / "store", k=1, max_k=1, neighbours=False, overwrite=True)
    train(folder / "store", folder / "model", method="mlp", hidden=512, epochs=1, overwrite=True)
    export(folder / "model", folder / "model.onnx", overwrite=True)
    return folder / "model", folder / "model.onnx"


def headline_predict(repeats):
    rows = []
    ours_out, peer_out = graphs.WORK / "predictions.parquet", graphs.WORK / "peer.parquet"
    models = {name: _model(name) for name in ("arxiv", "reddit")}
    for name, count, kind in CASES:
        model, exported = models[name]
        table = _table(name, count, kind)
        contenders = {
            "ours": partial(process, *INFOMLP, "predict", model, table, "--out", ours_out, "--overwrite"),
            "peer": partial(process, sys.executable, PEERS / "predict.py", exported, table, peer_out),
        }
        own, peer = (runs[:, 0] for runs in in_turn(contenders, repeats).values())
        ours, theirs = (pq.read_table(out)["confidence"].to_numpy() for out in (ours_out, peer_out))
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
        what = f"`predict`, {count:,} x {graphs.GENERATED[name].features}, from .{kind}"
        rows.append((what, "pandas with onnxruntime", peer / own))
    return rows
