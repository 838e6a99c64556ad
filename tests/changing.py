"""A graph that changes at random, kept as plain tables, and what a store of it must hold by dense float64 formulas."""

import shutil
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from helpers import assert_close, by_id, dense_operator, dense_sum
from neighbour_formula import expected_sets

from infomlp.pipeline import add, preprocess, update
from infomlp.pipeline.neighbours.components import Components
from infomlp.storage import FeatureStore

WORDS = ["red", "green", "blue", "salt", "stone", "river", "moth", "kiln"]
TYPES = ["pays", "calls", "knows"]
SPLITS = ["train", "train", "train", "valid", "test", None]


@dataclass
class Graph:
    """`options` are those of `preprocess`, and say which columns there are. `additions` are calls of `add`."""

    seed: int
    options: dict = field(default_factory=dict)
    additions: tuple = ()
    size: int = 90

    def __post_init__(self):
        self.rng = np.random.default_rng(self.seed)
        self.made = 0
        self.week = 0
        self.nodes = self._new_nodes(self.size).set_index("id")
        self.first_labelled = set(self.nodes.index[self.nodes["label"].notna()])
        self.edges = {}  # by the pair: its weight, and its types
        self._list(self._some_edges(3 * self.size))

    def _labels(self, count):
        classes = ["cat", "dog", "emu", "yak", "auk"][: 3 + min(self.week, 2)]
        if self.options.get("task") == "regression":
            return self.rng.normal(50, 10, count).round(2)
        if "label_separator" in self.options:
            return [";".join(self.rng.choice(classes, self.rng.integers(1, 3))) for _ in range(count)]
        return self.rng.choice(classes, count)

    def _new_nodes(self, count):
        rng = self.rng
        frame = pd.DataFrame(
            {
                "id": [f"n{self.made + place}" for place in range(count)],
                "size": rng.normal(3, 2, count).round(3),
                "age": np.where(rng.random(count) < 0.15, np.nan, rng.normal(40, 9, count).round(1)),
                "region": rng.choice(["north", "south", "east", "moon"][: 3 + (self.week > 0)], count),
                "about": [" ".join(rng.choice([*WORDS, f"week{self.week}"], 3)) for _ in range(count)],
                "label": pd.Series(self._labels(count)).mask(rng.random(count) < 0.25),
            }
        )
        self.made += count
        if "split_column" in self.options:
            frame["part"] = rng.choice(SPLITS, count)
        if "split_by_time" in self.options:
            frame["day"] = rng.integers(100 + 20 * self.week, size=count)
        if "split_by_group" in self.options:
            frame["team"] = rng.choice([f"team{number}" for number in range(7 + 2 * self.week)], count)
        return frame

    def _pair(self, source, target):
        return (source, target) if self.options.get("directed") else tuple(sorted((source, target)))

    def _some_edges(self, count):
        ends = self.rng.choice(self.nodes.index, (count, 2))
        frame = pd.DataFrame(ends, columns=["src", "dst"])
        if "weight_column" in self.options:
            frame["w"] = self.rng.integers(1, 9, count) / 2
        if "type_column" in self.options:
            frame["kind"] = self.rng.choice(TYPES, count)
        return frame

    def _list(self, frame):
        """Rows of one pair are repeats. They replace a stored edge, unless it has a type that they lack."""
        listed = {}
        for row in frame.to_dict("records"):
            weight, types = listed.get(pair := self._pair(row["src"], row["dst"]), (0, set()))
            listed[pair] = max(weight, row.get("w", 1)), types | {row.get("kind")}
        for pair, (weight, types) in listed.items():
            old_weight, old_types = self.edges.get(pair, (0, set()))
            self.edges[pair] = weight if old_types <= types else max(weight, old_weight), old_types | types

    def _old_edges(self, count):
        listed = self.edge_table()
        return listed.iloc[self.rng.choice(len(listed), count, replace=False)].copy()

    def edge_table(self):
        rows = [(*pair, weight, kind) for pair, (weight, types) in self.edges.items() for kind in sorted(types)]
        frame = pd.DataFrame(rows, columns=["src", "dst", "w", "kind"])
        named = [self.options[name] for name in ("weight_column", "type_column") if name in self.options]
        return frame[["src", "dst", *named]]

    def tables(self):
        return {"nodes": self.nodes.sample(frac=1, random_state=self.week).reset_index(), "edges": self.edge_table()}

    def _change_nodes(self, chosen):
        added = self._new_nodes(12)
        whole = self._new_nodes(4).assign(id=chosen[:4])
        partly = self._new_nodes(4).assign(id=chosen[4:8])[["id", self.rng.choice(["size", "age", "about"])]]
        kept = [column for column in whole if column in ("part", "day", "team", "label")]
        whole[kept] = self.nodes.loc[chosen[:4], kept].to_numpy()
        whole = whole.astype(added.dtypes[kept].to_dict())
        for frame in (whole, partly):
            self.nodes.loc[frame["id"], frame.columns[1:]] = frame.set_index("id")
        self.nodes = pd.concat([self.nodes, added.set_index("id")])
        return [pd.concat([added, whole]), partly]

    def _change_labels(self, chosen):
        labels = pd.DataFrame({"id": chosen, "label": self._labels(len(chosen))})
        # A node that gets a label and loses it again keeps its split, which an export cannot know.
        labels["label"] = labels["label"].mask(labels["id"].isin(self.first_labelled) & (labels.index < 3))
        self.nodes.loc[chosen, "label"] = labels["label"].to_numpy()
        return labels

    def _remove_edges(self):
        removed = self._old_edges(10)
        if self.week % 2:
            removed = removed[["src", "dst"]]
        for row in removed.to_dict("records"):
            weight, types = self.edges.pop(pair := self._pair(row["src"], row["dst"]), (0, set()))
            if "kind" in row and (left := types - {row["kind"]}):
                self.edges[pair] = weight, left
        return removed

    def change(self):
        """Make a week's changes, and return them as the keywords of `update`."""
        self.week += 1
        chosen = self.rng.permutation(self.nodes.index).tolist()
        gone = chosen[:5]
        self.nodes = self.nodes.drop(gone)
        self.edges = {pair: edge for pair, edge in self.edges.items() if not set(pair) & set(gone)}
        change = {"remove_nodes": {"id": gone}, "remove_edges": self._remove_edges()}
        change["nodes"] = self._change_nodes(chosen[5:13])
        change["labels"] = self._change_labels(chosen[13:25])
        again = self._old_edges(6)
        if "w" in again:
            again["w"] = self.rng.integers(1, 9, len(again)) / 2
        change["edges"] = pd.concat([self._some_edges(30), again])
        self._list(change["edges"])
        return change

    def preprocess(self, out):
        options = {"categorical": "region", "text": "about", "k": 2, "max_k": 2, **self.options}
        preprocess(out=out, **self.tables(), **options)
        for kind, keywords in self.additions:
            add(out, kind, **keywords)
        return out


def _scaled(nodes, block):
    """From the numbers that were fitted, as docs/method.md says."""
    columns = nodes[block["columns"]]
    if block["kind"] == "categorical":
        values = columns.to_numpy() == np.array(block["vocabulary"])
    elif block["kind"] == "tfidf":
        counts = [[text.split().count(word) for word in block["vocabulary"]] for text in columns.iloc[:, 0]]
        values = np.array(counts) * block["idf"]
    elif block["kind"] == "missing":
        values = columns.isna().to_numpy()
    else:
        values = columns.fillna(dict(zip(block["columns"], block["median"]))).to_numpy()
    values = values.astype(float)
    assert not (block["logs"] or block["apart"])
    if block["mean"]:
        values = (values - block["mean"]) / block["deviation"]
    if block["scale"] == "l2":
        values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-30)
    return values


def _gains(details, config):
    depth = details["k"]
    weights = config if details["kind"] == "x_aug" else details
    if details["kind"] in ("x", "hop"):
        return np.eye(depth + 1)[depth]
    if details["kind"] == "gpca":
        share = details["alpha"] / (1 + details["alpha"])
        return [*((1 - share) * share**k for k in range(depth)), share**depth]
    if weights["hop_weights"]:
        return [0, *weights["hop_weights"]]
    gains = (1 - weights["pagerank"]) ** np.arange(depth + 1) if weights["pagerank"] else np.arange(depth + 1) > 0
    return gains / gains.sum()


def _operators(store, ends, weights, split):
    """Each with the nodes whose rows come from it."""
    config = store.manifest.config
    seen = ~np.isin(split, ["valid", "test"])
    everyone = np.ones(len(split), bool)
    graphs = {
        "transductive": [(everyone, everyone)],
        "cold-start": [(seen, everyone)],
        "inductive": [(seen, seen), (split != "test", split == "valid"), (everyone, split == "test")],
    }
    for present, rows in graphs[store.setting]:
        kept = present[ends].all(axis=0)
        forms = config["self_loops"], config["operator"], config["directed"]
        yield dense_operator(len(split), ends[:, kept], weights[kept], *forms), rows


def _check_neighbour_sets(path, ends, weights, split, labels):
    store = FeatureStore(path)
    coding = store.feature_table("neighbour_labels").details["coding"]
    graph = {"edges": ends, "labelled": labels.notna().to_numpy()}
    graph |= {name: split == name for name in ("train", "valid", "test")}
    if store.manifest.tables["edges"].details["weighted"]:
        graph["weights"] = weights
    if "scale" in coding:
        graph["codes"] = ((labels - coding["scale"]["origin"]) / coding["scale"]["unit"]).fillna(0).to_numpy()
    else:
        graph["codes"] = [[name in str(label).split(";") for name in coding["classes"]] for label in labels]
    for everything, suffix in [(False, ""), (True, "_all")]:
        names = "neighbours" + suffix * (store.setting != "transductive"), "neighbour_labels" + suffix
        for name, expected in zip(names, expected_sets(graph, path, store.manifest.config["directed"], everything)):
            found = by_id(path, name)
            assert_close(found[:, : expected.shape[1]], expected, _tolerance(found))  # then come those by type


def _tolerance(values):
    return 1e-3 if values.dtype == np.float16 else 1e-5


def node_table(path, label_set=None):
    """By id, with each label as text."""
    store = FeatureStore(path, label_set)
    nodes = store.to_arrow([]).to_pandas().set_index("node_id").sort_index()
    if store.labels.multilabel:
        nodes["label"] = nodes["label"].map(
            lambda codes: ";".join(sorted(store.classes[code] for code in codes)), na_action="ignore"
        )
    elif store.classes:
        nodes["label"] = nodes["label"].map(lambda code: store.classes[int(code)], na_action="ignore")
    return nodes


def edge_set(path):
    store = FeatureStore(path)
    ids = np.array(store.ids.to_pylist())
    details = store.manifest.tables["edges"].details
    names = ["source", "target", *["weight"] * details["weighted"], *["types"] * ("types" in details)]
    sources, targets, *rest = (store.column(name, "edges").to_numpy() for name in names)
    pairs = zip(ids[sources].tolist(), ids[targets].tolist())
    return {pair if details["directed"] else tuple(sorted(pair)): more for pair, *more in zip(pairs, *rest)}


def check_against_formulas(graph, path):
    store = FeatureStore(path)
    config = store.manifest.config
    nodes, stored = graph.nodes.sort_index(), node_table(path)
    labels = nodes["label"]
    if store.labels.multilabel:
        labels = labels.map(lambda text: ";".join(sorted(set(text.split(";")))), na_action="ignore")
    assert stored["label"].dropna().to_dict() == labels.dropna().to_dict()
    assert stored.index.tolist() == nodes.index.tolist()

    edges = {pair: edge for pair, edge in graph.edges.items() if pair[0] != pair[1]}
    found = edge_set(path)
    if config["edge_fraction"] < 1:
        assert 0.5 < len(found) / len(edges) / config["edge_fraction"] < 1.5
        edges = {pair: edges[pair] for pair in found}
    assert found.keys() == edges.keys()
    if groups := store.manifest.tables["edges"].details.get("types"):
        assert all(found[pair][-1] == sum(1 << groups.index([kind]) for kind in edges[pair][1]) for pair in edges)
    ends = np.array([nodes.index.get_indexer(end) for end in zip(*edges)])
    weights = np.array([weight for weight, _ in edges.values()])
    split = stored["split"].fillna("").to_numpy(str)

    x = np.hstack([_scaled(nodes, block) for block in store.manifest.transforms])
    for name in store.sets:
        details = store.feature_table(name).details
        if details["kind"].startswith("neighbour"):
            continue
        expected, start = np.empty_like(x), x
        if details["kind"] == "gpca":
            components = Components.read(store.root, *store.manifest.tables[f"{name}_basis"].shards)
            # It is made from x as that is stored. Once centred, float16's rounding of a large value is no small share.
            start = x.astype(config["dtype"]).astype(float) - components.mean
        for operator, rows in _operators(store, ends, weights, split):
            if beta := details.get("beta"):
                members = pd.get_dummies(labels.where(split == "train")).to_numpy(float)
                operator = (1 - beta) * operator + beta * members / members.sum(axis=0) @ members.T
            expected[rows] = dense_sum(operator, start, _gains(details, config))[rows]
        found = by_id(path, name)
        tolerance = max(_tolerance(found), _tolerance(by_id(path, "x")))
        assert_close(found, expected @ components.basis if details["kind"] == "gpca" else expected, tolerance)
    if "neighbours" in store.sets:
        _check_neighbour_sets(path, ends, weights, split, labels)


def assert_same_store(path, other):
    store, theirs = FeatureStore(path), FeatureStore(other)
    assert store.manifest.transforms == theirs.manifest.transforms
    assert store.ids == theirs.ids
    assert store.column("degree") == theirs.column("degree")
    assert edge_set(path) == edge_set(other)
    for name in store.summary()["label_sets"]:
        pd.testing.assert_frame_equal(node_table(path, name), node_table(other, name))
    assert store.sets == theirs.sets
    for name in store.sets:
        assert_close(store.read(name, store.rows()), theirs.read(name, store.rows()))
    if any(block["scale"] == "l2" for block in store.manifest.transforms):
        assert_close(*(one.column("row_norms").flatten().to_numpy() for one in (store, theirs)))


def follow(graph, folder, weeks):
    """Update a store week by week. It must obey the formulas, and end as `--like` the first version gives it."""
    first = graph.preprocess(folder / "first")
    store = shutil.copytree(first, folder / "store")
    for _ in range(weeks):
        before, fitted = node_table(store)["split"].dropna(), FeatureStore(store)
        change = graph.change()
        result = update(store, **change)
        assert (result["change"]["nodes_added"], result["change"]["nodes_removed"]) == (12, 5)
        after = FeatureStore(store)
        assert after.classes[: len(fitted.classes)] == fitted.classes
        assert (after.manifest.k, after.manifest.transforms) == (fitted.manifest.k, fitted.manifest.transforms)
        staying = before.drop(change["remove_nodes"]["id"], errors="ignore")
        assert node_table(store)["split"][staying.index].tolist() == staying.tolist()
        check_against_formulas(graph, store)
    repeated = update(store, **change)
    assert (repeated["is_changed"], repeated["version"]) == (False, result["version"])
    preprocess(out=folder / "like", like=first, **graph.tables())
    assert_same_store(store, folder / "like")


EVERY_SET = (
    ("hops", {"k": 3}),
    ("aug", {"hop_weights": [0.7, 0.3], "name": "weighted"}),
    ("ppr", {"k": 2, "dtype": "float16"}),
    ("gpca", {"k": 3, "components": 5}),
)
EDGE_DETAIL = {"weight_column": "w", "type_column": "kind"}
CASES = {
    "inductive": ({}, EVERY_SET),
    "transductive": (
        {"setting": "transductive", "keep_hops": True, "pagerank": 0.2, "scale": "l2", "split_column": "part"},
        (("gpca", {"k": 2, "beta": 0.3, "components": 4}), ("labels", {"seed": 3, "name": "other"})),
    ),
    "cold-start": ({"setting": "cold-start", "split_by_time": "day", "weight_column": "w", "operator": "row"}, ()),
    "directed": ({"directed": True, "label_separator": ";", "split_by_group": "team", **EDGE_DETAIL}, ()),
    "halved": ({"dtype": "float16", "task": "regression", "edge_fraction": 0.6, "self_loops": False}, ()),
}


def random_case(seed):
    """Any mixture of the settings."""
    rng = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    options = {"setting": one_of("inductive", "transductive", "cold-start"), "neighbours": one_of(True, False)}
    options |= one_of({}, {"split_column": "part"}, {"split_by_time": "day"}, {"split_by_group": "team"})
    options |= one_of({}, {}, {"labels_per_class": 6}, {"label_separator": ";"}, {"task": "regression"})
    options |= one_of({}, {"weight_column": "w"}, {"type_column": "kind"}, EDGE_DETAIL)
    options |= one_of({}, {"keep_hops": True}, {"pagerank": 0.3})
    options |= {"directed": one_of(True, False), "operator": one_of("row", "symmetric"), "seed": seed}
    options |= {"self_loops": one_of(True, False), "dtype": one_of("float32", "float32", "float16")}
    options |= {"scale": one_of("auto", "none", "standard"), "edge_fraction": one_of(1, 1, 0.7)}
    additions = [addition for addition in EVERY_SET if rng.random() < 0.3]
    if options["setting"] == "transductive":
        additions.append(("labels", {"seed": seed + 1}))
    return options, additions
