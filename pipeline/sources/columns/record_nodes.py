"""Nodes that come as Python records, often one at a time. Their keys are matched to a model's columns only once."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from ....storage.manifest import Json
from ...nodes.drift import Drift
from ...nodes.transforms import Transforms
from ...options import NodeTable
from ...runtime.progress import log
from ..tables import cells
from ..tables.record_table import Record, RecordChunk, RecordTable
from .encoding import Encoder
from .new_nodes import NewNodes
from .node_rows import TableRows

LISTS = ("vector", "indices")  # kinds of block
KEPT_LAYOUTS = 16  # callers send the same keys each time, or a few sets of them
SPARE_KEYS = 1000  # a layout with more unused keys is not kept, so that what is kept stays small
FEW_KEYS = 16  # with more, a model that reads features by position looks for no list among them

type Pieces = Iterator[tuple[pa.Array | list[object] | None, list[np.ndarray]]]


def _ids(chunk: RecordChunk, key: str) -> pa.Array | list[object]:
    given = chunk.cells(key)
    return given if set(map(type, given)) <= {int, str} else cells.ids(chunk, key)


class Layout(NamedTuple):
    """How to read records with certain keys."""

    id_key: str | None
    encoder: Encoder
    single_columns: frozenset[str]  # of features, that hold no list
    remark: str | None

    def pieces(self, table: RecordTable, drift: Drift, reads_ids: bool = False) -> Pieces:
        """Ids, if there are any and they are asked for, and the values of each block."""
        for piece, values in self.encoder.noting(drift).pieces(RecordChunk(table, 0, table.records)):
            yield _ids(cast(RecordChunk, piece), self.id_key) if reads_ids and self.id_key else None, values


class RecordReader:
    """`saved` is how the model's own table named its columns. Threads may share it."""

    def __init__(self, transforms: Transforms, saved: Json) -> None:
        self.transforms = transforms
        self.saved = saved
        self._layouts: dict[Hashable, Layout] = {}

    def _new_layout(self, table: RecordTable) -> Layout:
        nodes = NewNodes(table, self.transforms, NodeTable(), self.saved)
        id_key = table.need_ids(nodes.key) if nodes.key else None
        rows = TableRows(nodes.options, nodes.drift, nodes.runner, reads_ids=False)
        encoder, remark = rows.encoder(table, nodes.blocks, id_key)
        listed = {names[0] for block, names in zip(encoder.blocks, encoder.columns) if names and block.kind in LISTS}
        return Layout(id_key, encoder, frozenset(encoder.needed) - listed, remark)

    def layout(self, table: RecordTable) -> Layout:
        shape: tuple[Hashable, ...] = tuple(table.columns)
        if self.transforms.is_positional and len(shape) <= FEW_KEYS:
            shape += tuple(map(type, table.records[0].values()))
        if (layout := self._layouts.get(shape)) is None:
            layout = self._new_layout(table)
            if len(self._layouts) >= KEPT_LAYOUTS:
                self._layouts.clear()
            if len(table.columns) <= len(layout.encoder.needed) + SPARE_KEYS:
                self._layouts[shape] = layout
        return layout

    def read(self, records: Sequence[Record], drift: Drift, reads_ids: bool) -> Pieces:
        table = RecordTable("The nodes' data frame", records)
        if not set(map(type, table.columns)) <= {str}:  # as from a data frame whose columns are numbered
            table = RecordTable(table.name, [{str(key): cell for key, cell in one.items()} for one in records])
        layout = self.layout(table)
        if layout.remark:
            log.warning(f"{table} {layout.remark}")
        return layout.pieces(table, drift, reads_ids)
