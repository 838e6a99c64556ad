"""A graph from a table of nodes and a table of edges, with features and labels there or in files of their own."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ....storage.errors import InputError
from ....storage.labels import NO_SPLIT, Labels
from ....storage.location import Location
from ...hashing import IdIndex
from ...options import Preprocessing, Tables
from ...progress import log
from ...runner import Runner
from ...splits import complete
from ...transforms import Block
from ..arrays import StoredArray, matrix_parts, sparse_matrix
from ..source import FeaturePart, Source
from .blocks import check_named, fit_blocks, plan_blocks
from .edge_tables import edge_parts
from .encoding import Encoder
from .header import fold
from .opening import open_tables
from .roles import Roles, labels_and_split
from .scanning import Scanned, index_of, join
from .split_columns import split_files
from .table import Table, expand, suffix


def files(options: Tables) -> dict[str, list[Location]]:
    paths = {role: getattr(options, role) for role in ("nodes", "edges", "features", "labels")}
    paths |= {f"split {code}": path for code, path in split_files(options).items()}
    return {role: expand(path) for role, path in paths.items() if path}


def open_matrix(files: Sequence[Location]) -> Any:
    """The matrix in a .npy or sparse .npz file, or None if the files are tables."""
    if suffix(files[0]) not in (".npy", ".npz"):
        return None
    if len(files) > 1:
        raise InputError(f"{files[0].parent} has several arrays. Give one file with a row for each node.")
    return StoredArray(files[0]) if suffix(files[0]) == ".npy" else sparse_matrix(files[0])


def _rows(
    table: Table, blocks: list[Block], positions: np.ndarray, decimal: str, index: Any
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    encoder = Encoder(table, blocks, decimal)
    for chunk in table.chunks(encoder.needed):
        for piece, values in encoder.pieces(chunk):
            yield positions[piece.first : piece.first + len(piece)], values


class _Features:
    """Collects the blocks of each origin in turn, and the parts that will read them."""

    def __init__(self, options: Tables, visible: np.ndarray, runner: Runner) -> None:
        self.options, self.visible, self.runner = options, visible, runner
        self.blocks: list[Block] = []
        self.parts: list[FeaturePart] = []

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    def add_tables(self, roles: Roles, scanned: Scanned, positions: np.ndarray, own_file: bool) -> None:
        options, tables = self.options, scanned.tables
        first = next(table for table, rows in zip(tables, scanned.rows) if rows)
        known = {fold(column) for column in first.columns}
        for table in tables:
            for column in (column for column in table.columns if fold(column) not in known):
                raise InputError(
                    f"{table} has the column {column}, which {first} lacks. Every file needs the same columns."
                )
        taken = [first.find(column) or column for column in roles.taken]
        nodes = np.split(positions, np.cumsum(scanned.rows)[:-1])
        planned = plan_blocks(first, taken, options, own_file)
        blocks = fit_blocks(planned, tables, [self.visible[rows] for rows in nodes], options, self.runner)
        for block in blocks:
            columns = ", ".join(block.columns[:6]) + (", ..." if len(block.columns) > 6 else "")
            log.info(f"{first}: {block.width:,} features ({block.kind}) from {columns}.")
        for table, rows in zip(tables, nodes) if blocks else ():
            read = partial(_rows, table, blocks, rows, options.decimal)
            self.parts.append(FeaturePart(str(table), read, [block.width for block in blocks], self.width))
        self.blocks += blocks

    def add_matrix(self, matrix: Any, file: Location) -> None:
        parts = matrix_parts(matrix, file, self.width)
        if matrix.shape[0] != len(self.visible):
            raise InputError(
                f"{file} has {matrix.shape[0]:,} rows for {len(self.visible):,} nodes. "
                "It needs one for each, in their order."
            )
        log.warning(f"{file} is joined to the nodes by position.")
        self.parts += parts
        self.blocks.append(Block(kind="matrix", width=matrix.shape[1], own_file=True))

    def add_own_tables(self, tables: list[Table], index: IdIndex, ids: Any) -> None:
        roles = Roles(tables, self.options, "features")
        scanned = roles.scan(self.runner)
        positions = join(scanned, index, len(ids))
        if len(positions) < len(ids):
            lacking = ids[int(np.argmin(np.bincount(positions, minlength=len(ids))))].as_py()
            raise InputError(
                f"{scanned.name} lacks {len(ids) - len(positions):,} of the nodes, such as {lacking!r}. Add their rows."
            )
        self.add_tables(roles, scanned, positions, own_file=True)


def read(options: Tables, settings: Preprocessing, runner: Runner) -> Source:
    paths = files(options)
    nodes = open_tables(paths["nodes"], "nodes", options, [options.label_column])
    edges = edge_parts(
        open_tables(paths["edges"], "edges", options, [options.source_column, options.target_column]), options
    )
    matrix = open_matrix(paths["features"]) if options.features else None
    own_tables = open_tables(paths["features"], "features", options) if options.features and matrix is None else []
    check_named(options, [*nodes[:1], *own_tables[:1]])

    roles = Roles(nodes, options, "nodes")
    if roles.key is None:
        nodes[0].need(["id", "node_id"], "Name the ids with --id-column, or give --no-header nodes.")
    scanned = roles.scan(runner)
    ids: Any = scanned.ids
    index = index_of(ids, scanned.name)
    labels, given = labels_and_split((roles, scanned), options, index, len(ids), settings.seed, runner)
    if labels is None:
        log.warning(
            f"{scanned.name} has no column named label, so the store has no labels. --label-column names another."
        )
        labels = Labels.none(len(ids))
    split = complete(ids, labels, given, settings.seed, settings.labels_per_class)

    features = _Features(options, (split <= NO_SPLIT) | (settings.setting == "transductive"), runner)
    features.add_tables(roles, scanned, np.arange(len(ids), dtype=np.int32), own_file=False)
    if matrix is not None:
        features.add_matrix(matrix, paths["features"][0])
    elif own_tables:
        features.add_own_tables(own_tables, index, ids)
    if not features.blocks:
        raise InputError(f"{scanned.name} has no feature columns. Add some, or give --features FILE.")
    reading = ("id_column", "label_column", "label_separator", "missing_label")
    return Source(
        name=paths["nodes"][0].name,
        ids=ids,
        blocks=features.blocks,
        features=features.parts,
        edges=edges,
        labels=labels,
        split=split,
        split_is_final=True,
        index=index,
        setting="inductive",
        weighted=options.weight_column is not None,
        columns={name: value for name in reading if (value := getattr(options, name)) is not None},
    )
