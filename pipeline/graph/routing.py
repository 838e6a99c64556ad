"""The entries of the adjacency matrix, and sending each to the task that owns its row.

Edges are stored once, by source, so the entries of a range of rows lie in every shard. Routing spares each task from
reading them all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...storage.location import Location
from ..runtime.compiling import inlined_kernel, kernel
from ..runtime.runner import Needs, Runner
from ..runtime.scratch import array_file, fetched, read_array
from .edges import Edges

LOOK_UP_ROWS = 1 << 16  # NumPy copies them to int64, and so many stay in the cache
HINTS = 4096  # even stretches of rows, each with the range that it starts in: few hold a bound between ranges
EntryChunk = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # rows, neighbours, and weights if there are any


@dataclass(frozen=True)
class Entries:
    """One for each way that features flow along an edge among the first `limit` rows, in the row that receives them.

    A row's entries come by ascending store row. `without` has the sorted keys of edges to leave out.
    """

    edges: Edges
    limit: int
    without: np.ndarray | None = None
    transposed: bool = False

    def read(self, place_of: np.ndarray | None) -> Iterator[EntryChunk]:
        """In store rows, or with `place_of` in places."""
        for sources, targets, weights in self.edges.chunks(self.limit, self.without):
            if place_of is not None:
                sources, targets = placed(sources, place_of), placed(targets, place_of)
            if self.transposed:
                sources, targets = targets, sources
            yield targets, sources, weights
            if not self.edges.directed:
                yield sources, targets, weights


@dataclass(frozen=True)
class RoutedEntries:
    """Those of one range of rows, as sections of files: each has rows, then neighbours, then any weights."""

    folder: Location
    sections: list[tuple[str, int, int]]  # the file, the offset and the count of entries
    weighted: bool

    def read(self, place_of: np.ndarray | None) -> Iterator[EntryChunk]:
        """Routing has applied `place_of` already."""
        return fetched(self.folder, (partial(self._section, *section) for section in self.sections))

    def _section(self, name: str, offset: int, count: int) -> EntryChunk:
        with (self.folder / name).open() as file:
            fields = read_array(file, offset, (3 if self.weighted else 2, count), np.int32)
        fields.flags.writeable = False  # one Numba signature, however the chunk was made
        return fields[0], fields[1], fields[2].view(np.float32) if self.weighted else None


def placed(rows: np.ndarray, place_of: np.ndarray) -> np.ndarray:
    places = np.empty_like(rows)
    for start in range(0, len(rows), LOOK_UP_ROWS):
        own = slice(start, start + LOOK_UP_ROWS)
        place_of.take(rows[own], out=places[own], mode="clip")  # in another mode, it writes to a copy first
    places.flags.writeable = False
    return places


@inlined_kernel
def _owner(row: int, bounds: np.ndarray, hints: np.ndarray, shift: int) -> int:
    owner = hints[row >> shift]
    while row >= bounds[owner + 1]:
        owner += 1
    return owner


@kernel
def _count(rows: np.ndarray, bounds: np.ndarray, hints: np.ndarray, shift: int, counts: np.ndarray) -> None:
    for row in rows:
        counts[_owner(row, bounds, hints, shift)] += 1


@kernel
def _scatter(
    rows: np.ndarray,
    others: np.ndarray,
    weights: np.ndarray | None,
    bounds: np.ndarray,
    hints: np.ndarray,
    shift: int,
    counts: np.ndarray,
    cursors: np.ndarray,
    sections: np.ndarray,
) -> None:
    """Append each entry to its owner's section, whose fields lie `counts[owner]` apart."""
    floats = sections.view(np.float32)
    for entry in range(len(rows)):
        owner = _owner(rows[entry], bounds, hints, shift)
        at = cursors[owner]
        cursors[owner] = at + 1
        sections[at] = rows[entry]
        sections[at + counts[owner]] = others[entry]
        if weights is not None:
            floats[at + 2 * counts[owner]] = weights[entry]


def _route_shard(
    folder: Location, name: str, entries: Entries, bounds: np.ndarray, place_of: np.ndarray | None
) -> list[tuple[int, int]]:
    """Write a shard's entries as one section for each range. Returns each one's offset and count."""
    shift = (entries.edges.nodes // HINTS).bit_length()
    hints = np.searchsorted(bounds, np.arange(HINTS) << shift, side="right") - 1
    chunks = list(entries.read(place_of))
    counts = np.zeros(len(bounds) - 1, np.int64)
    for rows, _, _ in chunks:
        _count(rows, bounds, hints, shift, counts)
    sizes = counts * (3 if entries.edges.weighted else 2)
    starts = np.cumsum(sizes) - sizes
    sections = np.empty(sizes.sum(), np.int32)
    cursors = starts.copy()
    for rows, others, weights in chunks:
        _scatter(rows, others, weights, bounds, hints, shift, counts, cursors, sections)
    with array_file(folder, name) as file:
        file.append(sections)
    return list(zip((starts * sections.itemsize).tolist(), counts.tolist()))


def route(
    runner: Runner, needs: Needs, entries: Entries, bounds: Sequence[int], folder: Location, place_of: np.ndarray | None
) -> list[RoutedEntries]:
    """The entries of each range of rows, in files under `folder`. `place_of` may be a shared handle."""
    shards = entries.edges.parts(len(entries.edges.files))
    calls = [
        partial(_route_shard, folder, str(index), replace(entries, edges=shard), np.array(bounds), place_of)
        for index, shard in enumerate(shards)
    ]
    extents = runner.map("Routing the edges", calls, needs)
    routed = []
    for of_range in zip(*extents):
        sections = [(str(index), offset, count) for index, (offset, count) in enumerate(of_range) if count]
        routed.append(RoutedEntries(folder, sections, entries.edges.weighted))
    return routed
