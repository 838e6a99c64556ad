import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import QUICK, arrays, assert_close
from scipy.special import expit, softmax
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

from infomlp.jobs import text
from infomlp.pipeline import evaluate, export, load_model, predict, preprocess, train
from infomlp.pipeline.models.metrics import Decider, Outcome
from infomlp.pipeline.models.reliability import BINS, Reliability
from infomlp.pipeline.models.scoring import sample_of
from infomlp.pipeline.training.calibrating import fit_calibration

GRAPH = arrays()
LABELS = {
    "classes": GRAPH["labels"],
    "two": GRAPH["labels"] == 0,
    "multilabel": np.column_stack([GRAPH["labels"] == 0, GRAPH["labels"] != 1, GRAPH["features"][:, 0] > 1]),
}
DECIDERS = {"classes": Decider(False), "two": Decider(False, 1), "multilabel": Decider(True)}


def exact_case(kind, rows, seed=0):
    """Logits, their probabilities, and labels drawn from those."""
    rng = np.random.default_rng(seed)
    logits = 2 * rng.standard_normal((rows, 2 if kind == "two" else 5))
    if kind == "multilabel":
        return logits, expit(logits), rng.random(logits.shape) < expit(logits)
    return logits, softmax(logits, 1), (logits + rng.gumbel(size=logits.shape)).argmax(1)


def sklearn_curve(kind, truth, chances):
    if kind == "classes":
        truth, chances = chances.argmax(1) == truth, chances.max(1)
    elif kind == "two":
        chances = chances[:, 1]
    came_true, claimed = calibration_curve(truth.ravel(), chances.ravel(), n_bins=BINS)
    counts = np.histogram(chances, BINS, (0, 1))[0]
    return claimed, came_true, np.average(abs(claimed - came_true), weights=counts[counts > 0])


@pytest.mark.parametrize("kind", DECIDERS)
def test_the_curve_and_the_error_agree_with_scikit_learn_over_chunks(kind):
    _, chances, truth = exact_case(kind, 900)
    reliability = Reliability()
    for part in (slice(0, 100), slice(100, 100), slice(100, None)):
        reliability.add(Outcome(truth[part], chances[part], chances.shape[1]), DECIDERS[kind])
    claimed, came_true, error = sklearn_curve(kind, truth, chances)
    assert reliability.curve()[0] == pytest.approx(claimed)
    assert reliability.curve()[1] == pytest.approx(came_true)
    assert reliability.score()["error"] == pytest.approx(error)


def test_the_error_by_chance_is_what_exact_probabilities_show():
    scores = []
    for seed in range(100):
        _, chances, truth = exact_case("classes", 500, seed)
        reliability = Reliability()
        reliability.add(Outcome(truth, chances, 5), DECIDERS["classes"])
        scores.append(reliability.score())
    means = pd.DataFrame(scores).mean()
    assert means["by_chance"] == pytest.approx(means["error"], rel=0.07)


@pytest.mark.parametrize("distortion", [0.05, 1, 8])
@pytest.mark.parametrize("kind", DECIDERS)
def test_a_known_distortion_is_undone(kind, distortion):
    logits, exact, truth = exact_case(kind, 8000)
    offsets = 0 if kind == "classes" else np.arange(logits.shape[1]) / 2
    distorted = distortion * (logits + offsets)
    found = fit_calibration(distorted, truth, DECIDERS[kind])
    fitted = found.scale * distorted + found.shifts
    assert abs((expit(fitted) if kind == "multilabel" else softmax(fitted, 1)) - exact).mean() < 0.01


def test_two_classes_get_the_logistic_regression_of_scikit_learn():
    logits, _, truth = exact_case("two", 8000)
    logits = 3 * logits + [2, 0]
    peer = LogisticRegression(C=1e6).fit(logits[:, :1] - logits[:, 1:], truth == 0)
    found = fit_calibration(logits, truth, Decider(False, 0))
    assert [found.scale, *found.shifts] == pytest.approx([peer.coef_.item(), peer.intercept_.item(), 0], abs=0.01)


@pytest.mark.parametrize("rows", [1, 3, 300])
@pytest.mark.parametrize("answers", ["right", "wrong", "one class", "unknown"])
@pytest.mark.parametrize("kind", DECIDERS)
def test_odd_validation_nodes_give_no_certainty_and_change_no_decision(kind, answers, rows):
    logits, chances, _ = exact_case(kind, 300)
    decider = DECIDERS[kind]
    right = decider.decide(chances)
    if kind == "multilabel":
        truth = {"right": right, "wrong": ~right, "one class": right & False, "unknown": np.hstack([right, right])}
    else:
        truth = {"right": right, "wrong": chances.argmin(1), "one class": 0 * right, "unknown": 0 * right + 9}
    found = fit_calibration(logits[:rows], truth[answers][:rows], decider)
    fitted = (found.scale * logits + found.shifts).astype(np.float32)
    calibrated = expit(fitted) if kind == "multilabel" else softmax(fitted, 1)
    assert np.array_equal(found.moved(decider).decide(calibrated), right)
    if rows <= 3:
        assert 0.1 < found.scale < 2


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("classes", {"ensemble": 2, "label_smoothing": 0.6}),
        ("classes", {"method": "mlp", "hidden": 0, "label_smoothing": 0.6}),
        ("two", {"class_weights": "balanced", "label_smoothing": 0.6}),
        ("multilabel", {"method": "distill", "class_weights": "balanced", "label_smoothing": 0.6}),
    ],
)
def test_every_way_to_predict_is_calibrated_alike_and_decides_as_before(tmp_path, kind, options):
    store, features = tmp_path / "s", GRAPH["features"]
    preprocess({**GRAPH, "labels": LABELS[kind]}, store, max_k=1, neighbours=False)
    options = QUICK | {"epochs": 15, "learning_rate": 0.02} | options
    before = train(store, tmp_path / "plain", calibrate=False, **options)
    after = train(store, tmp_path / "m", **options)
    plain, model = load_model(tmp_path / "plain"), load_model(tmp_path / "m")
    assert "calibrated_on" not in before and after["calibrated_on"] == GRAPH["valid"].sum()
    assert after["calibration"]["error"] < 0.75 * before["calibration"]["error"]
    assert (after["valid"], after["test"]) == pytest.approx((before["valid"], before["test"]))
    assert list(model.predict(features)) == list(plain.predict(features))

    chances = model.predict_proba(features)
    predict(model, store, tmp_path / "p.parquet", probabilities=True)
    written = pd.read_parquet(tmp_path / "p.parquet").sort_values("node_id")
    assert_close(written.filter(regex="^p_").to_numpy(), chances)
    export(model, tmp_path / "m.onnx")
    exported, decided = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"features": features})
    assert_close(exported, chances)
    assert np.array_equal(decided, plain.decider.decide(plain.predict_proba(features)))

    evaluated = evaluate(model, store)
    error = sklearn_curve(kind, LABELS[kind][GRAPH["test"]], chances[GRAPH["test"]])[2]
    assert evaluated["calibration"] == after["calibration"]
    assert evaluated["calibration"]["error"] == pytest.approx(error, abs=1e-5)
    assert f"off by {error:.3f}" in text.evaluation(evaluated)


def test_test_labels_do_not_shape_the_probabilities(tmp_path):
    found = []
    for name, shift in (("true", 0), ("false", 1)):
        labels = (GRAPH["labels"] + shift * GRAPH["test"]) % 3
        preprocess({**GRAPH, "labels": labels}, tmp_path / name, max_k=1)
        train(tmp_path / name, tmp_path / "m", overwrite=True, **QUICK)
        found.append(load_model(tmp_path / "m").predict_proba(GRAPH["features"]))
    assert np.array_equal(*found)


def test_with_no_labelled_validation_node_the_model_is_left_as_trained_and_says_so(tmp_path):
    preprocess({**GRAPH, "labels": np.where(GRAPH["valid"], -1, GRAPH["labels"])}, tmp_path / "s", max_k=1)
    result = train(tmp_path / "s", tmp_path / "m", **QUICK)
    assert "calibrated_on" not in result and "not calibrated" in text.training(result)


@pytest.mark.parametrize(("rows", "most"), [(5, 9), (100, 3), (1001, 1000), (100_000, 640)])
def test_a_sample_is_ascending_within_its_limit_and_spread_out(rows, most):
    sample = sample_of(np.arange(rows), most)
    assert 0.95 * min(rows, most) <= len(sample) <= most
    assert (np.diff(sample) > 0).all() and sample[-1] > 0.6 * rows
