"""The paired error, against SciPy and against scikit-learn's weighted scores."""

from functools import partial

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn import metrics

from infomlp.pipeline.models.metrics import RANKING, Decider, Outcome
from infomlp.pipeline.models.paired import influences, paired_error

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


def weighted_score(outcome, metric, decider, weights):
    truth, answers = outcome.truth, outcome.scores
    if metric not in RANKING:
        answers = outcome.decided(decider)
    elif decider.positive is not None:
        truth, answers = truth == decider.positive, answers[:, decider.positive]
    elif truth.ndim == 1:
        truth = np.eye(outcome.classes)[truth]
    return ORACLES[metric](truth, answers, sample_weight=weights)


@pytest.mark.parametrize(("kind", "metric"), CASES)
def test_an_influence_is_the_slope_of_scikit_learns_score(kind, metric):
    (outcome, _), decider = two_models(kind, 200)
    found = influences(outcome, metric, decider)
    for direction in 1e-5 * np.random.default_rng(1).standard_normal((2, 200)):
        up, down = (weighted_score(outcome, metric, decider, 1 + sign * direction) for sign in (1, -1))
        assert np.mean((found - found.mean()) * direction) == pytest.approx((up - down) / 2, rel=1e-4)


@pytest.mark.parametrize(("kind", "metric"), CASES)
def test_the_error_is_that_of_scipys_paired_bootstrap(kind, metric):
    (first, second), decider = two_models(kind, 600)

    def gap(rows):
        return first.subset(rows).score(metric, decider) - second.subset(rows).score(metric, decider)

    expected = stats.bootstrap([np.arange(600)], gap, n_resamples=300, method="percentile", rng=0).standard_error
    found = paired_error(influences(first, metric, decider), influences(second, metric, decider))
    assert found == pytest.approx(expected, rel=0.13)
