"""From Computers' files to predictions, beside the tuned GCN. Neither time includes the imports."""

import tempfile
import time
from pathlib import Path

import numpy as np
from records import print_table

from infomlp import pipeline

from .problems import PROBLEMS
from .runs import peer_module

GRAPH = "computers"
TIMED_EPOCHS = 8  # the GCN's epochs all do the same work, and the quickest of these stands for all


def _clocks():
    return np.array([time.perf_counter(), time.process_time()])


def _time_both(seed, device):
    """Wall and CPU seconds: of all our work, and of one of the GCN's epochs with its validation."""
    epochs = peer_module("gcn").epochs(PROBLEMS[GRAPH](seed).graph, seed, device)
    ends = [_clocks() for _ in zip(range(TIMED_EPOCHS + 1), epochs)]
    epoch = np.diff(ends, axis=0).min(axis=0)

    preprocess, train, predict = pipeline.preprocess, pipeline.train, pipeline.predict
    with tempfile.TemporaryDirectory() as folder:
        store, model, predictions = (Path(folder) / name for name in ("store", "model", "predictions.parquet"))
        started = _clocks()
        preprocess(out=store, seed=seed, **PROBLEMS[GRAPH](seed).given)
        result = train(store, model, seed=seed, device=device)
        predict(model, store, predictions)
        ours = _clocks() - started
    return {"ours": ours.tolist(), "epoch": epoch.tolist(), "test": result["test"]}


def show_time(runs, graphs):
    """The GCN's best epoch is known once the part `gnn-splits` has trained it in full."""
    keys = {"graph": GRAPH, "column": "time", "on": runs.device}
    for seed in runs.seeds if "hybrid" in runs.columns else ():
        runs.ours.once(lambda seed=seed: _time_both(seed, runs.device), **keys, seed=seed)
    if not (rounds := runs.ours.where(**keys)):
        return
    ours, epoch = (np.array([row[key] for row in rounds]) for key in ("ours", "epoch"))
    lengths = {"GCN, all epochs": peer_module("gcn").EPOCHS}
    if trained := runs.peers["gcn"].where(graph=GRAPH):
        lengths["GCN, to its best validation score"] = np.mean([row["best_epoch"] for row in trained])
    rows = [["hybrid", "-", *np.median(ours, axis=0).round(1), "-", "-"]]
    for name, count in lengths.items():
        seconds = np.median(count * epoch, axis=0)
        ratios = np.median(count * epoch / ours, axis=0)
        rows.append([name, round(count), *seconds.round(), *(f"{ratio:.1f}x" for ratio in ratios)])
    print_table(["Computers", "epochs", "seconds", "CPU seconds", "against ours", "in CPU time"], rows)
