"""Arrays of features and of edges, in files or in memory, cut into parts that tasks stream.

Where the cuts fall depends on the arrays alone, so that every cluster has the same tasks.
"""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ...storage.errors import InputError
from ...storage.labels import Labels
from ...storage.location import Location
from ..nodes.transforms import Block
from .npy import StoredArray, members
from .parsing import parsing as parsing  # for layouts
from .ranges import cuts
from .source import (
    CHUNK_VALUES,
    EDGE_CHUNK,
    EdgeChunk,
    EdgePart,
    FeaturePart,
    Matrix,
    Source,
    TypedChunk,
    chunk_rows,
    is_sparse,
    some_edges,
)
from .sparse import StoredSparse, row_starts

if TYPE_CHECKING:
    from ..nodes.ids import IdIndex

# A task reads this many usual chunks of features, or half as many of edges. Either is 64 MB of 32-bit numbers: enough
# that starting a task costs little beside its work, and few enough to share a file among many machines.
PART_CHUNKS = 16
PART_ENTRIES = 1 << 20  # or so many of a sparse matrix, if that is more rows
# Reading a sparse matrix's entry costs about as much as handling this many of its zeros.
ENTRY_COST = 16

# Features whose row i is node i: in a file, or in memory.
type FeatureMatrix = StoredArray | StoredSparse | Matrix


def _stored_rows(
    matrix: StoredArray | StoredSparse, start: int, stop: int, index: "IdIndex | None"
) -> Iterator[tuple[np.ndarray, Matrix]]:
    step = chunk_rows(matrix.shape[1])
    for first, chunk in zip(range(start, stop, step), matrix.rows(start, stop, step), strict=True):
        yield np.arange(first, first + chunk.shape[0]), chunk


def _held_rows(rows: Matrix, first_node: int, index: "IdIndex | None") -> Iterator[tuple[np.ndarray, Matrix]]:
    step = chunk_rows(rows.shape[1])
    for start in range(0, rows.shape[0], step):
        chunk = rows[start : start + step]
        yield first_node + np.arange(start, start + chunk.shape[0]), chunk


def _part_rows(matrix: FeatureMatrix) -> int:
    rows, width = matrix.shape
    if isinstance(matrix, StoredArray) and matrix.is_compressed:
        return max(rows, 1)
    step = chunk_rows(width)
    chunks_in_one = -(-step * max(width, 1) // CHUNK_VALUES)  # a wide chunk is several usual ones
    usual = step * max(PART_CHUNKS // chunks_in_one, 1)
    if isinstance(matrix, StoredSparse) or is_sparse(matrix):
        usual = max(usual, rows * PART_ENTRIES // max(matrix.data.size, rows, 1))
    if isinstance(matrix, StoredSparse) and not matrix.is_seekable:
        # Each task has to read the others' entries too, which must stay a small part of its work.
        most_parts = max(rows * width // (ENTRY_COST * max(matrix.data.size, 1)), 2)
        return max(usual, -(-rows // most_parts))
    return usual


def matrix_parts(matrix: FeatureMatrix, origin: object, first_column: int = 0) -> list[FeaturePart]:
    """Cut a matrix into runs of rows, one for each task."""
    if len(matrix.shape) != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{origin} has shape {matrix.shape} and type {matrix.dtype}. Features are a matrix of numbers."
        )
    rows, width = matrix.shape
    holds_entries = isinstance(matrix, StoredSparse) or is_sparse(matrix)
    parts = []
    for start, stop in pairwise(cuts(0, rows, _part_rows(matrix))):
        if isinstance(matrix, StoredArray | StoredSparse):
            read = partial(_stored_rows, matrix, start, stop)
        else:
            read = partial(_held_rows, matrix[start:stop], start)  # a task is sent only its own rows
        parts.append(FeaturePart(str(origin), read, [width], first_column, is_sparse=holds_entries))
    return parts


def _edge_ranges(count: int, *arrays: StoredArray) -> list[tuple[int, int]]:
    """The edges of each task. There is always one."""
    if not count or any(array.is_compressed for array in arrays):
        return [(0, count)]
    return list(pairwise(cuts(0, count, EDGE_CHUNK * max(PART_CHUNKS // 2, 1))))


def _stored_pairs(
    sources: StoredArray, targets: StoredArray, offset: int, start: int, stop: int, index: "IdIndex | None"
) -> Iterator[EdgeChunk]:
    """The targets start `offset` values into their array, which may be the sources' too."""
    source_chunks = sources.slices(cuts(start, stop, EDGE_CHUNK))
    target_chunks = targets.slices(cuts(offset + start, offset + stop, EDGE_CHUNK))
    for source_chunk, target_chunk in zip(source_chunks, target_chunks, strict=True):
        yield source_chunk, target_chunk, None


def _interleaved_pairs(pairs: StoredArray, start: int, stop: int, index: "IdIndex | None") -> Iterator[EdgeChunk]:
    for values in pairs.slices(cuts(2 * start, 2 * stop, 2 * EDGE_CHUNK)):
        yield values[0::2], values[1::2], None


def _rows_holding(starts: np.ndarray, start: int, stop: int) -> range:
    """The rows of a CSR matrix that have its entries `start` to `stop`."""
    first, last = np.searchsorted(starts, [start, stop - 1], side="right").tolist()
    return range(first - 1, max(first, last))


def _csr_pairs(
    indptr: StoredArray, indices: StoredArray, rows: range, start: int, stop: int, index: "IdIndex | None"
) -> Iterator[EdgeChunk]:
    if start == stop:
        return
    starts = indptr.slice(rows.start, rows.stop + 1).astype(np.int64)
    bounds = cuts(start, stop, EDGE_CHUNK)
    for (low, high), targets in zip(pairwise(bounds), indices.slices(bounds), strict=True):
        own = _rows_holding(starts, low, high)
        entries_in_row = np.diff(np.clip(starts[own.start : own.stop + 1], low, high)).astype(np.int64)
        sources = np.repeat(np.arange(own.start, own.stop, dtype=np.int32) + rows.start, entries_in_row)
        yield sources, targets, None


def _edge_part(origin: object, read: partial[Iterator[EdgeChunk]], start: int, stop: int) -> EdgePart:
    return EdgePart(str(origin), partial(read, start, stop), stop - start, first=start)


def adjacency_parts(file: Location, prefix: str = "") -> list[EdgePart]:
    """The entries of a SciPy COO or CSR .npz. As in DGL and PyG, their values are ignored."""
    if prefix + "row" in members(file):
        rows = StoredArray(file, prefix + "row")
        columns = StoredArray(file, prefix + "col")
        if rows.shape != columns.shape:
            raise InputError(f"{rows} does not match its columns. Fetch or save the file again.")
        read = partial(_stored_pairs, rows, columns, 0)
        return [_edge_part(file, read, start, stop) for start, stop in _edge_ranges(rows.size, rows, columns)]
    indptr = StoredArray(file, prefix + "indptr")
    indices = StoredArray(file, prefix + "indices")
    starts = row_starts(indptr, indices)
    return [
        _edge_part(file, partial(_csr_pairs, indptr, indices, _rows_holding(starts, start, stop)), start, stop)
        for start, stop in _edge_ranges(indices.size, indptr, indices)
    ]


def pairs_parts(pairs: StoredArray, axis: int) -> list[EdgePart]:
    """Edges from an array whose `axis` has length 2."""
    if len(pairs.shape) != 2 or pairs.shape[axis] != 2:
        raise InputError(f"{pairs} has shape {pairs.shape}, which is no list of edges.")
    count = pairs.shape[1 - axis]
    slowest_axis = 1 if pairs.header.is_fortran else 0
    has_sources_first = axis == slowest_axis  # all of them, and then all the targets
    read = partial(_stored_pairs, pairs, pairs, count) if has_sources_first else partial(_interleaved_pairs, pairs)
    return [_edge_part(pairs, read, start, stop) for start, stop in _edge_ranges(count, pairs)]


def _held_pairs(edges: TypedChunk, index: "IdIndex | None") -> Iterator[TypedChunk]:
    for start in range(0, len(edges[0]), EDGE_CHUNK):
        yield some_edges(edges, slice(start, start + EDGE_CHUNK))


def held_part(origin: object, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None) -> EdgePart:
    """Edges that are in memory, as node positions."""
    return EdgePart(str(origin), partial(_held_pairs, (sources, targets, weights, None)), len(sources))


def held_parts(origin: object, edges: TypedChunk) -> list[EdgePart]:
    """Like `held_part`, for many edges. A task is sent only its own."""
    return [
        EdgePart(str(origin), partial(_held_pairs, some_edges(edges, slice(start, stop))), stop - start, first=start)
        for start, stop in _edge_ranges(len(edges[0]))
    ]


def matrix_source(
    name: str,
    matrix: FeatureMatrix,
    origin: object,
    edges: EdgePart | list[EdgePart],
    labels: Labels,
    split: np.ndarray | None,
    *,
    metric: str | None = None,
    has_several_splits: bool = False,
) -> Source:
    """A graph whose nodes are the rows of one matrix, numbered from 0. Errors name the matrix as `origin`.

    With no `split`, one is generated. With no `metric`, it is accuracy, or micro-F1 where nodes have several labels.
    """
    parts = matrix_parts(matrix, origin)
    nodes, width = matrix.shape
    usual_metric = "micro-f1" if labels.multilabel else "accuracy"
    return Source(
        name=name,
        ids=pa.array(np.arange(nodes)),
        blocks=[Block(kind="matrix", width=width)],
        features=parts,
        edges=edges if isinstance(edges, list) else [edges],
        labels=labels,
        split=split,
        metric=metric or usual_metric,
        has_several_splits=has_several_splits,
    )
