"""A score is never flattered."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, arrays, cli
from sklearn.metrics import f1_score

from infomlp.pipeline import add, compare, evaluate, load_model, predict, preprocess, train
from infomlp.storage import FeatureStore, InputError

RNG = np.random.default_rng(0)
NODES = pd.DataFrame({"id": np.arange(300), "f": RNG.random(300), "churned": RNG.integers(2, size=300)})
EDGES = pd.DataFrame(RNG.integers(300, size=(900, 2)), columns=["src", "dst"])


def ids_of(store, split, labels=None):
    return set(FeatureStore(store, labels).to_numpy("x", split)["node_id"].tolist())


def test_nodes_that_a_model_learnt_from_are_no_test_nodes_of_another_split(tmp_path):
    graph = {key: arrays()[key] for key in ("features", "edges", "labels")}
    preprocess(graph, tmp_path / "s", max_k=1)
    preprocess(graph, tmp_path / "other", max_k=1, seed=1)
    result = train(tmp_path / "s", tmp_path / "m", **QUICK)
    for split in ("test", "valid"):
        with pytest.raises(InputError, match=f"has learnt from .* {split} nodes"):
            evaluate(tmp_path / "m", tmp_path / "other", split=split)
    unseen = evaluate(tmp_path / "m", tmp_path / "other", split="unseen")
    assert (unseen["nodes"], unseen["score"]) == (result["test_nodes"], result["without_edges"]["test"])
    assert evaluate(tmp_path / "m", tmp_path / "other", split="all")["seen"] == 600 - result["test_nodes"]


def test_a_table_is_scored_on_its_new_nodes_in_the_models_spelling(tmp_path):
    nodes = NODES.assign(label=np.array(["retail", "travel"])[NODES["churned"]]).drop(columns="churned")
    preprocess(out=tmp_path / "s", nodes=nodes, edges=EDGES, max_k=1)
    result = train(tmp_path / "s", tmp_path / "m", **QUICK)
    nodes.assign(label=nodes["label"].str.title()).to_csv(tmp_path / "n.csv", index=False)
    found = evaluate(tmp_path / "m", tmp_path / "n.csv")
    assert (found["nodes"], found["score"]) == (result["test_nodes"], result["test"])
    assert f"Left out: {300 - found['nodes']} nodes" in cli("evaluate", tmp_path / "m", tmp_path / "n.csv").stdout


def test_the_labels_never_become_a_feature(tmp_path):
    options = {"out": tmp_path / "s", "edges": EDGES, "max_k": 1, "overwrite": True, "setting": "transductive"}
    assert preprocess(nodes=NODES, labels=NODES[["id", "churned"]], **options)["features"] == 1
    with pytest.raises(InputError, match="churned is a copy of the labels"):
        preprocess(nodes=NODES.assign(label=NODES["churned"]), **options)
    coded = NODES.rename(columns={"churned": "label_code"}).assign(label=np.array(["no", "yes"])[NODES["churned"]])
    with pytest.raises(InputError, match="label_code is a copy of the labels"):
        preprocess(nodes=coded, **options)
    preprocess(nodes=NODES, **options)
    with pytest.raises(InputError, match="churned is a feature"):
        add(tmp_path / "s", "labels", labels=NODES, label_column="churned")


@pytest.mark.parametrize("groups", [3, 4, 7, 40])
@pytest.mark.parametrize("kind", ["time", "group"])
def test_times_and_groups_stay_whole_with_their_unlabelled_nodes(tmp_path, kind, groups):
    unit = RNG.integers(groups, size=300)
    nodes = NODES.assign(unit=unit, label=NODES["churned"].where(RNG.random(300) < 0.7)).drop(columns="churned")
    preprocess(out=tmp_path, nodes=nodes, edges=EDGES, max_k=1, seed=groups, **{f"split_by_{kind}": "unit"})
    visible, valid, test = (set(unit[list(ids_of(tmp_path, split))]) for split in ("visible", "valid", "test"))
    assert visible and valid and test
    assert len(visible) + len(valid) + len(test) == groups
    assert kind == "group" or max(visible) < min(valid) <= max(valid) < min(test)


def test_two_groups_cannot_make_three_splits(tmp_path):
    with pytest.raises(InputError, match="2 different groups"):
        preprocess(out=tmp_path, nodes=NODES.assign(label=NODES["id"] % 3), edges=EDGES, split_by_group="churned")


def test_models_of_different_splits_are_compared_on_the_same_nodes(store, model, tmp_path):
    assert add(store, "labels", seed=1)["splits"]["test"] == len(ids_of(store, "test", "labels"))
    train(store, tmp_path / "m", label_set="labels", **QUICK)
    shared = ids_of(store, "test") & ids_of(store, "test", "labels")
    assert compare(store, [model, tmp_path / "m"])["nodes"] == len(shared)
    (tmp_path / "c.json").write_text(json.dumps({"method": "infomlp", "label_set": "labels"}))
    compared = compare(store, methods="mlp,infomlp", seeds=1, configs=[tmp_path / "c.json"], **QUICK)
    assert compared["methods"]["infomlp"]["mean"] == load_model(tmp_path / "m").description["result"]["test"]
    assert "one seed cannot tell" in compared["verdict"]


def test_the_multilabel_baseline_is_the_best_constant_answer(tmp_path):
    graph = arrays()
    labels = RNG.random((600, 4)) < [0.4, 0.35, 0.05, 0.02]
    preprocess({**graph, "labels": labels}, tmp_path / "s", max_k=1)
    truth = labels[graph["test"]]
    constants = [f1_score(truth, np.tile(np.arange(4) < count, (len(truth), 1)), average="micro") for count in range(5)]
    assert train(tmp_path / "s", tmp_path / "m", **QUICK)["baseline"] == pytest.approx(max(constants))


def test_the_predicted_one_of_two_classes_has_at_least_half_the_confidence(tmp_path):
    graph = arrays()
    preprocess({**graph, "labels": graph["labels"] == 0}, tmp_path / "s", max_k=1)
    result = train(tmp_path / "s", tmp_path / "m", **QUICK)
    threshold = result["threshold"]
    assert predict(tmp_path / "m", tmp_path / "s", tmp_path / "p.parquet")["threshold"] == threshold != 0.5
    found = pd.read_parquet(tmp_path / "p.parquet")
    has_edges = FeatureStore(tmp_path / "s").read("neighbours", np.arange(600))[:, 0] > 0
    assert found["prediction"].equals(
        found["p_True"] > np.where(has_edges, threshold, result["threshold_without_edges"])
    )
    assert found["confidence"].min() >= 0.5 > np.where(found["prediction"], found["p_True"], found["p_False"]).min()
    assert f"threshold of {threshold:.3f}" in cli("info", tmp_path / "m").stdout
