"""Real graphs with their splits: as a user would give them to `preprocess`, and as plain arrays for the peers."""

import json
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import scipy.sparse as sp
from graphs import DATA, real, store
from peers.inputs import Graph

from infomlp.pipeline.graph.edges import store_edges
from infomlp.storage import FeatureStore

SPLITS = ("train", "valid", "test")


@dataclass(frozen=True)
class Problem:
    given: dict  # the arguments of `preprocess`
    graph: Graph | None = None  # where a peer runs
    new_nodes: pd.DataFrame | None = None  # the test nodes, where the store does not hold them. Ids are positions.


def edge_frame(edges):
    return pd.DataFrame({"source": edges[0], "target": edges[1]})


def _split_of(nodes, members):
    split = np.full(nodes, "", object)
    for name, rows in zip(SPLITS, members):
        split[rows] = name
    return split


def _drawn_split(labels, seed):
    """80/10/10 of the labelled nodes."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(labels.notna()))
    return _split_of(len(labels), np.split(rows, [len(rows) * 8 // 10, len(rows) * 9 // 10]))


def _positions(edge_file, ids):
    ends = pd.read_csv(edge_file).to_numpy().T
    return np.stack([pd.Index(ids).get_indexer(end) for end in ends])


def _index_lists(file, ids):
    lists = json.loads(file.read_text())
    rows, columns = zip(*((row, index) for row, node in enumerate(ids) for index in set(lists[str(node)])))
    return sp.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)), (len(ids), max(columns) + 1))


def public(name, seed):
    return Problem({"source": real(name), "neighbours": True})


def gnn_arrays(name):
    file = np.load(next((DATA / name).glob("*.npz")))
    words, adjacency = (
        sp.csr_matrix((file[f"{key}_data"], file[f"{key}_indices"], file[f"{key}_indptr"]), file[f"{key}_shape"])
        for key in ("attr", "adj")
    )
    return {"features": words, "edges": np.stack(adjacency.nonzero()), "labels": file["labels"]}


def gnn_split(name, seed):
    """The one split of Luo, Shi and Wu. A layout takes no split from elsewhere, so the graph goes in as arrays."""
    arrays = gnn_arrays(name) | dict(np.load(DATA / "gnn-splits" / f"{name}.npz"))
    labels = arrays["labels"]
    split = _split_of(len(labels), [arrays[key] for key in SPLITS])
    graph = Graph(arrays["edges"], labels, split, "accuracy", words=arrays["features"])
    return Problem({"source": arrays, "setting": "transductive"}, graph)


def tolokers(seed):
    """The seed picks one of the ten given splits."""
    file = np.load(DATA / "tolokers" / "tolokers.npz")
    labels = file["node_labels"]
    split = _split_of(len(labels), [file[f"{key}_masks"][seed] for key in ("train", "val", "test")])
    graph = Graph(file["edges"].T, labels, split, "roc-auc", numbers=file["node_features"])
    return Problem({"source": DATA / "tolokers", "split_index": seed, "neighbours": True}, graph)


def _by_year(nodes, edges, years, valid_year, features, **options):
    """The store is made without the nodes of the years after `valid_year`, and without their edges."""
    split = _split_of(len(nodes), [years < valid_year, years == valid_year, years > valid_year])
    is_old = split != "test"
    old_edges = edge_frame(edges[:, is_old[edges].all(axis=0)])
    given = {"nodes": nodes.assign(split=split)[is_old], "edges": old_edges, **options}
    return Problem(given, Graph(edges, nodes["label"].to_numpy(), split, "accuracy", **features), nodes[~is_old])


def arxiv_by_year(seed):
    nodes = pd.read_csv(DATA / "arxiv-2023" / "nodes.csv")
    edges = _positions(DATA / "arxiv-2023" / "edges.csv", nodes["id"])
    years = nodes.pop("year").to_numpy()
    nodes["id"] = np.arange(len(nodes))
    return _by_year(nodes, edges, years, 2022, {"texts": nodes["title"].to_numpy()}, text="title")


def pubmed_by_year(seed):
    """Planetoid's pickles are read through a store, with their features unscaled."""
    raw = FeatureStore(store("pubmed", scale="none", max_k=1))
    stored = raw.lookup(range(len(raw)), "x")
    edges = raw.ids.to_numpy()[np.hstack([np.stack(chunk[:2]) for chunk in store_edges(raw).chunks()])]
    nodes = pd.DataFrame(stored["x"]).add_prefix("word_").assign(id=stored["node_id"], label=stored["label"])
    years = pd.read_csv(DATA / "pubmed" / "years.csv").sort_values("node")["year"].to_numpy()
    return _by_year(nodes, edges, years, 2007, {"words": sp.csr_matrix(stored["x"])})


def table(folder, files, id_column, label, metric, seed, ignore=()):
    """`files` are the nodes, the edges, and any JSON index lists."""
    node_file, edge_file, *list_files = (DATA / folder / name for name in files)
    nodes = pd.read_csv(node_file).drop(columns=list(ignore))
    split = _drawn_split(nodes[label], seed)
    given = {
        "nodes": nodes.assign(split=split),
        "edges": edge_file,
        "features": list_files,
        "id_column": id_column,
        "label_column": label,
        "task": "regression" if metric == "r2" else "classification",
    }
    ids = nodes[id_column]
    numbers = nodes.drop(columns=[id_column, label]).to_numpy(np.float32)
    words = _index_lists(list_files[0], ids) if list_files else None
    graph = Graph(_positions(edge_file, ids), nodes[label].to_numpy(), split, metric, numbers=numbers, words=words)
    return Problem(given, graph)


def humloc(seed):
    """The given test nodes. The seed draws 15% of the others for validation."""
    folder = DATA / "humloc"
    numbers, labels = (pd.read_csv(folder / f"{name}.csv", header=None) for name in ("features", "labels"))
    edges = pd.read_csv(folder / "edge_list.csv", usecols=["prot1", "prot2"]).to_numpy(np.int64).T
    known, test = (pd.read_csv(folder / f"{name}.txt")["Node_idx"].to_numpy() for name in ("train", "test"))
    valid, train = np.split(np.random.default_rng(seed).permutation(known), [len(known) * 15 // 100])
    split = _split_of(len(labels), [train, valid, test])
    nodes = pd.concat([numbers.add_prefix("x"), labels.astype(int).add_prefix("class_")], axis=1)
    given = {
        "nodes": nodes.assign(id=nodes.index, split=split),
        "edges": edge_frame(edges),
        "label_column": "class_0..class_13",
    }
    return Problem(given, Graph(edges, labels.to_numpy(bool), split, "micro-f1", numbers=numbers.to_numpy(np.float32)))


GITHUB = ("musae_git_target.csv", "musae_git_edges.csv", "musae_git_features.json")
FACEBOOK = ("facebook_target.csv", "facebook_edges.csv", "facebook.json")
TWITCH = ("DE_target.csv", "DE_edges.csv", "DE.json")
# Each takes the seed.
PROBLEMS = {
    **{name: partial(gnn_split, name) for name in ("computers", "photo", "cs", "physics")},
    **{name: partial(public, name) for name in ("cora", "citeseer", "pubmed")},
    "tolokers": tolokers,
    "arxiv-2023": arxiv_by_year,
    "pubmed-by-year": pubmed_by_year,
    "github": partial(table, "github", GITHUB, "id", "ml_target", "roc-auc"),
    "facebook": partial(
        table, "facebook", FACEBOOK, "id", "page_type", "accuracy", ignore=("facebook_id", "page_name")
    ),
    "twitch-mature": partial(table, "twitch-de", TWITCH, "new_id", "mature", "accuracy", ignore=("id",)),
    "twitch-views": partial(table, "twitch-de", TWITCH, "new_id", "views", "r2", ignore=("id",)),
    "humloc": humloc,
    "us-county": partial(table, "us-county", ("nodes.csv", "edges.csv"), "FIPS", "gop_margin_2016", "r2"),
}
