"""PyG's two-layer GCN on a store's graph, features and split. In cold-start, scored nodes have no edges."""

from itertools import pairwise

import numpy as np
import torch
from torch.nn.functional import cross_entropy, dropout

from infomlp.pipeline.graph.edges import store_edges
from infomlp.storage import FeatureStore

from .pyg import GCNConv

# (hidden, dropout, weight decay), chosen for each run on validation.
CHOICES = ((64, 0.5, 5e-4), (128, 0.5, 1e-5))


class GCN(torch.nn.Module):
    def __init__(self, widths, rate):
        super().__init__()
        self.rate = rate
        self.layers = torch.nn.ModuleList(GCNConv(a, b, cached=True) for a, b in pairwise(widths))

    def forward(self, x, edges):
        for layer in self.layers[:-1]:
            x = dropout(layer(x, edges).relu(), self.rate, self.training)
        return self.layers[-1](x, edges)


def load(path, device="cpu"):
    store = FeatureStore(path)
    pairs = np.hstack([np.stack(chunk[:2]) for chunk in store_edges(store).chunks(len(store.rows("visible")))])
    arrays = {"edges": np.hstack([pairs, pairs[::-1]]).astype(np.int64), "y": store.labels.dense(store.rows())}
    arrays |= {split: store.labelled_rows(split).astype(np.int64) for split in ("train", "valid", "test")}
    return {
        name: torch.tensor(array, device=device)
        for name, array in {**arrays, "x": store.read("x", store.rows())}.items()
    }


def fit(model, graph, learning_rate, weight_decay, epochs=500, patience=100):
    """The validation and test accuracy at the best validation epoch."""
    optimizer = torch.optim.Adam(model.parameters(), learning_rate, weight_decay=weight_decay, fused=True)
    best, best_epoch = {"valid": -1.0}, 0
    for epoch in range(epochs):
        optimizer.zero_grad()
        cross_entropy(model.train()(graph["x"], graph["edges"])[graph["train"]], graph["y"][graph["train"]]).backward()
        optimizer.step()
        with torch.no_grad():
            right = (model.eval()(graph["x"], graph["edges"]).argmax(1) == graph["y"]).float()
        if (valid := right[graph["valid"]].mean().item()) > best["valid"]:
            best, best_epoch = {"valid": valid, "test": right[graph["test"]].mean().item()}, epoch
        if epoch - best_epoch >= patience:
            break
    return best


def train_gcn(path, seed, device):
    device = "cuda" if device != "cpu" and torch.cuda.is_available() else "cpu"
    graph, results = load(path, device), []
    for hidden, rate, weight_decay in CHOICES:
        torch.manual_seed(seed)
        model = GCN([graph["x"].shape[1], hidden, int(graph["y"].max()) + 1], rate).to(device)
        results.append(fit(model, graph, 0.01, weight_decay, epochs=300, patience=50))
    return max(results, key=lambda result: result["valid"])
