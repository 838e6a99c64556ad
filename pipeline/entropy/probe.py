"""The validation probe: a nearest-class-mean classifier, whose dot products add up over column panels."""

from dataclasses import dataclass

import numpy as np

from ...storage.labels import TRAIN, VALID, Labels

MAX_TRAINING_NODES = 20_000
MAX_SCORED_NODES = 4_000
MAX_DOTS = 100_000
MIN_SCORED_NODES = 200
MAX_CLASSES = MAX_DOTS // MIN_SCORED_NODES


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
        starts = np.cumsum([0, *split_rows])
        train, valid = (starts[c] + np.flatnonzero(labels.known[starts[c] : starts[c + 1]]) for c in (TRAIN, VALID))
        train = train[:MAX_TRAINING_NODES]
        places, classes = labels.pairs(train)
        commonest = np.argsort(-np.bincount(classes), kind="stable")[:MAX_CLASSES]
        probed = np.isin(classes, commonest)
        places, classes = places[probed], classes[probed]
        seen, classes = np.unique(classes, return_inverse=True)
        if len(seen) < 2:
            return None
        leave_one_out = not (transductive and len(valid))
        scored = train if leave_one_out else valid
        if not probed.all():
            at, theirs = labels.pairs(scored)
            scored = scored[np.unique(at[np.isin(theirs, seen)])]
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
        dots, squares = dots.reshape(self.truth.shape), class_squares[None, :]
        if self.leave_one_out:
            squares = squares - self.truth * (2 * dots - own_squares[:, None])
            dots = dots - self.truth * own_squares[:, None]
        filled = squares > 1e-6 * class_squares
        nearest = np.where(filled, dots / np.sqrt(np.where(filled, squares, 1)), -np.inf).argmax(axis=1)
        hits = self.truth[np.arange(len(nearest)), nearest]
        groups = [hits[self.truth[:, c]] for c in range(2)] if self.classes == 2 and self.truth.any(0).all() else [hits]
        error = np.sqrt(sum(group.var() / len(group) for group in groups)) / len(groups)
        return float(np.mean([group.mean() for group in groups])), float(error)
