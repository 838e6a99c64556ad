"""Shuffled mini-batches from a store, within a memory budget.

Rows are shuffled once when a store is written. An epoch permutes the row groups, reads a window of them at a time
and shuffles inside the window. Rows that fit the budget are read once and shuffled as a whole.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from .checksums import checksum
from .prefetching import prefetch
from .recycling import Recycler
from .rows import SPARE_BYTES, Conversion, RowSource, converted_dtype, in_order
from .sparse_rows import SparseRows

# The rows of each set, as `hold` made them: arrays by default, or sparse matrices or tensors.
HeldSets = dict[str, Any]
RowBatch = tuple[np.ndarray, HeldSets]
WINDOW_BYTES = 256 << 20  # at most: dozens of row groups, which mix well, and a short wait for the first batch
WINDOWS_ALIVE = 3  # the one in use, the one being read, and one that a batch still views
STAGED_WINDOWS = 2  # the host holds only one, but pinned memory is rounded up to a power of two
ENTRY_BYTES = 16  # a column and a value, as read and as held


class Staging(Protocol):
    """The way to a device that converts and shuffles rows itself, so that the host only reads and checks them."""

    def empty(self, rows: int, width: int, dtype: np.dtype) -> np.ndarray:
        """Memory to read into."""

    def send(self, values: np.ndarray, places: np.ndarray | None) -> object:
        """Held rows, with `values[i]` at `places[i]`. `values` may be overwritten afterwards."""


def _even_bounds(total: int, parts: int) -> np.ndarray:
    return np.arange(parts + 1) * total // max(parts, 1)


def _shares(rows: np.ndarray, split_rows: Sequence[int], world: int) -> list[list[np.ndarray]]:
    """Each rank's rows: a slice of every split, the remainders dealt round so that totals differ by one at most."""
    shares: list[list[np.ndarray]] = [[] for _ in range(world)]
    dealt = 0
    for section in np.split(rows, np.searchsorted(rows, np.cumsum(split_rows[:-1]))):
        for offset, piece in enumerate(np.array_split(section, world)):
            shares[(dealt + offset) % world].append(piece)
        dealt += len(section)
    return shares


def _take(values: Any, places: np.ndarray) -> Any:
    # For an array, `take` is up to three times as fast as indexing.
    return values.take(places, axis=0) if isinstance(values, np.ndarray) else values[places]


class BatchStream:
    """The batches of one rank. Every rank has the same number, of near-equal size, and each row is in one.

    `encode` converts values as they are read (to bf16, say). `hold` turns a set's rows in memory into anything that
    can be indexed by rows: a sparse matrix, or a tensor on a GPU. Streams with the same `encode` and `hold` can
    share what they hold through one `cache`. With `staging`, windows go through that instead. A sparse set is
    neither encoded nor staged: `hold` is given its `SparseRows`.
    """

    def __init__(
        self,
        store: RowSource,
        sets: Sequence[str],
        rows: np.ndarray,
        *,
        batch_size: int,
        memory: int,
        seed: Sequence[int] | None,
        rank: int = 0,
        world: int = 1,
        encode: Conversion = np.asarray,
        hold: Callable[[str, np.ndarray | SparseRows], object] = lambda name, values: values,
        cache: dict[tuple[str, str], object] | None = None,
        read_ahead: bool = True,
        staging: Staging | None = None,
    ) -> None:
        self.store = store
        self.sets = sets
        self.seed = seed
        self.rank = rank
        self.encode = encode
        self.hold = hold
        self.rows = rows
        if world > 1:
            self.rows = np.concatenate(_shares(rows, store.manifest.split_rows, world)[rank])
        self.read_ahead = read_ahead
        self.staging = staging
        self._cache = {} if cache is None else cache
        fewest = len(rows) // world
        most = math.ceil(len(rows) / world)
        # Ranks must take equally many steps, and the one with the fewest rows needs a row for each.
        self.steps = min(math.ceil(most / batch_size), max(fewest, 1))
        tables = {name: store.feature_table(name) for name in sets}
        self._sparse = [name for name in sets if tables[name].is_sparse]
        self._entries = sum(1 + tables.pop(name).row_entries for name in self._sparse)
        self._columns = {name: (table.width, converted_dtype(table, encode)) for name, table in tables.items()}
        self.fits = most * self._row_bytes <= memory
        windows = WINDOWS_ALIVE
        if staging and not self.fits:
            self._columns = {name: (table.width, np.dtype(table.dtype)) for name, table in tables.items()}
            windows = STAGED_WINDOWS
        self.window_steps = max(1, min(memory // windows, WINDOW_BYTES) // (self._row_bytes * batch_size))
        self._window_rows = min(most, self.window_steps * math.ceil(most / max(self.steps, 1)))
        held_rows = most if self.fits else windows * self._window_rows
        self._spare_bytes = min(memory - held_rows * self._row_bytes, SPARE_BYTES)
        self._recyclers = {name: Recycler(self._window_rows, *self._columns[name], WINDOWS_ALIVE) for name in tables}

    def __len__(self) -> int:
        return self.steps

    @property
    def _row_bytes(self) -> int:
        dense = sum(width * dtype.itemsize for width, dtype in self._columns.values())
        return max(1, dense + math.ceil(ENTRY_BYTES * self._entries))

    def _read_whole(self, name: str) -> object:
        if name in self._sparse:
            return self.hold(name, self.store.read_compact(name, self.rows))
        width, dtype = self._columns[name]
        values = np.empty((len(self.rows), width), dtype)
        self.store.read_into({name: values}, *in_order(self.rows), self.encode, self._spare_bytes)
        return self.hold(name, values)

    def _read_sparse(self, rows: np.ndarray) -> HeldSets:
        return {name: self.hold(name, self.store.read_compact(name, rows)) for name in self._sparse}

    def _read_window(self, ascending_rows: np.ndarray, places: np.ndarray | None, cores: int) -> HeldSets:
        count = len(ascending_rows)
        if self.staging is None:
            outs = {name: recycler.empty(count) for name, recycler in self._recyclers.items()}
            self.store.read_into(outs, ascending_rows, places, self.encode, self._spare_bytes, cores)
            return {name: self.hold(name, values) for name, values in outs.items()}
        # Always of one size, so that the same memory serves every window.
        outs = {name: self.staging.empty(self._window_rows, *self._columns[name])[:count] for name in self._columns}
        self.store.read_into(outs, ascending_rows, None, np.asarray, self._spare_bytes, cores)
        return {name: self.staging.send(values, places) for name, values in outs.items()}

    @cached_property
    def _held(self) -> HeldSets:
        keys = {name: (name, checksum(self.rows)) for name in self.sets}
        for name, key in keys.items():
            if key not in self._cache:
                self._cache[key] = self._read_whole(name)
        return {name: self._cache[key] for name, key in keys.items()}

    @property
    def is_loaded(self) -> bool:
        return "_held" in self.__dict__

    def preload(self) -> None:
        """Read now the rows that would be read once anyway."""
        if self.fits:
            _ = self._held

    def _generator(self, *key: int) -> np.random.Generator | None:
        return None if self.seed is None else np.random.default_rng([*self.seed, self.rank, *key])

    def epoch(self, epoch: int, worker: int = 0, workers: int = 1) -> Iterator[RowBatch]:
        """(store rows, values of each set) for each batch of one `DataLoader` worker's share of an epoch."""
        first, last = _even_bounds(self.steps, workers)[worker : worker + 2]
        bounds = _even_bounds(len(self.rows), self.steps)[first : last + 1]
        if self.fits:
            generator = self._generator(epoch)
            order = np.arange(len(self.rows)) if generator is None else generator.permutation(len(self.rows))
            for start, stop in pairwise(bounds):
                places = order[start:stop]
                yield self.rows[places], {name: _take(values, places) for name, values in self._held.items()}
            return
        # Reading ahead leaves half of the cores to whatever takes the batches.
        cores = max(1, pa.cpu_count() // (2 if self.read_ahead else 1) // workers)
        windows = self._windows(epoch, bounds, cores)
        if self.read_ahead:
            windows = prefetch(windows)
        for rows, cuts, held in windows:
            for start, stop in pairwise(cuts):
                yield rows[start:stop], {name: values[start:stop] for name, values in held.items()}

    def _windows(self, epoch: int, bounds: np.ndarray, cores: int) -> Iterator[tuple[np.ndarray, np.ndarray, HeldSets]]:
        """For each window: its store rows, the bounds of its batches within them, and their values."""
        sequence = self.rows
        generator = self._generator(epoch)
        if generator is not None:
            groups = np.split(self.rows, self.store.group_bounds(self.rows)[1:-1])
            sequence = np.concatenate([groups[index] for index in generator.permutation(len(groups))])
        for first in range(0, len(bounds) - 1, self.window_steps):
            cuts = bounds[first : first + self.window_steps + 1]
            rows = sequence[cuts[0] : cuts[-1]]
            generator = self._generator(epoch, 1 + cuts[0])
            if generator is None:
                ascending, places = in_order(rows)
            else:
                ascending, places = np.sort(rows), generator.permutation(len(rows))
                rows = np.empty_like(ascending)
                rows[places] = ascending
            yield rows, cuts - cuts[0], self._read_window(ascending, places, cores) | self._read_sparse(rows)
