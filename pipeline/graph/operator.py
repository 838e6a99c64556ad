"""The normalised adjacency P = diag(after) (A + loop I) diag(before), as blocks of CSR rows."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...storage.location import Location
from ..runtime.scratch import read_array

MAX_BLOCK_ENTRIES = 2**30  # a place within a block is an int32
ROW_COST = 4  # finishing a row costs about as much as this many neighbours
Neighbours = tuple[np.ndarray, np.ndarray | None]  # a block's indices, and their weights if there are any


@dataclass(frozen=True, kw_only=True)
class RowBlock:
    """The rows of P from `first` on. Its arrays count from its own first row, and `indptr` from its first entry."""

    first: int
    indptr: np.ndarray
    before: np.ndarray
    after: np.ndarray
    loop: float
    held: Neighbours | Location
    weighted: bool

    @property
    def last(self) -> int:
        return self.first + len(self.before)

    def neighbours(self) -> Neighbours:
        if not isinstance(self.held, Location):
            return self.held
        count = int(self.indptr[-1])
        with self.held.open() as file:
            indices = read_array(file, 0, count, np.int32)
            weights = read_array(file, indices.nbytes, count, np.float32) if self.weighted else None
        return indices, weights


@dataclass(frozen=True)
class Operator:
    """Row `place_of[r]` is store row r. A row lists its neighbours by ascending store row, whatever the places are."""

    place_of: np.ndarray
    blocks: Sequence[RowBlock]

    @property
    def nodes(self) -> int:
        return len(self.place_of)

    @cached_property
    def before(self) -> np.ndarray:
        return np.concatenate([block.before for block in self.blocks])

    def loops_alone(self) -> RowBlock:
        """The identity, with this one's `before`."""
        return RowBlock(
            first=0,
            indptr=np.zeros(self.nodes + 1, np.int32),
            before=self.before,
            after=np.ones(self.nodes, np.float32),
            loop=1.0,
            held=(np.empty(0, np.int32), None),
            weighted=False,
        )


def block_bounds(indptr: np.ndarray, entries: int) -> list[int]:
    """Row ranges of at most `entries` entries, or of one row."""
    bounds = [0]
    while bounds[-1] < len(indptr) - 1:
        first = bounds[-1]
        last_fitting = int(np.searchsorted(indptr, int(indptr[first]) + entries, side="right")) - 1
        bounds.append(max(first + 1, last_fitting))
    return bounds


def even_bounds(indptr: np.ndarray, count: int) -> list[int]:
    """At most `count` row ranges, none empty, that each take a hop about the same time."""

    def work_before(row: int) -> int:
        return int(indptr[row]) + ROW_COST * row

    rows = len(indptr) - 1
    cuts = {bisect_left(range(rows), work_before(rows) * part / count, key=work_before) for part in range(count)}
    return sorted({*cuts, rows})
