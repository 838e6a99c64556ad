"""The neighbour sets by a dense float64 formula."""

import numpy as np
from helpers import SMALL, by_id

from infomlp.pipeline.neighbours.components import Components
from infomlp.pipeline.neighbours.names import COMPONENTS
from infomlp.pipeline.nodes.ids import uniform
from infomlp.pipeline.preprocessing.neighbour_sets import FOLD_SEED
from infomlp.storage import FeatureStore


def means_of(adjacency):
    totals = adjacency.sum(axis=1, keepdims=True)
    return adjacency / np.where(totals > 0, totals, 1)


def components_of(store):
    return Components.read(store.root, *store.manifest.tables[COMPONENTS].shards)


def expected_sets(graph, path, directed, everything):
    """In the order of the ids. Row i of `incoming` has the weights of the edges that end at node i."""
    store = FeatureStore(path)
    nodes = len(store)
    incoming = np.zeros((nodes, nodes))
    np.maximum.at(incoming, (graph["edges"][1], graph["edges"][0]), graph.get("weights", 1))
    np.fill_diagonal(incoming, 0)
    both = incoming + incoming.T if directed else np.maximum(incoming, incoming.T)
    counts = (incoming > 0) * 1.0 + (incoming.T > 0) if directed else (both > 0) * 1.0
    group = graph["valid"] + 2 * graph["test"]
    if everything or store.setting == "transductive":
        group = 0 * group
    hears = group[:, None] >= group
    both, counts, incoming = both * hears, (counts * hears).sum(axis=1), incoming * hears

    degree = [np.log1p(counts), (1 + counts) ** -0.5]
    if "weights" in graph:
        degree.append(np.log(np.where(counts > 0, both.sum(axis=1) / np.maximum(counts, 1), 1)))
    if directed:
        inward = (incoming > 0).sum(axis=1)
        share = incoming.sum(axis=1) / np.where(counts > 0, both.sum(axis=1), 1)
        degree += [np.log1p(inward), np.log1p(counts - inward), share]
    components = components_of(store)
    projected = (by_id(path, "x").astype(float) - components.mean) @ components.basis
    signal = np.column_stack([*degree, projected])
    mean = means_of(both)
    deep = projected.copy()
    for own in (group == 0, group == 1, group == 2):
        sums = sum(0.9**k * np.linalg.matrix_power(mean * own[:, None], k) @ deep for k in range(11))
        deep[own] = sums[own]
    features = [signal, mean @ signal, mean @ mean @ signal, deep]

    is_used = (graph["train"] | everything) & graph.get("labelled", True)
    values = graph["codes"] if "codes" in graph else np.eye(SMALL.classes)[graph["labels"]]
    codes = np.column_stack([values, np.ones(nodes)]) * is_used[:, None]
    folds = (uniform(store.ids.sort(), FOLD_SEED) * 8).astype(int)
    counts_for = np.where(is_used[:, None], (folds[:, None] != folds) * 8 / 7, 1)
    labels = [mean @ codes, (mean @ mean * counts_for) @ codes]
    if directed:
        features.append(means_of(incoming) @ signal)
        labels.append(means_of(incoming) @ codes)
    return np.hstack(features), np.hstack(labels)
