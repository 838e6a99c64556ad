"""The two tasks that make the operator's rows: one counts a range's entries, and the other lays them out."""

import uuid
from dataclasses import dataclass

import numpy as np

from ...storage.location import Location
from ...storage.prefetching import prefetch
from ..runtime.compiling import kernel
from ..runtime.scratch import array_file
from . import ordering
from .operator import Neighbours, RowBlock
from .routing import Entries, RoutedEntries


@dataclass(frozen=True)
class Degrees:
    """For some rows, the entries of each, and the sum of their weights if there are any."""

    counts: np.ndarray
    weights: np.ndarray | None

    @classmethod
    def joined(cls, parts: list["Degrees"]) -> "Degrees":
        weights = [part.weights for part in parts if part.weights is not None]
        return cls(np.concatenate([part.counts for part in parts]), np.concatenate(weights) if weights else None)

    @property
    def totals(self) -> np.ndarray:
        return self.counts if self.weights is None else self.weights

    def take(self, rows: np.ndarray | slice) -> "Degrees":
        return Degrees(self.counts[rows], None if self.weights is None else self.weights[rows])


@dataclass(frozen=True)
class Survey:
    """What one scan tells of the store rows from `first` on. `sample` is empty unless the nodes are to be ordered."""

    first: int
    degrees: Degrees
    sample: np.ndarray


@dataclass(frozen=True, kw_only=True)
class BlockPlan:
    """The places from `first` on, with the degrees into them and out of them. With `spill`, entries go there."""

    first: int
    inward: Degrees
    outward: Degrees
    normalisation: str
    self_loops: bool
    spill: Location | None


@kernel
def _add_weights(totals: np.ndarray, first: int, rows: np.ndarray, weights: np.ndarray) -> None:
    for entry in range(len(rows)):
        totals[rows[entry] - first] += weights[entry]


def survey_rows(entries: Entries | RoutedEntries, first: int, last: int, weighted: bool, samples: bool) -> Survey:
    """`entries` are those of store rows `first` to `last`, and no others."""
    counts = np.zeros(last - first, np.int32)
    totals = np.zeros(len(counts)) if weighted else None
    sample = np.zeros((len(counts) if samples else 0, ordering.NEIGHBOURS), np.int32)
    for rows, others, weights in entries.read(None):
        if samples:
            ordering.sample_neighbours(sample, counts, first, rows, others)
        else:
            _fill(counts, first, rows, others, None, np.empty(0, np.int32), None)
        if weighted:
            _add_weights(totals, first, rows, weights)
    return Survey(first, Degrees(counts, totals), sample)


@kernel
def _fill(
    cursors: np.ndarray,
    first: int,
    rows: np.ndarray,
    others: np.ndarray,
    given: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray | None,
) -> None:
    """Append each entry to its row, if that is one of this block's. With no `indices`, they are only counted."""
    for entry in range(len(rows)):
        row = rows[entry] - first
        if 0 <= row < len(cursors):
            at = cursors[row]
            cursors[row] = at + 1
            if len(indices):
                indices[np.uint32(at)] = others[entry]
            if weights is not None:
                weights[at] = given[entry]


def _inverse(degree: np.ndarray, power: float) -> np.ndarray:
    """A node with no edges and no loop gets 1, which scales only zeros."""
    return (np.where(degree > 0, degree, 1.0) ** -power).astype(np.float32)


def _spill(folder: Location, indices: np.ndarray, weights: np.ndarray | None) -> Location:
    with array_file(folder, uuid.uuid4().hex) as file:
        file.append(indices)
        if weights is not None:
            file.append(weights)
    return folder / file.name


def build_block(entries: Entries | RoutedEntries, plan: BlockPlan, place_of: np.ndarray) -> RowBlock:
    loop = 1.0 if plan.self_loops else 0.0
    after_power, before_power = (0.5, 0.5) if plan.normalisation == "symmetric" else (1, 0)
    after = _inverse(plan.inward.totals + loop, after_power)
    before = _inverse(plan.outward.totals + loop, before_power)
    indptr = np.zeros(len(after) + 1, np.int32)
    np.cumsum(plan.inward.counts, out=indptr[1:])

    weighted = plan.inward.weights is not None
    cursors = indptr[:-1].copy()
    indices = np.empty(indptr[-1], np.int32)
    weights = np.empty(len(indices), np.float32) if weighted else None
    for rows, others, given in prefetch(entries.read(place_of)):
        _fill(cursors, plan.first, rows, others, given, indices, weights)
    held: Neighbours | Location = (indices, weights) if plan.spill is None else _spill(plan.spill, indices, weights)
    return RowBlock(
        first=plan.first, indptr=indptr, before=before, after=after, loop=loop, held=held, weighted=weighted
    )
