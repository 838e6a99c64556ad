"""Streaming .npy files, members of .npz files and arrays in memory, a chunk at a time and with no pickle."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from ...storage.errors import InfoMLPError, InputError, ResourceError
from ...storage.labels import Labels
from ...storage.location import Location
from ..nodes.transforms import Block
from .source import EDGE_CHUNK, EdgeChunk, EdgePart, FeaturePart, Matrix, Source, chunk_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

    from ..nodes.ids import IdIndex  # it loads Numba, which training has no use for

PART_CHUNKS = 64  # about 256 MB of features for each task, so that starting one costs little beside its work


class Header(NamedTuple):
    """What a .npy file says of its array."""

    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype


@contextmanager
def parsing(file: object) -> Iterator[None]:
    """Turn a parser's complaint into an error that names the file."""
    try:
        yield
    except (InfoMLPError, MemoryError):
        raise
    except FileNotFoundError:
        raise InputError(f"{file} is missing.") from None
    except (ValueError, KeyError, IndexError, TypeError, EOFError, OSError, zipfile.BadZipFile, zlib.error) as error:
        if isinstance(error, OSError) and (error.errno or "AWS Error" in str(error)):
            raise ResourceError(f"Cannot read {file}: {error}. Run the same command once that is mended.") from error
        reason = str(error).splitlines()[0][:160] if str(error) else type(error).__name__
        raise InputError(
            f"{file} is cut short or is not in the expected format ({reason}). Fetch or save it again."
        ) from error


def members(file: Location) -> set[str]:
    with parsing(file), file.open() as stream, zipfile.ZipFile(stream) as archive:
        return {name.removesuffix(".npy") for name in archive.namelist()}


@dataclass(frozen=True)
class StoredArray:
    """A .npy file, or with `member` one array of a .npz file."""

    file: Location
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.file}[{self.member}]" if self.member else str(self.file)

    @contextmanager
    def _open(self) -> Iterator[tuple[pa.NativeFile, Header]]:
        """A stream that stands at the first value."""
        with parsing(self), ExitStack() as stack:
            stream = stack.enter_context(self.file.open())
            size = stream.size()
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(stream))
                size = archive.getinfo(f"{self.member}.npy").file_size
                stream = stack.enter_context(archive.open(f"{self.member}.npy"))
            version = npy.read_magic(stream)
            read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
            header = Header(*read_header(stream))
            if header.dtype.hasobject:
                raise InputError(f"{self} holds Python objects, which need pickle. Save it as an array of numbers.")
            if size < stream.tell() + math.prod(header.shape) * header.dtype.itemsize:
                raise EOFError(f"too few bytes for shape {header.shape}")
            yield stream, header

    @cached_property
    def header(self) -> Header:
        with self._open() as (_, header):
            return header

    @property
    def shape(self) -> tuple[int, ...]:
        return self.header.shape

    @property
    def dtype(self) -> np.dtype:
        return self.header.dtype

    def flat(self, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
        """Values `start` to `stop` in storage order, `step` at a time."""
        with self._open() as (stream, header):
            size = header.dtype.itemsize
            stream.seek(stream.tell() + start * size)
            for first in range(start, stop, step):
                count = min(step, stop - first)
                yield np.frombuffer(stream.read(count * size), header.dtype)

    def load(self) -> np.ndarray:
        count = math.prod(self.shape)
        values = next(self.flat(0, count, count)) if count else np.empty(0, self.dtype)
        return values.reshape(self.shape, order="F" if self.header.is_fortran else "C")

    def _fortran_rows(self, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
        """The file holds one column after another, so a chunk of rows is a read from each."""
        height, width = self.shape
        size = self.dtype.itemsize
        with self._open() as (stream, _):
            base = stream.tell()
            for first in range(start, stop, step):
                length = min(step, stop - first) * size
                columns = [stream.read_at(length, base + (column * height + first) * size) for column in range(width)]
                yield np.frombuffer(b"".join(columns), self.dtype).reshape(width, -1).T

    def rows(self, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
        """A matrix's rows `start` to `stop`, `step` at a time."""
        _, width = self.shape
        if not self.header.is_fortran:
            for values in self.flat(start * width, stop * width, step * width):
                yield values.reshape(-1, width)
        elif self.member:  # a compressed stream cannot jump from column to column
            whole = self.load()
            for first in range(start, stop, step):
                yield whole[first : min(first + step, stop)]
        else:
            yield from self._fortran_rows(start, stop, step)


# Features whose row i is node i: in a file, or in memory.
FeatureMatrix: TypeAlias = "StoredArray | Matrix"


def _stored_rows(
    matrix: StoredArray, start: int, stop: int, index: "IdIndex | None"
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    step = chunk_rows(matrix.shape[1])
    for first, chunk in zip(range(start, stop, step), matrix.rows(start, stop, step)):
        yield np.arange(first, first + len(chunk)), chunk


def _held_rows(rows: Matrix, first_node: int, index: "IdIndex | None") -> Iterator[tuple[np.ndarray, Matrix]]:
    step = chunk_rows(rows.shape[1])
    for start in range(0, rows.shape[0], step):
        chunk = rows[start : start + step]
        yield first_node + np.arange(start, start + chunk.shape[0]), chunk


def matrix_parts(matrix: FeatureMatrix, origin: object, first_column: int = 0) -> list[FeaturePart]:
    """Cut a matrix into runs of rows, one for each task."""
    if len(matrix.shape) != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{origin} has shape {matrix.shape} and type {matrix.dtype}. Features are a matrix of numbers."
        )
    rows, width = matrix.shape
    step = chunk_rows(width) * PART_CHUNKS
    if isinstance(matrix, StoredArray) and matrix.member:
        step = max(rows, 1)  # a compressed stream can be read only from its start
    parts = []
    for start in range(0, rows, step):
        stop = min(start + step, rows)
        if isinstance(matrix, StoredArray):
            read = partial(_stored_rows, matrix, start, stop)
        else:
            read = partial(_held_rows, matrix[start:stop], start)  # a task is sent only its own rows
        parts.append(FeaturePart(str(origin), read, [width], first_column))
    return parts


def sparse_matrix(file: Location, prefix: str = "") -> "csr_matrix":
    """A SciPy .npz, or with `prefix` one of gnn-benchmark's CSR matrices, whole."""
    import scipy.sparse as sp

    with parsing(file):
        if prefix:
            data, indices, indptr, shape = (
                StoredArray(file, prefix + key).load() for key in ("data", "indices", "indptr", "shape")
            )
            matrix = sp.csr_matrix((data, indices, indptr), tuple(shape), copy=True)
        else:
            with file.open() as stream:
                matrix = sp.load_npz(stream).tocsr()
        matrix.check_format()
    return matrix


def _stored_pairs(
    sources: StoredArray, targets: StoredArray, offset: int, count: int, index: "IdIndex | None"
) -> Iterator[EdgeChunk]:
    """The targets start `offset` values into their array, which may be the sources' too."""
    source_chunks = sources.flat(0, count, EDGE_CHUNK)
    target_chunks = targets.flat(offset, offset + count, EDGE_CHUNK)
    for source_chunk, target_chunk in zip(source_chunks, target_chunks, strict=True):
        yield source_chunk, target_chunk, None


def _interleaved_pairs(pairs: StoredArray, index: "IdIndex | None") -> Iterator[EdgeChunk]:
    for values in pairs.flat(0, math.prod(pairs.shape), 2 * EDGE_CHUNK):
        yield values[0::2], values[1::2], None


def _csr_pairs(indptr: StoredArray, indices: StoredArray, index: "IdIndex | None") -> Iterator[EdgeChunk]:
    bounds = indptr.load().astype(np.int64)
    if bounds[0] != 0 or bounds[-1] != indices.shape[0] or (np.diff(bounds) < 0).any():
        raise InputError(f"{indptr} does not match its indices. Fetch or save the file again.")
    start = 0
    for targets in indices.flat(0, indices.shape[0], EDGE_CHUNK):
        stop = start + len(targets)
        first_row, last_row = np.searchsorted(bounds, [start, stop - 1], side="right") - 1
        entries_in_row = np.diff(np.clip(bounds[first_row : last_row + 2], start, stop)).astype(np.int64)
        sources = np.repeat(np.arange(first_row, last_row + 1, dtype=np.int32), entries_in_row)
        yield sources, targets, None
        start = stop


def adjacency_part(file: Location, prefix: str = "") -> EdgePart:
    """The entries of a SciPy COO or CSR .npz. As in DGL and PyG, their values are ignored."""
    if prefix + "row" in members(file):
        rows = StoredArray(file, prefix + "row")
        columns = StoredArray(file, prefix + "col")
        count = rows.shape[0]
        return EdgePart(str(file), partial(_stored_pairs, rows, columns, 0, count), count)
    indptr = StoredArray(file, prefix + "indptr")
    indices = StoredArray(file, prefix + "indices")
    return EdgePart(str(file), partial(_csr_pairs, indptr, indices), indices.shape[0])


def pairs_part(pairs: StoredArray, axis: int) -> EdgePart:
    """Edges from an array whose `axis` has length 2."""
    if len(pairs.shape) != 2 or pairs.shape[axis] != 2:
        raise InputError(f"{pairs} has shape {pairs.shape}, which is no list of edges.")
    count = pairs.shape[1 - axis]
    slowest_axis = 1 if pairs.header.is_fortran else 0
    if axis == slowest_axis:  # the file has all the sources, and then all the targets
        return EdgePart(str(pairs), partial(_stored_pairs, pairs, pairs, count, count), count)
    return EdgePart(str(pairs), partial(_interleaved_pairs, pairs), count)


def _held_pairs(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, index: "IdIndex | None"
) -> Iterator[EdgeChunk]:
    for start in range(0, len(sources), EDGE_CHUNK):
        span = slice(start, start + EDGE_CHUNK)
        yield sources[span], targets[span], None if weights is None else weights[span]


def held_part(origin: object, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None) -> EdgePart:
    """Edges that are in memory, as node positions."""
    return EdgePart(str(origin), partial(_held_pairs, sources, targets, weights), len(sources))


def matrix_source(
    name: str,
    matrix: FeatureMatrix,
    origin: object,
    edges: EdgePart,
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
        edges=[edges],
        labels=labels,
        split=split,
        metric=metric or usual_metric,
        has_several_splits=has_several_splits,
    )
