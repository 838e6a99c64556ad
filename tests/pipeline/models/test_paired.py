"""The paired error, against SciPy and against scikit-learn's scores."""

from functools import partial

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import metrics

from infomlp.pipeline.models.metrics import RANKING, Decider, Outcome
from infomlp.pipeline.models.paired import paired_error, scores_without_each

ORACLES = {
    "accuracy": metrics.accuracy_score,
    "micro-f1": partial(metrics.f1_score, average="micro"),
    "macro-f1": partial(metrics.f1_score, average="macro"),
    "roc-auc": metrics.roc_auc_score,
    "average-precision": metrics.average_precision_score,
    "r2": metrics.r2_score,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
}
CASES = [(kind, metric) for kind in ("two", "several", "multilabel") for metric in list(ORACLES)[:5]]
CASES += [("numbers", metric) for metric in list(ORACLES)[5:]]


def two_models(kind, nodes):
    """Their errors are correlated, and their probabilities have ties."""
    rng = np.random.default_rng(0)
    classes = 2 if kind == "two" else 4
    signal = rng.standard_normal((nodes, classes)) + np.linspace(0, 1, classes)
    shared = signal + rng.standard_normal(signal.shape)
    logits = [np.round(shared + noise * rng.standard_normal(signal.shape), 1) for noise in (0.3, 0.8)]
    if kind == "numbers":
        return [Outcome(signal[:, 0], one[:, 0], 0) for one in logits], Decider(False)
    if kind == "multilabel":
        return [Outcome(signal > 0.5, 1 / (1 + np.exp(-one)), classes) for one in logits], Decider(True)
    outcomes = [Outcome(signal.argmax(1), softmax(one, 1), classes) for one in logits]
    return outcomes, Decider(False, 0 if kind == "two" else None)


def score_by_scikit_learn(outcome, metric, decider):
    truth, answers = outcome.truth, outcome.scores
    if metric not in RANKING:
        return ORACLES[metric](truth, outcome.decided(decider))
    truth = truth if truth.ndim == 2 else np.eye(outcome.classes)[truth]
    columns = range(outcome.classes) if decider.positive is None else [decider.positive]
    return np.mean([ORACLES[metric](truth[:, one], answers[:, one]) for one in columns if np.ptp(1 * truth[:, one])])


@pytest.mark.parametrize(("kind", "metric"), CASES)
def test_each_score_without_one_node_is_scikit_learns(kind, metric):
    (outcome, _), decider = two_models(kind, 16)
    if kind in ("two", "several"):
        outcome.truth[:4] = 1, 1, 0, 0
    if kind == "several":
        outcome.truth[1:][outcome.truth[1:] == 1] = 2  # so that a class goes with its only node
    expected = [score_by_scikit_learn(outcome.subset(np.arange(16) != node), metric, decider) for node in range(16)]
    assert scores_without_each(outcome, metric, decider) == pytest.approx(expected)


@pytest.mark.parametrize(("kind", "metric"), [("several", "macro-f1"), ("two", "roc-auc"), ("numbers", "r2")])
def test_the_error_is_that_of_scipys_paired_bootstrap(kind, metric):
    (first, second), decider = two_models(kind, 600)

    def gap(rows):
        return first.subset(rows).score(metric, decider) - second.subset(rows).score(metric, decider)

    expected = stats.bootstrap([np.arange(600)], gap, n_resamples=2000, method="percentile", rng=0).standard_error
    found = paired_error(scores_without_each(first, metric, decider), scores_without_each(second, metric, decider))
    assert found == pytest.approx(expected, rel=0.06)
