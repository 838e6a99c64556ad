"""What one pass over the training rows learns of each column."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...storage.sparse_rows import SparseRows
from ..runtime.compiling import kernel

# The rows of a meter's sums.
KNOWN, TOTAL, SQUARES, NONZERO, FRACTIONAL, LOWEST, HIGHEST = range(7)


@kernel
def _add_rows(values: np.ndarray, rows: np.ndarray, origin: np.ndarray, sums: np.ndarray) -> None:
    """NaN, the one value that is not equal to itself, adds nothing to any sum."""
    known = sums[KNOWN]
    total = sums[TOTAL]
    squares = sums[SQUARES]
    nonzero = sums[NONZERO]
    fractional = sums[FRACTIONAL]
    lowest = sums[LOWEST]
    highest = sums[HIGHEST]
    for row in rows:
        given = values[row]
        # Several short loops, since the compiler vectorises one only where it touches few arrays.
        for column in range(len(given)):
            shifted = np.float64(given[column]) - origin[column]
            shifted = shifted if shifted == shifted else 0.0
            total[column] += shifted
            squares[column] += shifted * shifted
        for column in range(len(given)):
            value = np.float64(given[column])
            known[column] += 1.0 if value == value else 0.0
            nonzero[column] += 1.0 if abs(value) > 0 else 0.0
            fractional[column] += 1.0 if value > np.floor(value) else 0.0
        for column in range(len(given)):
            value = np.float64(given[column])
            lowest[column] = value if value < lowest[column] else lowest[column]
            highest[column] = value if value > highest[column] else highest[column]


@dataclass(frozen=True)
class Moments:
    """One entry for each column. Missing values are left out."""

    count: np.ndarray
    mean: np.ndarray
    squares: np.ndarray  # the sum of squared distances from the mean
    nonzero: np.ndarray
    fractional: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(self.squares / np.maximum(self.count, 1))

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows together (Chan, Golub and LeVeque's update)."""
        count = self.count + other.count
        share = other.count / np.maximum(count, 1)
        gap = other.mean - self.mean
        return Moments(
            count=count,
            mean=self.mean + gap * share,
            squares=self.squares + other.squares + gap**2 * self.count * share,
            nonzero=self.nonzero + other.nonzero,
            fractional=self.fractional + other.fractional,
            lowest=np.minimum(self.lowest, other.lowest),
            highest=np.maximum(self.highest, other.highest),
        )


class Meter:
    """Adds up rows. Each column's sums are taken about its first value, so that they lose nothing to an offset."""

    def __init__(self, width: int) -> None:
        self._origin = np.full(width, np.nan)
        self._sums = np.zeros((7, width))
        self._sums[LOWEST] = np.inf
        self._sums[HIGHEST] = -np.inf

    def add(self, values: np.ndarray, rows: np.ndarray) -> None:
        if not len(rows):
            return
        unset = np.flatnonzero(np.isnan(self._origin))
        if len(unset):
            candidates = values[np.ix_(rows, unset)]
            first_known = np.isnan(candidates).argmin(axis=0)
            self._origin[unset] = candidates[first_known, np.arange(len(unset))]
        _add_rows(values, rows, self._origin, self._sums)

    def add_sparse(self, values: SparseRows) -> None:
        """Rows with no gaps."""
        if not len(values):
            return
        sums = self._sums
        origin = np.nan_to_num(self._origin, copy=False)
        columns, given = values.columns, values.values.astype(np.float64)
        shifted = given - origin[columns]
        add_up = partial(np.bincount, columns, minlength=values.width)
        zeros = len(values) - add_up()
        sums[KNOWN] += len(values)
        sums[TOTAL] += add_up(shifted) - zeros * origin
        sums[SQUARES] += add_up(shifted**2) + zeros * origin**2
        sums[NONZERO] += add_up(given != 0)
        sums[FRACTIONAL] += add_up(given > np.floor(given))
        for extreme, choose in ((sums[LOWEST], np.minimum), (sums[HIGHEST], np.maximum)):
            choose.at(extreme, columns, given)
            choose(extreme, 0, out=extreme, where=zeros > 0)

    def result(self) -> np.ndarray:
        """The fields of `Moments`, as rows."""
        count = self._sums[KNOWN]
        shift = self._sums[TOTAL] / np.maximum(count, 1)
        squares = np.maximum(self._sums[SQUARES] - count * shift**2, 0)
        return np.array([count, np.nan_to_num(self._origin) + shift, squares, *self._sums[NONZERO:]])
