"""Fitting the principal components of `x` to a sample of the rows that training may see."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...storage import shards, sparse_shards
from ...storage.location import Location
from ...storage.manifest import Shard
from ...storage.sparse_rows import SparseRows
from ..neighbours.components import Components
from ..nodes.basis import Basis
from ..runtime.resume import WrittenShard, shard_result
from ..sources.source import dense
from .rank import SPARSE_DENSITY

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

SAMPLE_BYTES = 48 << 20
SAMPLE_ROWS = 30_000
EXTRA_DIRECTIONS = 32  # iterated beside those that are kept, which makes the last of those converge
ROUNDS = 4
LEAST_SPREAD = 1e-3  # of the first component's. Below it a direction is rounding noise.
MIXED_FOR_EACH = 16  # features in a basis, for each component. Smaller ones would have next to no part in any.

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


def _top_directions(parts: Sequence["np.ndarray | csr_matrix"], mean: np.ndarray, count: int) -> np.ndarray:
    """By subspace iteration. The rows less `mean` are never formed, since they would be dense."""
    from threadpoolctl import threadpool_limits

    rows = sum(part.shape[0] for part in parts)

    def times_covariance(directions: np.ndarray) -> np.ndarray:
        product = np.zeros_like(directions)
        for part in parts:
            scores = part @ directions - mean @ directions
            product += part.T @ scores - np.outer(mean, scores.sum(axis=0))
        return product / rows

    shape = len(mean), min(count + EXTRA_DIRECTIONS, len(mean))
    directions = np.random.default_rng(0).standard_normal(shape, np.float32)
    with threadpool_limits(1):  # the rounding of a decomposition depends on the threads, and the store must not
        for _ in range(ROUNDS):
            directions = np.linalg.qr(times_covariance(directions)).Q
        variances, rotation = np.linalg.eigh((directions.T @ times_covariance(directions)).astype(np.float64))
        kept = int(np.clip(np.count_nonzero(variances > LEAST_SPREAD**2 * variances[-1]), 1, count))
        return (directions @ rotation[:, : -kept - 1 : -1]).astype(np.float32)


def write_components(work: Location, file: str, visible: Sequence[ShardFile], width: int, count: int) -> WrittenShard:
    """For the neighbour sets: of all the features, about their mean."""
    parts = list(_sample_parts(visible, width))
    total = sum(np.asarray(part.sum(axis=0, dtype=np.float64)).ravel() for part in parts)
    mean = np.asarray(total / sum(part.shape[0] for part in parts), np.float32)
    return shard_result(Components(mean, _top_directions(parts, mean, count)).write(work, file))


def write_basis(
    work: Location, file: str, visible: Sequence[ShardFile], is_sparse: np.ndarray, rank: int
) -> WrittenShard:
    """For a narrow store: of the sparse features, about 0, since diffusion does not keep a constant as it is."""
    sample = SparseRows.stacked([SparseRows.of(part) for part in _sample_parts(visible, len(is_sparse))])
    squares = np.bincount(sample.columns, np.square(sample.values, dtype=float), sample.width)
    by_size = np.argsort(np.where(is_sparse, -squares, np.inf), kind="stable")
    mixed = np.sort(by_size[: min(MIXED_FOR_EACH * rank, is_sparse.sum())])
    vectors = _top_directions([sample.take_columns(mixed).tocsr()], np.zeros(len(mixed), np.float32), rank)
    return shard_result(Basis(np.flatnonzero(~is_sparse), mixed, vectors).write(work, file))
