"""Types of edge: their hops against a dense float64 formula, and a graph where only they tell the class."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import QUICK, SMALL, arrays, assert_close, by_id, contents

from infomlp.pipeline import add, load_model, preprocess, train
from infomlp.pipeline.neighbours.columns import FeatureColumns, LabelColumns
from infomlp.pipeline.neighbours.label_codes import narrowed
from infomlp.storage import FeatureStore
from infomlp.storage.errors import InputError

SHALLOW = {"k": 1, "max_k": 1}
LEARNS = {**QUICK, "epochs": 12, "batch_size": 64, "edge_learning_rate": 0.02}
FEW = replace(SMALL, nodes=200, edges=1500)


def typed_graph(types, weighted=False):
    """Some pairs are listed again, with another type and weight. Type t is rarer than t - 1."""
    graph = arrays(FEW)
    generator = np.random.default_rng(0)
    graph["edges"] = np.hstack([graph["edges"], graph["edges"][:, :300], graph["edges"][::-1, 200:500]])
    count = graph["edges"].shape[1]
    chances = 0.7 ** np.arange(types)
    graph["types"] = generator.choice(types, count, p=chances / chances.sum())
    if weighted:
        graph["weights"] = generator.uniform(-1, 5, count).clip(min=0).astype(np.float32)
    return graph


def relation_weights(graph, group, directed):
    """Row i has the weights of the edges that bring node i something: one matrix, or one for each direction."""
    sources, targets = graph["edges"]
    listed = graph.get("weights", np.ones(len(sources)))
    weights, has_type = np.zeros((2, FEW.nodes, FEW.nodes))
    np.maximum.at(weights, (targets, sources), listed)
    np.maximum.at(has_type, (targets, sources), np.isin(graph["types"], group) & (listed > 0))
    if directed:
        return [weights * has_type, (weights * has_type).T]
    return [np.maximum(weights, weights.T) * np.maximum(has_type, has_type.T)]


@pytest.mark.parametrize(
    ("groups", "directed", "options"),
    [([[0], [1], [2], [3], [4], [5], [6], [7, 8, 9]], False, {}), ([[0], [1]], True, {"machines": 3})],
)
def test_each_types_hop_equals_the_dense_formula(tmp_path, small_shards, monkeypatch, groups, directed, options):
    monkeypatch.setattr("infomlp.pipeline.preprocessing.budget.LEAST_TASK_EDGES", 100)
    monkeypatch.setattr("infomlp.pipeline.preprocessing.spreading.LEAST_BAND_WORK", 100)
    graph = typed_graph(groups[-1][-1] + 1, weighted=directed)
    preprocess(graph, tmp_path / "typed", directed=directed, **SHALLOW, **options)
    untyped = {key: value for key, value in graph.items() if key != "types"}
    preprocess(untyped, tmp_path / "plain", directed=directed, **SHALLOW)
    first = 6 if directed else 2  # the columns of the degree
    components = by_id(tmp_path / "plain", "neighbours")[:, first : first + (20 if directed else 16)].astype(float)

    for suffix in ("", "_all"):
        arrival = (graph["valid"] + 2 * graph["test"]) * (not suffix)
        codes = np.column_stack([np.eye(3)[graph["labels"]], np.ones(FEW.nodes)])
        codes *= (graph["train"] | bool(suffix))[:, None]
        features, labels = ([by_id(tmp_path / "plain", name + suffix)] for name in ("neighbours", "neighbour_labels"))
        for group in groups:
            for weights in relation_weights(graph, group, directed):
                heard = weights * (arrival[:, None] >= arrival)
                mean = heard / heard.sum(axis=1, keepdims=True).clip(min=1e-30)
                features += [np.log1p((heard > 0).sum(axis=1, keepdims=True)), mean @ components]
                labels.append(mean @ codes)
        assert_close(by_id(tmp_path / "typed", "neighbours" + suffix), np.hstack(features))
        assert_close(by_id(tmp_path / "typed", "neighbour_labels" + suffix), np.hstack(labels))


def test_many_types_and_classes_stay_within_the_stated_widths():
    features = FeatureColumns(components=(128, 128, 64), directed=True, weighted=True)
    labels = LabelColumns(code_width=65, directed=True)
    assert max(replace(features, types=types).width for types in range(9)) == 504 + 144
    assert max(replace(labels, types=types).width for types in range(9)) == labels.width + 192
    codes = np.column_stack([np.eye(64), np.ones(64)])
    narrow = narrowed(codes, 12)
    assert ((narrow @ narrow.T).argmax(axis=1) == np.arange(64)).all()  # each class can still be told
    assert_close(narrowed(codes.mean(axis=0, keepdims=True), 12), narrow.mean(axis=0, keepdims=True))


def test_added_and_repaired_sets_are_the_same_and_hold_no_hidden_or_own_label(tmp_path):
    graph = typed_graph(2)
    options = {"setting": "transductive", **SHALLOW}
    preprocess(graph, tmp_path / "whole", **options)
    whole = contents(tmp_path / "whole")
    for table in ("edges", "neighbours"):
        sorted((tmp_path / "whole" / table).iterdir())[-1].write_bytes(b"damaged")
    preprocess(graph, tmp_path / "whole", **options)
    assert contents(tmp_path / "whole") == whole

    node = next(node for node in graph["edges"][0] if graph["train"][node])
    changed = ~graph["train"] | (np.arange(FEW.nodes) == node)
    labels = np.where(changed, (graph["labels"] + 1) % 3, graph["labels"])
    preprocess({**graph, "labels": labels}, tmp_path / "added", neighbours=False, **options)
    add(tmp_path / "added", "neighbours")
    assert np.array_equal(by_id(tmp_path / "added", "neighbours"), by_id(tmp_path / "whole", "neighbours"))
    near = [by_id(tmp_path / name, "neighbour_labels")[:, np.r_[:4, 8:16]] for name in ("added", "whole")]
    neighbours = np.setdiff1d(graph["edges"][:, (graph["edges"] == node).any(axis=0)], node)
    assert np.array_equal(np.flatnonzero((near[0] != near[1]).any(axis=1)), neighbours)

    sets = add(tmp_path / "added", "labels", name="other", seed=1)["sets"]
    assert sets["other_neighbour_labels"] == sets["neighbour_labels"] == 16


def test_a_pyg_graph_gives_its_edge_type_and_a_hidden_node_gives_none(tmp_path, caplog, pyg_imports):
    from torch_geometric.data import Data

    graph = typed_graph(2)
    graph["types"][graph["test"][graph["edges"]].any(axis=0)] = 5
    masks = {"train_mask": "train", "val_mask": "valid", "test_mask": "test"}
    names = {"x": "features", "edge_index": "edges", "y": "labels", "edge_type": "types", **masks}
    preprocess(Data(**{name: torch.tensor(graph[key]) for name, key in names.items()}), tmp_path, **SHALLOW)
    assert FeatureStore(tmp_path).manifest.tables["edges"].details["types"] == [["0"], ["1"]]
    assert "training sees no edge of the type '5'" in caplog.text


def test_too_many_types_are_refused(tmp_path):
    graph = {**arrays(FEW), "edges": np.random.default_rng(0).integers(200, size=(2, 10_001))}
    with pytest.raises(InputError, match="over 10,000 types"):
        preprocess({**graph, "types": np.arange(10_001)}, tmp_path, **SHALLOW)


def test_where_only_the_type_tells_the_class_it_is_learnt_and_used_for_new_nodes(tmp_path, caplog):
    """Features are noise and edges are random. An edge says whether its ends have the same class."""
    generator = np.random.default_rng(0)
    classes = generator.integers(2, size=600)
    pairs = generator.integers(600, size=(2, 2400))
    nodes = pd.DataFrame({"id": np.arange(600), "noise": generator.normal(size=600), "label": classes})
    kinds = np.where(classes[pairs[0]] == classes[pairs[1]], "likes", "avoids")
    edges = pd.DataFrame({"src": pairs[0], "dst": pairs[1], "feeling": kinds})
    scores = {}
    for name, options in {"plain": {}, "typed": {"type_column": "feeling"}}.items():
        preprocess(out=tmp_path / name, nodes=nodes, edges=edges, **SHALLOW, **options)
        scores[name] = train(tmp_path / name, tmp_path / f"{name}-model", **LEARNS)["test"]
    assert scores["plain"] < 0.7
    assert scores["typed"] > 0.95

    model = load_model(tmp_path / "typed-model")
    store = FeatureStore(tmp_path / "typed")
    friends = [node for node in store.to_numpy("x", "train")["node_id"] if classes[node] == 1][:4]

    def answer(*kind):
        return model.predict([{"id": 600, "noise": 0}], edges=[(600, node, *kind) for node in friends], store=store)

    assert (answer("likes"), answer(" Avoids ")) == ([1], [0])
    assert "did not see" not in caplog.text
    answer("admires")
    assert "4 edge(s) have a type that training did not see ('admires')" in caplog.text
    with pytest.raises(InputError, match=r"edges are \[source, target, type\]"):
        answer()
