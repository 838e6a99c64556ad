"""Collecting a graph's features from its tables and arrays."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ....storage.errors import InputError
from ....storage.labels import NO_SPLIT, TRAIN, Labels
from ....storage.location import Location
from ...nodes.ids import IdIndex
from ...nodes.transforms import Block
from ...options import Tables
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..arrays import FeatureMatrix, matrix_parts
from ..npy import StoredArray
from ..source import FeatureChunk, FeaturePart
from ..sparse import StoredSparse
from ..tables.listing import Part, suffix
from ..tables.opening import entries
from ..tables.table import Table
from .blocks import plan_blocks
from .encoding import Encoder
from .feature_tables import FeatureTables
from .fitting import fit_blocks
from .kinds import Kind, by_sharing, kind_blocks, refuse_several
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
) -> Iterator[FeatureChunk]:
    encoder = Encoder(table, blocks, options)
    for chunk in table.chunks(encoder.needed):
        for piece, values in encoder.compact_pieces(chunk):
            yield positions[piece.first : piece.first + len(piece)], values


class Features:
    """Collects the blocks of each origin in turn, and the parts that will read them."""

    def __init__(
        self,
        options: Tables,
        labels: Labels,
        label_names: Sequence[str],
        split: np.ndarray,
        setting: str | None,
        runner: Runner,
    ) -> None:
        self.options = options
        self.labels = labels
        self.is_training = split == TRAIN
        # Inductive training sees no validation or test node.
        self.visible = np.ones(len(split), bool) if setting == "transductive" else split <= NO_SPLIT
        self.runner = runner
        self.label_names = label_names
        self.blocks: list[Block] = []
        self.parts: list[FeaturePart] = []

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    def _fitted_blocks(self, given: FeatureTables, group: Kind, own_file: bool) -> list[Block]:
        """For columns that all of the group's tables have."""
        options = self.options
        first = group.tables[0]
        planned = plan_blocks(first, group.columns, options, own_file, self.runner)
        refuse_label_copies(first, planned, given.nodes[first], self.labels, self.label_names, options)
        sections = given.sections(group.tables)
        visible = [self.visible[nodes] for nodes in sections.values()]
        return fit_blocks(planned, list(sections), visible, options, self.runner)

    def add_tables(self, given: FeatureTables, own_file: bool) -> None:
        if own_file:
            refuse_several(given.kinds)
        blocks: list[Block] = []
        untrained: list[int] = []
        for group in by_sharing(given.kinds):
            fitted = self._fitted_blocks(given, group, own_file)
            if self.is_training.any() and not any(self.is_training[given.nodes[own]].any() for own in group.tables):
                untrained += range(len(blocks), len(blocks) + len(fitted))
            blocks += fitted
        if not blocks:
            return
        blocks += kind_blocks(given.kinds, blocks)
        widths = [block.width for block in blocks]
        for section, nodes in given.sections(given.rows).items():
            read = partial(_rows, section, blocks, nodes, self.options)
            self.parts.append(FeaturePart(str(section), read, widths, self.width, tuple(untrained)))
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
