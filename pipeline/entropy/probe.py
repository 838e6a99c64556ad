"""The validation probe: a nearest-class-mean classifier, whose dot products add up over column panels."""

from dataclasses import dataclass

import numpy as np

from ...storage.labels import TRAIN, VALID, Labels

MAX_TRAINING_NODES = 20_000  # enough for steady class means
MAX_SCORED_NODES = 4_000  # a standard error below 0.01
MAX_DOTS = 100_000  # scored nodes x classes, so that the probe costs no more than the sampled pairs
MIN_SCORED_NODES = 200  # to score this many within MAX_DOTS, the rarest classes are left out
MAX_CLASSES = MAX_DOTS // MIN_SCORED_NODES
RANGES = 4  # numbers are probed as their quarters
EMPTIED = 1e-6  # a class sum that shrinks to this share when a node is left out had no other member


def _labelled_rows(labels: Labels, split_rows: list[int], split: int) -> np.ndarray:
    start = sum(split_rows[:split])
    return start + np.flatnonzero(labels.known[start : start + split_rows[split]])


@dataclass(frozen=True)
class Probe:
    """Class means come from `members`. Where validation nodes are hidden, each of `scored` is left out of its own."""

    members: np.ndarray
    member_classes: np.ndarray
    scored: np.ndarray
    truth: np.ndarray  # (scored, classes), boolean
    leave_one_out: bool

    @classmethod
    def plan(cls, labels: Labels, split_rows: list[int], transductive: bool) -> "Probe | None":
        """`labels` are in store order. Rows are shuffled already, so the first ones are a fair sample."""
        train = _labelled_rows(labels, split_rows, TRAIN)[:MAX_TRAINING_NODES]
        valid = _labelled_rows(labels, split_rows, VALID)
        if not len(train):
            return None
        if labels.is_numeric:
            labels = labels.in_ranges(RANGES, train)
        places, classes = labels.pairs(train)
        commonest = np.argsort(-np.bincount(classes), kind="stable")[:MAX_CLASSES]
        probed = np.isin(classes, commonest)
        places, classes = places[probed], classes[probed]
        seen, classes = np.unique(classes, return_inverse=True)
        if len(seen) < 2:
            return None
        leave_one_out = not transductive or len(valid) == 0
        scored = train if leave_one_out else valid
        if not probed.all():
            # A node of none but the classes that were left out could never be right.
            scored_places, scored_classes = labels.pairs(scored)
            scored = scored[np.unique(scored_places[np.isin(scored_classes, seen)])]
        scored = scored[: min(MAX_SCORED_NODES, MAX_DOTS // len(seen))]
        if not len(scored):
            return None
        truth = np.zeros((len(scored), len(labels.classes)), bool)
        truth[labels.pairs(scored)] = True
        return cls(train[places], classes.astype(np.int32), scored, truth[:, seen], leave_one_out)

    @property
    def classes(self) -> int:
        return self.truth.shape[1]

    def score(self, dots: np.ndarray, class_squares: np.ndarray, own_squares: np.ndarray) -> tuple[float, float]:
        """How often the nearest class, by cosine, is a right one, and the standard error. Two classes count equally."""
        dots = dots.reshape(self.truth.shape)
        squares = class_squares[None, :]
        if self.leave_one_out:  # take each node x out of its own class's sum s: |s - x|^2 and x . (s - x)
            squares = squares - self.truth * (2 * dots - own_squares[:, None])
            dots = dots - self.truth * own_squares[:, None]
        filled = squares > EMPTIED * class_squares
        lengths = np.sqrt(np.where(filled, squares, 1))
        nearest = np.where(filled, dots / lengths, -np.inf).argmax(axis=1)
        hits = self.truth[np.arange(len(nearest)), nearest]
        groups = [hits]
        if self.classes == 2 and self.truth.any(axis=0).all():
            groups = [hits[is_member] for is_member in self.truth.T]
        error = np.sqrt(sum(group.var() / len(group) for group in groups)) / len(groups)
        return float(np.mean([group.mean() for group in groups])), float(error)
