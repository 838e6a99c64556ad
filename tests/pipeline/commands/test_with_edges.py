"""Predicting with a hybrid model: new nodes with their edges, and a store's unlabelled nodes."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, ROOT, arrays, cli, contents

from infomlp.pipeline import add, evaluate, load_model, predict, preprocess, train
from infomlp.storage import FeatureStore
from infomlp.storage.errors import InputError

FROZEN = ROOT / "tests/storage/version_2_hybrid"
LEARNS = {**QUICK, "epochs": 10, "batch_size": 64}
KINDS = {
    "classes": {},
    "directed": {"directed": True, "weight_column": "strength"},
    "typed": {"directed": True, "weight_column": "strength", "type_column": "kind"},
    "several": {"label_separator": ";"},
    "numbers": {"task": "regression"},
}


def tables(kind="classes", noise=0):
    """A tenth of the nodes have no label, and the last 30 no edge."""
    graph = arrays()
    generator = np.random.default_rng(0)
    blur = noise * np.random.default_rng(1).standard_normal((600, 20), np.float32)
    nodes = pd.DataFrame(graph["features"] + blur).add_prefix("f")
    nodes["id"] = [f"n{row}" for row in range(600)]
    nodes["label"] = {
        "several": [f"c{label};d{label % 2}" for label in graph["labels"]],
        "two": [f"c{label % 2}" for label in graph["labels"]],
        "numbers": 10.0 * graph["labels"] + generator.normal(size=600),
    }.get(kind, [f"c{label}" for label in graph["labels"]])
    nodes["split"] = np.select([graph["train"], graph["valid"]], ["train", "valid"], "test")
    nodes.loc[graph["train"] & (generator.random(600) < 0.2), ["label", "split"]] = None
    pairs = graph["edges"][:, (graph["edges"] < 570).all(axis=0)]
    edges = pd.DataFrame({"src": nodes["id"].values[pairs[0]], "dst": nodes["id"].values[pairs[1]]})
    if kind == "typed":  # some pairs have two types, and two types are too rare to be kept apart
        edges = pd.concat([edges, edges[:500]]).assign(kind=generator.integers(0, 9, len(edges) + 500))
    is_weighted = "weight_column" in KINDS.get(kind, {})
    return nodes, edges.assign(strength=generator.uniform(0.5, 3, len(edges))) if is_weighted else edges


def answers(model, given, folder, **options):
    predict(model, given, folder / "out.parquet", overwrite=True, **options)
    return pd.read_parquet(folder / "out.parquet").set_index("node_id").select_dtypes("number")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hybrid")
    nodes, edges = tables()
    preprocess(out=folder / "store", nodes=nodes, edges=edges, k=1, max_k=1)
    train(folder / "store", folder / "model", **LEARNS)
    return folder / "store", folder / "model"


@pytest.mark.parametrize("kind", KINDS)
def test_the_inductive_score_is_what_evaluate_gives_the_same_nodes_as_files(tmp_path, kind):
    nodes, edges = tables(kind, noise=3)  # or the features would leave the edges nothing to add
    store, model = tmp_path / "store", tmp_path / "model"
    preprocess(out=store, nodes=nodes, edges=edges, k=1, max_k=1, **KINDS[kind])
    result = train(store, model, **LEARNS)
    assert result["method"] == "hybrid"
    assert result["test"] > result["without_edges"]["test"] + 0.03
    before = contents(store)

    nodes[nodes["split"] == "test"].to_csv(tmp_path / "new.csv", index=False)
    edges.to_csv(tmp_path / "edges.csv", index=False)
    with_edges = {"edges": tmp_path / "edges.csv", "store": store}
    assert evaluate(model, tmp_path / "new.csv", **with_edges)["score"] == pytest.approx(result["test"], abs=1e-5)
    assert evaluate(model, store)["score"] == result["test"]
    assert evaluate(model, tmp_path / "new.csv")["score"] == pytest.approx(result["without_edges"]["test"], abs=1e-5)
    columns = {"probabilities": kind != "numbers"}
    new = answers(model, tmp_path / "new.csv", tmp_path, **with_edges, **columns)
    assert np.allclose(new, answers(model, store, tmp_path, **columns).loc[new.index], atol=1e-4)
    assert contents(store) == before


def test_nodes_that_the_store_never_held_get_the_same_answers(tmp_path, trained):
    store, model = trained
    nodes, edges = tables()
    is_new = nodes["split"] == "test"
    renamed = {name: f"new-{name}" for name in nodes["id"][is_new]}
    new = nodes[is_new].drop(columns=["label", "split"]).replace({"id": renamed})
    pairs = edges.replace(renamed).values.tolist()
    found = load_model(model).predict_proba(new, edges=[*pairs, *pairs[:500]], store=FeatureStore(store))
    stored = answers(model, store, tmp_path, probabilities=True).loc[list(renamed)]
    assert np.allclose(found, stored.drop(columns="confidence"), atol=1e-4)


def test_a_node_with_no_edge_gets_the_graph_free_answer(trained):
    store, model = trained
    loaded = load_model(model)
    new = tables()[0][:3].assign(id=["a", "b", "c"])
    new[new.select_dtypes("number").columns] *= 0.1  # so that no answer is certain
    alone = loaded.predict_proba(new)
    found = loaded.predict_proba(new, edges=[("a", "n5"), ("b", "b")], store=store)
    assert np.allclose(found[1:], alone[1:], atol=1e-6)
    assert np.abs(found[0] - alone[0]).max() > 1e-3
    assert np.allclose(loaded.predict_proba(new, edges=[], store=store), alone, atol=1e-6)


@pytest.mark.parametrize("kind", ["two", "several"])
def test_a_node_with_no_edge_gets_the_graph_free_threshold(tmp_path, kind):
    nodes, edges = tables(kind)
    store, model = tmp_path / "store", tmp_path / "model"
    preprocess(out=store, nodes=nodes, edges=edges, k=1, max_k=1, **KINDS.get(kind, {}))
    train(store, model, **{**QUICK, "epochs": 2})
    loaded = load_model(model)
    loaded.description["edges"]["thresholds"] = [1.0]  # so that a node with edges is never called positive
    isolated = nodes[570:]
    found = []
    for given, options in [(isolated, {}), (isolated, {"edges": [], "store": store}), (store, {})]:
        predict(loaded, given, tmp_path / "out.parquet", overwrite=True, **options)
        found.append(pd.read_parquet(tmp_path / "out.parquet").set_index("node_id").loc[isolated["id"]])
    assert found[0]["prediction"].explode().nunique() > 1
    for other in found[1:]:
        pd.testing.assert_frame_equal(other, found[0], atol=1e-5)
    assert list(loaded.predict(isolated, edges=[], store=store)) == list(loaded.predict(isolated))
    scores = [
        evaluate(loaded, isolated, split="all", **options)["score"] for options in ({}, {"edges": [], "store": store})
    ]
    assert scores[0] == scores[1]


def test_edges_come_in_any_collection_and_dropped_ones_are_noted(tmp_path, trained):
    store, model = trained
    loaded = load_model(model)
    new = tables()[0][:1].assign(id="a")
    pairs = [("a", "n5"), ("n7", "a"), ("a", "n9")]
    expected = loaded.predict_proba(new, edges=pairs, store=store)
    for edges in (iter(pairs), set(pairs), np.array(pairs)):
        assert np.array_equal(loaded.predict_proba(new, edges=edges, store=store), expected)
    options = {"edges": [*pairs, ("a", "nobody")], "store": store, "drop_unknown_edges": True}
    assert predict(model, new, tmp_path / "out.csv", **options)["notes"] == [
        "Dropped 1 edge(s) that name no known node."
    ]


def test_users_and_items_arrive_together_and_only_users_lack_a_label(tmp_path):
    users, _ = tables()
    items = pd.DataFrame({"id": [f"i{row}" for row in range(50)]})
    bought = pd.DataFrame({"src": users["id"], "dst": np.resize(items["id"], 600)})
    store, model, out = tmp_path / "store", tmp_path / "model", tmp_path / "out.csv"
    preprocess(out=store, nodes=[users, items], edges=bought, k=1, max_k=1)
    train(store, model, **{**QUICK, "epochs": 1})
    assert set(answers(model, store, tmp_path, unlabelled=True).index) == set(users["id"][users["label"].isna()])

    files = {
        "users": users[:1].assign(id="a"),
        "items": items[:1].assign(id="b"),
        "edges": bought[:1].assign(src="a", dst="b"),
    }
    for name, table in files.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    cli(
        "predict", model, "users.csv", "items.csv", "--edges", "edges.csv", "--store", store, "--out", out, cwd=tmp_path
    )
    assert pd.read_csv(out)["node_id"].tolist() == ["a", "b"]


def test_each_neighbour_is_looked_up_once(trained, monkeypatch):
    store = FeatureStore(trained[0])
    read = []
    original = FeatureStore.read
    monkeypatch.setattr(
        FeatureStore, "read", lambda self, name, rows: read.append(len(rows)) or original(self, name, rows)
    )
    new = tables()[0][:2].assign(id=["a", "b"])
    load_model(trained[1]).predict(new, edges=[("a", "n5"), ("n7", "a"), ("b", "n5"), ("a", "b")], store=store)
    assert read == [2, 2]  # of the features' set, and of the labels'


def test_unlabelled_nodes_are_scored_with_every_known_label(tmp_path, trained):
    store, model = trained
    nodes, edges = tables()
    found = answers(model, store, tmp_path, unlabelled=True, probabilities=True)
    assert sorted(found.index) == sorted(nodes["id"][nodes["label"].isna()])
    truth = pd.Series(arrays()["labels"], nodes["id"])[found.index]
    assert (found.drop(columns="confidence").values.argmax(axis=1) == truth).mean() > 0.8

    is_test = nodes["split"] == "test"
    nodes.loc[is_test, "label"] = "c0"
    preprocess(out=tmp_path / "other", nodes=nodes, edges=edges, k=1, max_k=1)
    changed = answers(model, tmp_path / "other", tmp_path, unlabelled=True, probabilities=True).loc[found.index]
    assert (changed["p_c0"] - found["p_c0"]).max() > 0.003
    assert answers(model, tmp_path / "other", tmp_path).equals(answers(model, store, tmp_path))


def test_mistakes_are_explained(tmp_path, trained, model, shared_store):
    store, hybrid = trained
    new = tables()[0][:1].assign(id=["a"])
    edge = [("a", "n5")]
    for given, input, options, words in [
        (hybrid, new, {"edges": edge}, "--edges needs --store"),
        (hybrid, new, {"store": store}, "Give --edges too"),
        (hybrid, new, {"edges": [("a", "nobody")], "store": store}, "not in the new nodes or the store"),
        (hybrid, new, {"edges": edge, "store": shared_store}, "has no neighbour sets"),
        (hybrid, new, {"edges": edge, "store": store, "weight_column": "w"}, "edges have no weights"),
        (hybrid, new, {"edges": np.array([["a"] * 3, ["n1", "n2", "n3"]]), "store": store}, "transpose an edge_index"),
        (hybrid, new, {"edges": np.array([["a", "a"], ["n1", "n2"]]), "store": store}, "a list of two pairs"),
        (hybrid, new.drop(columns="id"), {"edges": edge, "store": store}, "has no ids"),
        (hybrid, new, {"unlabelled": True}, "Give a store"),
        (hybrid, store, {"edges": edge}, "does not apply to a store"),
        (model, shared_store, {"unlabelled": True}, "Every node of"),
        (model, new, {"edges": edge, "store": store}, "Train with --method hybrid"),
    ]:
        with pytest.raises(InputError, match=words):
            predict(given, input, tmp_path / "out.csv", **options)
        assert not (tmp_path / "out.csv").exists()


def test_a_frozen_model_answers_as_it_did_from_a_frozen_store_without_torch(tmp_path):
    store = shutil.copytree(FROZEN / "store", tmp_path / "store")
    words = [FROZEN / "new.csv", "--edges", FROZEN / "new_edges.csv", "--store", store, "--probabilities"]
    cli("predict", FROZEN / "model", *words, "--out", tmp_path / "out.csv")
    expected = pd.read_csv(FROZEN / "predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), expected, atol=1e-4)
    code = (
        "import sys; from infomlp.pipeline import predict;"
        "predict(sys.argv[1], sys.argv[2], sys.argv[3], edges=sys.argv[4], store=sys.argv[5]);"
        "assert not {'torch', 'ray'} & sys.modules.keys()"
    )
    paths = [FROZEN / "model", FROZEN / "new.csv", tmp_path / "again.csv", FROZEN / "new_edges.csv", store]
    subprocess.run([sys.executable, "-c", code, *paths], check=True)
    before = contents(store)
    add(store, "neighbours")
    assert contents(store) == before
