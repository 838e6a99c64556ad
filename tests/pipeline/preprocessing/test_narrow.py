"""Stores of wide, sparse features: x stays sparse, and the diffused sets are in a basis."""

import shutil

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from helpers import QUICK, ROOT, assert_close, by_id, contents, dense_operator, dense_sum

from infomlp.pipeline import add, evaluate, load_model, predict, preprocess, train, update
from infomlp.pipeline.nodes.basis import Basis
from infomlp.storage import FeatureStore, InputError

NODES, WORDS, RANK = 300, 400, 12
OPTIONS = {"k": 2, "max_k": 2, "rank": RANK}
TABLES = {"text": "about", "categorical": "place", **OPTIONS}


def words_graph(seed=0):
    """Each of three classes favours its own words, and its own nodes."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=NODES)
    words = np.where(rng.random((NODES, 6)) < 0.5, 10 * labels[:, None] + rng.integers(10, size=(NODES, 6)), -1)
    words = np.where(words < 0, rng.integers(WORDS, size=words.shape), words)
    pairs = rng.integers(NODES, size=(2, 3000))
    return words, pairs[:, (labels[pairs[0]] == labels[pairs[1]]) | (rng.random(3000) < 0.1)], labels


def counts_of(words):
    return sp.csr_matrix((np.ones(words.size), words.ravel(), np.arange(0, words.size + 1, 6)), (NODES, WORDS))


def tables(seed=0):
    words, pairs, labels = words_graph(seed)
    about = [" ".join(f"w{word}" for word in row) for row in words]
    about[7] = ""
    rng = np.random.default_rng(seed)
    nodes = {"id": range(NODES), "about": about, "place": rng.integers(40, size=NODES), "age": rng.normal(40, 9, NODES)}
    split = np.array(["train", "train", "valid", "test"])[np.arange(NODES) % 4]
    edges = pd.DataFrame({"source": pairs[0], "target": pairs[1]})
    return {"nodes": pd.DataFrame(nodes | {"label": labels, "split": split}), "edges": edges}


def basis_matrix(store):
    """B, as the manual says to read it."""
    table = pl.read_parquet(f"{store}/x_basis/*.parquet")
    copied = np.eye(len(table))[:, table["is_copied"].to_numpy()]
    matrix = np.zeros((FeatureStore(store).sets["x"], FeatureStore(store).sets["x_aug"]))
    matrix[table["feature"]] = np.hstack([copied, table["basis"].to_numpy()])
    return matrix


@pytest.fixture(scope="module")
def narrow(tmp_path_factory):
    path = tmp_path_factory.mktemp("narrow") / "store"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("infomlp.storage.shards.GROUP_BYTES", 1500)
        patch.setattr("infomlp.storage.shards.GROUPS_PER_SHARD", 4)
        preprocess(out=path, **tables(), **TABLES)
    return path


def test_every_set_is_the_exact_one_in_the_basis(narrow, tmp_path):
    store = shutil.copytree(narrow, tmp_path / "narrow")
    preprocess(out=tmp_path / "exact", **tables(), **TABLES | {"rank": 0}, neighbours=False)
    for path in (store, tmp_path / "exact"):
        add(path, "hops", k=1)
    basis = basis_matrix(store)
    assert basis.shape[1] == 1 + RANK
    assert_close(basis.T @ basis, np.eye(1 + RANK))
    assert_close(by_id(store, "x"), by_id(tmp_path / "exact", "x"), 1e-6)
    for name in ("x_aug", "hop_1"):
        assert_close(by_id(store, name), by_id(tmp_path / "exact", name) @ basis)
        assert FeatureStore(store).feature_table(name).details["basis"] == Basis.of_store(FeatureStore(store)).checksum
    assert add(store, "gpca")["sets"]["gpca"] == 1 + RANK


@pytest.mark.parametrize("form", [sp.csr_matrix, sp.csr_matrix.toarray])
def test_a_matrix_with_measurements_among_its_words_follows_the_formula(form, tmp_path, small_shards):
    words, pairs, labels = words_graph()
    amounts = np.random.default_rng(0).lognormal(0, 3, (NODES, 1)) * (np.arange(NODES) % 3 > 0)[:, None] - 0.0
    amounts[0] = -1
    features = sp.hstack([counts_of(words)[:, :50], amounts, counts_of(words)[:, 50:]], "csr")
    graph = {"features": form(features), "edges": pairs, "labels": labels}
    for name, rank in (("narrow", RANK), ("exact", 0)):
        preprocess(graph, tmp_path / name, setting="transductive", neighbours=False, **OPTIONS | {"rank": rank})
    x = by_id(tmp_path / "exact", "x")
    basis = basis_matrix(tmp_path / "narrow")
    assert basis[50, 0] == 1
    assert_close(by_id(tmp_path / "narrow", "x"), x, 1e-6)
    assert_close(by_id(tmp_path / "narrow", "x_aug"), dense_sum(dense_operator(NODES, pairs), x @ basis, [0, 0.5, 0.5]))
    diffused = dense_operator(NODES, pairs) @ x
    best = np.linalg.svd(np.delete(diffused, 50, 1), compute_uv=False)[:3]
    assert np.linalg.norm(diffused @ basis[:, 1:4]) > 0.98 * np.linalg.norm(best)


def test_features_that_scaling_makes_dense_are_stored_dense(tmp_path, caplog):
    words, pairs, labels = words_graph()
    graph = {"features": -counts_of(words), "edges": pairs, "labels": labels}
    for name, rank in (("asked", RANK), ("exact", 0)):
        preprocess(graph, tmp_path / name, neighbours=False, **OPTIONS | {"rank": rank})
    assert "--rank 12 is not used" in caplog.text
    assert_close(by_id(tmp_path / "asked", "x_aug"), by_id(tmp_path / "exact", "x_aug"))
    with pytest.raises(InputError, match="--rank does not apply"):
        preprocess(graph, tmp_path / "refused", rank=RANK, scale="standard")


@pytest.mark.parametrize(("small_values", "width"), [(NODES * WORDS - 1, 16), (NODES * WORDS, WORDS)])
def test_only_large_inputs_are_narrowed_by_default(small_values, width, tmp_path, monkeypatch):
    monkeypatch.setattr("infomlp.pipeline.preprocessing.rank.SMALL_VALUES", small_values)
    monkeypatch.setattr("infomlp.pipeline.preprocessing.rank.USUAL_RANK", 16)
    words, pairs, labels = words_graph()
    graph = {"features": counts_of(words), "edges": pairs, "labels": labels}
    assert preprocess(graph, tmp_path / "s", dry_run=True)["features"] == width
    assert preprocess(graph, tmp_path / "s", max_k=1, neighbours=False)["sets"] == {"x": WORDS, "x_aug": width}


def test_hidden_nodes_shape_neither_the_basis_nor_the_training_rows(narrow, tmp_path):
    given = tables()
    is_hidden = given["nodes"]["split"] != "train"
    given["nodes"].loc[is_hidden, ["about", "place"]] = tables(1)["nodes"].loc[is_hidden, ["about", "place"]]
    given["edges"] = pd.concat([given["edges"], pd.DataFrame({"source": [2, 3], "target": [0, 1]})])
    preprocess(out=tmp_path / "s", **given, **TABLES, neighbours=False)
    one, other = FeatureStore(narrow), FeatureStore(tmp_path / "s")
    assert one.manifest.basis == other.manifest.basis
    assert np.array_equal(*(store.to_numpy("x_aug", "train")["x_aug"] for store in (one, other)))
    assert not np.array_equal(*(store.to_numpy("x_aug", "test")["x_aug"] for store in (one, other)))


def test_a_repair_and_a_resumed_run_give_the_same_files(tmp_path, monkeypatch):
    options = {**tables(), **TABLES, "neighbours": False}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("infomlp.pipeline.preprocessing.stages.choose_k", lambda *_: 1 / 0)
        preprocess(out=tmp_path / "s", **options)
    preprocess(out=tmp_path / "s", **options)
    resumed = contents(tmp_path / "s")
    for table in ("x", "x_basis", "x_aug", "nodes"):
        min((tmp_path / "s" / table).iterdir()).write_bytes(b"damaged")
    preprocess(out=tmp_path / "s", **options)
    assert contents(tmp_path / "s") == resumed


def test_an_update_keeps_the_basis_and_the_models(narrow, tmp_path):
    store = shutil.copytree(narrow, tmp_path / "s")
    train(store, tmp_path / "m", method="sgc", epochs=2, device="cpu")
    given = tables()
    change = pd.concat([given["nodes"][:2].assign(about="w1 w2 w2"), given["nodes"][:1].assign(id=NODES)])
    update(store, nodes=change, edges=[(NODES, 4)])
    assert FeatureStore(store).manifest.basis == FeatureStore(narrow).manifest.basis
    x, before = by_id(store, "x"), by_id(narrow, "x")
    assert np.array_equal(x[2:NODES], before[2:])
    assert_close(x[NODES], before[0], 1e-6)
    assert not np.array_equal(x[0], before[0])
    operator = dense_operator(NODES + 1, np.hstack([given["edges"].to_numpy().T, [[NODES], [4]]]))
    test = FeatureStore(store).to_numpy("x_aug", "test")
    assert_close(test["x_aug"], dense_sum(operator, x @ basis_matrix(store), [0, 0.5, 0.5])[test["node_id"]])
    assert evaluate(tmp_path / "m", store)["score"] > 0.6


@pytest.mark.parametrize("method", ["infomlp", "zaug", "sign", "hybrid"])
def test_methods_learn_from_it(method, narrow, tmp_path):
    options = QUICK | {"epochs": 15, "learning_rate": 0.03} | ({"alpha": 1e-3} if method == "infomlp" else {})
    assert train(narrow, tmp_path / "m", method=method, **options)["valid"] > 0.6
    model = load_model(tmp_path / "m")
    if method == "infomlp":  # stored rows are sparse, and new ones dense
        nodes = tables()["nodes"].query("split == 'valid'")
        assert (model.predict(nodes) == nodes["label"]).mean() == pytest.approx(model.description["result"]["valid"])


def test_sgc_keeps_what_the_components_leave_out(tmp_path):
    rng = np.random.default_rng(1)
    labels = rng.integers(2, size=NODES)
    loud = 20 * np.eye(30)[rng.integers(30, size=NODES)]  # these take the basis, and say nothing
    features = sp.csr_matrix(np.hstack([loud, np.eye(2)[labels]]))
    graph = {"features": features, "edges": rng.integers(NODES, size=(2, 300)), "labels": labels}
    preprocess(graph, tmp_path / "s", k=1, max_k=1, rank=2, scale="none", neighbours=False)
    options = {"method": "sgc", "epochs": 60, "weight_decay": 0, "device": "cpu"}
    whole = train(tmp_path / "s", tmp_path / "whole", **options)
    narrow = train(tmp_path / "s", tmp_path / "narrow", sets="x_aug", **options)
    assert whole["valid"] > 0.9 > narrow["valid"]


def test_the_first_narrow_store_still_opens_and_its_model_answers(tmp_path):
    """They were written when format 3 was new, from 80 generated nodes. Never write them again."""
    folder = ROOT / "tests/storage/version_3_narrow"
    store = shutil.copytree(folder / "store", tmp_path / "store")
    opened = FeatureStore(store)
    assert opened.verify() == []
    x = opened.read("x", opened.rows())
    edges = pl.read_parquet(f"{store}/edges/*.parquet").to_numpy().T
    expected = dense_sum(dense_operator(80, edges), x @ basis_matrix(store), [0, 0.5, 0.5])
    assert_close(opened.read("x_aug", opened.rows()), expected)
    answers = pd.read_csv(folder / "predictions.csv")
    predict(folder / "model", store, tmp_path / "answers.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "answers.csv"), answers, atol=1e-5)
    assert update(store, edges=[(0, 79)])["is_changed"]


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["infomlp", "hybrid"])
def test_a_gpu_learns_from_it(method, narrow, tmp_path):
    options = {"epochs": 15, "hidden": 16, "learning_rate": 0.03, "alpha": 1e-3, "device": "cuda"}
    assert train(narrow, tmp_path / "m", method=method, **options)["valid"] > 0.6
