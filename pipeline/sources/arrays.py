"""Streaming .npy files, members of .npz files and arrays in memory, a chunk at a time and with no pickle."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from ...storage.errors import InfoMLPError, InputError, ResourceError
from ...storage.labels import Labels
from ...storage.location import Location
from ..nodes.transforms import Block
from .source import EDGE_CHUNK, EdgeChunk, EdgePart, FeaturePart, Source, chunk_rows

PART_CHUNKS = 64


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
    def _open(self) -> Iterator[tuple[Any, tuple[tuple[int, ...], bool, np.dtype]]]:
        with parsing(self), ExitStack() as stack:
            stream = stack.enter_context(self.file.open())
            size = stream.size()
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(stream))
                size = archive.getinfo(f"{self.member}.npy").file_size
                stream = stack.enter_context(archive.open(f"{self.member}.npy"))
            version = npy.read_magic(stream)
            shape, fortran, dtype = (npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0)(
                stream
            )
            if dtype.hasobject:
                raise InputError(f"{self} holds Python objects, which need pickle. Save it as an array of numbers.")
            if size < stream.tell() + math.prod(shape) * dtype.itemsize:
                raise EOFError(f"too few bytes for shape {shape}")
            yield stream, (shape, fortran, dtype)

    @cached_property
    def header(self) -> tuple[tuple[int, ...], bool, np.dtype]:
        with self._open() as (_, header):
            return header

    @property
    def shape(self) -> tuple[int, ...]:
        return self.header[0]

    @property
    def dtype(self) -> np.dtype:
        return self.header[2]

    def flat(self, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
        """Values `start` to `stop` in storage order, `step` at a time."""
        with self._open() as (stream, (_, _, dtype)):
            stream.seek(stream.tell() + start * dtype.itemsize)
            for first in range(start, stop, step):
                yield np.frombuffer(stream.read(min(step, stop - first) * dtype.itemsize), dtype)

    def load(self) -> np.ndarray:
        shape, fortran, dtype = self.header
        values = next(self.flat(0, math.prod(shape), math.prod(shape) or 1), np.empty(0, dtype))
        return values.reshape(shape, order="F" if fortran else "C")

    def rows(self, start: int, stop: int, step: int) -> Iterator[np.ndarray]:
        (count, width), fortran, dtype = self.header
        if not fortran:
            yield from (values.reshape(-1, width) for values in self.flat(start * width, stop * width, step * width))
        elif self.member:  # a compressed stream cannot jump from column to column
            whole = self.load()
            yield from (whole[first : min(first + step, stop)] for first in range(start, stop, step))
        else:
            with self._open() as (stream, _):
                base, size = stream.tell(), dtype.itemsize
                for first in range(start, stop, step):
                    length = min(step, stop - first) * size
                    columns = [stream.read_at(length, base + (c * count + first) * size) for c in range(width)]
                    yield np.frombuffer(b"".join(columns), dtype).reshape(width, -1).T


def _matrix_rows(matrix: Any, offset: int, start: int, stop: int, index: Any) -> Iterator[tuple[np.ndarray, Any]]:
    step = chunk_rows(matrix.shape[1])
    firsts = range(start, stop, step)
    chunks = (
        matrix.rows(start, stop, step) if isinstance(matrix, StoredArray) else (matrix[i : i + step] for i in firsts)
    )
    for first, chunk in zip(firsts, chunks):
        yield np.arange(offset + first, offset + first + chunk.shape[0]), chunk


def matrix_parts(matrix: Any, origin: object, first_column: int = 0) -> list[FeaturePart]:
    """Parts for a `StoredArray`, a NumPy array or a CSR matrix whose row i is node i."""
    if len(matrix.shape) != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"{origin} has shape {matrix.shape} and type {matrix.dtype}. Features are a matrix of numbers."
        )
    rows, width = matrix.shape
    stored = isinstance(matrix, StoredArray)
    step = rows + 1 if stored and matrix.member else chunk_rows(width) * PART_CHUNKS
    parts = []
    for start in range(0, rows, step):
        stop = min(start + step, rows)
        arguments = (matrix, 0, start, stop) if stored else (matrix[start:stop], start, 0, stop - start)
        parts.append(FeaturePart(str(origin), partial(_matrix_rows, *arguments), [width], first_column))
    return parts


def sparse_matrix(file: Location, prefix: str = "") -> Any:
    """A SciPy .npz, or with `prefix` one of gnn-benchmark's CSR matrices, whole."""
    import scipy.sparse as sp

    with parsing(file):
        if not prefix:
            with file.open() as stream:
                matrix = sp.load_npz(stream).tocsr()
        else:
            data, indices, indptr, shape = (
                StoredArray(file, prefix + key).load() for key in ("data", "indices", "indptr", "shape")
            )
            matrix = sp.csr_matrix((data, indices, indptr), tuple(shape), copy=True)
        matrix.check_format()
    return matrix


def _stored_pairs(
    sources: StoredArray, targets: StoredArray, offset: int, count: int, index: Any
) -> Iterator[EdgeChunk]:
    for ends in zip(sources.flat(0, count, EDGE_CHUNK), targets.flat(offset, offset + count, EDGE_CHUNK), strict=True):
        yield *ends, None


def _interleaved_pairs(pairs: StoredArray, index: Any) -> Iterator[EdgeChunk]:
    for values in pairs.flat(0, math.prod(pairs.shape), 2 * EDGE_CHUNK):
        yield values[0::2], values[1::2], None


def _csr_pairs(indptr: StoredArray, indices: StoredArray, index: Any) -> Iterator[EdgeChunk]:
    bounds, done = indptr.load().astype(np.int64), 0
    if bounds[0] != 0 or bounds[-1] != indices.shape[0] or (np.diff(bounds) < 0).any():
        raise InputError(f"{indptr} does not match its indices. Fetch or save the file again.")
    for targets in indices.flat(0, indices.shape[0], EDGE_CHUNK):
        low, high = np.searchsorted(bounds, [done, done + len(targets) - 1], side="right")
        counts = np.diff(np.clip(bounds[low - 1 : high + 1], done, done + len(targets)))
        yield np.repeat(np.arange(low - 1, high, dtype=np.int32), counts.astype(np.int64)), targets, None
        done += len(targets)


def adjacency_part(file: Location, prefix: str = "") -> EdgePart:
    """The entries of a SciPy COO or CSR .npz. As in DGL and PyG, their values are ignored."""
    if prefix + "row" in members(file):
        rows = StoredArray(file, prefix + "row")
        return EdgePart(
            str(file), partial(_stored_pairs, rows, StoredArray(file, prefix + "col"), 0, rows.shape[0]), rows.shape[0]
        )
    indices = StoredArray(file, prefix + "indices")
    return EdgePart(str(file), partial(_csr_pairs, StoredArray(file, prefix + "indptr"), indices), indices.shape[0])


def pairs_part(pairs: StoredArray, axis: int) -> EdgePart:
    """Edges from an array whose `axis` has length 2."""
    shape, fortran, _ = pairs.header
    if len(shape) != 2 or shape[axis] != 2:
        raise InputError(f"{pairs} has shape {shape}, which is no list of edges.")
    count = shape[1 - axis]
    apart = (axis == 0) != fortran
    return EdgePart(
        str(pairs),
        partial(_stored_pairs, pairs, pairs, count, count) if apart else partial(_interleaved_pairs, pairs),
        count,
    )


def _held_pairs(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, index: Any
) -> Iterator[EdgeChunk]:
    for start in range(0, len(sources), EDGE_CHUNK):
        span = slice(start, start + EDGE_CHUNK)
        yield sources[span], targets[span], None if weights is None else weights[span]


def held_part(origin: object, sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None = None) -> EdgePart:
    return EdgePart(str(origin), partial(_held_pairs, sources, targets, weights), len(sources))


def matrix_source(
    name: str, matrix: Any, origin: object, edges: EdgePart, labels: Labels, split: Any, **more: Any
) -> Source:
    """A graph whose nodes are the rows of one matrix. Its metric is accuracy, or micro-F1 for several labels."""
    parts = matrix_parts(matrix, origin)
    defaults = {"ids": pa.array(np.arange(matrix.shape[0])), "metric": "micro-f1" if labels.multilabel else "accuracy"}
    blocks = [Block(kind="matrix", width=matrix.shape[1])]
    return Source(
        name=name, blocks=blocks, features=parts, edges=[edges], labels=labels, split=split, **{**defaults, **more}
    )
