"""The task that takes a group of columns through all its hops, and the one that turns panels into a row shard."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ...storage import shards
from ...storage.errors import InputError
from ...storage.location import Location
from ...storage.manifest import Json
from ...storage.prefetching import prefetch
from ..diffusion.engine import Engine, LabelTerm
from ..diffusion.weights import Output
from ..graph.operator import Operator
from ..runtime import machine, progress
from ..runtime.resume import array_file, read_array, shard_result
from .column_panels import Staged

SAVE_ROWS = 16_384


@dataclass(frozen=True, kw_only=True)
class Pass:
    """One trip of every panel through the graph. It saves store rows `start` to `stop` of each output."""

    key: str
    staged: Staged
    gains: Sequence[float]
    outputs: Sequence[Output]
    start: int
    stop: int
    width: int
    threads: int
    gpu: bool = False
    shift: np.ndarray | None = None
    labels: LabelTerm | None = None
    column_weights: np.ndarray | None = None  # for the sweep's sums alone: what is saved is divided by them again


@dataclass(frozen=True)
class Panels:
    """Where a pass left a feature set: one file for each panel, in store row order from `start`."""

    folder: Location
    start: int
    stop: int
    width: int
    columns: int

    def read(self, start: int, stop: int) -> np.ndarray:
        values = np.empty((stop - start, self.columns), np.float32)
        for first in range(0, self.columns, self.width):
            width = min(self.width, self.columns - first)
            with (self.folder / str(first)).open() as file:
                values[:, first : first + width] = read_array(
                    file, 4 * width * (start - self.start), (stop - start, width), np.float32
                )
        return values


def panel_folder(key: str, output: Output) -> str:
    return f"panels/{output.name}/{key}"


def _save(job: Pass, engine: Engine, output: Output, first: int) -> dict[str, str]:
    columns = min(job.width, job.staged.transforms.width - first)
    total = None if output.is_hop else engine.total()

    def gather(start: int) -> np.ndarray:
        places = engine.operator.place_of[start : min(start + SAVE_ROWS, job.stop)]
        values = engine.hop(places) if total is None else total.take(places, axis=0)
        if output.factor != 1:
            values *= np.float32(output.factor)
        if job.column_weights is not None:
            return values[:, :columns] / job.column_weights[first : first + columns]
        return np.ascontiguousarray(values[:, :columns])

    with array_file(job.staged.work, f"{panel_folder(job.key, output)}/{first}") as file:
        pieces = map(gather, range(job.start, job.stop, SAVE_ROWS))
        for values in prefetch(pieces) if job.threads > 1 and not job.gpu else pieces:
            file.append(values)
    return file.files


def _fill(job: Pass, first: int, place_of: np.ndarray, panel: np.ndarray) -> None:
    job.staged.load(first, panel, place_of)
    if job.shift is not None:
        shift = job.shift[first : first + job.width]
        panel[:, : len(shift)] -= shift
    if job.column_weights is not None and (weights := job.column_weights[first : first + job.width]).min() < 1:
        panel[:, : len(weights)] *= weights


def diffuse_group(job: Pass, operator: Operator, firsts: Sequence[int], sample: Any = None) -> Json:
    """Diffuse the panels that start at the columns `firsts`. With a sample, also fold each depth into its sums."""
    if job.gpu and not job.labels:
        machine.require_gpu()
        from ..diffusion.gpu import GpuEngine

        engine: Engine = GpuEngine(operator, job.width)
    else:
        engine = Engine(operator, job.width, job.threads, job.labels)
    sums = sample and sample.new_sums(operator.place_of, len(job.gains), job.threads)
    panels: dict[str, dict[str, str]] = {output.name: {} for output in job.outputs}
    for first in firsts:
        for depth in engine.run(partial(_fill, job, first, operator.place_of), job.gains):
            if sums:
                sums.fold(depth, engine.total())
            for output in job.outputs:
                if output.depth == depth:
                    panels[output.name] |= _save(job, engine, output, first)
            progress.tick(1 / (len(firsts) * len(job.gains)))
    if not sums:
        return {"panels": panels}
    with array_file(job.staged.work, f"sums/{job.key}/{firsts[0]}") as file:
        layout = sums.save(file)
    return {"panels": panels, "files": file.files, "sums": {"name": file.name, **layout}}


def write_feature_shard(
    work: Location,
    file: str,
    panels: Panels,
    start: int,
    ids: pa.Array,
    group_rows: int,
    dtype: str,
    basis: np.ndarray | None = None,
) -> Json:
    values = panels.read(start, start + len(ids))
    with np.errstate(over="ignore", invalid="ignore"):
        values = (values if basis is None else values @ basis).astype(dtype, copy=False)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise InputError(
            f"Feature {column} of node {ids[int(row)]} in {file.partition('/')[0]} is too large for {dtype}. "
            + ("Use --dtype float32." if dtype == "float16" else "Scale the features down.")
        )
    return shard_result(shards.write_features(work, file, ids, values, group_rows))
