"""Sampling edges and non-edges, uniformly and by seed."""

import numpy as np

from ..graph.edges import Edges, keys_of, positions_of

MIN_PAIRS = 50  # with fewer, an estimate of the entropy is noise
SEED_STREAM = 4  # keeps these draws apart from the others that take the same seed
# Some candidates turn out to be edges. Drawing this many more than are expected to be needed nearly always suffices.
SPARE_FACTOR = 1.2
SPARE_CANDIDATES = 100


def sample_pairs(edges: Edges, visible: int, count: int, most: int, seed: int) -> np.ndarray:
    """Shape (2, 2M): M of the `count` edges among the first `visible` rows, and then M non-edges.

    M is at most `most`. It is 0 if the graph has too few edges or too few non-edges.
    """
    rng = np.random.default_rng([seed, SEED_STREAM])
    wanted = min(count, most)
    candidates = _distinct_pairs(visible, _candidate_count(visible, count, wanted), rng)
    chosen = np.sort(rng.choice(count, wanted, replace=False))
    sampled, is_edge = _scan(edges, visible, chosen, candidates)
    non_edges = candidates[:, ~is_edge]

    size = min(wanted, non_edges.shape[1])
    if size < MIN_PAIRS:
        size = 0
    shuffled = rng.permutation(sampled, axis=1)  # the scan gave them sorted
    return np.hstack([shuffled[:, :size], non_edges[:, :size]]).astype(np.int32)


def _pair_count(nodes: int) -> int:
    return nodes * (nodes - 1) // 2


def _candidate_count(nodes: int, edges: int, wanted: int) -> int:
    """How many pairs to draw so that `wanted` of them are non-edges."""
    possible = _pair_count(nodes)
    non_edges = max(possible - edges, wanted, 1)
    return min(possible, int(SPARE_FACTOR * wanted * possible / non_edges) + SPARE_CANDIDATES)


def _distinct_pairs(nodes: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Shape (2, count), the lower node first.

    Pair number t joins node t % n to the node t // n + 1 further on, which numbers each pair exactly once.
    """
    numbers = rng.choice(_pair_count(nodes), count, replace=False)
    first = numbers % nodes
    second = (first + numbers // nodes + 1) % nodes
    return np.stack([np.minimum(first, second), np.maximum(first, second)])


def _scan(edges: Edges, visible: int, chosen: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In one pass over the edges: those at the ascending positions `chosen`, and which candidates are edges."""
    low, high = candidates
    keys = keys_of(low, high)
    owners = np.arange(len(keys))  # the candidate of each key
    if edges.directed:  # an edge in either direction rules a candidate out
        keys = np.concatenate([keys, keys_of(high, low)])
        owners = np.concatenate([owners, owners])
    order = np.argsort(keys)
    keys = keys[order]
    owners = owners[order]

    sampled = [np.empty((2, 0), np.int32)]
    is_edge = np.zeros(len(low), bool)
    seen = 0
    for sources, targets, _ in edges.chunks(visible):
        first, last = np.searchsorted(chosen, [seen, seen + len(sources)])
        here = chosen[first:last] - seen
        sampled.append(np.stack([sources[here], targets[here]]))
        matches, _ = positions_of(keys, keys_of(sources, targets))
        is_edge[owners[matches]] = True
        seen += len(sources)
    return np.hstack(sampled), is_edge
