"""Fitting a narrow store's basis: the top components of sums of neighbours' features, among the visible nodes.

Such sums are what diffusion makes. Components of single rows would spend the basis on words that it averages away.
"""

from collections.abc import Sequence

import numpy as np

from ...storage import sparse_shards
from ...storage.location import Location
from ...storage.sparse_rows import SparseRows
from ..graph.edges import Edges
from ..nodes.basis import Basis
from ..runtime.resume import WrittenShard, shard_result
from .principal_components import SAMPLE_ROWS, ShardFile, top_directions

MOST_TERMS = 16  # in a sum: the node, and some of its neighbours
# The rows in all the sums together, and their entries.
MOST_ROWS = 50_000
MOST_ENTRIES = 1 << 21
MIXED_FOR_EACH = 16  # features in a basis, for each component. Smaller ones would have next to no part in any.
ROUNDS = 2


def _terms(edges: Edges, visible: int, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """For the sums about the first `nodes` rows: each term's sum, ascending, and its store row.

    Rows are shuffled, so the neighbours that come next after a node, going round, are a fair draw of them.
    """
    keys = visible * np.arange(nodes)
    for sources, targets, _ in edges.chunks(visible):
        found = [keys]
        for own, other in ((sources, targets), (targets, sources)):
            is_wanted = own < nodes
            own, other = own[is_wanted].astype(np.int64), other[is_wanted]
            found.append(visible * own + (other - own) % visible)
        keys = np.sort(np.concatenate(found))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        keys = keys[np.arange(len(keys)) - keys.searchsorted(keys - keys % visible) < MOST_TERMS]
    own, steps = np.divmod(keys, visible)
    return own, (own + steps) % visible


def _rows_of(x: Sequence[ShardFile], width: int, ascending_rows: np.ndarray) -> SparseRows:
    parts = []
    start = 0
    for root, shard in x:
        own = ascending_rows[slice(*ascending_rows.searchsorted([start, start + shard.rows]))]
        if len(own):
            parts.append(sparse_shards.read_whole(root, shard, width)[own - start])
        start += shard.rows
    return SparseRows.stacked(parts)


def _sample(x: Sequence[ShardFile], width: int, edges: Edges, visible: int) -> tuple[SparseRows, SparseRows]:
    """Rows of x, and a matrix that adds them up."""
    _, first = x[0]
    most_rows = int(np.clip(MOST_ENTRIES * first.rows // (first.entries or 1), MOST_TERMS, MOST_ROWS))
    sums, terms = _terms(edges, visible, min(visible, SAMPLE_ROWS))
    if visible > most_rows:
        sums, terms = sums[:most_rows], terms[:most_rows]
    rows, places = np.unique(terms, return_inverse=True)
    counts = np.bincount(sums)
    adding = SparseRows.of_entries(sums, places, counts[sums] ** -0.5, (len(counts), len(rows)))
    return _rows_of(x, width, rows), adding.astype(np.float32)


def write_basis(
    work: Location, file: str, x: Sequence[ShardFile], edges: Edges, visible: int, is_sparse: np.ndarray, rank: int
) -> WrittenShard:
    """The components are about 0 and not the mean, since diffusion does not keep a constant as it is."""
    rows, adding = _sample(x, len(is_sparse), edges, visible)
    squares = np.bincount(rows.columns, np.square(rows.values, dtype=float), rows.width)
    by_size = np.argsort(np.where(is_sparse, -squares, np.inf), kind="stable")
    mixed = np.sort(by_size[: min(MIXED_FOR_EACH * rank, is_sparse.sum())])
    values, sums = rows.take_columns(mixed).tocsr(), adding.tocsr()
    values.data /= np.abs(values.data).max(initial=0) or 1  # unscaled squares might overflow
    vectors = top_directions(lambda given: values.T @ (sums.T @ (sums @ (values @ given))), len(mixed), rank, ROUNDS)
    return shard_result(Basis(np.flatnonzero(~is_sparse), mixed, vectors).write(work, file))
