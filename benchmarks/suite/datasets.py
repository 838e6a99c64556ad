"""Every real graph that has features, ready to be given to `preprocess` with any split."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from edges.problems import PROBLEMS, SPLITS, edge_frame, gnn_arrays
from graphs import DATA, store

from infomlp.pipeline.graph.edges import store_edges
from infomlp.storage import FeatureStore
from infomlp.storage.labels import SPLIT_NAMES

# No setting may be chosen on these. They are one graph from each of the six families that has more than one.
HELD_OUT = ("citeseer", "photo", "physics", "github", "cornell", "dblp")
PLANETOID = ("cora", "citeseer", "pubmed")
GNN_BENCHMARK = ("computers", "photo", "cs", "physics")


@dataclass(frozen=True)
class Dataset:
    known: np.ndarray  # whether each node has a label
    classes: np.ndarray | None  # each node's, where it has just one
    given: Callable[[np.ndarray], dict]  # from each node's split to the arguments of `preprocess`
    public: np.ndarray | None = None  # the split that papers use, where it has 20 labels a class


def _arrays(source, public=None):
    arrays = {name: source[name] for name in ("features", "edges", "labels")}

    def given(split):
        return {"source": arrays | {part: np.flatnonzero(split == part) for part in SPLITS}, "missing_label": -1}

    return Dataset(arrays["labels"] >= 0, arrays["labels"], given, public)


def _gnn_benchmark(name):
    return _arrays(gnn_arrays(name))


def _layout(name):
    """A layout takes no split from elsewhere, so it is read through a store, unscaled, and goes in again as arrays."""
    raw = FeatureStore(store(name, scale="none", max_k=1))
    ids = raw.ids.to_numpy()
    rows = np.argsort(ids)
    source = {
        "features": sp.csr_matrix(raw.read("x", rows)),
        "edges": ids[np.hstack([np.stack(chunk[:2]) for chunk in store_edges(raw).chunks()])],
        "labels": np.where(raw.labels.known[rows], raw.labels.dense(rows), -1),
    }
    return _arrays(source, np.array(SPLIT_NAMES, object)[raw.split_codes[rows]] if name in PLANETOID else None)


def _tables(given, label=None):
    nodes = given["nodes"]
    known = nodes[label].notna().to_numpy() if label else np.ones(len(nodes), bool)
    classes = pd.factorize(nodes[label])[0] if label and given.get("task") != "regression" else None
    return Dataset(known, classes, lambda split: given | {"nodes": nodes.assign(split=split)})


def _problem(name, label=None):
    return _tables(PROBLEMS[name](0).given, label)


def _arxiv():
    folder = DATA / "arxiv-2023"
    nodes = pd.read_csv(folder / "nodes.csv").drop(columns="year")
    return _tables({"nodes": nodes, "edges": folder / "edges.csv", "text": "title"}, "label")


def _dblp():
    def lines(name):
        return [line.split() for line in (DATA / "dblp-text" / name).read_text().splitlines()]

    labels = dict(lines("dblp_label.txt"))
    nodes = pd.DataFrame(
        [(int(node), " ".join(words), labels[node]) for node, *words in lines("dblp_docs.txt")],
        columns=["id", "title", "label"],
    )
    pairs = [(int(node), int(other)) for node, *others in lines("dblp_adjlist.txt") for other in others]
    return _tables({"nodes": nodes, "edges": edge_frame(np.array(pairs).T), "text": "title"}, "label")


READERS = {
    **{name: partial(_layout, name) for name in PLANETOID},
    **{name: partial(_gnn_benchmark, name) for name in GNN_BENCHMARK},
    **{name: partial(_layout, name) for name in ("chameleon", "texas", "cornell", "tolokers")},
    "facebook": partial(_problem, "facebook", "page_type"),
    "github": partial(_problem, "github", "ml_target"),
    "twitch": partial(_problem, "twitch-mature", "mature"),
    "arxiv-2023": _arxiv,
    "dblp": _dblp,
    "humloc": partial(_problem, "humloc"),
    "us-county": partial(_problem, "us-county", "gop_margin_2016"),
}


@cache
def dataset(name):
    return READERS[name]()
