"""Prediction against pandas and plain PyTorch, and the commands that must answer at once."""

import sys
import timeit
from functools import partial

import graphs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
from records import print_table

from infomlp.pipeline import load_model, train

from .timing import INFOMLP, PEERS, figure, in_turn, process, ratio


def _table(store_name, rows, suffix):
    file = graphs.WORK / f"{store_name}-{rows}{suffix}"
    if not file.exists():
        values = np.random.default_rng(0).standard_normal((graphs.GENERATED[store_name].features, rows), np.float32)
        table = pa.table(
            {"id": [f"n{row}" for row in range(rows)], **{f"f{n}": column for n, column in enumerate(values)}}
        )
        (pq.write_table if suffix == ".parquet" else csv.write_csv)(table, file)
    return file


def _model(name):
    file = graphs.WORK / f"{name}.model"
    train(graphs.store(name), file, epochs=1, overwrite=True)
    return file


def predict(repeats, names):
    import torch
    from peers.predict import sequential
    from safetensors.torch import load_file

    rows, out, models = [], graphs.WORK / "predictions.parquet", {name: _model(name) for name in ("arxiv", "reddit")}
    for name, count, suffix in (
        ("arxiv", 1000, ".csv"),
        ("arxiv", 169_343, ".csv"),
        ("arxiv", 1_000_000, ".parquet"),
        ("reddit", 232_965, ".parquet"),
    ):
        table = _table(name, count, suffix)
        contenders = {
            "ours": partial(process, *INFOMLP, "predict", models[name], table, "--out", out, "--overwrite"),
            "peer": partial(process, sys.executable, PEERS / "predict.py", models[name], table, out),
        }
        own, peer = (runs[:, 0] for runs in in_turn(contenders, repeats).values())
        rows.append(
            [
                f"{count:,} x {graphs.GENERATED[name].features}, {suffix[1:]}, s",
                figure(own),
                figure(peer),
                ratio(peer, own),
            ]
        )
    for file in models.values():
        model, network = load_model(file), sequential(load_file(file))
        row = np.ones((1, model.transforms.width), np.float32)
        calls = {"ours": partial(model.predict, row), "peer": partial(network, torch.from_numpy(row))}
        with torch.inference_mode():
            own, peer = in_turn(
                {key: partial(timeit.timeit, call, number=1000) for key, call in calls.items()}, 7
            ).values()
        rows.append([f"one node of {row.size} features, µs", figure(1000 * own), figure(1000 * peer), ratio(peer, own)])
    print_table(["predict", "ours", "pandas and PyTorch", "ratio"], rows)


def startup(repeats, names):
    commands = {
        "--help": ["--help"],
        "preprocess --help": ["preprocess", "--help"],
        "info": ["info", graphs.store("reddit")],
    }
    runs = in_turn({name: partial(process, *INFOMLP, *words) for name, words in commands.items()}, 5)
    print_table(["Command", "s"], [[name, figure(times[:, 0])] for name, times in runs.items()])
