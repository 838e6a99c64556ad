"""New nodes' features, from their own tables or from a file beside them, in the form of a model's blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ....storage.errors import InputError
from ....storage.prefetching import prefetch
from ....storage.sparse_rows import dense
from ...nodes.drift import Drift
from ...nodes.transforms import Block, spans
from ...options import NodeTable
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..arrays import matrix_parts
from ..npy import StoredArray
from ..source import Matrix, check_finite
from ..tables import cells
from ..tables.opening import ID_NAMES, open_tables
from ..tables.scanning import Scanned, scan
from ..tables.table import Table, fold
from .encoding import Encoder
from .features import MatrixFile, open_matrix
from .ids import check_positional, find_nodes, index_of, side_key
from .kinds import FEATURELESS
from .known_nodes import StoredIds
from .looks import vector_width

# Ids, and the values of each block.
Rows = Iterator[tuple[pa.Array, list[np.ndarray]]]
MOSTLY_ZERO = ("indices", "tfidf", "categorical")  # kinds that are held in memory as sparse matrices
NEVER_FEATURES = ("split", "__index_level_0__")  # the second is a pandas index with no name
MOST_LIST_CANDIDATES = 8  # a table with more free columns is not searched for a list: they are the features


def free_columns(table: Table, blocks: Sequence[Block], taken: Sequence[str | None]) -> list[str]:
    """Those that no block names, and that have no other part."""
    used = {*taken, *(table.find(column) for block in blocks for column in block.columns)}
    return [column for column in table.columns if column not in used and fold(column) not in NEVER_FEATURES]


def with_columns(table: Table, blocks: Sequence[Block], taken: Sequence[str | None]) -> list[Block]:
    """A matrix had no column names, so it takes the table's one list column, or all its other columns in order."""
    if not any(block.kind == "matrix" for block in blocks):
        return list(blocks)
    free = free_columns(table, blocks, taken)
    head = table.head(free) if 0 < len(free) <= MOST_LIST_CANDIDATES else None
    listed = [column for column in free if head and vector_width(head, column, None)]

    def stand_in(block: Block) -> Block:
        # Version 1 allows no gaps, and like the matrix itself its stand-in has no median for them.
        if len(listed) == 1:
            return replace(block, kind="vector", columns=listed, version=1)
        if len(free) == block.width:
            return replace(block, kind="numbers", columns=free, version=1)
        raise InputError(
            f"{table} has {len(free)} feature columns, where {block.width} features are taken by position. "
            "Give exactly those columns, one list column, or --features FILE."
        )

    return [stand_in(block) if block.kind == "matrix" else block for block in blocks]


def _check_width(array: MatrixFile, blocks: Sequence[Block]) -> None:
    width = sum(block.width for block in blocks)
    shape = array.matrix.shape
    if len(shape) != 2 or shape[1] != width:
        raise InputError(f"{array.file} has shape {shape}, but the model takes {width} features a row from it.")


def _by_block(rows: Matrix, positions: np.ndarray, origin: object, blocks: Sequence[Block]) -> list[np.ndarray]:
    values = check_finite(rows, positions, origin, None)
    return [values[:, span] for span in spans(blocks)]


def _check_row_count(rows: int, nodes: Scanned) -> None:
    if rows != sum(nodes.rows):
        raise InputError(f"--features has {rows:,} rows, which is not one for each node.")


def _with_random_access(array: MatrixFile) -> Matrix:
    if isinstance(array.matrix, StoredArray) and array.file.is_local:
        return np.load(array.file.path, mmap_mode="r")
    return array.matrix.load()


def matrix_rows(array: MatrixFile, blocks: Sequence[Block]) -> Rows:
    """From an array that has all the features. Its nodes are numbered from 0."""
    _check_width(array, blocks)
    for part in matrix_parts(array.matrix, array.file):
        for positions, rows in part.read(None):
            yield pa.array(positions), _by_block(rows, positions, array.file, blocks)


@dataclass(frozen=True)
class TableRows:
    """Encodes tables of new nodes. Unless it `reads_ids`, it numbers them from 0, which is quicker."""

    options: NodeTable
    drift: Drift
    runner: Runner
    reads_ids: bool

    def encoder(self, table: Table, blocks: Sequence[Block], own_key: str | None) -> tuple[Encoder, str | None]:
        """With a remark on the table, if it is read as having no features though it has other columns."""
        taken = [own_key, table.find("label"), table.find(self.options.label_column)]
        encoder = Encoder(table, with_columns(table, blocks, taken), self.options, self.drift)
        if encoder.kind == FEATURELESS and (unused := [name for name in table.columns if name not in taken]):
            return encoder, f"is read as nodes with no features. Not used: {', '.join(unused)[:200]}."
        return encoder, None

    def read(self, tables: Sequence[Table], blocks: Sequence[Block], key: str | None) -> Rows:
        done = 0
        for table in tables:
            own_key = table.need_ids(key) if key else None
            encoder, remark = self.encoder(table, blocks, own_key)
            if remark:
                log.warning(f"{table} {remark}")
            chunks = table.chunks([*encoder.needed, own_key or table.columns[0]])
            for chunk in prefetch(chunks) if table.is_text else chunks:  # parsing takes as long as all the rest
                for piece, values in encoder.pieces(chunk):
                    if own_key and self.reads_ids:
                        ids = cells.ids(piece, own_key)
                    else:
                        ids = pa.array(np.arange(done, done + len(piece)))
                    yield ids, values
                    done += len(piece)
            if table.has_blank_rows and not own_key:
                log.warning(f"{table} has no ids and has rows with nothing in them, which get no number.")

    def _whole(self, tables: Sequence[Table], blocks: Sequence[Block], key: str | None) -> list[Matrix]:
        """Each block's rows, held in memory."""
        import scipy.sparse as sp

        pieces_of: list[list[Matrix]] = [[] for _ in blocks]
        for _, values in self.read(tables, blocks, key):
            for block, pieces, piece in zip(blocks, pieces_of, values):
                pieces.append(sp.csr_matrix(piece) if block.kind in MOSTLY_ZERO else piece)
        return [
            sp.vstack(pieces, "csr") if block.kind in MOSTLY_ZERO else np.concatenate(pieces)
            for block, pieces in zip(blocks, pieces_of)
        ]

    def _feature_table(
        self, blocks: Sequence[Block], nodes: Scanned, nodes_key: str | None
    ) -> tuple[list[Matrix], np.ndarray]:
        """Each block's rows in the table that --features names, and the row of each node."""
        options = self.options
        tables = open_tables(options.features, "features", options, self.runner)
        key = None
        if nodes.ids is not None and not options.by_position:
            key = side_key(tables, options, nodes_key, StoredIds(nodes.ids), (), self.runner)
        if key is None:
            check_positional(tables[0], options, is_bare=True)
        matrices = self._whole(tables, blocks, key or tables[0].find(*ID_NAMES))
        scanned = scan(tables, key, [], self.runner)
        if nodes.ids is None or key is None:
            _check_row_count(matrices[0].shape[0], nodes)
            return matrices, np.arange(sum(nodes.rows))
        rows = find_nodes(index_of(scanned.ids, scanned.name, StoredIds), nodes.ids)
        if rows.min() < 0:
            lacking = nodes.ids[int(rows.argmin())].as_py()
            raise InputError(f"{scanned.name} has no row for the node {lacking!r}. Add it.")
        return matrices, rows

    def _numbered(
        self, tables: Sequence[Table], blocks: Sequence[Block], key: str | None
    ) -> Iterator[tuple[np.ndarray, pa.Array, list[np.ndarray]]]:
        """As `read`, with the positions of each piece's nodes first."""
        done = 0
        for ids, values in self.read(tables, blocks, key):
            yield np.arange(done, done + len(ids)), ids, values
            done += len(ids)

    def read_with_features(
        self, tables: Sequence[Table], near: Sequence[Block], apart: Sequence[Block], key: str | None
    ) -> Rows:
        """The `near` blocks from `tables`, and then the blocks that are `apart`, from --features."""
        nodes = scan(tables, key, [], self.runner)
        array = open_matrix(self.options.features, "features")
        if array is None:
            matrices, row_of_node = self._feature_table(apart, nodes, key)
            for positions, ids, values in self._numbered(tables, near, key):
                rows = row_of_node[positions]
                yield ids, values + [dense(matrix[rows]) for matrix in matrices]
        else:
            _check_width(array, apart)
            log.warning(f"{array.file} is joined to the nodes by position.")
            matrix = _with_random_access(array)
            _check_row_count(matrix.shape[0], nodes)
            for positions, ids, values in self._numbered(tables, near, key):
                yield ids, values + _by_block(matrix[positions], positions, array.file, apart)
