"""Nodes to classify: their ids and unscaled features, streamed in the form that a model's blocks describe."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ....storage.batches import prefetch
from ....storage.errors import InputError
from ....storage.location import Location
from ...options import NodeTable
from ...progress import log
from ...runner import Runner
from ...transforms import Block
from ..arrays import StoredArray, matrix_parts
from . import cells
from .blocks import vector_width
from .encoding import Encoder
from .graph import open_matrix
from .opening import id_column, open_tables
from .roles import Roles
from .scanning import index_of, scan
from .table import ArrowTable, Table, expand

Rows = Iterator[tuple[pa.Array, Any]]


def _by_position(table: Table, blocks: Sequence[Block], taken: Sequence[str]) -> list[Block]:
    """A matrix had no column names, so it takes the table's one list column, or all its other columns in order."""
    if not any(block.kind == "matrix" for block in blocks):
        return list(blocks)
    named = {table.find(column) for block in blocks for column in block.columns}
    free = [column for column in table.columns if column not in (*taken, *named) and column.lower() != "split"]
    head = next(table.chunks(free), None) if 0 < len(free) <= 8 else None
    listed = [column for column in free if head and vector_width(head, column)]
    resolved = []
    for block in blocks:
        if block.kind == "matrix" and len(listed) == 1:
            block = replace(block, kind="vector", columns=listed)
        elif block.kind == "matrix" and len(free) == block.width:
            block = replace(block, kind="numbers", columns=free)
        elif block.kind == "matrix":
            raise InputError(
                f"{table} has {len(free)} feature columns, but the model takes {block.width} features by position. "
                "Give exactly those columns, one list column, or --features FILE."
            )
        resolved.append(block)
    return resolved


def _table_rows(tables: Sequence[Table], blocks: Sequence[Block], options: NodeTable, role: str) -> Rows:
    done = 0
    for table in tables:
        key = id_column(table, options, role)
        labels = [table.find(name) for name in ("label", options.label_column) if name]
        encoder = Encoder(
            table, _by_position(table, blocks, [c for c in (key, *labels) if c]), options.decimal, options.fill_missing
        )
        for chunk in table.chunks([*encoder.needed, key or table.columns[0]]):
            for piece, values in encoder.pieces(chunk):
                yield cells.ids(piece, key) if key else pa.array(np.arange(done, done + len(piece))), values
                done += len(piece)
        for column, count in encoder.unseen.items():
            if count:
                log.warning(f"{table}, column {column}: {count:,} values were not seen in training, and count as none.")


def _check_matrix(matrix: Any, file: Location, blocks: Sequence[Block]) -> None:
    width = sum(block.width for block in blocks)
    if len(matrix.shape) != 2 or matrix.shape[1] != width:
        raise InputError(f"{file} has shape {matrix.shape}, but the model takes {width} features a row from it.")


def frame_features(frame: Any, blocks: Sequence[Block]) -> Iterator[np.ndarray]:
    data = pa.table(frame)
    table = ArrowTable(
        "The data frame", data.drop_columns([c for c in data.column_names if c.startswith("__index_level")])
    )
    encoder = Encoder(
        table, _by_position(table, blocks, [c for name in ("id", "node_id", "label") if (c := table.find(name))])
    )
    if not len(data):
        yield np.empty((0, encoder.width), np.float32)
    for chunk in table.chunks(encoder.needed):
        yield from (values for _, values in encoder.pieces(chunk))


class _OwnFile:
    """The features of --features, for the rows of the node table. They are held in memory, a local .npy by mapping."""

    def __init__(self, options: NodeTable, blocks: Sequence[Block], has_ids: bool, runner: Runner) -> None:
        files = expand(options.features or "")
        self.name, self.index, self.matrix = str(files[0]), None, open_matrix(files)
        if self.matrix is not None:
            _check_matrix(self.matrix, files[0], blocks)
            if isinstance(self.matrix, StoredArray):
                self.matrix = np.load(files[0].path, mmap_mode="r") if files[0].is_local else self.matrix.load()
        else:
            import scipy.sparse as sp

            tables = open_tables(files, "features", options)
            key = id_column(tables[0], options, "features")
            scanned = scan(tables, key, [], runner)
            self.index = index_of(scanned.ids, scanned.name) if key and has_ids else None
            parts = (values for _, values in _table_rows(tables, blocks, options, "features"))
            sparse = all(block.kind in ("indices", "tfidf", "categorical") for block in blocks)
            self.matrix = sp.vstack([*map(sp.csr_matrix, parts)], "csr") if sparse else np.concatenate([*parts])
        if self.index is None:
            log.warning(f"{self.name} is joined to the nodes by position.")

    def rows(self, ids: pa.Array, first: int) -> np.ndarray:
        positions = np.arange(first, first + len(ids)) if self.index is None else self.index.find(ids)
        if self.index is None and first + len(ids) > self.matrix.shape[0]:
            self.check_count(first + len(ids))
        if positions.min() < 0:
            raise InputError(f"{self.name} has no row for the node {ids[int(positions.argmin())].as_py()!r}. Add it.")
        rows = self.matrix[positions]
        return rows.toarray() if hasattr(rows, "toarray") else rows

    def check_count(self, nodes: int) -> None:
        if self.index is None and nodes != self.matrix.shape[0]:
            raise InputError(f"{self.name} has {self.matrix.shape[0]:,} rows, which is not one for each node.")


class NewNodes:
    """INPUT as a node table, a .npy or a sparse .npz. `saved` is how the model's own table named its columns."""

    def __init__(
        self, given: str, blocks: Sequence[Block], options: NodeTable, saved: dict[str, str], runner: Runner
    ) -> None:
        self.files, self.blocks, self.runner = expand(given), blocks, runner
        self.matrix = open_matrix(self.files)
        names = [*saved.values(), *(column for block in blocks for column in block.columns)]
        self.tables = [] if self.matrix is not None else open_tables(self.files, "nodes", options, names)
        usable: dict[str, Any] = {
            name: value
            for name, value in saved.items()
            if getattr(options, name) is None and (name != "id_column" or (self.tables and self.tables[0].find(value)))
        }
        self.options = replace(options, **usable)

    def roles(self) -> Roles | None:
        return Roles(self.tables, self.options, "nodes") if self.tables else None

    def __iter__(self) -> Rows:
        return prefetch(self._matrix_rows() if self.matrix is not None else self._joined_rows())

    def _matrix_rows(self) -> Rows:
        _check_matrix(self.matrix, self.files[0], self.blocks)
        for part in matrix_parts(self.matrix, self.files[0]):
            yield from ((pa.array(positions), rows) for positions, rows in part.read(None))

    def _joined_rows(self) -> Rows:
        options, has_ids = self.options, id_column(self.tables[0], self.options) is not None
        if not has_ids:
            log.warning(f"{self.tables[0]} has no id column, so nodes are numbered from 0. --id-column names one.")
        apart = [block for block in self.blocks if options.features and (block.own_file or block.kind == "matrix")]
        if options.features and not apart:
            raise InputError("This model reads all its features from the node table. Leave --features out.")
        if not apart and any(b.own_file and not all(map(self.tables[0].find, b.columns)) for b in self.blocks):
            raise InputError(
                f"{self.tables[0]} lacks the features that had their own file in training. Give --features FILE."
            )
        other, done = _OwnFile(options, apart, has_ids, self.runner) if apart else None, 0
        # Blocks from a file of their own come last.
        for ids, values in _table_rows(self.tables, self.blocks[: len(self.blocks) - len(apart)], options, "nodes"):
            yield ids, np.hstack([values, other.rows(ids, done)]) if other else values
            done += len(ids)
        if other:
            other.check_count(done)
