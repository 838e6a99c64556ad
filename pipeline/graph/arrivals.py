"""The graph as nodes arrive: each hears from those that came before it or with it, and changes none of the earlier."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..sources.source import averageable
from .routing import Entries, EntryChunk, placed


@dataclass(frozen=True)
class Arrivals(Entries):
    """A later group of nodes starts at each of the store rows `starts`. Only the rows of `hearing` have entries."""

    starts: tuple[int, ...] = ()
    hearing: range | None = None

    def read(self, place_of: np.ndarray | None) -> Iterator[EntryChunk]:
        for rows, others, weights in super().read(None):
            conditions = [(rows >= start) | (others < start) for start in self.starts]
            if self.hearing:
                conditions += [rows >= self.hearing.start, rows < self.hearing.stop]
            if conditions:
                kept = np.logical_and.reduce(conditions)
                rows, others = _read_only(rows[kept]), _read_only(others[kept])
                weights = None if weights is None else weights[kept]
            if weights is not None:
                weights = _read_only(averageable(weights))
            if place_of is not None:
                rows, others = placed(rows, place_of), placed(others, place_of)
            yield rows, others, weights


def _read_only(values: np.ndarray) -> np.ndarray:
    values.flags.writeable = False  # one Numba signature, however the chunk was made
    return values
