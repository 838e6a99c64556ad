"""Reading staged features back, scaled: by panel for a pass, or as entries for a sparse x."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from ...storage.location import Location
from ...storage.sparse_rows import SparseRows
from ..nodes.transforms import Scaler, Transforms
from ..runtime.scratch import fetched, read_array
from ..sources.source import chunk_rows
from .column_panels import ROW_BYTES, BlockLayout, Extent


def _standardised(scaler: Scaler, values: np.ndarray, first: int) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        values = scaler.standardise(values, first)
    if scaler.may_pass_limits(values):
        scaler.bound(values, first)
    return values.astype(np.float32, copy=False)


def _moved_entries(scaler: Scaler, rows: np.ndarray, values: SparseRows) -> Iterator[tuple[np.ndarray, SparseRows]]:
    """The scaled values of the columns in which a zero does not stay zero."""
    moved = values.take_columns(~scaler.keeps_zero)
    own = scaler.of_moved()
    step = chunk_rows(moved.width)
    for start in range(0, len(rows), step):
        scaled = _standardised(own, moved[start : start + step].toarray(), 0)
        yield rows[start : start + step], SparseRows.of(scaled).placed(~scaler.keeps_zero)


@dataclass(frozen=True)
class Staged:
    """Reads staged features back, scaled. `norms` has each store row's length in each l2 block."""

    work: Location
    layouts: list[BlockLayout]
    transforms: Transforms
    panel_width: int
    norms: np.ndarray | None = None

    @property
    def width(self) -> int:
        return self.transforms.width

    def _layouts_of(self, block: int) -> list[BlockLayout]:
        return [layout for layout in self.layouts if layout["first"] == self.transforms.spans[block].start]

    def _slabs(self, block: int, starts: Sequence[int]) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """For each dense chunk of a block: its store rows, and its columns in the panels that begin at `starts`."""
        own = self._layouts_of(block)
        reads = (
            partial(self._chunk, layout["name"], chunk, block, starts) for layout in own for chunk in layout["chunks"]
        )
        return fetched(self.work, reads)

    def _whole_rows(self, block: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        span = self.transforms.spans[block]
        starts = range(span.start - span.start % self.panel_width, span.stop, self.panel_width)
        return ((rows, np.hstack(slabs)) for rows, slabs in self._slabs(block, starts))

    def _sparse_chunks(self, block: int) -> Iterator[tuple[np.ndarray, SparseRows]]:
        """For each: its store rows, and its unscaled values."""

        def read(name: str, offset: int, count: int, entries: int) -> tuple[np.ndarray, SparseRows]:
            shapes = (count, np.int32), (count + 1, np.int64), (entries, np.int32), (entries, np.float32)
            with (self.work / name).open() as file:
                file.seek(offset)
                rows, starts, columns, values = (read_array(file, file.tell(), *shape) for shape in shapes)
            return rows, SparseRows(starts, columns, values, self.transforms.blocks[block].width)

        own = self._layouts_of(block)
        return fetched(self.work, (partial(read, one["name"], *chunk) for one in own for chunk in one["sparse_chunks"]))

    def _chunk(
        self, name: str, chunk: Extent, block: int, starts: Sequence[int]
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        offset, count, _ = chunk
        with (self.work / name).open() as file:
            return read_array(file, offset, count, np.int32), [
                self._slab(file, chunk, block, start) for start in starts
            ]

    def _slab(self, file: pa.NativeFile, chunk: Extent, block: int, start: int) -> np.ndarray:
        """One chunk's scaled columns of a block, within the panel that begins at `start`."""
        offset, count, dtype = chunk
        span = self.transforms.spans[block]
        scaler = self.transforms.scalers[block]
        low = max(start, span.start) - span.start
        high = min(start + self.panel_width, span.stop) - span.start
        at = offset + count * (ROW_BYTES + low * np.dtype(dtype).itemsize)
        return _standardised(scaler, read_array(file, at, (count, high - low), dtype), low)

    def _panel_parts(self, block: int, first: int, columns: slice) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Chunks of a block's `columns`, which are those in the panel that begins at `first`."""
        for rows, (values,) in self._slabs(block, [first]):
            yield rows, values
        for rows, sparse in self._sparse_chunks(block):
            scaler = self.transforms.scalers[block]
            yield rows, _standardised(scaler, sparse.take_columns(columns).toarray(), columns.start)

    def _norms_of(self, block: int, rows: np.ndarray) -> np.ndarray | None:
        normalised = self.transforms.normalised
        return None if self.norms is None or block not in normalised else self.norms[rows, normalised.index(block)]

    def load(self, first: int, panel: np.ndarray, place_of: np.ndarray) -> None:
        """Fill `panel` with the columns from `first` on, store row r going to `panel[place_of[r]]`."""
        transforms = self.transforms
        panel[:, max(transforms.width - first, 0) :] = 0
        for block, span in enumerate(transforms.spans):
            low = max(first, span.start)
            high = min(first + self.panel_width, span.stop)
            if low >= high:
                continue
            for rows, values in self._panel_parts(block, first, slice(low - span.start, high - span.start)):
                if (norms := self._norms_of(block, rows)) is not None:
                    transforms.scalers[block].divide(values, norms, low - span.start)
                panel[place_of[rows], low - first : high - first] = values

    def entries(self, block: int) -> Iterator[tuple[np.ndarray, SparseRows]]:
        """Store rows and their scaled values in one block. A row may come more than once, with other columns."""
        scaler = self.transforms.scalers[block]
        for rows, values in self._whole_rows(block):
            if (norms := self._norms_of(block, rows)) is not None:
                scaler.divide(values, norms)
            yield rows, SparseRows.of(values)
        for rows, sparse in self._sparse_chunks(block):
            if not scaler.keeps_zero.all():
                yield from _moved_entries(scaler, rows, sparse)
                sparse = sparse.take_columns(scaler.keeps_zero).placed(scaler.keeps_zero)
            if (norms := self._norms_of(block, rows)) is not None:
                sparse = replace(sparse, values=sparse.values / np.repeat(norms, sparse.counts))
            yield rows, sparse

    def measure_norms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Entries of `norms`, as rows, columns and values. They wait for the scaling, which says what a row holds."""
        found = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))]
        for column, block in enumerate(self.transforms.normalised):
            scaler = self.transforms.scalers[block]
            for rows, values in self._whole_rows(block):
                found.append((rows, np.full_like(rows, column), scaler.norms(values)))
            for rows, sparse in self._sparse_chunks(block):
                found.append((rows, np.full_like(rows, column), scaler.sparse_norms(sparse)))
        rows, columns, norms = map(np.concatenate, zip(*found))
        return rows, columns, norms
