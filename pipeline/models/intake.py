"""From the user's unscaled nodes, in any form, to the scaled rows that a model reads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from ...storage.errors import InputError
from ...storage.manifest import Json
from ..nodes.drift import Drift
from ..nodes.transforms import Transforms, side_by_side
from ..options import NodeTable, TableInput
from ..sources.source import are_records, check_finite, is_frame

if TYPE_CHECKING:
    from ..sources.columns.new_nodes import NewNodes
    from ..sources.columns.record_nodes import RecordReader

# Unscaled features: an array, a sparse matrix, a data frame or records.
Nodes = ArrayLike | TableInput
type Ids = pa.Array | list[object]  # those of records stay a list, since making an array takes longer than finding them
ScaledChunk = tuple[Ids | None, np.ndarray]  # the ids, if the nodes have any, and their scaled features
UnscaledChunk = tuple[Ids | None, list[np.ndarray]]  # the same, with the values of each block


class Intake:
    """`columns` are the names that the store's tables had for their ids and labels."""

    def __init__(self, transforms: Transforms, columns: Json, chunk_rows: int) -> None:
        self.transforms = transforms
        self.columns = columns
        self.chunk_rows = chunk_rows

    @np.errstate(over="ignore", invalid="ignore")
    def scaled(self, parts: Sequence[np.ndarray], drift: Drift) -> np.ndarray:
        """Scaled rows from each block's unscaled ones, which are left as they are."""
        scaled = []
        for place, (scaler, part) in enumerate(zip(self.transforms.scalers, parts)):
            values = scaler.standardise(part.astype(scaler.dtype))
            drift.measure(place, values)
            if scaler.may_pass_limits(values):
                drift.count_outliers(place, values)
                scaler.bound(values)
            values = values.astype(np.float32, copy=False)
            if scaler.block.scale == "l2":
                scaler.divide(values, scaler.norms(values))
            scaled.append(values)
        return side_by_side(scaled)

    def scaled_pieces(self, pieces: Iterable[UnscaledChunk], drift: Drift) -> Iterator[ScaledChunk]:
        for ids, parts in pieces:
            rows = len(parts[0])
            if rows <= self.chunk_rows:
                yield ids, self.scaled(parts, drift)
                continue
            for start in range(0, rows, self.chunk_rows):
                own = slice(start, start + self.chunk_rows)
                yield None if ids is None else ids[own], self.scaled([part[own] for part in parts], drift)

    def scaled_nodes(self, nodes: "NewNodes") -> Iterator[ScaledChunk]:
        return self.scaled_pieces(((ids if nodes.key else None, parts) for ids, parts in nodes), nodes.drift)

    @cached_property
    def record_reader(self) -> "RecordReader":
        from ..sources.columns.record_nodes import RecordReader

        return RecordReader(self.transforms, self.columns)

    def _record_chunks(self, records: Sequence[Mapping[str, object]], reads_ids: bool) -> Iterator[ScaledChunk]:
        drift = Drift(self.transforms)
        yield from self.scaled_pieces(self.record_reader.read(records, drift, reads_ids), drift)
        drift.report("The data frame")

    def new_nodes(self, given: object, options: NodeTable) -> "NewNodes":
        from ..sources.columns.new_nodes import NewNodes

        return NewNodes(given, self.transforms, options, self.columns)

    def _frame_chunks(self, frame: object, reads_ids: bool) -> Iterator[ScaledChunk]:
        nodes = self.new_nodes(frame, NodeTable())
        is_empty = True
        nodes.reads_ids = reads_ids
        for chunk in self.scaled_nodes(nodes):
            is_empty = False
            yield chunk
        if is_empty:
            yield None, np.empty((0, self.transforms.width), np.float32)
        nodes.drift.report("The data frame")

    def _array_chunks(self, data: Any) -> Iterator[ScaledChunk]:
        matrix = data.tocsr() if hasattr(data, "tocsr") else np.atleast_2d(data)
        drift = Drift(self.transforms)
        if len(matrix.shape) != 2 or matrix.shape[1] != self.transforms.width:
            raise InputError(
                f"The input has shape {matrix.shape}, but the model takes {self.transforms.width} features a row."
            )
        for start in range(0, max(matrix.shape[0], 1), self.chunk_rows):
            rows = matrix[start : start + self.chunk_rows]
            values = check_finite(rows, range(start, matrix.shape[0]), "The input", None)
            yield None, self.scaled(self.transforms.split(values), drift)
        drift.report("The input")

    def chunks(self, data: Nodes, reads_ids: bool = False) -> Iterator[ScaledChunk]:
        if are_records(data):
            return self._record_chunks(data, reads_ids)
        return self._frame_chunks(data, reads_ids) if is_frame(data) else self._array_chunks(data)
