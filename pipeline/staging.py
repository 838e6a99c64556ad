"""Staging: one pass over a source's features checks them, measures them and lays them out by column panel."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..storage.location import Location
from ..storage.manifest import Json
from .compiling import kernel
from .sources.source import FeaturePart, check_finite
from .steps import array_file, read_array
from .transforms import Block, Transforms, choose_scale, row_norms, spans


@kernel
def _measure(values: np.ndarray, rows: np.ndarray, fitted_rows: int, origin: np.ndarray, sums: np.ndarray) -> int:
    """Add the rows that the scaler is fitted on to each column's sum, sum of squares, non-zeros and negatives."""
    total, squares, nonzero, negative = sums[0], sums[1], sums[2], sums[3]
    count = 0
    for row in range(len(rows)):
        if rows[row] < fitted_rows:
            count += 1
            for column in range(values.shape[1]):
                value = values[row, column]
                shifted = np.float64(value) - origin[column]
                total[column] += shifted
                squares[column] += shifted * shifted
                nonzero[column] += value != 0
                negative[column] += value < 0
    return count


def stage_part(
    work: Location, name: str, part: FeaturePart, index: Any, row_of: np.ndarray, fitted_rows: int, width: int
) -> Json:
    """Write each chunk as its store rows, its blocks' row lengths, and then its columns panel by panel."""
    columns = sum(part.widths)
    cuts = [cut for cut in range(1, columns) if (part.first_column + cut) % width == 0]
    sums, origin, count, chunks = np.zeros((4, columns)), np.zeros(columns), 0, []
    with array_file(work, name) as file:
        for positions, chunk in part.read(index):
            values = np.ascontiguousarray(check_finite(chunk, positions, part.origin))
            rows = row_of[positions]
            if count == 0 and (rows < fitted_rows).any():
                origin[:] = values[np.argmax(rows < fitted_rows)]  # sums about a real row lose nothing to an offset
            count += _measure(values, rows, fitted_rows, origin, sums)
            chunks.append((file.append(rows), len(rows)))
            file.append(
                np.stack([row_norms(block) for block in np.split(values, np.cumsum(part.widths)[:-1], axis=1)], 1)
            )
            for slab in np.split(values, cuts, axis=1):
                file.append(slab)
    shift = sums[0] / max(count, 1)
    moments = [origin + shift, np.maximum(sums[1] - count * shift**2, 0), sums[2], sums[3]]
    layout = {"name": name, "first_column": part.first_column, "widths": part.widths, "chunks": chunks}
    return {"files": file.files, "layout": layout, "count": count, "moments": np.array(moments).tolist()}


def fit_transforms(blocks: Sequence[Block], staged: Sequence[Json], scale: str) -> Transforms:
    """Merge the parts' moments, in order, and fit each block's scaling."""
    count, mean, squares, nonzero, negative = np.zeros((5, sum(block.width for block in blocks)))
    for part in staged:
        if added := part["count"]:
            moments = np.array(part["moments"])
            span = slice(part["layout"]["first_column"], part["layout"]["first_column"] + moments.shape[1])
            share, gap = added / (count[span] + added), moments[0] - mean[span]
            squares[span] += moments[1] + gap**2 * count[span] * share
            mean[span] += gap * share
            count[span] += added
            nonzero[span] += moments[2]
            negative[span] += moments[3]
    deviation = np.sqrt(squares / np.maximum(count, 1)).astype(np.float32)
    deviation[deviation == 0] = 1
    fitted = []
    for block, span in zip(blocks, spans(blocks)):
        chosen = choose_scale(block, scale, nonzero[span].sum() / max(count[span].sum(), 1), bool(negative[span].any()))
        block = replace(block, scale=chosen)
        if chosen == "standard":
            block = replace(block, mean=mean[span].astype(np.float32).tolist(), deviation=deviation[span].tolist())
        fitted.append(block)
    return Transforms(fitted)


@dataclass(frozen=True)
class Staged:
    """Reads staged features back, scaled."""

    work: Location
    layouts: list[Json]
    transforms: Transforms

    def _chunks(self, first: int, stop: int) -> Iterator[tuple[np.ndarray, np.ndarray, int, Callable[[], np.ndarray]]]:
        """For each chunk with columns in this panel: store rows, l2 blocks' norms, first column, and its reader."""
        starts = [span.start for span in self.transforms.normalised]
        for layout in self.layouts:
            edges = np.cumsum([layout["first_column"], *layout["widths"]]).tolist()
            low, high = max(first, edges[0]), min(stop, edges[-1])
            if low >= high:
                continue
            own = [place for place, start in enumerate(starts) if start in edges[:-1]]
            with (self.work / layout["name"]).open() as file:
                for offset, count in layout["chunks"]:
                    rows = read_array(file, offset, count, np.int32)
                    norms = np.ones((count, len(starts)), np.float32)
                    if own:
                        stored = read_array(file, offset + 4 * count, (count, len(edges) - 1), np.float32)
                        norms[:, own] = stored[:, [edges.index(starts[place]) for place in own]]
                    at = offset + 4 * count * (len(edges) + low - edges[0])
                    yield rows, norms, low, partial(read_array, file, at, (count, high - low), np.float32)

    def load(self, first: int, panel: np.ndarray, place_of: np.ndarray) -> None:
        """Fill `panel` with the columns from `first` on, store row r going to `panel[place_of[r]]`."""
        panel[:, max(self.transforms.width - first, 0) :] = 0
        for rows, norms, low, read in self._chunks(first, first + panel.shape[1]):
            values = read()
            with np.errstate(over="ignore", invalid="ignore"):
                self.transforms.scale(values, low, norms)
            panel[place_of[rows], low - first : low - first + values.shape[1]] = values

    def row_norms(self, nodes: int) -> np.ndarray:
        """What undoes the scaling of each store row: one column for each l2 block."""
        result = np.zeros((nodes, len(self.transforms.normalised)), np.float32)
        for place, span in enumerate(self.transforms.normalised):
            for rows, norms, _, _ in self._chunks(span.start, span.start + 1):
                result[rows, place] = norms[:, place]
        return result
