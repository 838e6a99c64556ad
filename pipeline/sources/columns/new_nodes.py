"""Nodes to classify: their ids and unscaled features, streamed in the form that a model's blocks describe."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ....storage.errors import InputError
from ....storage.labels import Labels
from ....storage.location import Location
from ....storage.manifest import Json
from ....storage.prefetching import prefetch
from ...nodes.drift import Drift
from ...nodes.ids import IdIndex
from ...nodes.transforms import Block, Transforms
from ...options import NodeTable, Resources, as_inputs
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..arrays import StoredArray, matrix_parts
from ..source import check_finite
from ..tables import cells
from ..tables.listing import Part
from ..tables.opening import ID_NAMES, entries, open_tables
from ..tables.scanning import scan
from ..tables.table import Table, fold
from .blocks import vector_width
from .encoding import Encoder
from .features import open_matrix
from .ids import check_positional, find_nodes, index_of, node_key, side_key
from .labels import named_labels
from .roles import Joined, Roles, join_labels, read_labels

# Ids, and the values of each block.
Rows = Iterator[tuple[pa.Array, list[np.ndarray]]]
MOSTLY_ZERO = ("indices", "tfidf", "categorical")


def _resolved(table: Table, blocks: Sequence[Block], taken: Sequence[str | None]) -> list[Block]:
    """A matrix had no column names, so it takes the table's one list column, or all its other columns in order."""
    if not any(block.kind == "matrix" for block in blocks):
        return list(blocks)
    named = {table.find(column) for block in blocks for column in block.columns}
    free = [c for c in table.columns if c not in (*taken, *named) and fold(c) not in ("split", "__index_level_0__")]
    head = table.head(free) if 0 < len(free) <= 8 else None
    listed = [column for column in free if head and vector_width(head, column, None)]
    resolved = []
    for block in blocks:
        # Like the matrix itself, its stand-in may have no gaps: there is no median for them.
        if block.kind == "matrix" and len(listed) == 1:
            block = replace(block, kind="vector", columns=listed, version=1)
        elif block.kind == "matrix" and len(free) == block.width:
            block = replace(block, kind="numbers", columns=free, version=1)
        elif block.kind == "matrix":
            raise InputError(
                f"{table} has {len(free)} feature columns, but the model takes {block.width} features by position. "
                "Give exactly those columns, one list column, or --features FILE."
            )
        resolved.append(block)
    return resolved


def _check_matrix(matrix: Any, file: Location, blocks: Sequence[Block]) -> None:
    width = sum(block.width for block in blocks)
    if len(matrix.shape) != 2 or matrix.shape[1] != width:
        raise InputError(f"{file} has shape {matrix.shape}, but the model takes {width} features a row from it.")


def _split(rows: Any, positions: Any, origin: object, blocks: Sequence[Block]) -> list[np.ndarray]:
    values = check_finite(rows, positions, origin, None)
    return np.split(values, np.cumsum([block.width for block in blocks])[:-1], axis=1)


class NewNodes:
    """A node table, a data frame, a .npy or a sparse .npz. `saved` is how the model's own table named its columns."""

    def __init__(self, given: Any, transforms: Transforms, options: NodeTable, saved: Json) -> None:
        self.blocks, self.drift, self.runner = transforms.blocks, Drift(transforms), Runner(Resources())
        self.options = replace(
            options, **{k: v for k, v in saved.items() if k not in {*options.changed(), "id_column"}}
        )
        self.entries = entries(as_inputs(given), "nodes")
        self.matrix = open_matrix(self.entries, "nodes")
        feature_columns = [column for block in self.blocks for column in block.columns]
        self._names_labels = options.label_column is not None
        self.reads_ids = True
        self.tables: list[Table] = []
        self.key: str | None = None
        self.ids: pa.Array | None = None  # read with the labels
        if self.matrix is None:
            names = [saved.get("id_column"), self.options.label_column, *feature_columns]
            self.tables = open_tables(self.entries, "nodes", self.options, self.runner.memory, names)
            first = self.tables[0]
            self.key = None if options.id_column else first.find(saved.get("id_column"))
            self.key = self.key or node_key(first, options, named_elsewhere=bool(options.features or options.labels))
            if first.positional and any(self.key in block.columns for block in self.blocks if not block.own_file):
                self.key = None
        else:
            options.refuse(["features"], "to an array, which holds all the features")
        self.name = str(self.matrix[1] if self.matrix else self.tables[0])

    @property
    def files(self) -> list[Location]:
        others = entries([*self.options.features, *self.options.labels], "features")
        return [entry.file for entry in (*self.entries, *others) if isinstance(entry, Part)]

    def _options_for(self, tables: Sequence[Table]) -> NodeTable:
        """The model's name for the labels applies only where a table has it."""
        if self._names_labels or any(named_labels(table, self.options) for table in tables):
            return self.options
        return replace(self.options, label_column=None)

    def labels(self, known: Labels) -> Labels:
        """For each row, spelt as in `known`, which has a model's classes."""
        options, runner, joined = self.options, self.runner, None
        if self.matrix:
            count = self.matrix[0].shape[0]
        else:
            roles = Roles.find(self.tables, self._options_for(self.tables), self.key, has_labels=not options.labels)
            scanned = roles.scan(runner)
            self.ids, count = scanned.ids, sum(scanned.rows)
            joined = Joined(roles, scanned, np.arange(count))
        if options.labels:
            tables = open_tables(options.labels, "labels", options, runner.memory, [options.label_column])
            index = index_of(pa.array(np.arange(count)) if self.ids is None else self.ids, self.name)
            joined = join_labels(tables, self._options_for(tables), self.key, index, runner)
        return (joined and read_labels(joined, options, count, known)) or Labels.none(count)

    def __iter__(self) -> Rows:
        rows = self._matrix_rows(*self.matrix) if self.matrix else self._joined_rows()
        return prefetch(rows) if any(isinstance(entry, Part) for entry in self.entries) else rows

    def _matrix_rows(self, matrix: Any, file: Location) -> Rows:
        _check_matrix(matrix, file, self.blocks)
        for part in matrix_parts(matrix, file):
            for positions, rows in part.read(None):
                yield pa.array(positions), _split(rows, positions, file, self.blocks)

    def _table_rows(self, tables: Sequence[Table], blocks: Sequence[Block], key: str | None) -> Rows:
        done = 0
        for table in tables:
            own_key = key and table.need([key], "Every file needs the id column.")
            taken = [own_key, table.find("label"), table.find(self.options.label_column)]
            encoder = Encoder(table, _resolved(table, blocks, taken), self.options, self.drift)
            for chunk in table.chunks([*encoder.needed, own_key or table.columns[0]]):
                for piece, values in encoder.pieces(chunk):
                    yield (
                        cells.ids(piece, own_key)
                        if own_key and self.reads_ids
                        else pa.array(np.arange(done, done + len(piece))),
                        values,
                    )
                    done += len(piece)
            if table.has_blank_rows and not own_key:
                log.warning(f"{table} has no ids and has rows with nothing in them, which get no number.")

    def _own_table(self, blocks: Sequence[Block], ids: pa.Array | None) -> tuple[list[Any], np.ndarray | None]:
        """Each block's rows in a table of features, held in memory, and the row of each node if they meet by id."""
        import scipy.sparse as sp

        options, runner = self.options, self.runner
        tables = open_tables(options.features, "features", options, runner.memory)
        by_id = ids is not None and not options.by_position
        key = side_key(tables, options, self.key, IdIndex(ids), (), runner) if by_id else None
        if key is None:
            check_positional(tables[0], options, is_bare=True)
        held: list[list[Any]] = [[] for _ in blocks]
        for _, values in self._table_rows(tables, blocks, key or tables[0].find(*ID_NAMES)):
            for block, parts, part in zip(blocks, held, values):
                parts.append(sp.csr_matrix(part) if block.kind in MOSTLY_ZERO else part)
        scanned = scan(tables, key, [], runner)
        matrices = [sp.vstack(p, "csr") if b.kind in MOSTLY_ZERO else np.concatenate(p) for b, p in zip(blocks, held)]
        if ids is None or key is None:
            return matrices, None
        rows = find_nodes(index_of(scanned.ids, scanned.name), ids)
        if rows.min() < 0:
            raise InputError(f"{scanned.name} has no row for the node {ids[int(rows.argmin())].as_py()!r}. Add it.")
        return matrices, rows

    def _with_own_file(self, near: Sequence[Block], apart: Sequence[Block]) -> Rows:
        scanned = scan(self.tables, self.key, [], self.runner)
        array, rows = open_matrix(self.options.features, "features"), None
        if array:
            matrix, file = array
            _check_matrix(matrix, file, apart)
            log.warning(f"{file} is joined to the nodes by position.")
            if isinstance(matrix, StoredArray):
                matrix = np.load(file.path, mmap_mode="r") if file.is_local else matrix.load()
            held = [matrix]
        else:
            held, rows = self._own_table(apart, scanned.ids)
        if rows is None:
            rows = np.arange(sum(scanned.rows))
            if held[0].shape[0] != len(rows):
                raise InputError(f"--features has {held[0].shape[0]:,} rows, which is not one for each node.")
        done = 0
        for ids, values in self._table_rows(self.tables, near, self.key):
            chosen = rows[done : done + len(ids)]
            done += len(ids)
            if array:
                yield ids, values + _split(held[0][chosen], chosen, array[1], apart)
            else:
                parts = (part[chosen] for part in held)
                yield ids, values + [part if isinstance(part, np.ndarray) else part.toarray() for part in parts]

    def _joined_rows(self) -> Rows:
        first = self.tables[0]
        if self.options.features:
            apart = [block for block in self.blocks if block.own_file or block.kind == "matrix"]
            if not apart:
                raise InputError("This model reads all its features from the node table. Leave --features out.")
            return self._with_own_file(self.blocks[: -len(apart)], apart)  # blocks from a file of their own come last
        if any(block.own_file and not all(map(first.find, block.columns)) for block in self.blocks):
            raise InputError(f"{first} lacks the features that had their own file in training. Give --features FILE.")
        return self._table_rows(self.tables, self.blocks, self.key)
