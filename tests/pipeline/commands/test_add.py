from dataclasses import replace

import numpy as np
import pytest
from helpers import QUICK, SMALL, arrays, assert_close, by_id, contents, dense_operator, dense_sum, real

from infomlp.pipeline import add, load_model, preprocess, train
from infomlp.pipeline.gpcanet import gpcanet_init, train_gpcanet
from infomlp.storage import FeatureStore, InputError, StoreError

GRAPH = arrays()
P = dense_operator(600, GRAPH["edges"])


def test_added_sets_match_the_formula_and_leave_the_rest_alone(store):
    reader, before = FeatureStore(store), {file: file.stat().st_mtime_ns for file in store.rglob("*.parquet")}
    add(store, "hops", k=4)
    add(store, "aug", k=3)
    add(store, "aug", hop_weights="-1,2", name="signed")
    add(store, "ppr", k=2, pagerank=0.5)
    add(store, "aug", k=3, name="half", dtype="float16")
    sums = {
        "hop_4": [0, 0, 0, 0, 1],
        "aug_3": [0, 1 / 3, 1 / 3, 1 / 3],
        "signed": [0, -1, 2],
        "ppr_2": [4 / 7, 2 / 7, 1 / 7],
    }
    for name, gains in sums.items():
        assert_close(by_id(store, name), dense_sum(P, by_id(store, "x"), gains))
    assert np.array_equal(by_id(store, "half"), by_id(store, "aug_3").astype(np.float16))
    assert all(file.stat().st_mtime_ns == time for file, time in before.items())
    assert reader.to_numpy("x_aug")["x_aug"].shape == (600, 20)
    assert train(store, store / "m", sets="half", **QUICK)["valid"] > 0


def test_adding_follows_the_stores_setting(tmp_path):
    preprocess(GRAPH, tmp_path, k=3, setting="inductive")
    add(tmp_path, "aug", k=3)
    assert np.array_equal(by_id(tmp_path, "aug_3"), by_id(tmp_path, "x_aug"))


def test_a_name_is_reused_only_for_the_same_set(store):
    add(store, "ppr")
    before = contents(store)
    add(store, "ppr")
    with pytest.raises(StoreError, match="--overwrite"):
        add(store, "ppr", pagerank=0.3)
    for name in ("x", "../out"):
        with pytest.raises(InputError, match="--name"):
            add(store, "aug", name=name, overwrite=True)
    assert contents(store) == before
    add(store, "ppr", pagerank=0.3, overwrite=True)
    assert len([name for name in contents(store) if not name.startswith("_retired")]) == len(before)


def test_float16_overflow_is_refused(tmp_path):
    large = {**GRAPH, "features": GRAPH["features"] * 1e5}
    with pytest.raises(InputError, match="too large for float16"):
        preprocess(large, tmp_path / "s", scale="none", dtype="float16")
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("beta", [0, 0.2])
def test_gpca_with_many_steps_agrees_with_the_closed_form(store, beta):
    add(store, "gpca", alpha=5, beta=beta, k=150, components=4)
    x = by_id(store, "x").astype(float)
    x -= x.mean(0)
    y = np.eye(3)[GRAPH["labels"]] * GRAPH["train"][:, None]
    smoothing = (1 - beta) * P + beta * y @ np.linalg.inv(y.T @ y) @ y.T
    smoothed = np.linalg.solve(np.eye(600) + 5 * (np.eye(600) - smoothing), x)
    expected, found = smoothed @ np.linalg.eigh(x.T @ smoothed)[1][:, :-5:-1], by_id(store, "gpca")
    assert_close(found, expected * np.sign((found * expected).sum(0)), 1e-4)


def test_new_labels_and_splits_need_no_diffusion(store, tmp_path):
    lines = [f"{node},{'odd' if node % 2 else 'even'},{'train' if node < 300 else 'valid'}\n" for node in range(400)]
    (tmp_path / "y.csv").write_text("id,label,split\n" + "".join(lines))
    add(store, "labels", labels=tmp_path / "y.csv", name="parity")
    add(store, "labels", seed=5, name="resplit")
    parity, resplit = FeatureStore(store, "parity"), FeatureStore(store, "resplit")
    train_rows = parity.to_numpy("x", "train")
    assert sorted(train_rows["node_id"]) == list(range(300))
    assert np.array_equal(train_rows["label"], train_rows["node_id"] % 2)
    assert len(resplit.rows("train")) == pytest.approx(480, abs=30)
    train(store, tmp_path / "m", label_set="parity", **QUICK)
    assert load_model(tmp_path / "m").classes == ["even", "odd"]
    add(store, "gpca", beta=0.1)
    with pytest.raises(InputError, match="would leak"):
        train(store, tmp_path / "g", method="gpca", label_set="resplit")


def test_an_inductive_store_takes_no_new_split(tmp_path):
    preprocess(GRAPH, tmp_path)
    with pytest.raises(InputError, match="Preprocess again"):
        add(tmp_path, "labels", seed=1)


def test_gpcanet_init_gives_mirrored_eigenvectors(store):
    first, second = gpcanet_init(store, [8, 6])
    x = by_id(store, "x").astype(float)
    for weight in (first, second):
        centred, half = x - x.mean(0), weight.shape[1] // 2
        top = np.linalg.eigh(centred.T @ P @ centred)[1][:, : -half - 1 : -1]
        assert np.abs((weight[:, :half] * top).sum(0)) == pytest.approx(1, abs=1e-3)
        assert np.array_equal(weight[:, half:], -weight[:, :half])
        x = np.maximum(P @ x @ weight, 0)


def test_gpcanet_by_clusters_scores_like_one_batch(tmp_path):
    preprocess(arrays(replace(SMALL, nodes=2000, edges=12_000)), tmp_path, setting="transductive", max_k=1)
    options = {"layers": 2, "hidden": 16, "alpha": 2, "beta": 0.1, "steps": 3, "epochs": 40, "learning_rate": 0.02}
    whole, clustered = train_gpcanet(tmp_path, **options), train_gpcanet(tmp_path, batch_nodes=700, **options)
    assert whole["test"] > 0.85
    assert clustered["test"] == pytest.approx(whole["test"], abs=0.03)


def test_sgc_and_gpca_on_cora(tmp_path):
    preprocess(real("cora"), tmp_path / "scaled", k=2, keep_hops=True)
    assert train(tmp_path / "scaled", tmp_path / "sgc", method="sgc")["test"] > 0.795
    preprocess(real("cora"), tmp_path / "raw", max_k=1, scale="none")
    add(tmp_path / "raw", "gpca")
    assert train(tmp_path / "raw", tmp_path / "gpca", method="gpca")["test"] > 0.8
