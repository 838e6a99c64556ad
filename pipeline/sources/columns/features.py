"""Collecting a graph's features from its tables and arrays."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ....storage.errors import InputError
from ....storage.labels import NO_SPLIT, Labels
from ....storage.location import Location
from ...nodes.transforms import Block
from ...options import Tables
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..arrays import StoredArray, matrix_parts, sparse_matrix
from ..source import FeaturePart
from ..tables import cells, numeric
from ..tables.listing import Part, suffix
from ..tables.opening import entries
from ..tables.table import Chunk, Table, fold
from .blocks import plan_blocks
from .encoding import Encoder
from .fitting import fit_blocks

COPY_ROWS = (50, 2000)  # the fewest and the most labelled rows on which a column is compared with the labels


def open_matrix(given: Sequence[Any], role: str) -> tuple[Any, Location] | None:
    """The matrix in a .npy or sparse .npz file, and that file. None if these are tables."""
    files = [entry.file for entry in entries(given, role) if isinstance(entry, Part)]
    if not files or suffix(files[0]) not in (".npy", ".npz"):
        return None
    if len(files) > 1:
        raise InputError(f"{files[0].parent} has several arrays. Give one file with a row for each node.")
    return StoredArray(files[0]) if suffix(files[0]) == ".npy" else sparse_matrix(files[0]), files[0]


def _rows(
    table: Table, blocks: list[Block], positions: np.ndarray, options: Tables, index: Any
) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    encoder = Encoder(table, blocks, options)
    for chunk in table.chunks(encoder.needed):
        for piece, values in encoder.pieces(chunk):
            yield positions[piece.first : piece.first + len(piece)], values


class Features:
    """Collects the blocks of each origin in turn, and the parts that will read them."""

    def __init__(
        self, options: Tables, labels: Labels, label_names: Sequence[str], visible: np.ndarray, runner: Runner
    ) -> None:
        self.options, self.labels, self.visible, self.runner = options, labels, visible, runner
        self.label_names = label_names
        self.blocks: list[Block] = []
        self.parts: list[FeaturePart] = []

    @staticmethod
    def visible_in(split: np.ndarray, setting: str | None) -> np.ndarray:
        return (split <= NO_SPLIT) | (setting == "transductive")

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    def _copies_of_labels(self, head: Chunk, blocks: Sequence[Block], positions: np.ndarray) -> Iterator[str]:
        """Columns that equal the labels, or that are named after them and follow from them, like label_code."""
        rows = np.flatnonzero(self.labels.known[positions[: len(head)]])[: COPY_ROWS[1]]
        if self.labels.multilabel or len(rows) < COPY_ROWS[0]:
            return
        codes = self.labels.dense(positions[rows])
        truth = pa.array(self.labels.classes).take(codes)
        if not 2 <= len(np.unique(codes)) <= len(rows) // 2:
            return
        sample = Chunk(head.table, 0, head.batch.take(rows))
        stems = {fold(name) for name in self.label_names}
        for block in (block for block in blocks if block.kind in ("numbers", "categorical", "tfidf", "embedding")):
            for column in block.columns:
                if stems & set(re.split(r"[\W_]+", fold(column))) or any(
                    fold(column).startswith(f"{s}_") for s in stems
                ):
                    values = cells.words(sample, column).to_pylist()
                    if len(set(values)) > 1 and len(set(zip(codes, values))) == len(set(codes)):
                        yield column
            if block.kind != "numbers":
                if cells.words(sample, block.columns[0]).equals(truth.cast(pa.string())):
                    yield block.columns[0]
            elif not pa.types.is_string(truth.type):
                numbers = numeric.numbers(head.slice(0, rows[-1] + 1), block.columns, self.options.decimal, np.nan)[
                    rows
                ]
                same = (numbers == truth.to_numpy(zero_copy_only=False)[:, None]).all(axis=0)
                yield from (block.columns[place] for place in np.flatnonzero(same))

    def _refuse_label_copies(self, table: Table, blocks: Sequence[Block], positions: np.ndarray) -> None:
        head = table.head([column for block in blocks for column in block.columns])
        kept = {table.find(name) for name in self.options.keep}
        for column in self._copies_of_labels(head, blocks, positions) if head else ():
            if column not in kept:
                raise InputError(
                    f"{table}: the column {column} is a copy of the labels, so every score would be a leak. "
                    f"Give --ignore {column}, or --keep {column} if new nodes will have it too."
                )

    def add_tables(
        self, tables: Sequence[Table], rows: Sequence[int], positions: np.ndarray, taken: Sequence[str], own_file: bool
    ) -> None:
        """`rows` counts each table's rows, and `positions` has the node of each row. `taken` are no features."""
        options = self.options
        filled = [(table, own) for table, own in zip(tables, np.split(positions, np.cumsum(rows)[:-1])) if len(own)]
        first = filled[0][0]
        # A column with the labels' name is never a feature, even when the labels come from elsewhere.
        named = [] if first.positional else [first.find(name) for name in ("label", *self.label_names)]
        taken = [first.find(column) or column for column in taken]
        if leaks := [column for column in dict.fromkeys(named) if column and column not in taken]:
            log.info(f"{first}: not used, having the name of the labels: {', '.join(leaks)[:200]}.")
        known = set(map(fold, [*first.columns, *taken, *options.ignore]))
        for table in tables:
            for column in (column for column in table.columns if fold(column) not in known):
                raise InputError(
                    f"{table} has the column {column}, which {first} lacks. Every file needs the same features."
                )
        planned = plan_blocks(first, [*taken, *leaks], options, own_file)
        if not planned:
            return
        self._refuse_label_copies(first, planned, filled[0][1])
        visible = [self.visible[own] for _, own in filled]
        blocks = fit_blocks(planned, [table for table, _ in filled], visible, options, self.runner)
        for table, own in filled if blocks else ():
            read = partial(_rows, table, blocks, own, options)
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
