"""The first half of an external sort of the edges: each part of the input is checked, and spilled in binned runs.

An edge is one 64-bit key, source << 32 | target, in store rows. Its bin follows from its source.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict

import numpy as np

from ...storage.errors import InputError
from ...storage.location import Location
from ...storage.prefetching import prefetch
from ..nodes.id_kernels import mix
from ..nodes.ids import IdIndex
from ..runtime.compiling import kernel
from ..runtime.scratch import array_file
from ..sources.edge_types import EdgeTypes, check_type_count
from ..sources.source import EdgePart, EdgeRole, some_edges

BINS = 4096  # fine enough to cut even shards, while a run's table of starts is only 16 KB
REMOTE_RUN_KEYS = 4_000_000  # on S3, where each run costs every sorting task a request
KEY_BYTES = 8
START_BYTES = 4
WEIGHT_BYTES = 4
TYPE_BYTES = 2

# Sources and targets, and if the graph has them, weights and the places of types among the part's.
type _Run = tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray | None]


class SpilledRuns(TypedDict):
    """A scratch file of runs. Each is its keys, then its weights, and then the places of its types in `types`."""

    name: str
    runs: list[tuple[int, int]]  # where each starts, and its number of keys
    starts: int  # where the table begins that has, for each bin, its start in every run
    types: list[str]
    role: EdgeRole


class SpilledPart(SpilledRuns):
    """The result of spilling one part of the edges."""

    files: dict[str, str]
    bins: list[int]  # the keys in each bin
    listed: int  # the edges between known nodes, loops included
    unknown: int
    unsampled: int  # of those listed
    visible_types: NotRequired[dict[str, int]]  # of each type, the listed edges that training may see


@dataclass(frozen=True)
class Sampling:
    """Keep a `fraction` of the listed edges. `draws` are from the ids, so an edge fares alike whenever it comes."""

    fraction: float
    draws: np.ndarray
    directed: bool

    def keeps(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        first, second = self.draws[sources], self.draws[targets]
        if not self.directed:
            first, second = np.minimum(first, second), np.maximum(first, second)
        draws = np.empty(len(first))
        _draw_pairs(first.view(np.uint64), second.view(np.uint64), draws)
        return draws < self.fraction


@kernel
def _draw_pairs(first: np.ndarray, second: np.ndarray, draws: np.ndarray) -> None:
    for at in range(len(draws)):
        draws[at] = mix(first[at] ^ mix(second[at])) / 2.0**64


@kernel
def _bin_keys(
    sources: np.ndarray,
    targets: np.ndarray,
    row_of: np.ndarray,
    directed: bool,
    shift: int,
    keys: np.ndarray,
    binned: np.ndarray,
    origins: np.ndarray,
    starts: np.ndarray,
) -> None:
    """A counting sort. Bin b is counted at b + 2, so that filling it moves entry b + 1 from its start to its end."""
    for edge in range(len(keys)):
        source = np.int64(row_of[np.uint32(sources[edge])])
        target = np.int64(row_of[np.uint32(targets[edge])])
        # Arithmetic, since a branch on which end is the lower would be mispredicted for half of the edges.
        swap = (source ^ target) * (not directed and target < source)
        keys[edge] = (source ^ swap) << 32 | (target ^ swap)
        starts[np.uint32(((source ^ swap) >> shift) + 2)] += source != target
    for place in range(1, len(starts)):
        starts[place] += starts[place - 1]
    for edge in range(len(keys)):
        key = keys[edge]
        if key >> 32 != key & 0xFFFFFFFF:
            cursor = np.uint32((key >> 32 >> shift) + 1)
            at = np.uint32(starts[cursor])
            starts[cursor] += 1
            binned[at] = key
            if len(origins):
                origins[at] = edge


def _keys(run: _Run, row_of: np.ndarray, directed: bool, shift: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keys with no loops, grouped by bin; if edges have more than ends, the position of each; and each bin's start."""
    sources, targets, weights, types = run
    keys, binned = (np.empty(len(sources), np.int64) for _ in range(2))
    origins = np.empty(0 if weights is None and types is None else len(sources), np.int32)
    starts = np.zeros(BINS + 2, np.int32)
    _bin_keys(sources, targets, row_of, directed, shift, keys, binned, origins, starts)
    return binned[: starts[-1]], origins[: starts[-1]], starts[:-1]


def _check(origin: str, done: int, ends: Sequence[np.ndarray], weights: np.ndarray | None, nodes: int) -> None:
    for end in ends:
        if end.min() < 0 or end.max() >= nodes:
            at = int(np.argmax((end < 0) | (end >= nodes)))
            raise InputError(
                f"{origin}: edge {done + at:,} (from 0) names node {end[at]}, but the nodes are 0 to {nodes - 1:,}. "
                "Remove the edge or add the node."
            )
    if weights is None:
        return
    good = np.isfinite(weights) & (weights >= 0)
    if not good.all():
        at = int(np.argmin(good))
        raise InputError(f"{origin}: edge {done + at:,} (from 0) has the weight {weights[at]}. Weights are 0 or more.")


class _Reader:
    """A part's checked edges between known nodes, and how many there were."""

    def __init__(self, part: EdgePart, index: IdIndex | None, nodes: int, sampling: Sampling | None) -> None:
        self.part = part
        self.sampling = sampling if part.role == "listed" else None
        self.index = index
        self.nodes = nodes
        self.listed = 0
        self.unknown = 0
        self.unsampled = 0
        self.types: dict[str, int] = {}  # each one's place, in the order that they came

    def _places(self, types: EdgeTypes) -> np.ndarray:
        places = [self.types.setdefault(name, len(self.types)) for name in types.names]
        check_type_count(len(self.types), self.part.origin)
        return np.array(places, np.uint16)[types.codes]

    def _chunks(self) -> Iterator[_Run]:
        for chunk in prefetch(self.part.chunks(self.index)):
            if self.part.drops_unknown:
                kept = np.minimum(*chunk[:2]) >= 0
                self.unknown += len(kept) - int(np.count_nonzero(kept))
                chunk = some_edges(chunk, kept)
            sources, targets, weights, types = chunk
            if len(sources) == 0:
                continue
            weights = None if weights is None else weights.astype(np.float32)
            _check(self.part.origin, self.part.first + self.listed, (sources, targets), weights, self.nodes)
            self.listed += len(sources)
            if self.sampling:
                kept = self.sampling.keeps(sources, targets)
                self.unsampled += len(kept) - int(np.count_nonzero(kept))
                sources, targets, weights, types = some_edges((sources, targets, weights, types), kept)
            places = None if types is None else self._places(types)
            yield sources.astype(np.int32), targets.astype(np.int32), weights, places

    def runs(self, most: int) -> Iterator[_Run]:
        """Chunks, joined while they make at most so many edges."""
        held: list[_Run] = []
        for chunk in self._chunks():
            held.append(chunk)
            if sum(len(sources) for sources, *_ in held) + len(chunk[0]) > most:  # another like it would not fit
                yield _emptied(held)
        if held:
            yield _emptied(held)


def _if_any(parts: Sequence[np.ndarray | None]) -> np.ndarray | None:
    given = [part for part in parts if part is not None]
    return np.concatenate(given) if given else None


def _emptied(held: list[_Run]) -> _Run:
    """Join the chunks of a list, and take them out of it."""
    if len(held) == 1:
        return held.pop()
    sources, targets, weights, types = zip(*held)
    held.clear()
    return np.concatenate(sources), np.concatenate(targets), _if_any(weights), _if_any(types)


def spill_part(
    work: Location,
    name: str,
    part: EdgePart,
    index: IdIndex | None,
    row_of: np.ndarray,
    sampling: Sampling | None,
    directed: bool,
    visible: int,
) -> SpilledPart:
    """Write a part as runs. `row_of` has the store row of each of the source's nodes."""
    shift = max(0, (len(row_of) - 1).bit_length() - (BINS - 1).bit_length())  # a source's bin is source >> shift
    reader = _Reader(part, index, len(row_of), sampling)
    runs = []
    visible_types: Counter[str] = Counter()
    run_starts = [np.empty((BINS + 1, 0), np.int32)]
    with array_file(work, name) as file:
        for run in reader.runs(0 if work.is_local else REMOTE_RUN_KEYS):
            _, _, weights, types = run
            keys, origins, starts = _keys(run, row_of, directed, shift)
            offset = file.append(keys)
            if weights is not None:
                file.append(weights[origins])
            if types is not None:
                file.append(types[origins])
                is_visible = np.maximum(keys >> 32, keys & 0xFFFFFFFF) < visible
                visible_types += EdgeTypes(types[origins[is_visible]], list(reader.types)).counts()
            runs.append((offset, len(keys)))
            run_starts.append(starts[:, None])
        table = np.hstack(run_starts)
        table_at = file.append(table)
    bins = np.diff(table, axis=0).sum(axis=1).tolist()
    return SpilledPart(
        files=file.files,
        name=name,
        runs=runs,
        starts=table_at,
        bins=bins,
        listed=reader.listed,
        unknown=reader.unknown,
        unsampled=reader.unsampled,
        role=part.role,
        types=list(reader.types),
        visible_types=dict(visible_types),
    )
