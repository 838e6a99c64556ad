"""GPCANet and GPCANet-init (Zhao and Akoglu). Unlike the other models they need the graph, and hold x in memory.

A GPCANet layer centres its input, diffuses it as GPCA does, and applies a linear map, then ReLU and dropout.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..storage.errors import InputError
from ..storage.labels import TRAIN
from ..storage.location import PathLike
from ..storage.manifest import Json
from ..storage.store import FeatureStore
from .diffusion.engine import Engine, LabelTerm, diffuse
from .diffusion.weights import gpca_gains
from .graph.edges import store_edges
from .graph.operator import Operator, OperatorPlan, build_operator
from .preprocessing.gpca import top_components
from .runtime import machine

PANEL_WIDTH = 64
BATCH_NODES = 100_000
CLUSTERS_PER_BATCH = 8
Diffusion = Callable[[np.ndarray], np.ndarray]


def _open(store: PathLike | FeatureStore) -> FeatureStore:
    opened = store if isinstance(store, FeatureStore) else FeatureStore(store)
    config = opened.manifest.config
    if (
        opened.setting != "transductive"
        or config["directed"]
        or config["operator"] != "symmetric"
        or opened.labels.multilabel
    ):
        raise InputError(
            "GPCANet needs a transductive, undirected, single-label store with the symmetric operator; "
            f"{opened.root} is not."
        )
    return opened


def _operator(store: FeatureStore, reorder: bool = False) -> Operator:
    plan = OperatorPlan(self_loops=store.manifest.config["self_loops"], reorder=reorder)
    return build_operator(store_edges(store), plan, len(store))


def _diffusion(operator: Operator, gains: Sequence[float], labels: LabelTerm | None = None) -> Diffusion:
    engine = Engine(operator, PANEL_WIDTH, machine.cores(), labels)
    return lambda values: diffuse(engine, values, gains)


def _layer_weight(centred: np.ndarray, diffused: np.ndarray, width: int) -> np.ndarray:
    """[U, -U], of shape (inputs, width), where U are the top eigenvectors: ReLU then loses nothing."""
    half = -(-width // 2)
    top = top_components((centred.T @ diffused).astype(np.float64), min(half, centred.shape[1]))
    top = top[:, np.arange(half) % top.shape[1]]
    return np.hstack([top, -top])[:, :width]


def _pretrain(values: np.ndarray, spread: Diffusion, widths: Sequence[int], centre: bool) -> list[np.ndarray]:
    weights = []
    for width in widths:
        centred = values - values.mean(axis=0)
        diffused = spread(centred)
        weights.append(_layer_weight(centred, diffused, width))
        values = np.maximum((diffused if centre else spread(values)) @ weights[-1], 0)
    return weights


def gpcanet_init(store: PathLike | FeatureStore, widths: Sequence[int]) -> list[np.ndarray]:
    """Weights for every layer of a GCN but the last, each of shape (inputs, outputs), for the store's scaled x.

    DGL's `GraphConv.weight` takes one as it is, and PyG's `GCNConv.lin.weight` takes its transpose.
    """
    opened = _open(store)
    features = opened.read("x", opened.rows()).astype(np.float32, copy=False)
    return _pretrain(features, _diffusion(_operator(opened), [0, 1]), widths, centre=False)


class _Diffuse(torch.autograd.Function):
    """The operator is symmetric, so its gradient is the same diffusion."""

    @staticmethod
    def forward(context: Any, values: Tensor, spread: Diffusion) -> Tensor:
        context.spread = spread
        return torch.from_numpy(spread(values.detach().numpy()))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(context.spread(gradient.numpy())), None


class GPCANet(nn.Module):
    """`forward` takes the first layer's input already centred and diffused, since that never changes."""

    def __init__(self, pretrained: Sequence[np.ndarray], classes: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*weight.shape) for weight in pretrained)
        for layer, weight in zip(self.layers, pretrained):
            layer.load_state_dict({"weight": torch.from_numpy(weight.T.copy()), "bias": torch.zeros(weight.shape[1])})
        self.head, self.dropout = nn.Linear(pretrained[-1].shape[1], classes), nn.Dropout(dropout)

    def forward(self, values: Tensor, spread: Diffusion | None) -> Tensor:
        for depth, layer in enumerate(self.layers):
            if depth:
                values = _Diffuse.apply(values - values.mean(0), spread)
            values = self.dropout(layer(values).relu())
        return self.head(values)


def _induced(operator: Operator, places: np.ndarray) -> Operator:
    """The operator of the subgraph on `places`, normalised again as Cluster-GCN does."""
    import scipy.sparse as sp

    pieces = []
    for first, last, indices, weights in operator.each_block():
        entries = np.ones(len(indices), np.int8) if weights is None else weights
        block = sp.csr_matrix(
            (entries, indices, operator.indptr[first : last + 1] - operator.indptr[first]),
            (last - first, operator.nodes),
        )
        pieces.append(block[places[(places >= first) & (places < last)] - first][:, places])
    matrix = sp.vstack(pieces, "csr", np.float32)
    degree = np.asarray(matrix.sum(axis=1)).ravel() + operator.loop
    scale = (np.where(degree > 0, degree, 1) ** -0.5).astype(np.float32)
    shape = {
        "place_of": np.arange(len(places), dtype=np.int32),
        "indptr": matrix.indptr.astype(np.int64),
        "bounds": [0, len(places)],
    }
    return replace(operator, before=scale, after=scale, blocks=[(matrix.indices, matrix.data)], weighted=True, **shape)


def _cluster_batches(
    operator: Operator, batch_nodes: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Operator]]:
    """(store rows, their subgraph). The node order keeps communities together, so a run of places is a cluster."""
    batches, row_at = -(-operator.nodes // batch_nodes), np.argsort(operator.place_of)
    clusters = np.array_split(np.arange(operator.nodes), batches * CLUSTERS_PER_BATCH)
    for chosen in rng.permutation(len(clusters)).reshape(batches, -1):
        places = np.concatenate([clusters[cluster] for cluster in np.sort(chosen)])
        yield row_at[places], _induced(operator, places)


def train_gpcanet(
    store: PathLike | FeatureStore,
    *,
    layers: int = 1,
    hidden: int = 256,
    alpha: float = 10.0,
    beta: float = 0.0,
    steps: int = 10,
    dropout: float = 0.5,
    learning_rate: float = 1e-3,
    weight_decay: float = 5e-3,
    epochs: int = 500,
    patience: int = 100,
    batch_nodes: int = BATCH_NODES,
    seed: int = 0,
) -> Json:
    """Pre-train layer by layer, then fine-tune; by clusters if the graph has over `batch_nodes` nodes.

    Returns the `valid` and `test` accuracy of the best epoch, its `network`, and the `predictions` for each store row.
    """
    opened = _open(store)
    train, valid, test = (opened.labelled_rows(split) for split in ("train", "valid", "test"))
    if not (len(train) and len(valid)) or min(layers, epochs, batch_nodes) < 1:
        raise InputError("GPCANet needs labelled training and validation nodes, and at least one layer and one epoch.")
    labels, gains = opened.labels.dense(opened.rows()), gpca_gains(alpha, steps)
    seen = np.unique(labels[train])
    targets = np.where((opened.split_codes == TRAIN) & (labels >= 0), np.searchsorted(seen, labels), -1)

    def spread_over(rows: np.ndarray, graph: Operator) -> Diffusion:
        members = np.flatnonzero(targets[rows] >= 0)
        return _diffusion(
            graph, gains, LabelTerm(beta, members, targets[rows[members]]) if beta and len(members) else None
        )

    clustered = layers > 1 and len(opened) > batch_nodes
    operator = _operator(opened, reorder=clustered)
    spread, features = (
        spread_over(opened.rows(), operator),
        opened.read("x", opened.rows()).astype(np.float32, copy=False),
    )
    pretrained = _pretrain(features, spread, [hidden] * layers, centre=True)
    first = torch.from_numpy(spread(features - features.mean(axis=0)))
    del features

    def batches(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, Diffusion | None]]:
        if layers == 1:  # nothing is diffused in a step, so it needs only the labelled rows
            return ((rows, None) for rows in np.array_split(rng.permutation(train), -(-len(train) // batch_nodes)))
        if not clustered:
            return iter([(opened.rows(), spread)])
        return ((rows, spread_over(rows, graph)) for rows, graph in _cluster_batches(operator, batch_nodes, rng))

    def classify(rows: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            logits = network.eval()(first[rows], None) if layers == 1 else network.eval()(first, spread)[rows]
        return seen[logits.argmax(1).numpy()]

    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = GPCANet(pretrained, len(seen), dropout)
        optimizer = torch.optim.Adam(network.parameters(), learning_rate, weight_decay=weight_decay, fused=True)
        best, best_epoch, kept = -1.0, 0, network.state_dict()
        for epoch in range(epochs):
            for rows, own_spread in batches(np.random.default_rng([seed, epoch])):
                if (targets[rows] >= 0).any():
                    optimizer.zero_grad()
                    logits = network.train()(first[rows], own_spread)
                    nn.functional.cross_entropy(logits, torch.from_numpy(targets[rows]), ignore_index=-1).backward()
                    optimizer.step()
            if (score := float((classify(valid) == labels[valid]).mean())) > best:
                best, best_epoch, kept = score, epoch, copy.deepcopy(network.state_dict())
            if epoch - best_epoch >= patience:
                break
    network.load_state_dict(kept)
    predicted = classify(opened.rows())
    accuracy = float((predicted[test] == labels[test]).mean()) if len(test) else None
    return {"valid": best, "test": accuracy, "network": network, "predictions": np.array(opened.classes)[predicted]}
