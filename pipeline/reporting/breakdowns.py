"""Where a model is right and wrong: by a node's edges, by pairs of classes, and by how sure it is."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_matrix, diags

from ..models.metrics import Decider, Outcome, by_threshold
from ..models.reliability import claims

EDGE_STEPS = (1, 2, 3, 5, 10, 20, 50, 100, 1000)  # where a group may start
SMALLEST_GROUP = 30  # a score on fewer nodes is mostly noise
SMALLEST_BIN = 10  # the share that came true of fewer claims is mostly noise
MOST_PREDICTION_GROUPS = 10


@dataclass(frozen=True)
class EdgeGroup:
    name: str
    members: np.ndarray  # a mask


def edge_groups(degrees: np.ndarray) -> list[EdgeGroup]:
    """Nodes with no edge always stand apart. Any other group grows until it, and what is left, are large enough."""
    starts = [0, 1]
    for step in EDGE_STEPS:
        inside = np.count_nonzero((degrees >= starts[-1]) & (degrees < step))
        if min(inside, np.count_nonzero(degrees >= step)) >= SMALLEST_GROUP:
            starts.append(step)
    groups = []
    for start, stop in pairwise(starts):
        name = str(start) if stop == start + 1 else f"{start} to {stop - 1}"
        groups.append(EdgeGroup(name, (degrees >= start) & (degrees < stop)))
    groups.append(EdgeGroup(f"{starts[-1]} or more", degrees >= starts[-1]))
    return [group for group in groups if group.members.any()]


def joined_bins(claimed: np.ndarray, came_true: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A calibration curve in which each small bin has joined the next, or the last the one before."""
    starts = [0]
    for start in range(1, len(counts)):
        if min(counts[starts[-1] : start].sum(), counts[start:].sum()) >= SMALLEST_BIN:
            starts.append(start)
    totals = np.add.reduceat(counts, starts)
    return np.add.reduceat(claimed * counts, starts) / totals, np.add.reduceat(came_true * counts, starts) / totals


def _indicators(answers: np.ndarray, classes: int) -> csr_matrix:
    """A row for each node, with a 1 for each of its classes."""
    nodes, columns = np.nonzero(answers) if answers.ndim == 2 else (np.arange(len(answers)), answers)
    return csr_matrix((np.ones(len(nodes), np.int64), (nodes, columns)), shape=(len(answers), classes))


def confusions(outcome: Outcome, decider: Decider) -> csr_matrix:
    """Entry (i, j) counts the nodes whose class i was missed while j was wrongly given. The diagonal has the hits."""
    actual = _indicators(outcome.truth, outcome.classes)
    called = _indicators(outcome.decided(decider), outcome.classes)
    hits = actual.multiply(called)
    mistaken = (actual - hits).T @ (called - hits)
    return (mistaken + diags(np.ravel(hits.sum(axis=0)), dtype=np.int64)).tocsr()


@dataclass(frozen=True)
class Curve:
    """If only probabilities of `cuts[i]` or more are acted on. The cuts descend."""

    cuts: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


def precision_against_recall(outcome: Outcome, decider: Decider) -> Curve | None:
    """Of the positive class, or of all labels together. With one of many classes, a node below the cut gets none."""
    chances, came_true = claims(outcome, decider)
    if decider.multilabel:
        labels = outcome.truth.sum()
    else:
        labels = len(came_true) if decider.positive is None else came_true.sum()
    if not labels:
        return None
    cuts, hits, misses = by_threshold(came_true, chances)
    return Curve(cuts, hits / (hits + misses), hits / labels)


@dataclass(frozen=True)
class PredictionGroups:
    """For each group of nodes with like predictions: their mean, and their true values' mean and middle 80%."""

    predicted: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def by_prediction(outcome: Outcome) -> PredictionGroups:
    count = np.clip(len(outcome.truth) // SMALLEST_GROUP, 1, MOST_PREDICTION_GROUPS)
    groups = np.array_split(np.argsort(outcome.scores, kind="stable"), count)
    low, high = np.array([np.quantile(outcome.truth[group], (0.1, 0.9)) for group in groups]).T
    return PredictionGroups(
        predicted=np.array([outcome.scores[group].mean() for group in groups]),
        mean=np.array([outcome.truth[group].mean() for group in groups]),
        low=low,
        high=high,
    )
