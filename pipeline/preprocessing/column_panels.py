"""Staging: one pass over a source's features checks them, measures them and lays them out by column panel."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial, reduce
from itertools import pairwise
from typing import TypedDict

import numpy as np

from ...storage.location import Location
from ...storage.manifest import Json
from ...storage.sparse_rows import SparseRows, dense
from ..nodes.ids import IdIndex
from ..nodes.moments import Meter, Moments
from ..nodes.scaling import fit_scaling, needs_float64
from ..nodes.transforms import Block, Scaler, Transforms, spans
from ..runtime.scratch import ArrayFile, array_file, fetched, read_array
from ..sources.source import FeaturePart, Matrix, check_finite, is_wider_than_float32

# A block of at most this many columns is staged in float64 at once. A wider one is read again if it turns out to
# need that, since most do not and it doubles their bytes.
NARROW_BLOCK = 64
# Scaling is fitted with the help of a sample of each block: 4 MB of it, within these bounds on its rows.
SAMPLE_VALUES = 1 << 20
SAMPLE_ROWS = (100, 20_000)
# Rows are held back until a panel of them is worth one read, or until there are this many bytes of all their columns.
SLAB_BYTES = 2 << 20
HELD_BYTES = 32 << 20
VALUE_BYTES = 4
ROW_BYTES = 4  # a store row is an int32
# A chunk that is mostly zeros may be staged as its entries. Its first rows tell whether it is.
SPARSE_SHARE = 0.25
JUDGED_ROWS = 64
HELD_ENTRIES = 1 << 19
ROW_ENTRIES = 16  # what a row counts for beside its own: a pass may have to expand a panel of it

Extent = tuple[int, int, str]  # where some rows start in a file, how many they are, and their dtype
SparseExtent = tuple[int, int, int]  # the same, with the number of their entries


class BlockLayout(TypedDict):
    """Where one part's rows of one block lie in a scratch file."""

    name: str
    first: int  # the block's first column
    chunks: list[Extent]
    sparse_chunks: list[SparseExtent]
    sample: Extent
    moments: int  # where they start
    was_rounded: bool  # to float32, from something wider


class StagedPart(TypedDict):
    """The result of staging one part of the features."""

    files: dict[str, str]
    layouts: list[BlockLayout]


class FittedScaling(TypedDict):
    """The fitted blocks. The last two lists name blocks by their first column."""

    blocks: list[Json]
    entries: list[float]  # for each block: a row's values that are not zero, in the columns where a zero stays one
    precise: list[int]  # were staged in float64
    imprecise: list[int]  # have to be staged again in float64


@dataclass(frozen=True, kw_only=True)
class Staging:
    """Scalers are fitted on the store rows below `fitted_rows`. `precise` blocks, by first column, stay float64."""

    panel_width: int
    fitted_rows: int = 0
    visible_rows: int = 0
    precise: tuple[int, ...] = ()
    keeps_sparse: bool = False

    def rows_to_fit(self, is_untrained: bool) -> range:
        """A block that no training node has is fitted on the other rows that training may see."""
        return range(self.fitted_rows, self.visible_rows) if is_untrained else range(self.fitted_rows)


def _are_in(rows: np.ndarray, span: range) -> np.ndarray:
    return (rows >= span.start) & (rows < span.stop)


def _as_sparse(given: Matrix | SparseRows) -> SparseRows | None:
    """In float32, if they are mostly zeros. Gaps and bad values are left to the dense way."""
    head = given[:JUDGED_ROWS] if isinstance(given, np.ndarray) else None
    if given.dtype.kind not in "biuf" or (head is not None and np.count_nonzero(head) > SPARSE_SHARE * head.size):
        return None
    with np.errstate(over="ignore"):
        values = SparseRows.of(given).astype(np.float32, copy=False)
    is_sparse = len(values.values) <= SPARSE_SHARE * len(values) * values.width
    return values if is_sparse and np.isfinite(values.values).all() else None


class _BlockWriter:
    """One block of one part. A chunk is written as its store rows, and then its columns panel by panel.

    A sparse one has its store rows, and then the arrays of its `SparseRows`.
    """

    def __init__(
        self, first: int, width: int, staging: Staging, file: ArrayFile, chunk_rows: int, fitted: range
    ) -> None:
        self.first = first
        self.width = width
        self.staging = staging
        self.file = file
        self.chunk_rows = chunk_rows
        self.cuts = [0, *(cut for cut in range(1, width) if (first + cut) % staging.panel_width == 0), width]
        self.held: list[tuple[np.ndarray, np.ndarray]] = []
        self.held_sparse: list[tuple[np.ndarray, SparseRows]] = []
        self.held_entries = 0
        self.sparse_chunks: list[SparseExtent] = []
        self.fitted = fitted
        # Store rows are shuffled, so the first ones are a fair sample.
        self.sampled = fitted[: int(np.clip(SAMPLE_VALUES // width, *SAMPLE_ROWS))]
        self.meter = Meter(width)
        self.chunks: list[Extent] = []
        self.sample: list[np.ndarray] = [np.empty((0, width), np.float32)]
        self.was_rounded = False

    def write(
        self, given: Matrix | SparseRows, positions: np.ndarray, rows: np.ndarray, origin: str, is_checked: bool
    ) -> None:
        is_wide = is_wider_than_float32(given.dtype)
        stays_wide = is_wide and (self.width <= NARROW_BLOCK or self.first in self.staging.precise)
        if is_wide and not stays_wide:
            self.was_rounded = True
        dtype = np.float64 if stays_wide else np.float32
        if self.staging.keeps_sparse and not stays_wide and (sparse := _as_sparse(given)) is not None:
            self._write_sparse(sparse, rows)
            return
        given = dense(given)
        if not is_checked:
            given = check_finite(given, positions, origin, dtype)
        values = np.ascontiguousarray(given, dtype)
        self.meter.add(values, np.flatnonzero(_are_in(rows, self.fitted)))
        self.sample.append(values[_are_in(rows, self.sampled)])
        self.held.append((rows, values))
        if sum(len(rows) for rows, _ in self.held) + len(rows) > self.chunk_rows:  # another like it would not fit
            self._write_chunk()

    def _write_chunk(self) -> None:
        rows, values = zip(*self.held)
        self.held = []
        dtype = np.result_type(*values)
        self.chunks.append((self.file.append(np.concatenate(rows)), sum(map(len, rows)), dtype.name))
        for start, stop in pairwise(self.cuts):
            self.file.append(np.concatenate([some[:, start:stop] for some in values]))

    def _write_sparse(self, values: SparseRows, rows: np.ndarray) -> None:
        self.held_sparse.append((rows, values))
        self.held_entries += len(values.values) + ROW_ENTRIES * len(rows)
        if self.held_entries >= HELD_ENTRIES:
            self._write_sparse_chunk()

    def _write_sparse_chunk(self) -> None:
        rows = np.concatenate([rows for rows, _ in self.held_sparse])
        values = SparseRows.stacked([values for _, values in self.held_sparse])
        self.held_sparse = []
        self.held_entries = 0
        self.meter.add_sparse(values[_are_in(rows, self.fitted)])
        self.sample.append(values[_are_in(rows, self.sampled)].toarray())
        self.sparse_chunks.append((self.file.append(rows), len(values), len(values.values)))
        for array in (values.starts, values.columns, values.values):
            self.file.append(array)

    def finish(self) -> BlockLayout:
        if self.held:
            self._write_chunk()
        if self.held_sparse:
            self._write_sparse_chunk()
        sample = np.concatenate(self.sample)
        return {
            "name": self.file.name,
            "first": self.first,
            "chunks": self.chunks,
            "sparse_chunks": self.sparse_chunks,
            "sample": (self.file.append(sample), len(sample), sample.dtype.name),
            "moments": self.file.append(self.meter.result()),
            "was_rounded": self.was_rounded,
        }


def stage_part(
    work: Location, name: str, part: FeaturePart, index: IdIndex | None, row_of: np.ndarray, staging: Staging
) -> StagedPart:
    """Stage one part of the features. `row_of` has the store row of each of the source's nodes."""
    firsts = np.cumsum([part.first_column, *part.widths]).tolist()
    chunk_rows = min(SLAB_BYTES // staging.panel_width, HELD_BYTES // max(sum(part.widths), 1)) // VALUE_BYTES
    with array_file(work, name) as file:
        writers = [
            _BlockWriter(first, width, staging, file, chunk_rows, staging.rows_to_fit(place in part.untrained))
            for place, (first, width) in enumerate(zip(firsts, part.widths))
        ]
        for positions, chunk in part.read(index):
            is_encoded = isinstance(chunk, list)
            by_block = chunk if isinstance(chunk, list) else [chunk]
            for writer, values in zip(writers, by_block, strict=True):
                writer.write(values, positions, row_of[positions], part.origin, is_encoded)
        layouts = [writer.finish() for writer in writers]
    return {"files": file.files, "layouts": layouts}


def layouts_of(staged: Sequence[StagedPart]) -> list[BlockLayout]:
    return [layout for part in staged for layout in part["layouts"]]


def _measurements(work: Location, layouts: Sequence[BlockLayout], width: int) -> tuple[Moments, np.ndarray]:
    """One block's moments and sample, over all its parts."""

    def read(layout: BlockLayout) -> tuple[Moments, np.ndarray]:
        offset, count, dtype = layout["sample"]
        with (work / layout["name"]).open() as file:
            moments = Moments(*read_array(file, layout["moments"], (len(fields(Moments)), width), np.float64))
            return moments, read_array(file, offset, (count, width), dtype)

    moments, samples = zip(*fetched(work, (partial(read, layout) for layout in layouts)))
    return reduce(Moments.merge, moments), np.concatenate(samples)


def fit_transforms(
    work: Location, blocks: Sequence[Block], layouts: Sequence[BlockLayout], scale: str, precise: Sequence[int]
) -> FittedScaling:
    """Fit each block's scaling to what staging measured."""
    fitted = []
    entries = []
    imprecise = []
    for block, span in zip(blocks, spans(blocks)):
        own = [layout for layout in layouts if layout["first"] == span.start]
        moments, sample = _measurements(work, own, block.width)
        scaled = fit_scaling(block, moments, sample, scale)
        fitted.append(scaled)
        entries.append(float((moments.nonzero / np.maximum(moments.count, 1))[Scaler(scaled).keeps_zero].sum()))
        if any(layout["was_rounded"] for layout in own) and needs_float64(scaled, moments):
            imprecise.append(span.start)
    saved = Transforms(fitted).to_json()
    return {"blocks": saved, "entries": entries, "precise": list(precise), "imprecise": imprecise}
