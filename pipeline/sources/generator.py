"""Seeded graphs with communities, skewed degrees, shuffled ids and learnable labels, for the demo and benchmarks."""

import gzip
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp

CHUNK = 4_000_000  # edges drawn at a time, which bounds the memory
FEATURE_ROWS = 65_536  # given their class's centre at a time, likewise


@dataclass(frozen=True, kw_only=True)
class Shape:
    layout: str
    nodes: int
    edges: int
    features: int
    classes: int
    communities: int
    split: tuple[float, float] = (0.66, 0.10)
    multilabel: bool = False
    inside: float = 0.7  # the share of edges that stay in their community

    def scaled(self, factor: float) -> "Shape":
        communities = max(self.classes, round(self.communities * factor))
        return replace(
            self, nodes=round(self.nodes * factor), edges=round(self.edges * factor), communities=communities
        )


SHAPES = {
    "demo": Shape(
        layout="graphsaint", nodes=4_000, edges=24_000, features=48, classes=6, communities=12, split=(0.02, 0.2)
    ),
    "arxiv": Shape(
        layout="ogb", nodes=169_343, edges=1_157_799, features=128, classes=40, communities=160, split=(0.54, 0.18)
    ),
    "yelp": Shape(
        layout="graphsaint",
        nodes=716_847,
        edges=6_618_986,
        features=300,
        classes=100,
        communities=200,
        split=(0.75, 0.15),
        multilabel=True,
    ),
    "reddit": Shape(layout="reddit", nodes=232_965, edges=57_307_946, features=602, classes=41, communities=41),
    "papers": Shape(
        layout="ogb-binary",
        nodes=111_059_956,
        edges=1_615_685_872,
        features=128,
        classes=172,
        communities=17_200,
        split=(0.011, 0.001),
    ),
}


@dataclass(frozen=True)
class Generated:
    """`pairs` are distinct, with no loops, sorted. `split` is 0 for train, 1 for validation and 2 for test."""

    pairs: np.ndarray
    features: np.ndarray
    labels: np.ndarray
    split: np.ndarray

    def adjacency(self) -> sp.csr_matrix:
        nodes = len(self.features)
        upper = sp.csr_matrix((np.ones(self.pairs.shape[1], bool), tuple(self.pairs)), (nodes, nodes))
        return upper + upper.T


def _pairs(shape: Shape, community: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # Each node holds a log-normal number of tickets; an edge draws one from anywhere and one from near the first.
    members = np.argsort(community, kind="stable").astype(np.int32)
    tickets = np.repeat(members, np.ceil(rng.lognormal(1.0, 1.1, shape.nodes)).astype(np.int64))
    bounds = np.concatenate([[0], np.cumsum(np.bincount(community[tickets], minlength=shape.communities))])
    keys = np.empty(0, np.int64)
    while (missing := shape.edges - len(keys)) > 0:
        drawn = [keys]
        count = int(1.3 * missing) + 100  # with spares for the repeats and the loops
        for _ in range(0, count, CHUNK):
            size = min(count, CHUNK)
            first = tickets[rng.integers(len(tickets), size=size)]
            inside = rng.random(size) < shape.inside
            own = community[first]
            low = np.where(inside, bounds[own], 0)
            high = np.where(inside, bounds[own + 1], len(tickets))
            second = tickets[rng.integers(low, high)]
            # One integer for each edge, with its lower end in the high half, so that a sort finds the repeats.
            packed = np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)
            drawn.append(packed[first != second])
        keys = np.concatenate(drawn)
        del drawn
        keys.sort()
        keys = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
    keys = np.delete(keys, rng.choice(len(keys), len(keys) - shape.edges, replace=False))
    return np.stack([(keys >> 32).astype(np.int32), keys.astype(np.int32)])


def generate(shape: Shape, seed: int = 0) -> Generated:
    rng = np.random.default_rng(seed)
    sizes = rng.lognormal(0, 0.6, shape.communities)
    community = rng.choice(shape.communities, shape.nodes, p=sizes / sizes.sum()).astype(np.int32)
    pairs = _pairs(shape, community, rng)

    # One node in ten takes its class from a community drawn at random, so that the edges do not tell everything.
    topic = np.where(rng.random(shape.nodes) < 0.9, community, rng.integers(shape.communities, size=shape.nodes))
    labels = topic % shape.classes
    centres = rng.standard_normal((shape.classes, shape.features), np.float32) * np.float32(2.4 / shape.features**0.5)
    features = rng.standard_normal((shape.nodes, shape.features), np.float32)
    for start in range(0, shape.nodes, FEATURE_ROWS):
        rows = slice(start, start + FEATURE_ROWS)
        features[rows] += centres[labels[rows]]
    if shape.multilabel:
        profiles = np.where(rng.random((shape.classes, shape.classes)) < 0.08, 0.8, 0.03).astype(np.float32)
        labels = rng.random((shape.nodes, shape.classes), np.float32) < profiles[labels]
    return Generated(pairs, features, labels, np.searchsorted(np.cumsum(shape.split), rng.random(shape.nodes)))


def _write_reddit(graph: Generated, folder: Path) -> None:
    sp.save_npz(folder / "reddit_graph.npz", graph.adjacency().tocoo(), compressed=False)
    np.savez(
        folder / "reddit_data.npz",
        feature=graph.features.astype(np.float64),
        label=graph.labels,
        node_types=graph.split + 1,
        node_ids=np.arange(len(graph.split)),
    )


def _write_graphsaint(graph: Generated, folder: Path) -> None:
    looped = graph.adjacency() + sp.identity(len(graph.split), bool, "csr")
    sp.save_npz(folder / "adj_full.npz", looped, compressed=False)
    np.save(folder / "feats.npy", graph.features.astype(np.float64))
    labels = graph.labels.astype(float) if graph.labels.ndim == 2 else graph.labels
    with open(folder / "class_map.json", "w") as file:
        file.writelines(f'{", " if node else "{"}"{node}": {label.tolist()}' for node, label in enumerate(labels))
        file.write("}")
    roles = {role: np.flatnonzero(graph.split == code).tolist() for code, role in enumerate(("tr", "va", "te"))}
    (folder / "role.json").write_text(json.dumps(roles))


def _write_csv(file: Path, values: np.ndarray, style: str = "%d") -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with gzip.GzipFile(file, "wb", compresslevel=1, mtime=0) as stream:
        np.savetxt(stream, values, style, ",")


def _write_ogb_split(split: np.ndarray, folder: Path) -> None:
    for code, name in enumerate(("train", "valid", "test")):
        _write_csv(folder / "split" / "time" / f"{name}.csv.gz", np.flatnonzero(split == code))


def _write_ogb(graph: Generated, folder: Path) -> None:
    _write_csv(folder / "raw/edge.csv.gz", graph.pairs.T)
    _write_csv(folder / "raw/num-node-list.csv.gz", np.array([len(graph.split)]))
    _write_csv(folder / "raw/num-edge-list.csv.gz", np.array([graph.pairs.shape[1]]))
    _write_csv(folder / "raw/node-feat.csv.gz", graph.features, "%.6f")
    _write_csv(folder / "raw/node-label.csv.gz", graph.labels)
    _write_ogb_split(graph.split, folder)


def _write_ogb_binary(graph: Generated, folder: Path) -> None:
    """As in papers100M, most nodes have no label: the test set is as large as the validation set."""
    split = graph.split.copy()
    split[np.flatnonzero(split == 2)[np.count_nonzero(split == 1) :]] = 3
    _write_ogb_split(split, folder)
    (folder / "raw").mkdir(exist_ok=True)
    np.savez(folder / "raw/node-label.npz", node_label=np.where(split < 3, graph.labels, np.nan)[:, None])
    np.savez(
        folder / "raw/data.npz",
        edge_index=graph.pairs.astype(np.int64),
        num_nodes_list=[len(split)],
        num_edges_list=[graph.pairs.shape[1]],
        node_feat=graph.features,
    )


WRITERS = {"reddit": _write_reddit, "graphsaint": _write_graphsaint, "ogb": _write_ogb, "ogb-binary": _write_ogb_binary}


def write_graph(shape: Shape, folder: Path, seed: int = 0) -> Path:
    """Generate a graph and save it in its shape's upstream layout."""
    folder.mkdir(parents=True, exist_ok=True)
    WRITERS[shape.layout](generate(shape, seed), folder)
    return folder
