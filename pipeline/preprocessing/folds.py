"""Keeping a node's own label out of its second hop, where it would come back.

Labelled nodes are dealt into folds. Each column of the labels' codes is diffused once for each fold, in adjacent
columns, and a node's hop 2 is put together from the other folds.
"""

from dataclasses import dataclass

import numpy as np

from ..runtime.compiling import kernel

FOLDS = 8
NO_FOLD = -1


@kernel
def _join(values: np.ndarray, left_out: np.ndarray, joined: np.ndarray) -> None:
    """The own fold is never added: taking it away afterwards would leave its trace in the rounding."""
    for row in range(len(joined)):
        share = np.float32(1 if left_out[row] == NO_FOLD else FOLDS / (FOLDS - 1))
        for column in range(joined.shape[1]):
            total = np.float32(0)
            for fold in range(FOLDS):
                total += np.float32(0) if fold == left_out[row] else values[row, column * FOLDS + fold]
            joined[row, column] = total * share


@dataclass(frozen=True)
class Folding:
    """`folds` has each store row's, or `NO_FOLD` where its label is not used."""

    folds: np.ndarray

    def joined(self, values: np.ndarray, columns: int, start: int, depth: int) -> np.ndarray:
        """The first `columns` of the rows from `start`. At hop 2 the other folds are scaled to make up for the own."""
        left_out = np.full(len(values), NO_FOLD, np.int8)
        if depth > 1:
            left_out[:] = self.folds[start : start + len(values)]
        joined = np.empty((len(values), columns // FOLDS), np.float32)
        _join(values, left_out, joined)
        return joined
