import numpy as np
import pytest
from helpers import QUICK, arrays, assert_close
from sklearn.metrics import accuracy_score, roc_auc_score

from infomlp.jobs import text
from infomlp.pipeline import add, compare, preprocess
from infomlp.pipeline.models.metrics import Outcome
from infomlp.pipeline.reporting.method_trials import _ranking
from infomlp.pipeline.results import VOTE
from infomlp.pipeline.training.task import Task
from infomlp.pipeline.training.vote import Vote, vote_scores
from infomlp.storage import FeatureStore

GRAPH = arrays()


def dense_vote(targets, train, weights=None, directed=False):
    """By node id. `targets` has a column for each class."""
    links = np.zeros((600, 600))
    links[GRAPH["edges"][1], GRAPH["edges"][0]] = 1 if weights is None else weights
    links = (links if directed else np.maximum(links, links.T))[:, train]
    voters = (links > 0).sum(1, keepdims=True)
    shares = links @ targets[train] / np.maximum(links.sum(1, keepdims=True), 1e-30)
    return (voters * shares + targets[train].mean(0)) / (voters + 1)


def voted(store):
    """The ids of the validation and test nodes, and their votes."""
    rows = np.sort(np.concatenate([store.labelled_rows("valid"), store.labelled_rows("test")]))
    return store.ids.take(rows).to_numpy(), Outcome.join(list(Vote(Task(store)).outcomes(rows))).scores


@pytest.mark.parametrize(
    ("multilabel", "weighted", "options"),
    [(False, False, {"setting": "inductive"}), (True, True, {"directed": True}), (False, True, {})],
)
def test_the_vote_follows_the_dense_formula_in_any_number_of_passes(
    tmp_path, small_shards, monkeypatch, multilabel, weighted, options
):
    rng = np.random.default_rng(0)
    targets = rng.random((600, 4)) < 0.3 if multilabel else np.eye(3)[GRAPH["labels"]]
    weights = 1000 * rng.random(3000) if weighted else None
    graph = GRAPH | ({"labels": targets} if multilabel else {}) | ({"weights": weights} if weighted else {})
    preprocess(graph, tmp_path, max_k=1, **options)
    monkeypatch.setattr("infomlp.pipeline.training.vote.STREAM_BYTES", 2500)
    monkeypatch.setattr("infomlp.pipeline.training.vote.chunk_rows", lambda width: 33)
    ids, found = voted(FeatureStore(tmp_path))
    assert_close(found, dense_vote(targets, GRAPH["train"], weights, "directed" in options)[ids])


def test_only_the_training_labels_of_the_label_set_vote(store):
    add(store, "labels", seed=1)
    opened = FeatureStore(store, "labels")
    data = opened.to_numpy()
    order = np.argsort(data["node_id"])
    train = np.isin(np.arange(600), opened.to_numpy(split="train")["node_id"])
    assert (train != GRAPH["train"]).any()
    ids, found = voted(opened)
    assert_close(found, dense_vote(np.eye(3)[data["label"][order]], train)[ids])


def test_random_labels_score_as_chance_and_hidden_labels_change_no_vote(tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600)
    loops = np.tile(np.arange(600), (2, 1))
    graph = GRAPH | {"edges": np.hstack([GRAPH["edges"], loops])}
    preprocess(graph | {"labels": labels}, tmp_path / "a", max_k=1)
    preprocess(graph | {"labels": np.where(GRAPH["train"], labels, 1 - labels)}, tmp_path / "b", max_k=1)
    ids, chances = voted(FeatureStore(tmp_path / "a"))
    assert np.array_equal(chances, voted(FeatureStore(tmp_path / "b"))[1])
    tested = GRAPH["test"][ids]
    found = vote_scores(Task(FeatureStore(tmp_path / "a")), "roc-auc")["test"]
    assert found == pytest.approx(roc_auc_score(labels[ids[tested]], chances[tested, 1]), abs=0.005)
    assert abs(found - 0.5) < 0.12


def test_compare_shows_the_vote_in_its_place_by_validation(shared_store):
    result = compare(shared_store, methods="mlp,sgc", seeds=1, **QUICK)
    answers = dense_vote(np.eye(3)[GRAPH["labels"]], GRAPH["train"]).argmax(1)
    expected = {name: accuracy_score(GRAPH["labels"][GRAPH[name]], answers[GRAPH[name]]) for name in ("valid", "test")}
    assert result["vote"] == pytest.approx(expected | {"needs_graph": True})
    valid = {name: row["valid"] for name, row in (result["methods"] | {VOTE: result["vote"]}).items()}
    assert result["ranking"] == sorted(valid, key=valid.get, reverse=True)
    rows = text.comparison(result).splitlines()[3:6]
    assert [row.split("  ")[0] for row in rows] == result["ranking"]
    assert rows[result["ranking"].index(VOTE)].endswith("yes")


def test_the_ranking_reads_no_test_score():
    methods = {
        "lucky": {"valid": 0.7, "mean": 0.99, "needs_graph": False},
        "with edges": {"valid": 0.8, "mean": 0.9, "needs_graph": True},
        "without": {"valid": 0.8, "mean": 0.1, "needs_graph": False},
    }
    vote = {"valid": 0.75, "test": 1.0, "needs_graph": True}
    assert _ranking(methods, vote, "accuracy") == ["without", "with edges", VOTE, "lucky"]


def test_a_cold_start_store_has_no_vote_and_one_without_validation_no_ranking(tmp_path):
    labels = np.where(GRAPH["valid"], -1, GRAPH["labels"])
    preprocess(GRAPH | {"labels": labels}, tmp_path, max_k=1, setting="cold-start")
    result = compare(tmp_path, methods="mlp,infomlp", seeds=1, **QUICK)
    assert (result["vote"], result["ranking"]) == (None, [])
    printed = text.comparison(result)
    assert "not ranked" in printed and "\nmlp " in printed and VOTE not in printed
