import base64
import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, ROOT, arrays
from scipy.special import softmax
from sklearn import metrics

from infomlp.pipeline import add, load_model, preprocess, report, train
from infomlp.pipeline.models.metrics import Decider, Outcome
from infomlp.pipeline.reporting.breakdowns import SMALLEST_GROUP, confusions, edge_groups, precision_against_recall
from infomlp.pipeline.reporting.candidates import Candidate, Sample, measure
from infomlp.pipeline.reporting.contributions import Ablation
from infomlp.pipeline.reporting.verdict import verdict
from infomlp.pipeline.results import VOTE
from infomlp.storage import FeatureStore

GRAPH = arrays()
ABOUT_MODELS = ["edges", "contributions", "calibration", "confusions", "precision", "classes", "learning"]


def figures_of(page):
    """The text in each figure."""
    images = re.findall(r"src='data:image/svg\+xml;base64,([^']+)'", page)
    return ["".join(ElementTree.fromstring(base64.b64decode(image)).itertext()) for image in images]


def test_the_report_is_self_contained_and_keeps_names_as_text(tmp_path):
    names = ["<script>", "$a^$", "b&c"]
    preprocess({**GRAPH, "labels": np.array(names)[GRAPH["labels"]]}, tmp_path / "s", max_k=2)
    train(tmp_path / "s", tmp_path / "<img src=x>", **QUICK)
    result = report(tmp_path / "s", tmp_path / "r.html", [tmp_path / "<img src=x>"], figures="svg")
    page = (tmp_path / "r.html").read_text()
    shown = [*ABOUT_MODELS, "distances", "depth"]
    assert result["figures"] == [str(tmp_path / f"r-{name}.svg") for name in shown]
    assert page.count("<img") == len(shown)
    assert "<script" not in page and "http" not in re.sub(r"base64,[^']+", "", page)
    assert all(name in figures_of(page)[shown.index("confusions")] for name in names)
    assert page.index('class="verdict"') < page.index("<table")


def test_a_store_alone_gets_its_own_figures_and_a_next_step(shared_store, tmp_path):
    result = report(shared_store, tmp_path / "r.html", figures="png")
    assert result["verdict"].startswith("Train ")
    assert len(result["figures"]) == 2
    assert (tmp_path / "r-depth.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "labels",
    [GRAPH["labels"] == 0, np.column_stack([GRAPH["labels"] == 0, GRAPH["labels"] != 1, GRAPH["features"][:, 0] > 1])],
    ids=["two classes", "multilabel"],
)
def test_other_kinds_of_labels_get_every_figure(tmp_path, labels):
    preprocess({**GRAPH, "labels": labels}, tmp_path / "s", max_k=1)
    train(tmp_path / "s", tmp_path / "m", method="sign", **QUICK)
    report(tmp_path / "s", tmp_path / "r.html", [tmp_path / "m"])
    assert len(figures_of((tmp_path / "r.html").read_text())) == len(ABOUT_MODELS) + 2


def test_a_model_of_the_first_format_is_scored_as_it_was():
    folder = ROOT / "tests/storage/version_1"
    ranked, _ = measure(FeatureStore(folder / "store"), {"old": load_model(folder / "model")})
    (old,) = [one for one in ranked if one.model]
    assert old.answers.outcome.score(old.metric, old.answers.decider) == old.test


def test_a_model_whose_labels_were_replaced_is_scored_on_the_nodes_that_it_never_saw(store, tmp_path):
    add(store, "labels", seed=1)
    trained = train(store, tmp_path / "m", label_set="labels", **QUICK)
    add(store, "labels", seed=2, overwrite=True)
    comparison = report(store, tmp_path / "r.html", [tmp_path / "m"])["comparison"]
    assert (comparison["nodes"], comparison["models"]["m"]["score"]) == (trained["test_nodes"], trained["test"])


@pytest.mark.parametrize("seed", range(5))
def test_groups_by_edges_hold_each_node_once_and_are_named_truly(seed):
    rng = np.random.default_rng(seed)
    degrees = rng.lognormal(seed, 1.5, 200 * (seed + 1)).astype(int)
    groups = edge_groups(degrees)
    assert (sum(group.members for group in groups) == 1).all()
    for group in groups:
        bounds = [int(number) for number in re.findall(r"\d+", group.name)]
        assert degrees[group.members].min() >= bounds[0]
        assert "more" in group.name or degrees[group.members].max() <= bounds[-1]
        assert group.name == "0" or group.members.sum() >= SMALLEST_GROUP


def test_confusions_and_the_curve_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    chances = softmax(rng.standard_normal((400, 4)), 1)
    truth = rng.integers(4, size=400)
    found = confusions(Outcome(truth, chances, 4), Decider(False))
    assert np.array_equal(found.toarray(), metrics.confusion_matrix(truth, chances.argmax(1)))

    curve = precision_against_recall(Outcome(truth % 2, chances[:, :2], 2), Decider(False, 1))
    precision, recall, cuts = metrics.precision_recall_curve(truth % 2, chances[:, 1])
    assert curve.cuts == pytest.approx(cuts[::-1])
    assert curve.precision == pytest.approx(precision[-2::-1])
    assert curve.recall == pytest.approx(recall[-2::-1])


def test_the_column_that_decides_the_label_gets_the_credit(tmp_path):
    rng = np.random.default_rng(0)
    features = pd.DataFrame({"noise": rng.standard_normal(600), "colour": rng.choice(["red", "blue"], 600)})
    features["size"] = rng.standard_normal(600)
    preprocess(
        {**GRAPH, "features": features, "labels": features["size"] > 0}, tmp_path / "s", max_k=1, categorical="colour"
    )
    train(tmp_path / "s", tmp_path / "m", method="mlp", **QUICK | {"epochs": 30, "learning_rate": 0.03})
    store = FeatureStore(tmp_path / "s")
    ablation = Ablation(load_model(tmp_path / "m"), store, Sample.of(store, "valid"))
    gains = {one.name: one.gain for one in ablation.of_features()}
    assert gains["size (number)"] > 0.35
    assert abs(gains["noise (number)"]) < 0.05 and abs(gains["colour (categorical)"]) < 0.05


@pytest.mark.parametrize(
    ("free", "vote", "test", "action"),
    [
        (0.89, 0.5, 0.8, "Use free. It needs no edges"),
        (0.7, 0.5, 0.8, "Use edges for nodes in the store, and free for new ones"),
        (0.7, 0.95, 0.8, "Use a vote of neighbours"),
        (0.89, 0.5, 0.3, "Do not ship free"),
    ],
)
def test_the_action_follows_the_validation_scores(model, free, vote, test, action):
    edges = Candidate(
        name="edges", metric="accuracy", needs_graph=True, valid=0.9, test=0.99, baseline=0.3, model=load_model(model)
    )
    others = [
        replace(edges, name="free", needs_graph=False, valid=free, test=test),
        replace(edges, name=VOTE, valid=vote, model=None),
    ]
    ranked = sorted([edges, *others], key=lambda one: -one.valid)
    assert verdict(ranked, Sample("test", np.arange(500), 500), "inductive", 0.5).action.startswith(action)
