"""The standard error of the difference between two models' scores on the same nodes, by the jackknife.

Each node is left out in turn, and the spread of the differences gives the error. What is hard or easy for both models
cancels. For accuracy and the mean absolute error, this is the paired t test's error. Each score without one node has
a closed form, so all of them together cost little more than the score.
"""

import numpy as np
from scipy.sparse import csr_array

from .metrics import RANKING, Decider, Outcome
from .number_metrics import OF_NUMBERS


def _of_numbers(metric: str, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    nodes = len(truth)
    losses = np.abs(predicted - truth) if metric == "mae" else np.square(predicted - truth)
    others = losses.sum() - losses
    if metric == "mae":
        return others / (nodes - 1)
    if metric == "rmse":
        return np.sqrt(others / (nodes - 1))
    spreads = np.square(truth - truth.mean())
    return 1 - others / (spreads.sum() - spreads * nodes / (nodes - 1))


def _indicators(labels: np.ndarray, classes: int) -> csr_array:
    """(nodes, classes), from a class for each node or from a boolean matrix."""
    nodes, columns = np.nonzero(labels) if labels.ndim == 2 else (np.arange(len(labels)), labels)
    return csr_array((np.ones(len(nodes)), (nodes, columns)), shape=(len(labels), classes))


def _f1(hits: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A size counts labels and predictions together."""
    return 2 * hits / np.maximum(sizes, 1)


def _of_decisions(metric: str, outcome: Outcome, decider: Decider) -> np.ndarray:
    count = len(outcome.truth)
    entries = (
        _indicators(outcome.truth, outcome.classes) + _indicators(outcome.decided(decider), outcome.classes)
    ).tocoo()
    nodes, classes, sizes = entries.row, entries.col, entries.data
    hits = sizes == 2  # both a label and a prediction
    if metric == "accuracy":
        is_right = np.bincount(nodes, ~hits, count) == 0
        return (is_right.sum() - is_right) / (count - 1)
    if metric == "micro-f1":
        return _f1(hits.sum() - np.bincount(nodes, hits, count), sizes.sum() - np.bincount(nodes, sizes, count))
    class_hits = np.bincount(classes, hits)
    class_sizes = np.bincount(classes, sizes)
    f1 = _f1(class_hits, class_sizes)
    sizes_left = class_sizes[classes] - sizes
    changes = _f1(class_hits[classes] - hits, sizes_left) - f1[classes]
    classes_left = np.count_nonzero(class_sizes) - np.bincount(nodes, sizes_left == 0, count)
    return (f1.sum() + np.bincount(nodes, changes, count)) / np.maximum(classes_left, 1)


def _of_ranking(metric: str, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For one class; NaN where no positive or no negative is left. Nodes of equal score form a group, ascending."""
    _, group = np.unique(scores, return_inverse=True)
    positives = np.bincount(group, truth)
    negatives = np.bincount(group, ~truth)
    positives_left = positives.sum() - truth
    negatives_left = negatives.sum() - ~truth
    positives_from = np.cumsum(positives[::-1])[::-1]  # at this score or above
    if metric == "roc-auc":
        negatives_below = np.cumsum(negatives) - negatives / 2
        positives_above = positives_from - positives / 2
        ordered_pairs = positives @ negatives_below - np.where(truth, negatives_below[group], positives_above[group])
        scores_left = ordered_pairs / (positives_left * negatives_left)
    else:
        called = np.cumsum((positives + negatives)[::-1])[::-1]
        precision = positives_from / called
        # A node changes the precision at each positive that is not above it.
        less_a_negative = positives_from / np.maximum(called - 1, 1)
        less_a_positive = (positives_from - 1) / np.maximum(called - 1, 1)
        as_negative = np.cumsum(positives * (less_a_negative - precision))
        as_positive = np.cumsum(positives * (less_a_positive - precision)) - less_a_positive
        scores_left = (positives @ precision + np.where(truth, as_positive[group], as_negative[group])) / positives_left
    return np.where(positives_left * negatives_left > 0, scores_left, np.nan)


@np.errstate(divide="ignore", invalid="ignore")
def scores_without_each(outcome: Outcome, metric: str, decider: Decider) -> np.ndarray:
    """For each node, the score of all the others. It is not finite where that is undefined."""
    if metric in OF_NUMBERS:
        return _of_numbers(metric, outcome.truth, outcome.scores)
    if metric not in RANKING:
        return _of_decisions(metric, outcome, decider)
    total = np.zeros(len(outcome.truth))
    classes = np.zeros(len(outcome.truth))
    for truth, scores in outcome.rankings(decider):
        left = _of_ranking(metric, truth, scores)
        total += np.nan_to_num(left)
        classes += ~np.isnan(left)
    return total / classes


def paired_error(first: np.ndarray, second: np.ndarray) -> float | None:
    """From two models' `scores_without_each`. None where the score rests on one node."""
    if len(first) < 2 or not (np.isfinite(first).all() and np.isfinite(second).all()):
        return None
    return float(np.sqrt((len(first) - 1) * np.var(first - second)))
