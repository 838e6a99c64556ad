"""Scores of predictions against labels, and the thresholds that turn probabilities into decisions."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...storage.errors import InputError
from ...storage.labels import Labels
from ..results import ClassName, ClassScore
from .number_metrics import ERRORS, OF_NUMBERS, number_score

RANKING = ("roc-auc", "average-precision")
IMBALANCED = 0.35  # below this share for the rarer of two classes, accuracy mostly rewards ignoring it
THRESHOLD_SCORES = 1 << 20  # few enough to sort after every epoch
FEWEST_THRESHOLD_ROWS = 500  # with fewer, the threshold is noise


def threshold_rows(classes: int) -> int:
    """The rows on which one threshold for all classes is fitted. Finding it sorts every score of them."""
    return max(THRESHOLD_SCORES // max(classes, 1), FEWEST_THRESHOLD_ROWS)


def default_metric(counts: np.ndarray, multilabel: bool) -> str:
    """From the training labels' counts: accuracy says little when one of two classes is rare."""
    if multilabel:
        return "micro-f1"
    return "roc-auc" if len(counts) == 2 and counts.min() < IMBALANCED * counts.sum() else "accuracy"


def check_metric(metric: str, is_numeric: bool) -> None:
    if is_numeric and metric not in OF_NUMBERS:
        raise InputError(f"--metric {metric} scores classes, and these labels are numbers. Give r2, rmse or mae.")
    if metric in OF_NUMBERS and not is_numeric:
        raise InputError(
            f"--metric {metric} scores numbers, and these labels are classes. See `preprocess --task regression`."
        )


def merit(metric: str, score: float | None) -> float:
    """A score, turned so that more is better. Turning it again gives the score back."""
    if score is None:
        return -math.inf
    return -score if metric in ERRORS else score


def lead(metric: str, score: float, other: float) -> float:
    """How far `score` is ahead, free of units: the difference, or of errors the share of the larger that is saved."""
    if metric not in ERRORS:
        return score - other
    return (other - score) / max(score, other) if score != other else 0.0


@dataclass(frozen=True)
class Decider:
    """How probabilities become classes. With two classes, `positive` is the rarer, and the threshold is on it.

    A hybrid model has other thresholds for the nodes that it answers from their features `alone`.
    """

    multilabel: bool
    positive: int | None = None
    thresholds: tuple[float, ...] = (0.5,)
    thresholds_alone: tuple[float, ...] = ()

    @property
    def has_thresholds(self) -> bool:
        return self.multilabel or self.positive is not None

    def cuts(self, alone: np.ndarray | None) -> np.ndarray:
        """The thresholds, in one row for all nodes or in a row for each."""
        if alone is None or not self.thresholds_alone:
            return np.array([self.thresholds])
        return np.where(alone[:, None], self.thresholds_alone, self.thresholds)

    def decide(self, probabilities: np.ndarray, alone: np.ndarray | None = None) -> np.ndarray:
        if self.multilabel:
            return probabilities > self.cuts(alone)
        if self.positive is None:
            return probabilities.argmax(axis=1)
        is_positive = probabilities[:, self.positive] > self.cuts(alone)[:, 0].astype(probabilities.dtype)
        return np.where(is_positive, self.positive, 1 - self.positive)


class ClassMap:
    """From the data's classes to a model's. Those that the model never saw come after its own, and count as missed."""

    def __init__(self, known: Sequence[ClassName], found: Sequence[ClassName]) -> None:
        places = {str(name): place for place, name in enumerate(known)}
        self.names = [*known, *(name for name in found if str(name) not in places)]
        places = {str(name): place for place, name in enumerate(self.names)}
        self._places = np.array([places[str(name)] for name in found], np.int64)

    def pairs(self, labels: Labels, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every label of `rows`, as (place in `rows`, class)."""
        at, classes = labels.pairs(rows)
        return at, self._places[classes]

    def truth(self, labels: Labels, rows: np.ndarray) -> np.ndarray:
        """Classes, or -1 for no label; for multi-label data, a boolean matrix. Numbers stay as they are."""
        if labels.is_numeric:
            return labels.dense(rows)
        at, classes = self.pairs(labels, rows)
        if labels.multilabel:
            matrix = np.zeros((len(rows), len(self.names)), bool)
            matrix[at, classes] = True
            return matrix
        result = np.full(len(rows), -1, np.int64)
        result[at] = classes
        return result


def by_threshold(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each distinct score, descending: it, and the true and false positives at or above it."""
    order = np.argsort(-scores)
    last = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    hits = np.cumsum(truth[order])[last]
    return scores[order][last].astype(np.float64), hits, last + 1 - hits


def _ranking(metric: str, truth: np.ndarray, scores: np.ndarray) -> float:
    _, hits, misses = by_threshold(truth, scores)
    if metric == "roc-auc":
        return float(np.trapezoid(np.append(0, hits), np.append(0, misses)) / hits[-1] / misses[-1])
    return float((np.diff(hits, prepend=0) * hits / (hits + misses)).sum() / hits[-1])


def _best_threshold(truth: np.ndarray, scores: np.ndarray, goal: str) -> float:
    """`goal` is accuracy, f1, or both-f1: the F1 of each class in turn. Among equals, the nearest to 0.5 wins."""
    if truth.all() or not truth.any():
        return 0.5
    values, hits, misses = by_threshold(truth, scores)
    # One entry for each cut between two scores, from the cut that calls nothing positive.
    true_positives = np.append(0, hits)
    false_positives = np.append(0, misses)
    false_negatives = true_positives[-1] - true_positives
    true_negatives = false_positives[-1] - false_positives
    errors = false_positives + false_negatives
    if goal == "accuracy":
        quality = true_positives + true_negatives
    else:
        quality = 2 * true_positives / (2 * true_positives + errors)
    if goal == "both-f1":
        quality = quality + 2 * true_negatives / (2 * true_negatives + errors)
    cuts = (np.append(1, values) + np.append(values, 0)) / 2
    best = cuts[quality == quality.max()]
    return float(best[np.abs(best - 0.5).argmin()])


@dataclass(frozen=True)
class Outcome:
    """Labelled rows and a model's answers. `scores` are probabilities, or just the best class where that is enough.

    For regression, `scores` are the predicted numbers, and there are no classes.
    """

    truth: np.ndarray
    scores: np.ndarray
    classes: int
    alone: np.ndarray | None = None  # the rows for which a hybrid model had no edge

    @classmethod
    def of(cls, truth: np.ndarray, probabilities: np.ndarray, classes: int, decider: Decider, metric: str) -> "Outcome":
        needs_all = decider.has_thresholds or metric in (*RANKING, *OF_NUMBERS)
        return cls(truth, probabilities if needs_all else probabilities.argmax(axis=1), classes)

    @classmethod
    def join(cls, parts: Sequence["Outcome"]) -> "Outcome":
        truth = np.concatenate([part.truth for part in parts])
        scores = np.concatenate([part.scores for part in parts])
        alone = [part.alone for part in parts if part.alone is not None]
        return cls(truth, scores, parts[0].classes, np.concatenate(alone) if alone else None)

    def subset(self, chosen: np.ndarray) -> "Outcome":
        alone = None if self.alone is None else self.alone[chosen]
        return Outcome(self.truth[chosen], self.scores[chosen], self.classes, alone)

    def decided(self, decider: Decider) -> np.ndarray:
        return self.scores if self.scores.ndim == 1 else decider.decide(self.scores, self.alone)

    def _has_class(self, column: int) -> np.ndarray:
        return self.truth[:, column] if self.truth.ndim == 2 else self.truth == column

    def fit_thresholds(self, decider: Decider, metric: str) -> Decider:
        if self.alone is not None:  # those rows have their thresholds already
            return replace(self.subset(~self.alone), alone=None).fit_thresholds(decider, metric)
        if decider.positive is not None:
            goal = "accuracy" if metric in ("accuracy", "micro-f1") else "both-f1"
            found = [_best_threshold(self._has_class(decider.positive), self.scores[:, decider.positive], goal)]
        elif not decider.multilabel:
            return decider
        elif metric in ("accuracy", "micro-f1"):
            known = self.scores.shape[1]
            rows = threshold_rows(known)
            found = [_best_threshold(self.truth[:rows, :known].ravel(), self.scores[:rows].ravel(), "f1")]
        else:
            found = [_best_threshold(self._has_class(c), self.scores[:, c], "f1") for c in range(self.scores.shape[1])]
        return Decider(decider.multilabel, decider.positive, tuple(found))

    def counts(self, decider: Decider) -> "Counts":
        decided = self.decided(decider)
        if decider.multilabel:
            decided = np.pad(decided, ((0, 0), (0, self.classes - decided.shape[1])))
            exact = int((decided == self.truth).all(axis=1).sum())
            return Counts((decided & self.truth).sum(0), self.truth.sum(0), decided.sum(0), exact, len(decided))
        right = decided == self.truth
        hits = np.bincount(self.truth[right], minlength=self.classes)
        actual = np.bincount(self.truth, minlength=self.classes)
        called = np.bincount(decided, minlength=self.classes)
        return Counts(hits, actual, called, int(right.sum()), len(decided))

    def rankings(self, decider: Decider) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each class that a ranking metric averages over: which rows have it, and their probabilities of it."""
        for column in range(self.scores.shape[1]) if decider.positive is None else [decider.positive]:
            truth = self._has_class(column)
            if truth.any() and not truth.all():
                yield truth, self.scores[:, column]

    def score(self, metric: str, decider: Decider) -> float | None:
        """None where the metric is undefined: no rows, or a ranking with one class."""
        if metric in OF_NUMBERS:
            return number_score(metric, self.truth, self.scores)
        if metric not in RANKING:
            return self.counts(decider).score(metric)
        found = [_ranking(metric, truth, scores) for truth, scores in self.rankings(decider)]
        return float(np.mean(found)) if found else None

    def constant(self, metric: str, decider: Decider, priors: np.ndarray) -> "Outcome":
        """These rows under the one answer that scores best on the training labels, which `priors` sum up."""
        if metric in OF_NUMBERS:
            mean, median = priors
            return Outcome(self.truth, np.full(len(self.truth), median if metric == "mae" else mean), self.classes)
        answer = priors.astype(np.float32)
        if decider.multilabel and metric == "macro-f1":
            answer = np.ones_like(answer)
        elif decider.multilabel and metric == "micro-f1":
            descending = np.sort(answer)[::-1]
            scores = np.cumsum(descending) / (answer.sum() + np.arange(1, len(answer) + 1))
            answer = (answer >= descending[scores.argmax()]).astype(np.float32)
        if self.scores.ndim == 1:
            return Outcome(self.truth, np.full(len(self.truth), answer.argmax()), self.classes)
        return Outcome(self.truth, np.broadcast_to(answer, self.scores.shape), self.classes)


@dataclass(frozen=True)
class Counts:
    """Each class's hits, labels and predictions, and the rows that are wholly right. They add up over chunks."""

    hits: np.ndarray
    actual: np.ndarray
    called: np.ndarray
    exact: int
    rows: int

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            hits=self.hits + other.hits,
            actual=self.actual + other.actual,
            called=self.called + other.called,
            exact=self.exact + other.exact,
            rows=self.rows + other.rows,
        )

    def score(self, metric: str) -> float | None:
        if not self.rows:
            return None
        if metric == "accuracy":
            return self.exact / self.rows
        sizes = self.actual + self.called
        if metric == "micro-f1" or not sizes.any():
            return float(2 * self.hits.sum() / max(sizes.sum(), 1))
        return float(np.mean(2 * self.hits[sizes > 0] / sizes[sizes > 0]))

    def by_class(self, names: Sequence[ClassName]) -> list[ClassScore]:
        return [
            {
                "class": name,
                "nodes": int(count),
                "recall": float(hit / count),
                "precision": float(hit / calls) if calls else None,
            }
            for name, hit, count, calls in zip(names, self.hits, self.actual, self.called)
            if count
        ]
