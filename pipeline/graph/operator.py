"""The normalised adjacency P = diag(after) (A + loop I) diag(before), as blocks of CSR rows."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...storage.location import Location
from ..runtime.compiling import kernel
from ..runtime.scratch import array_file, read_array
from . import ordering
from .edges import Edges, tally

MAX_BLOCK_ENTRIES = 2**30  # a place within a block is an int32
Entries = tuple[np.ndarray, np.ndarray | None]  # a block's neighbours, and their weights if there are any


@dataclass(frozen=True, kw_only=True)
class OperatorPlan:
    """Which operator to build, and how to hold it."""

    normalisation: str = "symmetric"
    self_loops: bool = True
    reorder: bool = False
    # With a folder, blocks of at most `block_entries` are kept there and read again for each hop.
    spill: Location | None = None
    block_entries: int = MAX_BLOCK_ENTRIES


@dataclass(frozen=True, kw_only=True)
class Operator:
    """Row `place_of[r]` is store row r. A row lists its neighbours by ascending store row, whatever the places are."""

    place_of: np.ndarray
    indptr: np.ndarray
    before: np.ndarray
    after: np.ndarray
    loop: float
    bounds: list[int]
    blocks: list[Entries | Location]
    weighted: bool

    @property
    def nodes(self) -> int:
        return len(self.place_of)

    def each_block(self) -> Iterator[tuple[int, int, np.ndarray, np.ndarray | None]]:
        """(first row, end row, neighbours, weights or None). Entry 0 of a block is `indptr[first row]`."""
        for first, last, block in zip(self.bounds, self.bounds[1:], self.blocks):
            if isinstance(block, Location):
                yield first, last, *self._read_block(block, int(self.indptr[last] - self.indptr[first]))
            else:
                yield first, last, *block

    def _read_block(self, block: Location, count: int) -> Entries:
        with block.open() as file:
            indices = read_array(file, 0, count, np.int32)
            weights = read_array(file, indices.nbytes, count, np.float32) if self.weighted else None
        return indices, weights


def block_bounds(indptr: np.ndarray, entries: int) -> list[int]:
    """Row ranges of at most `entries` entries, or of one row."""
    bounds = [0]
    while bounds[-1] < len(indptr) - 1:
        first = bounds[-1]
        last_fitting = int(np.searchsorted(indptr, int(indptr[first]) + entries, side="right")) - 1
        bounds.append(max(first + 1, last_fitting))
    return bounds


@kernel
def _fill(
    cursors: np.ndarray,
    place_of: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    given: np.ndarray,
    directed: bool,
    indices: np.ndarray,
    weights: np.ndarray | None,
) -> None:
    """Append each edge to the rows whose cursor is not negative: those of this block."""
    for edge in range(len(sources)):
        source, target = sources[edge], targets[edge]
        for _ in range(1 if directed else 2):
            at = cursors[target]
            if at >= 0:
                indices[at] = place_of[source]
                cursors[target] = at + 1
                if weights is not None:
                    weights[at] = given[edge]
            source, target = target, source


def _survey(edges: Edges, plan: OperatorPlan, limit: int, without: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """The entries of each store row, the weight into it and out of it, and the order of the rows."""
    counts = np.zeros(edges.nodes, np.int32)
    sample = np.zeros((edges.nodes if plan.reorder else 0, ordering.NEIGHBOURS), np.int32)
    inward = np.zeros(edges.nodes) if edges.weighted else counts
    outward = np.zeros(edges.nodes) if edges.directed else inward
    for sources, targets, weights in edges.chunks(limit, without):
        directions = [(targets, sources)]
        if not edges.directed:
            directions.append((sources, targets))
        for rows, others in directions:
            if plan.reorder:
                ordering.sample_neighbours(sample, counts, rows, others)
            else:
                tally(counts, rows, None)
            if edges.weighted:
                tally(inward, rows, weights)
        if edges.directed:
            tally(outward, sources, weights)
    order = ordering.community_order(sample, counts) if plan.reorder else np.arange(edges.nodes, dtype=np.int32)
    return counts, inward, outward, order


def _inverse(degree: np.ndarray, power: float) -> np.ndarray:
    """A node with no edges and no loop gets 1, which scales only zeros."""
    return (np.where(degree > 0, degree, 1.0) ** -power).astype(np.float32)


def _spill(folder: Location, indices: np.ndarray, weights: np.ndarray | None) -> Location:
    with array_file(folder, uuid.uuid4().hex) as file:
        file.append(indices)
        if weights is not None:
            file.append(weights)
    return folder / file.name


def build_operator(edges: Edges, plan: OperatorPlan, limit: int, without: np.ndarray | None = None) -> Operator:
    """The operator over the edges among the first `limit` rows. The other nodes are there, but isolated."""
    counts, inward, outward, order = _survey(edges, plan, limit, without)
    loop = 1.0 if plan.self_loops else 0.0
    after_power, before_power = (0.5, 0.5) if plan.normalisation == "symmetric" else (1, 0)
    after = _inverse(inward[order] + loop, after_power)
    before = _inverse(outward[order] + loop, before_power)
    place_of = np.empty_like(order)
    place_of[order] = np.arange(len(order), dtype=np.int32)
    indptr = np.zeros(edges.nodes + 1, np.int64)
    np.cumsum(counts[order], out=indptr[1:])
    del counts, inward, outward

    bounds = block_bounds(indptr, plan.block_entries)
    blocks: list[Entries | Location] = []
    for first, last in pairwise(bounds):
        cursors = np.full(edges.nodes, -1, np.int32)
        cursors[order[first:last]] = indptr[first:last] - indptr[first]
        indices = np.empty(indptr[last] - indptr[first], np.int32)
        weights = np.empty(len(indices), np.float32) if edges.weighted else None
        for sources, targets, given in edges.chunks(limit, without):
            _fill(cursors, place_of, sources, targets, given, edges.directed, indices, weights)
        if plan.spill is None:
            blocks.append((indices, weights))
        else:
            blocks.append(_spill(plan.spill, indices, weights))
        del indices, weights  # a spilled block goes before the next is made
    return Operator(
        place_of=place_of,
        indptr=indptr,
        before=before,
        after=after,
        loop=loop,
        bounds=bounds,
        blocks=blocks,
        weighted=edges.weighted,
    )
