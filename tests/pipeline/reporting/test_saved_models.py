"""`compare` and `report` on saved models, against what `predict` gives for nodes that they did not learn from."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, ROOT, SMALL, arrays, cli
from scipy import stats
from sklearn import metrics

from infomlp.pipeline import add, compare, evaluate, predict, preprocess, report, train
from infomlp.storage import FeatureStore, InputError

GRAPH = {key: arrays()[key] for key in ("features", "edges", "labels")}
LEARNS = {**QUICK, "epochs": 15, "learning_rate": 0.02}


def learnt_ids(store, labels=None):
    opened = FeatureStore(store, labels)
    return {id for split in ("train", "valid") for id in opened.ids.take(opened.labelled_rows(split)).to_pylist()}


def predictions(model, store, ids, folder):
    predict(model, store, folder / "p.parquet", probabilities=False, overwrite=True)
    return pd.read_parquet(folder / "p.parquet").set_index("node_id").loc[ids]


def halves(labels):
    """Two splits that share the last 200 nodes as test nodes, and no other."""
    place = np.arange(len(labels))
    for train_nodes, valid_nodes in ((place < 200, place // 50 == 4), (place // 150 == 1, place // 100 == 3)):
        yield {
            **GRAPH,
            "labels": labels,
            "train": train_nodes,
            "valid": valid_nodes,
            "test": ~(train_nodes | valid_nodes),
        }


def two_weeks(folder, labels, old_labels=None, **options):
    """The second store, and a model of each."""
    graphs = list(halves(labels))
    if old_labels is not None:
        graphs[0]["labels"] = old_labels
    for name, graph in zip(("old", "new"), graphs):
        preprocess(graph, folder / f"{name}-store", k=1, max_k=1, neighbours=False, scale="none", **options)
        train(folder / f"{name}-store", folder / name, method="mlp", **LEARNS)
    return folder / "new-store", [folder / "old", folder / "new"]


def test_models_of_two_splits_meet_on_the_nodes_that_neither_saw(tmp_path):
    preprocess(GRAPH, store := tmp_path / "s", max_k=1, setting="transductive", labels_per_class=20)
    add(store, "labels", seed=1)
    train(store, tmp_path / "old", method="mlp", **QUICK | {"epochs": 1})
    train(store, tmp_path / "new", method="hybrid", label_set="labels", **LEARNS)
    ids = sorted(set(range(600)) - learnt_ids(store) - learnt_ids(store, "labels"))
    old, new = (
        (predictions(tmp_path / name, store, ids, tmp_path)["prediction"] == GRAPH["labels"][ids]).astype(float)
        for name in ("old", "new")
    )
    result = json.loads(cli("compare", store, tmp_path / "old", tmp_path / "new", "--json").stdout)
    assert (result["nodes"], result["left_out"]) == (len(ids), 600 - len(ids))
    assert [one["score"] for one in result["models"].values()] == pytest.approx([old.mean(), new.mean()])
    found = result["models"]["new"]["against_first"]
    expected = stats.ttest_rel(new, old)
    assert found["gap"] / found["error"] == pytest.approx(expected.statistic)
    assert found["gap"] + found["margin"] == pytest.approx(expected.confidence_interval().high)
    assert result["verdict"].startswith("Use new. new is better than old by")
    assert compare(store, [tmp_path / "new", tmp_path / "old"])["verdict"].startswith("Use new. old is worse than new")


def test_a_class_that_the_old_model_lacks_counts_against_it(tmp_path):
    store, models = two_weeks(tmp_path, GRAPH["labels"], old_labels=GRAPH["labels"] % 2)
    ids = list(range(400, 600))
    old = predictions(models[0], store, ids, tmp_path)
    truth = GRAPH["labels"][ids]
    by_f1 = compare(store, models, metric="macro-f1")
    assert by_f1["models"]["old"]["score"] == pytest.approx(metrics.f1_score(truth, old["prediction"], average="macro"))
    assert by_f1["notes"][0].startswith(f"{np.sum(truth == 2)} of the nodes have a class that old never learnt")
    chances = np.column_stack([old["p_0"], old["p_1"], np.zeros(200)])
    by_ranking = compare(store, models, metric="roc-auc")["models"]["old"]["score"]
    assert by_ranking == pytest.approx(metrics.roc_auc_score(np.eye(3)[truth], chances))

    result = report(store, tmp_path / "r.html", models)
    assert result["comparison"] == compare(store, models)
    assert result["verdict"].startswith("Use new.") and "Against old" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("labels", "setting", "options"),
    [
        (arrays(replace(SMALL, multilabel=True))["labels"], "cold-start", {}),
        (GRAPH["features"][:, 0] * 3.0 + 0.1, "inductive", {"task": "regression"}),
    ],
    ids=["multilabel", "numbers"],
)
def test_other_kinds_of_labels(tmp_path, labels, setting, options):
    store, models = two_weeks(tmp_path, labels, setting=setting, **options)
    ids = list(range(400, 600))
    found = predictions(models[1], store, ids, tmp_path)["prediction"]
    if options:
        expected = metrics.r2_score(labels[ids], found)
    else:
        expected = metrics.f1_score(labels[ids], [np.isin(range(3), row) for row in found], average="micro")
    assert report(store, tmp_path / "r.html", models)["comparison"]["models"]["new"]["score"] == pytest.approx(expected)


def test_a_refitted_hybrid_reads_no_label_of_a_test_node(tmp_path):
    graph = next(halves(GRAPH["labels"]))
    early = np.where(np.arange(600) < 400, GRAPH["labels"], -1)
    changed = np.where(np.arange(600) < 500, GRAPH["labels"], (GRAPH["labels"] + 1) % 3)
    half = np.where(np.arange(600) < 500, GRAPH["labels"], -1)
    rest = np.where(np.arange(600) // 100 == 4, -1, changed)
    for name, labels in {"early": early, "changed": changed, "half": half, "rest": rest}.items():
        preprocess({**graph, "labels": labels}, tmp_path / name, k=1, max_k=1, setting="transductive")
    train(tmp_path / "early", model := tmp_path / "m", method="hybrid", refit=True, **LEARNS)
    with pytest.raises(InputError, match=r"Each of the 400 labelled nodes .* none can test"):
        compare(tmp_path / "early", [model])
    found = {name: compare(tmp_path / name, [model]) for name in ("changed", "half", "rest")}
    right = {name: one["models"]["m"]["score"] * one["nodes"] for name, one in found.items()}
    assert found["changed"]["models"]["m"]["needs_graph"]
    assert right["changed"] == pytest.approx(right["half"] + right["rest"])
    assert evaluate(model, tmp_path / "changed", split="unseen")["score"] == found["changed"]["models"]["m"]["score"]


def test_a_model_of_format_1_is_scored_only_on_its_own_split(tmp_path):
    folder = ROOT / "tests/storage/version_1_tables"
    result = compare(folder / "store", [folder / "model"])
    assert result["models"]["model"]["score"] == evaluate(folder / "model", folder / "store")["score"]
    assert result["verdict"].startswith("Label more nodes")
    with pytest.raises(InputError, match="of format 1"):
        compare(ROOT / "tests/storage/version_2/store", [folder / "model"])


def test_what_cannot_be_compared_is_refused(store, model, tmp_path):
    for options in ({"epochs": 3}, {"seeds": 2}, {"methods": "mlp"}, {"metric": "r2"}):
        with pytest.raises(InputError, match=r"not apply|scores numbers"):
            compare(store, [model], **options)
    add(store, "labels", labels=pd.DataFrame({"id": range(600), "label": np.arange(600) % 3}))
    train(store, tmp_path / "other", label_set="labels", **QUICK)
    with pytest.raises(InputError, match="trained on different labels"):
        compare(store, [model, tmp_path / "other"])
