"""Gathering rows of feature sets: which byte ranges to read, on how many threads, and where the rows go."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .blocks import BLOCK_BYTES
from .location import Location
from .manifest import Manifest, Table
from .rows import Conversion
from .shard_reader import Layout, ReadInto, Run, ShardReader, fetched
from .shards import GROUP_BYTES
from .sparse_rows import SparseRows
from .sparse_shards import unpacked

LOCAL_THREADS = 8  # at most: more would wait for the memory
THREAD_BYTES = 2 << 20  # less than this to read is not worth a thread
CALLS_PER_THREAD = 4  # so that the threads end at about the same time
REMOTE_THREADS = 16  # whatever the cores, since they wait on the server
LEAST_SPARE_BYTES = 8 * GROUP_BYTES
# Unwanted bytes between two wanted ranges are read too, up to about what one more read or request would cost.
LOCAL_GAP_BYTES = 128 << 10
REMOTE_GAP_BYTES = GROUP_BYTES


class SetReader:
    """The shards of one feature set."""

    def __init__(self, root: Location, manifest: Manifest, table: Table) -> None:
        self.table = table
        self.row_bytes = table.width * np.dtype(table.dtype).itemsize
        self.shard_bounds = np.cumsum([0, *manifest.shard_rows]).astype(np.int32)
        self.shards = [ShardReader(root, shard, manifest.group_rows) for shard in table.shards]
        self._starts = self.shard_bounds.tolist()

    def one_row(self, row: int) -> np.ndarray:
        """A matrix of that row. Planning a `gather` would take longer than reading its block."""
        if self.table.is_sparse:
            return self.sparse_rows(np.array([row], np.int32)).toarray()
        index = bisect_right(self._starts, row) - 1
        shard = self.shards[index]
        row -= self._starts[index]
        layout = shard.layout()
        block = int(layout.row_bounds.searchsorted(row, "right")) - 1
        run = layout.run(block, block)
        values = np.empty((run.stop_row - run.first_row, self.table.width), self.table.dtype)
        shard.opened(lambda read_into: shard.read(read_into, layout, run, values))
        return values[None, row - run.first_row].copy()

    def sparse_rows(self, ascending_rows: np.ndarray) -> SparseRows:
        """Of a sparse set."""
        table = self.table
        cuts = pairwise(ascending_rows.searchsorted(self.shard_bounds).tolist())
        wanted = [
            (shard, ascending_rows[start:stop] - first)
            for shard, first, (start, stop) in zip(self.shards, self._starts, cuts)
            if start < stop
        ]
        calls = [partial(_sparse_rows, shard, rows, table) for shard, rows in wanted]
        found = _run_all(calls, 1 if self.shards[0].root.is_local else REMOTE_THREADS)
        return SparseRows.stacked(found) if found else SparseRows.of(np.empty((0, table.width), table.dtype))


@dataclass(frozen=True)
class Target:
    """Row `rows[i]` of a set goes to `out[places[i]]`, or with no `places` to `out[i]`. `rows` ascend."""

    reader: SetReader
    rows: np.ndarray
    places: np.ndarray | None
    encode: Conversion
    out: np.ndarray


class _Share(NamedTuple):
    """The part of a target that one shard holds: `rows` count from the shard's first, and start at the `first`th."""

    target: Target
    shard: ShardReader
    rows: np.ndarray
    first: int


def _bounds_where(is_break: np.ndarray) -> list[int]:
    """The bounds of the stretches of a sequence, given whether each item and the next are apart."""
    return [0, *(is_break.nonzero()[0] + 1).tolist(), len(is_break) + 1]


def _shares(target: Target) -> Iterator[_Share]:
    reader = target.reader
    first = 0
    while first < len(target.rows):
        shard = int(reader.shard_bounds.searchsorted(target.rows[first], "right")) - 1
        stop = int(target.rows.searchsorted(reader.shard_bounds[shard + 1]))
        yield _Share(target, reader.shards[shard], target.rows[first:stop] - reader.shard_bounds[shard], first)
        first = stop


def _runs(share: _Share, layout: Layout, gap_bytes: int) -> list[Run]:
    """Runs that cover the wanted rows. None spans two row groups."""
    cuts = share.rows.searchsorted(layout.row_bounds)
    wanted = (cuts[1:] != cuts[:-1]).nonzero()[0]
    groups = layout.row_bounds[wanted] // share.shard.group_rows
    gaps = np.diff(wanted) - 1
    bounds = _bounds_where((groups[1:] != groups[:-1]) | (gaps > gap_bytes // BLOCK_BYTES))
    return [layout.run(wanted[start], wanted[stop - 1]) for start, stop in pairwise(bounds)]


def _by_request(runs: list[Run], most_bytes: int) -> list[list[Run]]:
    """Join runs that lie close together in the file."""
    requests = [[runs[0]]]
    for run in runs[1:]:
        last = requests[-1]
        if run.start - last[-1].stop <= REMOTE_GAP_BYTES and run.stop - last[0].start <= most_bytes:
            last.append(run)
        else:
            requests.append([run])
    return requests


def _as_items(matrix: np.ndarray) -> np.ndarray:
    """Each row as one item, which NumPy moves several times faster than a row of numbers."""
    return matrix.view(f"V{matrix.shape[1] * matrix.itemsize}").reshape(-1)


def _selection(rows: np.ndarray, first_row: int) -> slice | np.ndarray:
    """Ascending rows, counted from `first_row`: as a slice if they are adjacent, which needs no copy."""
    start = int(rows[0]) - first_row
    stop = int(rows[-1]) + 1 - first_row
    if stop - start == len(rows) and (rows[1:] != rows[:-1]).all():
        return slice(start, stop)
    return rows - first_row


def _place(share: _Share, layout: Layout, run: Run, read_into: ReadInto) -> None:
    target = share.target
    table = target.reader.table
    start, stop = share.rows.searchsorted(np.array([run.first_row, run.stop_row], np.int32)).tolist()
    span = slice(share.first + start, share.first + stop)
    wanted = _selection(share.rows[start:stop], run.first_row)
    count = run.stop_row - run.first_row

    is_whole = isinstance(wanted, slice) and stop - start == count
    is_direct = is_whole and target.places is None and target.out.dtype == table.dtype
    values = target.out[span] if is_direct else np.empty((count, table.width), table.dtype)
    share.shard.read(read_into, layout, run, values)
    values = target.encode(values[wanted] if isinstance(wanted, slice) else values.take(wanted, axis=0))
    if target.places is None:
        target.out[span] = values  # which costs nothing if they are there already
    else:
        _as_items(target.out)[target.places[span]] = _as_items(values)


def _serve(share: _Share, layout: Layout, runs: list[Run]) -> None:
    def place_all(read_into: ReadInto) -> None:
        if len(runs) > 1 and not share.shard.root.is_local:
            read_into = fetched(read_into, runs[0].start, runs[-1].stop)
        for run in runs:
            _place(share, layout, run, read_into)

    share.shard.opened(place_all)


def _sparse_rows(shard: ShardReader, rows: np.ndarray, table: Table) -> SparseRows:
    """`rows` ascend, and count from the shard's first."""
    layout = shard.layout()
    cuts = rows.searchsorted(layout.row_bounds)
    wanted = (cuts[1:] != cuts[:-1]).nonzero()[0]
    gaps = layout.blocks["start"][wanted[1:]] - layout.blocks["stop"][wanted[:-1]]
    bounds = _bounds_where(gaps > (0 if shard.root.is_local else REMOTE_GAP_BYTES))
    found: list[SparseRows] = []

    def read_runs(read_into: ReadInto) -> None:
        found.clear()  # a failed request is made again
        for start, stop in pairwise(bounds):
            run = layout.run(wanted[start], wanted[stop - 1])
            stored = np.empty(run.stop - run.start, np.uint8)
            read_into(run.start, stored)
            for block, group in zip(run.blocks, unpacked(stored, layout, run, table.width, table.dtype)):
                own = rows[cuts[block] : cuts[block + 1]]
                if len(own):
                    found.append(group[_selection(own, int(layout.row_bounds[block]))])

    shard.opened(read_runs)
    return SparseRows.stacked(found)


def _fill_from_sparse(target: Target) -> None:
    step = max(1, GROUP_BYTES // target.reader.row_bytes)
    for share in _shares(target):
        sparse = _sparse_rows(share.shard, share.rows, target.reader.table)
        for start in range(0, len(sparse), step):
            values = target.encode(sparse[start : start + step].toarray())
            span = slice(share.first + start, share.first + start + len(values))
            target.out[span if target.places is None else target.places[span]] = values


def _run_all[T](calls: Sequence[Callable[[], T]], threads: int) -> list[T]:
    if min(threads, len(calls)) <= 1:
        return [call() for call in calls]
    # The threads end with the call, so a fork finds none missing.
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda call: call(), calls))


def _gather_local(shares: list[_Share], cores: int) -> None:
    layouts = [share.shard.layout() for share in shares]
    runs = [_runs(share, layout, LOCAL_GAP_BYTES) for share, layout in zip(shares, layouts)]
    total_bytes = sum(
        share.target.reader.row_bytes * (run.stop_row - run.first_row)
        for share, own in zip(shares, runs)
        for run in own
    )
    threads = max(1, min(cores, LOCAL_THREADS, total_bytes // THREAD_BYTES))
    # A call opens a file once and reads on through it, which lets the system read ahead.
    call_runs = math.ceil(sum(map(len, runs)) / (CALLS_PER_THREAD * threads))
    calls = [
        partial(_serve, share, layout, own[first : first + call_runs])
        for share, layout, own in zip(shares, layouts, runs)
        for first in range(0, len(own), call_runs)
    ]
    _run_all(calls, threads)


def _gather_remote(shares: list[_Share], spare_bytes: int) -> None:
    """A thread holds one row group, and if there is room a request for several."""
    threads = min(REMOTE_THREADS, spare_bytes // GROUP_BYTES)
    request_bytes = spare_bytes // threads - GROUP_BYTES
    _run_all([share.shard.layout for share in shares if not share.shard.has_layout], REMOTE_THREADS)
    calls = []
    for share in shares:
        layout = share.shard.layout()
        runs = _runs(share, layout, REMOTE_GAP_BYTES)
        calls += [partial(_serve, share, layout, request) for request in _by_request(runs, request_bytes)]
    _run_all(calls, threads)


def gather(root: Location, targets: Sequence[Target], cores: int, spare_bytes: int) -> None:
    """Fill targets of the store at `root`. Requests to S3 are as large and as many as `spare_bytes` has room for."""
    shares: list[_Share] = []
    for target in targets:
        if target.reader.table.is_sparse:
            _fill_from_sparse(target)
        else:
            shares += _shares(target)
    if not shares:
        return
    if root.is_local:
        _gather_local(shares, cores)
    else:
        _gather_remote(shares, max(spare_bytes, LEAST_SPARE_BYTES))
