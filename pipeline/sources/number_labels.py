"""Labels for regression: one number a node, in the user's units."""

from collections.abc import Sequence

import numpy as np

from ...storage.errors import InputError
from ...storage.labels import Labels
from .classes import LARGE_MARKERS

LOW_MARKERS = {-1, -9, -100, *(-marker for marker in LARGE_MARKERS)}
LARGEST = float(np.finfo(np.float32).max)  # as for a feature. Its square still fits float64.


def refuse_several(columns: int, place: str) -> None:
    if columns > 1:
        raise InputError(
            f"{place}: regression takes one number a node, not {columns:,}. Give one; `infomlp add labels` adds others."
        )


def _numbers_among(texts: Sequence[str]) -> list[float]:
    numbers = []
    for text in texts:
        try:
            numbers.append(float(text))
        except ValueError:
            continue
    return numbers


def _likely_marker(numbers: np.ndarray) -> float | None:
    """A usual code for no value, such as -999, that is the only negative number or lies far from all the others."""
    distinct = np.unique(numbers[~np.isnan(numbers)])
    if len(distinct) < 3:
        return None
    lowest, second, last_but_one, highest = distinct[[0, 1, -2, -1]]
    if lowest in LOW_MARKERS and (second >= 0 or second - lowest > highest - second):
        return lowest
    if highest in LARGE_MARKERS and highest - last_but_one > last_but_one - lowest:
        return highest
    return None


def number_labels(numbers: np.ndarray, missing: Sequence[str], is_kept: bool, place: str, column: str) -> Labels:
    """NaN is no label, and so is any number among `missing`. Errors start with `place`, and offer --keep `column`."""
    # Compared in the numbers' own type, since 0.1 as float32 is not 0.1.
    markers = np.array(_numbers_among(missing), numbers.dtype if numbers.dtype.kind == "f" else np.float64)
    numbers = np.where(np.isin(numbers, markers), np.nan, numbers.astype(np.float64))
    too_large = np.flatnonzero(np.abs(numbers) > LARGEST)
    if len(too_large):
        row = too_large[0]
        raise InputError(f"{place}: row {row} (from 0) is {numbers[row]}. Correct it, or make it NaN for no label.")
    marker = None if is_kept else _likely_marker(numbers)
    if marker is not None:
        raise InputError(
            f"{place}: is {marker:.0f} a true value? "
            f"Give --missing-label={marker:.0f} if it means no label, or --keep {column} if it is one."
        )
    return Labels.of_numbers(numbers)
