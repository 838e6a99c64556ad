"""From Computers' files to predictions, beside the tuned GCN. Neither time includes the imports."""

import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from records import print_table

from infomlp import pipeline

from .problems import PROBLEMS
from .runs import SEARCH_SEED, peer_module

GRAPH = "computers"
TIMED_EPOCHS = 170  # the best epoch of a whole run comes no sooner than the best of its first so many


def _clocks():
    return np.array([time.perf_counter(), time.process_time()])


def _time_gcn(device):
    """Wall and CPU seconds: of its quickest epoch, and from the end of its first epoch to the end of its best."""
    epochs = peer_module("gcn").epochs(PROBLEMS[GRAPH](SEARCH_SEED).graph, SEARCH_SEED, device)
    scores, ends = zip(*((epoch["valid"], _clocks()) for epoch in islice(epochs, TIMED_EPOCHS)))
    best = int(np.argmax(scores))
    quickest = np.diff(ends, axis=0).min(axis=0)
    return {"epoch": quickest.tolist(), "best_epoch": best + 1, "until_best": (ends[best] - ends[0]).tolist()}


def _time_ours(seed, device):
    """Wall and CPU seconds."""
    preprocess, train, predict = pipeline.preprocess, pipeline.train, pipeline.predict
    with tempfile.TemporaryDirectory() as folder:
        store, model, predictions = (Path(folder) / name for name in ("store", "model", "predictions.parquet"))
        started = _clocks()
        preprocess(out=store, seed=seed, **PROBLEMS[GRAPH](seed).given)
        result = train(store, model, seed=seed, device=device)
        predict(model, store, predictions)
        seconds = _clocks() - started
    return {"seconds": seconds.tolist(), "test": result["test"]}


def show_time(runs, graphs):
    ours_keys, gcn_keys = ({"graph": GRAPH, "column": f"{name} time", "on": runs.device} for name in ("hybrid", "gcn"))
    if "hybrid" in runs.columns:
        runs.ours.once(partial(_time_gcn, runs.device), **gcn_keys)
        for seed in runs.seeds:
            runs.ours.once(partial(_time_ours, seed, runs.device), **ours_keys, seed=seed)
    if not (rounds := runs.ours.where(**ours_keys)):
        return
    gcn = runs.ours.where(**gcn_keys)[0]
    ours = np.median([row["seconds"] for row in rounds], axis=0)
    epochs = peer_module("gcn").EPOCHS
    rows = [["hybrid", "-", *ours.round(1), "-", "-"]]
    for name, count, seconds in [
        ("GCN, all epochs", epochs, epochs * np.array(gcn["epoch"])),
        ("GCN, to its best validation score, at least", gcn["best_epoch"], np.array(gcn["until_best"])),
    ]:
        rows.append([name, count, *seconds.round(), *(f"{ratio:.1f}x" for ratio in seconds / ours)])
    print_table(["Computers", "epochs", "seconds", "CPU seconds", "against ours", "in CPU time"], rows)
