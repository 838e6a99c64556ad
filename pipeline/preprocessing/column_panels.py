"""Staging: one pass over a source's features checks them, measures them and lays them out by column panel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ...storage.location import Location
from ...storage.manifest import Json
from ..nodes.moments import Meter, Moments
from ..nodes.scaling import fit_scaling, needs_float64
from ..nodes.transforms import Block, Transforms, spans
from ..runtime.resume import array_file, read_array
from ..sources.source import FeaturePart, check_finite, is_wider_than_float32

# A block of at most this many columns is staged in float64 at once. A wider one is read again if it turns out to
# need that, since most do not and it doubles their bytes.
NARROW_BLOCK = 64
SAMPLE_VALUES = 1 << 20
SAMPLE_ROWS = (100, 20_000)


@dataclass(frozen=True, kw_only=True)
class Staging:
    """Scalers are fitted on the store rows below `fitted_rows`. `precise` blocks, by first column, stay float64."""

    panel_width: int
    fitted_rows: int = 0
    precise: tuple[int, ...] = ()

    def sample_rows(self, block_width: int) -> int:
        """Store rows are shuffled, so the first ones are a fair sample."""
        return min(self.fitted_rows, int(np.clip(SAMPLE_VALUES // block_width, *SAMPLE_ROWS)))


class _BlockWriter:
    """One block of one part. A chunk is written as its store rows, and then its columns panel by panel."""

    def __init__(self, first: int, width: int, staging: Staging, file: Any) -> None:
        self.first, self.width, self.staging, self.file = first, width, staging, file
        self.cuts = [cut for cut in range(1, width) if (first + cut) % staging.panel_width == 0]
        self.meter = Meter(width)
        self.chunks: list[tuple[int, int, str]] = []
        self.sample: list[np.ndarray] = [np.empty((0, width), np.float32)]
        self.was_rounded = False

    def write(self, given: Any, positions: np.ndarray, rows: np.ndarray, origin: str, is_checked: bool) -> None:
        is_wide = is_wider_than_float32(given.dtype)
        stays_wide = is_wide and (self.width <= NARROW_BLOCK or self.first in self.staging.precise)
        self.was_rounded |= is_wide and not stays_wide
        dtype = np.float64 if stays_wide else np.float32
        values = np.ascontiguousarray(given if is_checked else check_finite(given, positions, origin, dtype), dtype)
        self.meter.add(values, np.flatnonzero(rows < self.staging.fitted_rows))
        self.sample.append(values[rows < self.staging.sample_rows(self.width)])
        self.chunks.append((self.file.append(rows), len(rows), values.dtype.name))
        for slab in np.split(values, self.cuts, axis=1):
            self.file.append(slab)

    def finish(self) -> Json:
        sample = np.concatenate(self.sample)
        return {
            "name": self.file.name,
            "first": self.first,
            "chunks": self.chunks,
            "sample": (self.file.append(sample), len(sample), sample.dtype.name),
            "moments": self.file.append(self.meter.result()),
            "was_rounded": self.was_rounded,
        }


def stage_part(work: Location, name: str, part: FeaturePart, index: Any, row_of: np.ndarray, staging: Staging) -> Json:
    firsts = np.cumsum([part.first_column, *part.widths]).tolist()
    with array_file(work, name) as file:
        writers = [_BlockWriter(first, width, staging, file) for first, width in zip(firsts, part.widths)]
        for positions, chunk in part.read(index):
            is_encoded = isinstance(chunk, list)
            for writer, values in zip(writers, chunk if is_encoded else [chunk], strict=True):
                writer.write(values, positions, row_of[positions], part.origin, is_encoded)
        layouts = [writer.finish() for writer in writers]
    return {"files": file.files, "layouts": layouts}


def layouts_of(staged: Sequence[Json]) -> list[Json]:
    return [layout for part in staged for layout in part["layouts"]]


def fit_transforms(work: Location, blocks: Sequence[Block], layouts: Sequence[Json], scale: str) -> Json:
    """The fitted blocks, and the first column of each that has to be staged again in float64."""
    fitted, imprecise = [], []
    for block, span in zip(blocks, spans(blocks)):
        own = [layout for layout in layouts if layout["first"] == span.start]
        measured, samples = [], []
        for layout in own:
            offset, count, dtype = layout["sample"]
            with (work / layout["name"]).open() as file:
                measured.append(Moments(*read_array(file, layout["moments"], (7, block.width), np.float64)))
                samples.append(read_array(file, offset, (count, block.width), dtype))
        moments = reduce(Moments.merge, measured)
        fitted.append(fit_scaling(block, moments, np.concatenate(samples), scale))
        if any(layout["was_rounded"] for layout in own) and needs_float64(fitted[-1], moments):
            imprecise.append(span.start)
    return {"blocks": Transforms(fitted).to_json(), "imprecise": imprecise}


@dataclass(frozen=True)
class Staged:
    """Reads staged features back, scaled. `norms` has each store row's length in each l2 block."""

    work: Location
    layouts: list[Json]
    transforms: Transforms
    panel_width: int
    norms: np.ndarray | None = None

    def _slabs(self, place: int, starts: Sequence[int]) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """For each chunk of a block: its store rows, and its columns in each of the panels that begin at `starts`."""
        span, scaler = self.transforms.spans[place], self.transforms.scalers[place]
        for layout in (layout for layout in self.layouts if layout["first"] == span.start):
            with (self.work / layout["name"]).open() as file:
                for offset, count, dtype in layout["chunks"]:
                    slabs = []
                    for start in starts:
                        low = max(start, span.start) - span.start
                        high = min(start + self.panel_width, span.stop) - span.start
                        at = offset + count * (4 + low * np.dtype(dtype).itemsize)
                        with np.errstate(over="ignore", invalid="ignore"):
                            values = scaler.standardise(read_array(file, at, (count, high - low), dtype), low)
                        if scaler.may_pass_limits(values):
                            scaler.bound(values, low)
                        slabs.append(values.astype(np.float32, copy=False))
                    yield read_array(file, offset, count, np.int32), slabs

    def load(self, first: int, panel: np.ndarray, place_of: np.ndarray) -> None:
        """Fill `panel` with the columns from `first` on, store row r going to `panel[place_of[r]]`."""
        transforms = self.transforms
        panel[:, max(transforms.width - first, 0) :] = 0
        for place, span in enumerate(transforms.spans):
            low, high = max(first, span.start), min(first + self.panel_width, span.stop)
            if low >= high:
                continue
            for rows, (values,) in self._slabs(place, [first]):
                if self.norms is not None and place in transforms.normalised:
                    norms = self.norms[rows, transforms.normalised.index(place)]
                    transforms.scalers[place].divide(values, norms, low - span.start)
                panel[place_of[rows], low - first : high - first] = values

    def measure_norms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Entries of `norms`, as rows, columns and values. They wait for the scaling, which says what a row holds."""
        found = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))]
        for column, place in enumerate(self.transforms.normalised):
            span = self.transforms.spans[place]
            starts = range(span.start - span.start % self.panel_width, span.stop, self.panel_width)
            for rows, slabs in self._slabs(place, starts):
                found.append((rows, np.full_like(rows, column), self.transforms.scalers[place].norms(np.hstack(slabs))))
        rows, columns, norms = map(np.concatenate, zip(*found))
        return rows, columns, norms
