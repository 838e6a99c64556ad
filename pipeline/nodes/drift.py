"""Noticing new nodes that are unlike the training nodes."""

import math

import numpy as np

from ..runtime.progress import log
from .transforms import Transforms

SAMPLE_ROWS = 128  # of each chunk: plenty to see a shift of three deviations
FEWEST_ROWS = 20  # for a mean or a spread to say anything
# In training deviations. They are wide, so as to catch a change of units and pass ordinary variation.
SHIFTED = 3  # a mean that has moved
SHRUNK = 0.02  # a spread that has shrunk
FAR_OUT = 1000  # one value, under a scaling that has no limits of its own
ROUNDING = 1e-6  # a spread below this share of the mean is a constant column's rounding error
MOST_NOTES = 8  # that are logged. All are returned.


class Drift:
    """Gathers what is odd about the rows that one call classifies."""

    def __init__(self, transforms: Transforms) -> None:
        self.transforms = transforms
        self._counts: dict[str, int] = {}
        # By a block's place: the rows that were sampled, and each column's sum and sum of squares.
        self._rows: dict[int, int] = {}
        self._sums: dict[int, np.ndarray] = {}

    def count(self, finding: str, rows: int) -> None:
        """`finding` is a sentence with {} where the number of rows goes, as its last braces."""
        if rows:
            self._counts[finding] = self._counts.get(finding, 0) + int(rows)

    def count_outliers(self, place: int, standardised: np.ndarray) -> None:
        scaler = self.transforms.scalers[place]
        limit = scaler.limit if len(scaler.limit) else FAR_OUT
        beyond = (np.abs(standardised) > limit).sum(axis=0)
        for feature in np.flatnonzero(beyond).tolist():
            name = scaler.block.name_of(feature)
            self.count(f"{name}: {{}} values are far outside the training range.", beyond[feature])

    def measure(self, place: int, standardised: np.ndarray) -> None:
        """Take in one block's rows, before they are cut off at its limits."""
        if len(standardised) >= FEWEST_ROWS and self.transforms.blocks[place].mean:
            stride = math.ceil(len(standardised) / SAMPLE_ROWS)
            sample = standardised[::stride].astype(np.float64)
            sums = np.array([sample.sum(axis=0), np.square(sample).sum(axis=0)])
            self._sums[place] = self._sums.get(place, 0) + sums
            self._rows[place] = self._rows.get(place, 0) + len(sample)

    def _moved_columns(self) -> list[str]:
        notes = []
        for place, sums in self._sums.items():
            scaler = self.transforms.scalers[place]
            mean, squares = sums / self._rows[place]
            with np.errstate(invalid="ignore"):
                spread = np.sqrt(np.maximum(squares - mean**2, 0))
            # A column that is constant here may be a dummy, or one day's batch. One that only varies less is not.
            has_shrunk = (spread < SHRUNK) & (spread > ROUNDING * np.abs(mean))
            has_moved = np.abs(mean) > SHIFTED
            if scaler.block.kind != "date":  # new nodes often come from one short period
                has_moved |= has_shrunk
            for feature in np.flatnonzero(has_moved & ~scaler.in_unit_row).tolist():
                notes.append(
                    f"{scaler.block.name_of(feature)}: in training deviations, its mean moved by {mean[feature]:+.3g} "
                    f"and its spread is {spread[feature]:.2g}. Is it in the same units?"
                )
        return notes

    def notes(self) -> list[str]:
        counted = [f"{rows:,}".join(finding.rsplit("{}", 1)) for finding, rows in self._counts.items()]
        return counted + self._moved_columns()

    def report(self, origin: object) -> list[str]:
        """Log the findings, and return them."""
        notes = self.notes()
        for note in notes[:MOST_NOTES]:
            log.warning(f"{origin}, {note}")
        if len(notes) > MOST_NOTES:
            log.warning(f"{origin}: {len(notes) - MOST_NOTES:,} more findings of that kind.")
        return notes
