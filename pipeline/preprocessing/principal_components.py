"""Fitting the principal components of `x` to a sample of the rows that training may see."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...storage import shards, sparse_shards
from ...storage.location import Location
from ...storage.manifest import Shard
from ...storage.sparse_rows import SparseRows, dense
from ..neighbours.components import Components
from ..runtime.resume import WrittenShard, shard_result
from .rank import SPARSE_DENSITY

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

SAMPLE_BYTES = 48 << 20
SAMPLE_ROWS = 30_000
EXTRA_DIRECTIONS = 32  # iterated beside those that are kept, which makes the last of those converge
ROUNDS = 4
LEAST_SPREAD = 1e-3  # of the first component's. Below it a direction is rounding noise.

ShardFile = tuple[Location, Shard]


def read_x(file: ShardFile, width: int) -> np.ndarray | SparseRows:
    root, shard = file
    if shard.entries is not None:
        return sparse_shards.read_whole(root, shard, width)
    column = shards.read_table(root, shard, ["x"])[0]
    return column.combine_chunks().flatten().to_numpy().reshape(len(column), width)


def _sample_parts(files: Sequence[ShardFile], width: int) -> Iterator["np.ndarray | csr_matrix"]:
    """Rows are shuffled within a split, so the first are a fair sample. Word counts stay sparse, and so more fit."""
    rows_left, bytes_left = SAMPLE_ROWS, SAMPLE_BYTES
    density = None
    for file in files:
        values = read_x(file, width)
        entries = values.values if isinstance(values, SparseRows) else values
        density = density or np.count_nonzero(entries) / (len(values) * width) or 1
        is_sparse = density < SPARSE_DENSITY or isinstance(values, SparseRows)
        row_bytes = width * (8 * density if is_sparse else 4)
        values = values[: min(rows_left, max(int(bytes_left / row_bytes), 1))].astype(np.float32)
        yield SparseRows.of(values).tocsr() if is_sparse else dense(values)
        rows_left -= len(values)
        bytes_left -= int(len(values) * row_bytes)
        if rows_left <= 0 or bytes_left < row_bytes:
            return


def top_directions(times_matrix: Callable[[np.ndarray], np.ndarray], width: int, count: int, rounds: int) -> np.ndarray:
    """Up to `count` top eigenvectors of a covariance matrix, by subspace iteration."""
    from scipy.linalg import lu, qr
    from threadpoolctl import threadpool_limits

    directions = np.random.default_rng(0).standard_normal((width, min(count + EXTRA_DIRECTIONS, width)), np.float32)
    with threadpool_limits(1):  # the rounding of a decomposition depends on the threads, and the store must not
        for _ in range(rounds - 1):  # LU keeps the directions apart, and takes far less time than QR
            directions = lu(times_matrix(directions), permute_l=True, check_finite=False)[0]
        directions = np.ascontiguousarray(qr(times_matrix(directions), mode="economic", check_finite=False)[0])
        variances, rotation = np.linalg.eigh((directions.T @ times_matrix(directions)).astype(np.float64))
        kept = int(np.clip(np.count_nonzero(variances > LEAST_SPREAD**2 * variances[-1]), 1, count))
        return directions @ rotation[:, : -kept - 1 : -1].astype(np.float32)


def _fit(parts: Sequence["np.ndarray | csr_matrix"], count: int) -> Components:
    """The centred rows are never formed, since they would be dense."""
    rows = sum(part.shape[0] for part in parts)
    mean = sum(np.asarray(part.sum(axis=0, dtype=np.float64)).ravel() for part in parts) / rows
    mean = np.asarray(mean, np.float32)

    def times_covariance(directions: np.ndarray) -> np.ndarray:
        product = np.zeros_like(directions)
        for part in parts:
            scores = part @ directions - mean @ directions
            product += part.T @ scores - np.outer(mean, scores.sum(axis=0))
        return product / rows

    return Components(mean, top_directions(times_covariance, len(mean), count, ROUNDS))


def write_components(work: Location, file: str, visible: Sequence[ShardFile], width: int, count: int) -> WrittenShard:
    return shard_result(_fit(list(_sample_parts(visible, width)), count).write(work, file))
