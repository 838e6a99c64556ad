"""Whole runs: their defaults, their options and what they reach."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import QUICK, SMALL, VARIANTS, arrays, real, weights

from infomlp.pipeline import evaluate, load_model, preprocess, train
from infomlp.pipeline.options import Training
from infomlp.pipeline.runtime import machine
from infomlp.pipeline.training import presets
from infomlp.pipeline.training.loop import Trainer
from infomlp.pipeline.training.resolving import resolve
from infomlp.pipeline.training.task import Task
from infomlp.storage import FeatureStore, InputError, StoreError


def test_an_ensemble_trains_each_member_as_it_would_alone(shared_store, tmp_path):
    options = {**QUICK, "epochs": 1, "dropout": 0, "input_dropout": 0, "precision": "float32"}
    result = train(shared_store, tmp_path / "three", ensemble=3, **options)
    train(shared_store, tmp_path / "one", **options)
    three, one = (load_model(tmp_path / name) for name in ("three", "one"))
    first, second, _ = np.split(three.weights["input0.weight"], 3, axis=1)
    assert np.allclose(first, one.weights["input0.weight"], atol=1e-6) and not np.allclose(first, second, atol=0.01)
    assert result["valid"] == pytest.approx(three.description["history"][0]["valid"])


def test_defaults_move_smoothly_with_the_number_of_labels():
    few, many = {"learning_rate": 1e-3, "label_smoothing": 0.1}, {"learning_rate": 4e-3, "dropout": 0.5}
    assert presets.between(few, many, 0.5) == {"learning_rate": 2e-3, "label_smoothing": 0.05, "dropout": 0.25}
    rates = np.array([presets.by_labels(few, many, round(1.1**n))["learning_rate"] for n in range(150)])
    assert (rates[0], rates[-1]) == (1e-3, 4e-3)
    assert np.all((rates[1:] >= rates[:-1]) & (rates[1:] < 1.06 * rates[:-1]))


@pytest.mark.parametrize(("given", "width"), [({}, 512), ({"hidden": 32}, 32), ({"embedding": 100}, 100)])
def test_the_graph_terms_weigh_the_same_at_any_width(shared_store, given, width):
    settings = resolve(Training(method="infomlp", **given), Task(FeatureStore(shared_store)))
    assert settings.embedding == width
    assert (settings.alpha * width, settings.beta * width**2) == pytest.approx((1.3, 2))


@pytest.mark.parametrize(("setting", "widths"), [("transductive", (512, 256)), ("inductive", (256, 128))])
def test_infomlp_stays_wide_on_a_large_graph_whose_scored_nodes_it_sees(tmp_path, setting, widths):
    preprocess(arrays(replace(SMALL, nodes=20_000)), tmp_path, setting=setting, neighbours=False, max_k=1)
    settings = resolve(Training(method="infomlp"), Task(FeatureStore(tmp_path)))
    assert (settings.hidden, settings.embedding) == widths


@pytest.mark.parametrize(("hidden", "threads"), [(16, 1), (1024, 2)])
def test_only_a_large_step_is_shared_between_threads(shared_store, tmp_path, monkeypatch, hidden, threads):
    seen = set()
    step = Trainer.step

    def watched(trainer, batch):
        seen.add(torch.get_num_threads())
        step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", watched)
    monkeypatch.setattr(machine, "cores", lambda: 2)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        train(shared_store, tmp_path / "m", method="infomlp", hidden=hidden, epochs=1)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
    assert seen == {threads}


@pytest.fixture(scope="module")
def scarce_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("scarce")
    preprocess(
        arrays(replace(SMALL, nodes=2000, edges=12_000, features=48, classes=6, split=(0.02, 0.3))),
        path,
        setting="transductive",
        neighbours=False,
    )
    return path


@pytest.mark.parametrize("options", VARIANTS)  # test_methods.py has each method with its defaults
def test_the_graph_helps_where_labels_are_scarce(scarce_store, tmp_path, options):
    common = {"hidden": 128, "epochs": 60, "learning_rate": 0.005}
    plain = train(scarce_store, tmp_path / "mlp", method="mlp", **common)
    assert train(scarce_store, tmp_path / "m", **options, **common)["valid"] > plain["valid"] + 0.03


def test_validation_chooses_a_plain_mlp_where_edges_join_unlike_nodes(tmp_path, monkeypatch):
    preprocess(real("texas"), tmp_path / "s")
    options = {**QUICK, "epochs": 30}
    plain = train(tmp_path / "s", tmp_path / "mlp", method="mlp", **options)
    chosen = train(tmp_path / "s", tmp_path / "infomlp", **options)
    asked = train(tmp_path / "s", tmp_path / "asked", alpha=3e-3, **options)
    assert weights(chosen["model"]) == weights(plain["model"])
    assert asked["valid"] < plain["valid"]
    assert "plain MLP" in chosen["notes"][0] and "notes" not in asked

    train_epoch = Trainer.train_epoch

    def stop_in_the_rival(trainer, epoch):
        return train_epoch(trainer, epoch) if trainer.settings.alpha or epoch < 3 else 1 / 0

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Trainer, "train_epoch", stop_in_the_rival)
        train(tmp_path / "s", tmp_path / "resumed", checkpoint_seconds=0, **options)
    assert weights(train(tmp_path / "s", tmp_path / "resumed", **options)["model"]) == weights(plain["model"])


def test_validation_keeps_the_graph_where_it_helps_although_the_probe_doubts_it(scarce_store, tmp_path, monkeypatch):
    options = {"method": "distill", "hidden": 32, "epochs": 20}
    sure = train(scarce_store, tmp_path / "sure", **options)
    monkeypatch.setattr("infomlp.pipeline.training.resolving.CLEAR_LOSS", -1)
    assert resolve(Training(**options), Task(FeatureStore(scarce_store))).rival
    assert weights(train(scarce_store, tmp_path / "doubted", **options)["model"]) == weights(sure["model"])


@pytest.mark.parametrize(("gain", "error", "has_rival"), [(0.02, 0, True), (0.08, 0.01, False), (0.08, 0.05, True)])
def test_a_gain_within_the_probes_noise_is_doubted(scarce_store, gain, error, has_rival):
    store = FeatureStore(scarce_store)
    sweep = store.manifest.sweep
    sweep["probe"][store.manifest.k] = sweep["probe"][0] + gain
    sweep["probe_error"][store.manifest.k] = error
    assert bool(resolve(Training(method="infomlp"), Task(store)).rival) == has_rival


def test_input_sorted_by_class_streams_as_well_as_a_full_shuffle(tmp_path, monkeypatch):
    monkeypatch.setattr("infomlp.storage.shards.GROUP_BYTES", 125 * 80)
    graph = arrays(replace(SMALL, nodes=15_000, classes=10, communities=10, split=(0.667, 0.3)))
    order = np.argsort(graph["labels"], kind="stable")
    preprocess(
        {key: value if key == "edges" else value[order] for key, value in graph.items()},
        tmp_path / "s",
        k=1,
        neighbours=False,
    )
    assert max(FeatureStore(tmp_path / "s").manifest.shard_rows) == 1000
    options = {
        "method": "mlp",
        "batch_size": 100,
        "epochs": 4,
        "hidden": 32,
        "precision": "float32",
        "averaging": 0,
        "learning_rate": 1e-3,
    }
    whole = train(tmp_path / "s", tmp_path / "whole", **options)
    monkeypatch.setattr("infomlp.pipeline.training.session.stream_budget", lambda *_: 2000 * 80)
    assert train(tmp_path / "s", tmp_path / "streamed", **options)["valid"] == pytest.approx(whole["valid"], abs=0.01)
    assert weights(tmp_path / "whole") != weights(tmp_path / "streamed")


def test_stops_early_and_keeps_the_best_epoch(shared_store, tmp_path):
    result = train(
        shared_store, tmp_path / "m", hidden=32, learning_rate=0.02, patience=5, precision="float32", device="cpu"
    )
    history = load_model(tmp_path / "m").description["history"]
    assert result["best_epoch"] + 5 <= result["epochs"] < 200
    assert result["valid"] == pytest.approx(max(epoch["valid"] for epoch in history))


def test_a_seed_repeats_and_leaves_the_callers_generator_alone(shared_store, tmp_path):
    state = torch.get_rng_state()
    for name, seed in {"a": 1, "b": 1, "c": 2}.items():
        train(shared_store, tmp_path / name, seed=seed, **QUICK)
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")
    assert torch.equal(state, torch.get_rng_state())


def test_a_model_is_replaced_only_when_asked(shared_store, tmp_path):
    first = train(shared_store, tmp_path / "m", **QUICK)
    assert train(shared_store, tmp_path / "m", **QUICK) == first
    with pytest.raises(StoreError, match="--overwrite"):
        train(shared_store, tmp_path / "m", seed=1, **QUICK)
    assert [file.name for file in tmp_path.iterdir()] == ["m"]


def test_flags_override_a_config_and_typos_fail(shared_store, tmp_path):
    (config := tmp_path / "c.json").write_text(json.dumps({"method": "mlp", "hidden": 8, "epochs": 1}))
    train(shared_store, tmp_path / "m", config=config, hidden=4)
    used = load_model(tmp_path / "m").description["options"]
    assert (used["method"], used["hidden"], used["epochs"]) == ("mlp", 4, 1)
    config.write_text('{"hiden": 8}')
    with pytest.raises(InputError, match=r"c\.json.*Did you mean 'hidden'"):
        train(shared_store, tmp_path / "n", config=config)
    with pytest.raises(InputError, match="--dropout must be from 0 to"):
        train(shared_store, tmp_path / "n", dropout=2)


def test_imbalanced_labels_get_a_ranking_metric_and_a_useful_threshold(tmp_path):
    data = np.load(real("tolokers") / "tolokers.npz")
    masks = {
        ours: data[f"{theirs}_masks"][0] for ours, theirs in (("train", "train"), ("valid", "val"), ("test", "test"))
    }
    preprocess(
        {"features": data["node_features"], "edges": data["edges"], "labels": data["node_labels"], **masks},
        tmp_path / "s",
        neighbours=False,
    )
    result = train(tmp_path / "s", tmp_path / "m", epochs=30, hidden=64, embedding=64, learning_rate=0.01)
    assert (result["metric"], result["baseline"]) == ("roc-auc", 0.5)
    assert result["test"] >= 0.72
    assert result["by_class"][1]["recall"] > 0.3


def test_class_weights_lift_the_rare_classes(tmp_path):
    graph = arrays(replace(SMALL, nodes=3000, classes=12, communities=12))
    preprocess({**graph, "labels": np.minimum(graph["labels"], 2)}, tmp_path / "s", neighbours=False)
    results = [
        train(tmp_path / "s", tmp_path / w, class_weights=w, metric="roc-auc", epochs=15, hidden=32)
        for w in ("none", "balanced")
    ]
    plain, weighted = (min(row["recall"] for row in result["by_class"]) for result in results)
    assert weighted > plain + 0.1


def test_labels_per_class(source, tmp_path):
    preprocess(source, tmp_path, labels_per_class=7)
    store = FeatureStore(tmp_path)
    assert store.labels.counts(store.rows("train")).tolist() == [7, 7, 7]


def test_cora_reaches_the_scores_of_the_literature(tmp_path):
    preprocess(real("cora"), tmp_path / "s")
    result = train(tmp_path / "s", tmp_path / "m", hidden=256, embedding=128, epochs=150)  # a fifth of the usual time
    assert result["test"] >= 0.8
    assert evaluate(tmp_path / "m", tmp_path / "s")["score"] == result["test"]
    preprocess(real("cora"), tmp_path / "raw", scale="none", max_k=1)
    test = FeatureStore(tmp_path / "raw").to_numpy("x", "test")
    assert np.mean(load_model(tmp_path / "m").predict(test["x"]) == test["label"]) == result["test"]
    assert 0.54 < train(tmp_path / "s", tmp_path / "mlp", method="mlp")["test"] < 0.63
