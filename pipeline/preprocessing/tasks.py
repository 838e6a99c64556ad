"""The task that takes a group of columns through all its hops, and the one that turns panels into a row shard."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NotRequired, Protocol, TypedDict

import numpy as np
import pyarrow as pa

from ...storage import shards
from ...storage.errors import InputError
from ...storage.location import Location
from ...storage.prefetching import prefetch
from ..diffusion.engine import Engine, LabelTerm, roles_of
from ..diffusion.weights import Output
from ..entropy.sums import Sample, SavedSums, Sums
from ..graph.operator import Operator, RowBlock
from ..runtime import machine, progress
from ..runtime.resume import WrittenShard, shard_result
from ..runtime.scratch import array_file, fetched, read_array
from .column_panels import VALUE_BYTES
from .folds import FOLDS, Folding

SAVE_ROWS = 16_384  # gathered at a time: 4 MB of the widest panel, so that saving needs no fourth one


class Columns(Protocol):
    """What a pass starts from. It goes to every task, so it must pickle."""

    @property
    def work(self) -> Location: ...

    @property
    def width(self) -> int: ...

    def load(self, first: int, panel: np.ndarray, place_of: np.ndarray) -> None:
        """Fill `panel` with the columns from `first` on, and zeros after the last. Store row r is `place_of[r]`."""


@dataclass(frozen=True, kw_only=True)
class Diffusion:
    """What to compute: the gains g_0..g_K of the running total, and the outputs to save on the way."""

    gains: Sequence[float]
    outputs: Sequence[Output]
    shift: np.ndarray | None = None  # subtracted from each column first
    labels: LabelTerm | None = None
    column_weights: np.ndarray | None = None  # for the sweep's sums alone: what is saved is divided by them again
    folding: Folding | None = None  # the columns are those of folds, which are joined as they are saved

    def saved(self, columns: int) -> int:
        """How many columns are saved of so many."""
        return columns // FOLDS if self.folding else columns

    @property
    def deepest(self) -> int:
        return len(self.gains) - 1


@dataclass(frozen=True, kw_only=True)
class Pass:
    """One trip of every panel through the graph. It saves store rows `start` to `stop` of each output."""

    key: str
    staged: Columns
    diffusion: Diffusion
    start: int
    stop: int
    linked: int  # the first store rows, which alone can have edges
    width: int
    threads: int
    gpu: bool = False
    # Those that finished tasks of this process have left, since new memory is slow to touch.
    idle_engines: list[Engine] = field(default_factory=list)

    def columns_of(self, first: int) -> int:
        """How many the panel at column `first` has, without its padding."""
        return min(self.width, self.staged.width - first)

    def outputs_of(self, first: int) -> list[Output]:
        """Those that the panel at column `first` has a part in."""
        return [output for output in self.diffusion.outputs if output.covers(first, self.width)]


class DiffusedGroup(TypedDict):
    """The result of one task of a pass. Only the sweep's have sums."""

    panels: dict[str, dict[str, str]]  # for each output, the checksum of each file
    files: NotRequired[dict[str, str]]
    sums: NotRequired[SavedSums]


@dataclass(frozen=True)
class Panels:
    """Where a pass left a feature set: one file for each panel, in store row order from `start`."""

    folder: Location
    start: int
    stop: int
    width: int
    features: int  # the columns of the pass
    columns: range  # those of them that are the set's

    def read(self, start: int, stop: int) -> np.ndarray:
        values = np.empty((stop - start, len(self.columns)), np.float32)
        self.read_into(start, values)
        return values

    def read_into(self, start: int, values: np.ndarray) -> None:
        stop = start + len(values)
        low, high = self.columns.start, self.columns.stop
        firsts = range(low - low % self.width, high, self.width)
        reads = (partial(self._read_panel, first, start, stop) for first in firsts)
        for first, panel in zip(firsts, fetched(self.folder, reads)):
            values[:, max(first - low, 0) : first + self.width - low] = panel[:, max(low - first, 0) : high - first]

    def _read_panel(self, first: int, start: int, stop: int) -> np.ndarray:
        width = min(self.width, self.features - first)
        with (self.folder / str(first)).open() as file:
            return read_array(file, VALUE_BYTES * width * (start - self.start), (stop - start, width), np.float32)


def panel_folder(key: str, output: Output) -> str:
    return f"panels/{output.name}/{key}"


def save_panel(
    trip: Pass, output: Output, first: int, place_of: np.ndarray, rows_at: Callable[[np.ndarray], np.ndarray]
) -> dict[str, str]:
    """Write one output of the panel that starts at column `first`, in store row order and with no padding."""
    columns = trip.columns_of(first)
    diffusion = trip.diffusion
    column_weights = diffusion.column_weights

    def gather(start: int) -> np.ndarray:
        values = rows_at(place_of[start : min(start + SAVE_ROWS, trip.stop)])
        if output.factor != 1:
            values *= np.float32(output.factor)
        if diffusion.folding:
            return diffusion.folding.joined(values, columns, start, output.depth)
        if column_weights is not None:
            return values[:, :columns] / column_weights[first : first + columns]
        return np.ascontiguousarray(values[:, :columns])

    pieces: Iterator[np.ndarray] = map(gather, range(trip.start, trip.stop, SAVE_ROWS))
    if trip.threads > 1 and not trip.gpu:
        pieces = prefetch(pieces)
    with array_file(trip.staged.work, f"{panel_folder(trip.key, output)}/{diffusion.saved(first)}") as file:
        for values in pieces:
            file.append(values)
    return file.files


def fill_panel(trip: Pass, first: int, place_of: np.ndarray, panel: np.ndarray) -> None:
    """Load the columns from `first` on into `panel`, shifted and weighted as the pass asks."""
    trip.staged.load(first, panel, place_of)
    columns = slice(first, first + trip.width)
    if trip.diffusion.shift is not None:
        shift = trip.diffusion.shift[columns]
        panel[:, : len(shift)] -= shift
    if trip.diffusion.column_weights is not None:
        weights = trip.diffusion.column_weights[columns]
        if weights.min() < 1:
            panel[:, : len(weights)] *= weights


def _engine(trip: Pass, operator: Operator) -> Engine:
    with suppress(IndexError):
        return trip.idle_engines.pop()
    labels = trip.diffusion.labels
    if trip.gpu and labels is None:  # the label term has no GPU kernel
        machine.require_gpu()
        from ..diffusion.gpu import GpuEngine

        return GpuEngine(operator, trip.width)
    return Engine(
        operator, trip.width, trip.threads, labels, roles_of(operator, range(trip.start, trip.stop), trip.linked)
    )


def diffuse_group(
    trip: Pass, firsts: Sequence[int], sample: Sample | None, place_of: np.ndarray, *blocks: RowBlock
) -> DiffusedGroup:
    """Diffuse the panels that start at the columns `firsts`. With a sample, also fold each depth into its sums."""
    gains = trip.diffusion.gains
    engine = _engine(trip, Operator(place_of, blocks))
    sums = None if sample is None else Sums(sample, place_of.take, len(gains), trip.threads)
    panels: dict[str, dict[str, str]] = {output.name: {} for output in trip.diffusion.outputs}
    for first in firsts:
        outputs = trip.outputs_of(first)
        deepest = trip.diffusion.deepest if sums else max(output.depth for output in outputs)
        for depth in engine.run(partial(fill_panel, trip, first, place_of), gains[: deepest + 1]):
            if sums is not None:
                sums.fold(depth, engine.total(), trip.columns_of(first))
            for output in outputs:
                if output.depth == depth:
                    rows_at = engine.hop if output.is_hop else partial(engine.total().take, axis=0)
                    panels[output.name] |= save_panel(trip, output, first, place_of, rows_at)
            progress.tick(1 / (len(firsts) * (deepest + 1)))
    trip.idle_engines.append(engine)
    return group_result(trip, firsts[0], panels, sums)


def group_result(trip: Pass, first: int, panels: dict[str, dict[str, str]], sums: Sums | None) -> DiffusedGroup:
    if sums is None:
        return {"panels": panels}
    with array_file(trip.staged.work, f"sums/{trip.key}/{first}") as file:
        saved = sums.save(file)
    return {"panels": panels, "files": file.files, "sums": saved}


def write_feature_shard(
    work: Location,
    file: str,
    panels: Panels,
    start: int,
    ids: pa.Array,
    group_rows: int,
    dtype: str,
    basis: np.ndarray | None = None,
) -> WrittenShard:
    """Write the rows from `start` on, one for each id. With a basis, they are projected on it."""
    values = panels.read(start, start + len(ids))
    if basis is not None:
        with np.errstate(over="ignore", invalid="ignore"):
            values = values @ basis
    return write_rows(work, file, ids, values, group_rows, dtype)


def too_large(file: str, node: object, column: int, dtype: str) -> InputError:
    name = file.partition("/")[0]
    remedy = "Use --dtype float32." if dtype == "float16" else "Scale the features down."
    return InputError(f"Feature {column} of node {node} in {name} is too large for {dtype}. {remedy}")


def write_rows(
    work: Location, file: str, ids: pa.Array, values: np.ndarray, group_rows: int, dtype: str
) -> WrittenShard:
    with np.errstate(over="ignore", invalid="ignore"):
        ends = np.array([values.min(), values.max()], dtype)  # NumPy compares float16 values slowly
        values = values.astype(dtype, copy=False)
    if not np.isfinite(ends).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise too_large(file, ids[int(row)], column, dtype)
    return shard_result(shards.write_features(work, file, ids, values, group_rows))
