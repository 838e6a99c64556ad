"""From a graph's files to every node's prediction, against DGL's GraphSAGE with neighbour sampling.

Both sides have the quickest settings that we found for reaching the same validation accuracy.
"""

import json
import sys
from functools import partial

import graphs

from infomlp.pipeline import load_model

from .timing import INFOMLP, PEERS, in_turn, process

# About a point below the best that the peer reached in longer runs.
ACCURACIES = {"arxiv": 0.83, "reddit": 0.89}
DEPTHS = {"arxiv": 2, "reddit": 1}


def _ours(name):
    store, model, out = (graphs.WORK / file for file in ("out", "model", "predictions.parquet"))
    runs = [
        process(*INFOMLP, "preprocess", graphs.generated(name), "--max-k", DEPTHS[name], "--out", store, fresh=store),
        process(*INFOMLP, "train", store, "--method", "sgc", "--epochs", 1, "--out", model, "--overwrite"),
        process(*INFOMLP, "predict", model, store, "--out", out, "--overwrite"),
    ]
    return sum(run[0] for run in runs), load_model(model).description["result"]["valid"]


def _peer(name):
    out = graphs.WORK / "peer.parquet"
    took = process(sys.executable, PEERS / "sampled_sage.py", graphs.generated(name), out, ACCURACIES[name])[0]
    result = json.loads(out.with_suffix(".json").read_text())
    return took - result["spare_seconds"], result["accuracy"]


def headline_end_to_end(repeats):
    """To save minutes, the larger graph gets one round."""
    rows = []
    for name, rounds in (("arxiv", repeats), ("reddit", 1)):
        ours, peer = in_turn({"ours": partial(_ours, name), "peer": partial(_peer, name)}, rounds).values()
        what = f"Files to predictions, {name.title()}-shaped: `sgc`, at {ours[:, 1].mean():.1%}"
        rows.append((what, f"DGL's GraphSAGE, at {peer[:, 1].mean():.1%}", peer[:, 0] / ours[:, 0]))
    return rows
