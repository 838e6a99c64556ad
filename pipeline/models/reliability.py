"""Whether a model's probabilities can be taken at their word: of the claims made at 80%, 80% should come true."""

import numpy as np

from ..results import CalibrationScore
from .metrics import Decider, Outcome

BINS = 15  # of equal width, which is the usual choice


def claims(outcome: Outcome, decider: Decider) -> tuple[np.ndarray, np.ndarray]:
    """(probabilities, whether each came true).

    A node makes one claim for the likeliest of its classes, or of two classes for the positive one. In multi-label
    data it makes one for each class.
    """
    if decider.multilabel:
        known = outcome.scores.shape[1]
        return outcome.scores.ravel(), outcome.truth[:, :known].ravel()
    if decider.positive is not None:
        return outcome.scores[:, decider.positive], outcome.truth == decider.positive
    return outcome.scores.max(axis=1), outcome.scores.argmax(axis=1) == outcome.truth


class Reliability:
    """Totals for each bin of probability. They add up over chunks."""

    def __init__(self) -> None:
        self.count = np.zeros(BINS)
        self.claimed = np.zeros(BINS)
        self.came_true = np.zeros(BINS)
        self.variance = np.zeros(BINS)  # of `came_true`, if every claim is exact

    def add(self, outcome: Outcome, decider: Decider) -> None:
        chances, came_true = claims(outcome, decider)
        bins = np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], chances)
        self.count += np.bincount(bins, minlength=BINS)
        self.claimed += np.bincount(bins, chances, BINS)
        self.came_true += np.bincount(bins, came_true, BINS)
        self.variance += np.bincount(bins, chances * (1 - chances), BINS)

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each bin that has a claim: their mean probability, the share that came true, and their number."""
        used = self.count > 0
        count = self.count[used]
        return self.claimed[used] / count, self.came_true[used] / count, count

    def score(self) -> CalibrationScore:
        total = self.count.sum()
        chance_gaps = np.sqrt(2 / np.pi * self.variance)  # the mean size of a normal error
        return {
            "error": float(np.abs(self.claimed - self.came_true).sum() / total),
            "by_chance": float(chance_gaps.sum() / total),
            "claimed": float(self.claimed.sum() / total),
            "came_true": float(self.came_true.sum() / total),
        }
