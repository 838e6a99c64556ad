"""DGL's GraphSAGE with neighbour sampling, from files to predictions: python sampled_sage.py FOLDER OUT SCORE.

It trains until its validation accuracy reaches SCORE, and writes every node's class. It answers from the whole graph,
which is both quicker and more accurate than sampling. A .json beside OUT gets the accuracy, and the seconds that went
on the checks that fell short: a user who knew when to stop would not spend them.
"""

import json
import sys
import time
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import dgl
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
import torch
from dgl.nn import SAGEConv
from torch.nn.functional import cross_entropy

HIDDEN = 64
CHECKS = 8  # the first after a recipe's steps, and each other after a fifth as many more


class Recipe(NamedTuple):
    fan_outs: tuple[int, int]
    batch_size: int
    learning_rate: float
    steps: int


# Of those tried on each graph's validation nodes, the quickest to its accuracy.
RECIPES = {"arxiv-shaped": Recipe((10, 10), 1024, 0.01, 70), "reddit-shaped": Recipe((3, 10), 512, 0.03, 60)}


def read(folder):
    """The adjacency matrix, the features, the labels, and the training and the validation nodes."""
    if (folder / "reddit_data.npz").exists():
        data = np.load(folder / "reddit_data.npz")
        roles = data["node_types"]
        adjacency = sp.load_npz(folder / "reddit_graph.npz").tocsr()
        return adjacency, data["feature"], data["label"], np.flatnonzero(roles == 1), np.flatnonzero(roles == 2)
    import pandas as pd

    def table(name):
        return pd.read_csv(folder / f"{name}.csv.gz", header=None, engine="pyarrow").to_numpy()

    features, pairs = table("raw/node-feat"), table("raw/edge")
    adjacency = sp.csr_matrix((np.ones(len(pairs), bool), pairs.T), (len(features),) * 2)
    columns = (table(name)[:, 0] for name in ("raw/node-label", "split/time/train", "split/time/valid"))
    return adjacency + adjacency.T, features, *columns


class Sage(torch.nn.Module):
    def __init__(self, features, classes):
        super().__init__()
        self.first = SAGEConv(features, HIDDEN, "mean", activation=torch.relu)
        self.second = SAGEConv(HIDDEN, classes, "mean")

    def forward(self, blocks, x):
        return self.second(blocks[1], self.first(blocks[0], x))


def main(folder, out, score):
    torch.manual_seed(0)
    dgl.seed(0)
    recipe = RECIPES[Path(folder).name]
    adjacency, features, *columns = read(Path(folder))
    x = torch.from_numpy(np.ascontiguousarray(features, np.float32))
    labels, train, valid = (torch.tensor(column) for column in columns)
    indptr, indices = torch.from_numpy(adjacency.indptr), torch.from_numpy(adjacency.indices)
    edge_ids = torch.arange(len(indices), dtype=indices.dtype)
    graph = dgl.graph(("csc", (indptr, indices, edge_ids)), idtype=indices.dtype)
    sampler = dgl.dataloading.NeighborSampler(recipe.fan_outs, fused=False)  # fused, it crashes on 32-bit ids
    model = Sage(x.shape[1], int(labels.max()) + 1)
    optimizer = torch.optim.Adam(model.parameters(), recipe.learning_rate, fused=True)
    batches = (nodes for _ in count() for nodes in train[torch.randperm(len(train))].split(recipe.batch_size))

    checks = []
    for steps in [recipe.steps, *[recipe.steps // 5] * (CHECKS - 1)]:
        for nodes in islice(batches, steps):
            inputs, _, blocks = sampler.sample_blocks(graph, nodes.to(graph.idtype))
            optimizer.zero_grad()
            cross_entropy(model(blocks, x.index_select(0, inputs)), labels[nodes]).backward()
            optimizer.step()
        started = time.perf_counter()
        with torch.no_grad():
            confidence, prediction = model([graph, graph], x).softmax(1).max(1)
        accuracy = (prediction[valid] == labels[valid]).float().mean().item()
        checks.append(time.perf_counter() - started)
        if accuracy >= float(score):
            break
    columns = {"node_id": np.arange(len(x)), "prediction": prediction.numpy(), "confidence": confidence.numpy()}
    pq.write_table(pa.table(columns), out)
    Path(out).with_suffix(".json").write_text(json.dumps({"accuracy": accuracy, "spare_seconds": sum(checks[:-1])}))


if __name__ == "__main__":
    main(*sys.argv[1:])
