"""Fitting the principal components of `x` to a sample of the rows that training may see."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...storage import shards
from ...storage.location import Location
from ...storage.manifest import Shard
from ..neighbours.components import Components
from ..runtime.resume import WrittenShard, shard_result

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

SAMPLE_BYTES = 48 << 20
SAMPLE_ROWS = 30_000
SPARSE_DENSITY = 0.1
EXTRA_DIRECTIONS = 32  # iterated beside those that are kept, which makes the last of those converge
ROUNDS = 4
LEAST_SPREAD = 1e-3  # of the first component's. Below it a direction is rounding noise.

ShardFile = tuple[Location, Shard]


def read_x(file: ShardFile) -> np.ndarray:
    column = shards.read_table(*file, ["x"])[0]
    return column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)


def _sample_parts(files: Sequence[ShardFile]) -> Iterator["np.ndarray | csr_matrix"]:
    """Rows are shuffled within a split, so the first are a fair sample. Word counts stay sparse, and so more fit."""
    from scipy.sparse import csr_matrix

    rows_left, bytes_left = SAMPLE_ROWS, SAMPLE_BYTES
    density = None
    for file in files:
        values = read_x(file)
        density = density or np.count_nonzero(values) / values.size or 1
        is_sparse = density < SPARSE_DENSITY
        row_bytes = values.shape[1] * (8 * density if is_sparse else 4)
        values = values[: min(rows_left, max(int(bytes_left / row_bytes), 1))].astype(np.float32)
        yield csr_matrix(values) if is_sparse else values
        rows_left -= len(values)
        bytes_left -= int(len(values) * row_bytes)
        if rows_left <= 0 or bytes_left < row_bytes:
            return


def _fit(parts: Sequence["np.ndarray | csr_matrix"], count: int) -> Components:
    """By subspace iteration. The centred rows are never formed, since they would be dense."""
    rows = sum(part.shape[0] for part in parts)
    mean = sum(np.asarray(part.sum(axis=0, dtype=np.float64)).ravel() for part in parts) / rows
    mean = np.asarray(mean, np.float32)

    def times_covariance(directions: np.ndarray) -> np.ndarray:
        product = np.zeros_like(directions)
        for part in parts:
            scores = part @ directions - mean @ directions
            product += part.T @ scores - np.outer(mean, scores.sum(axis=0))
        return product / rows

    shape = len(mean), min(count + EXTRA_DIRECTIONS, len(mean))
    directions = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(ROUNDS):
        directions = np.linalg.qr(times_covariance(directions)).Q
    variances, rotation = np.linalg.eigh((directions.T @ times_covariance(directions)).astype(np.float64))
    kept = int(np.clip(np.count_nonzero(variances > LEAST_SPREAD**2 * variances[-1]), 1, count))
    return Components(mean, (directions @ rotation[:, : -kept - 1 : -1]).astype(np.float32))


def write_components(work: Location, file: str, visible: Sequence[ShardFile], count: int) -> WrittenShard:
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):  # the rounding of a decomposition depends on the threads, and the store must not
        return shard_result(_fit(list(_sample_parts(visible)), count).write(work, file))
