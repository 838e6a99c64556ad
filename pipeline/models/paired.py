"""The standard error of the difference between two models' scores on the same nodes.

To first order, a score is its true value plus the mean of each node's influence: n times the score's derivative by
that node's weight. Two models' influences are subtracted node by node, which cancels what is hard or easy for both.
For accuracy and the mean absolute error this is the paired t test's error, and for ROC AUC it is DeLong's.
"""

import numpy as np
from scipy.sparse import csr_array

from .metrics import RANKING, Decider, Outcome
from .number_metrics import OF_NUMBERS


def _of_numbers(metric: str, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    errors = predicted - truth
    if metric == "mae":
        return np.abs(errors)
    squares = np.square(errors)
    if metric == "rmse":
        return squares / (2 * np.sqrt(squares.mean())) if squares.any() else squares
    spreads = np.square(truth - truth.mean())
    return (spreads * squares.mean() / spreads.mean() - squares) / spreads.mean()


def _indicators(labels: np.ndarray, classes: int) -> csr_array:
    """(nodes, classes), from a class for each node or from a boolean matrix."""
    nodes, columns = np.nonzero(labels) if labels.ndim == 2 else (np.arange(len(labels)), labels)
    return csr_array((np.ones(len(nodes)), (nodes, columns)), shape=(len(labels), classes))


def _of_decisions(metric: str, outcome: Outcome, decider: Decider) -> np.ndarray:
    """A class's F1 is twice its hits over its size, which counts its labels and its predictions."""
    truth = _indicators(outcome.truth, outcome.classes)
    decided = _indicators(outcome.decided(decider), outcome.classes)
    hits = truth * decided
    sizes = truth + decided
    if metric == "accuracy":
        return (2 * hits.sum(axis=1) == sizes.sum(axis=1)).astype(np.float64)
    class_hits = hits.sum(axis=0)
    class_sizes = sizes.sum(axis=0)
    if metric == "micro-f1":
        weights = np.full(outcome.classes, 1 / max(class_sizes.sum(), 1))
        f1 = 2 * class_hits @ weights
    else:
        weights = 1 / np.maximum(class_sizes * np.count_nonzero(class_sizes), 1)
        f1 = 2 * class_hits / np.maximum(class_sizes, 1)
    return len(outcome.truth) * (2 * hits @ weights - sizes @ (f1 * weights))


def _of_ranking(metric: str, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For one class. Nodes of equal score form a group, and the groups ascend."""
    _, group = np.unique(scores, return_inverse=True)
    positives = np.bincount(group, truth)
    negatives = np.bincount(group, ~truth)
    if metric == "roc-auc":
        negatives_below = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
        positives_above = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
        area = positives @ negatives_below / positives.sum()
        as_positive = (negatives_below - area) / positives.sum()
        as_negative = (positives_above - area) / negatives.sum()
    else:
        called = np.cumsum((positives + negatives)[::-1])[::-1]
        precision = np.cumsum(positives[::-1])[::-1] / called
        area = positives @ precision / positives.sum()
        # A node changes the precision at each positive that is not above it.
        as_negative = -np.cumsum(positives * precision / called) / positives.sum()
        as_positive = as_negative + (precision - area + np.cumsum(positives / called)) / positives.sum()
    return len(truth) * np.where(truth, as_positive[group], as_negative[group])


def influences(outcome: Outcome, metric: str, decider: Decider) -> np.ndarray:
    """Of each node on a score that is defined, up to a constant."""
    if metric in OF_NUMBERS:
        return _of_numbers(metric, outcome.truth, outcome.scores)
    if metric not in RANKING:
        return _of_decisions(metric, outcome, decider)
    total = np.zeros(len(outcome.truth))
    classes = 0
    for truth, scores in outcome.rankings(decider):
        total += _of_ranking(metric, truth, scores)
        classes += 1
    return total / classes


def paired_error(first: np.ndarray, second: np.ndarray) -> float | None:
    """From two models' influences. None for one node."""
    return float(np.std(first - second, ddof=1) / np.sqrt(len(first))) if len(first) > 1 else None
