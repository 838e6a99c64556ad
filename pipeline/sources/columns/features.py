"""Collecting a graph's features from its tables and arrays."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ....storage.errors import InputError
from ....storage.labels import NO_SPLIT, Labels
from ....storage.location import Location
from ...nodes.ids import IdIndex
from ...nodes.transforms import Block
from ...options import Tables
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..arrays import FeatureMatrix, matrix_parts
from ..npy import StoredArray
from ..source import FeaturePart
from ..sparse import StoredSparse
from ..tables.listing import Part, suffix
from ..tables.opening import entries
from ..tables.table import Table, fold, sections_of
from .blocks import plan_blocks
from .encoding import Encoder
from .fitting import fit_blocks
from .suspects import refuse_label_copies


class MatrixFile(NamedTuple):
    matrix: StoredArray | StoredSparse
    file: Location


def open_matrix(given: Sequence[object], role: str) -> MatrixFile | None:
    """The matrix in a .npy or sparse .npz file. None if these are tables."""
    files = [entry.file for entry in entries(given, role) if isinstance(entry, Part)]
    if not files or suffix(files[0]) not in (".npy", ".npz"):
        return None
    file = files[0]
    if len(files) > 1:
        raise InputError(f"{file.parent} has several arrays. Give one file with a row for each node.")
    matrix = StoredArray(file) if suffix(file) == ".npy" else StoredSparse.open(file)
    return MatrixFile(matrix, file)


def _rows(
    table: Table, blocks: list[Block], positions: np.ndarray, options: Tables, index: IdIndex | None
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    encoder = Encoder(table, blocks, options)
    for chunk in table.chunks(encoder.needed):
        for piece, values in encoder.pieces(chunk):
            yield positions[piece.first : piece.first + len(piece)], values


def _filled_sections(tables: Sequence[Table], rows: Sequence[int]) -> list[Table]:
    return [section for section, count in zip(sections_of(tables, rows), rows, strict=True) if count]


def _check_same_columns(tables: Sequence[Table], first: Table, no_features: Sequence[str]) -> None:
    known = {fold(column) for column in (*first.columns, *no_features)}
    for table in tables:
        for column in table.columns:
            if fold(column) not in known:
                raise InputError(
                    f"{table} has the column {column}, which {first} lacks. Every file needs the same features."
                )


class Features:
    """Collects the blocks of each origin in turn, and the parts that will read them."""

    def __init__(
        self, options: Tables, labels: Labels, label_names: Sequence[str], visible: np.ndarray, runner: Runner
    ) -> None:
        self.options = options
        self.labels = labels
        self.visible = visible
        self.runner = runner
        self.label_names = label_names
        self.blocks: list[Block] = []
        self.parts: list[FeaturePart] = []

    @staticmethod
    def visible_in(split: np.ndarray, setting: str | None) -> np.ndarray:
        """Which nodes training may see. Inductive training sees no validation or test node."""
        if setting == "transductive":
            return np.ones(len(split), bool)
        return split <= NO_SPLIT

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    def _namesakes_of_labels(self, table: Table, taken: Sequence[str]) -> list[str]:
        """A column with the labels' name is never a feature, even when the labels come from elsewhere."""
        if table.positional:
            return []
        found = dict.fromkeys(table.find(name) for name in ("label", *self.label_names))
        namesakes = [column for column in found if column and column not in taken]
        if namesakes:
            log.info(f"{table}: not used, having the name of the labels: {', '.join(namesakes)[:200]}.")
        return namesakes

    def add_tables(
        self, tables: Sequence[Table], rows: Sequence[int], positions: np.ndarray, taken: Sequence[str], own_file: bool
    ) -> None:
        """`rows` counts each section's rows, and `positions` has the node of each row. `taken` are no features."""
        options = self.options
        nodes_of = [nodes for nodes in np.split(positions, np.cumsum(rows)[:-1]) if len(nodes)]
        first = _filled_sections(tables, rows)[0].whole
        taken = [first.find(column) or column for column in taken]
        taken += self._namesakes_of_labels(first, taken)
        _check_same_columns(tables, first, [*taken, *options.ignore])

        planned = plan_blocks(first, taken, options, own_file, self.runner)
        if not planned:
            return
        refuse_label_copies(first, planned, positions, self.labels, self.label_names, options)
        filled = _filled_sections(tables, rows)  # after the looks at the first rows, which may find a notation
        blocks = fit_blocks(planned, filled, [self.visible[nodes] for nodes in nodes_of], options, self.runner)
        if not blocks:
            return
        widths = [block.width for block in blocks]
        for table, nodes in zip(filled, nodes_of):
            read = partial(_rows, table, blocks, nodes, options)
            self.parts.append(FeaturePart(str(table), read, widths, self.width))
        self.blocks += blocks

    def add_matrix(self, matrix: FeatureMatrix, file: Location) -> None:
        parts = matrix_parts(matrix, file, self.width)
        if matrix.shape[0] != len(self.visible):
            raise InputError(
                f"{file} has {matrix.shape[0]:,} rows for {len(self.visible):,} nodes. "
                "It needs one for each, in their order."
            )
        log.warning(f"{file} is joined to the nodes by position.")
        self.parts += parts
        self.blocks.append(Block(kind="matrix", width=matrix.shape[1], own_file=True))
