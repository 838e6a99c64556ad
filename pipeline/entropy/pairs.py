"""Sampling edges and non-edges, uniformly and by seed."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..graph.edges import Edges, keys_of, positions_of
from ..runtime.runner import Needs, Runner

MIN_PAIRS = 50  # with fewer, an estimate of the entropy is noise
SEED_STREAM = 4  # keeps these draws apart from the others that take the same seed
# Some candidates turn out to be edges. Drawing this many more than are expected to be needed nearly always suffices.
SPARE_FACTOR = 1.2
SPARE_CANDIDATES = 100


def sample_pairs(
    runner: Runner, needs: Needs, parts: Sequence[Edges], visible: int, count: int, most: int, seed: int
) -> np.ndarray:
    """Shape (2, 2M): M of the `count` edges among the first `visible` rows, and then M non-edges.

    M is at most `most`. It is 0 if the graph has too few edges or too few non-edges. A task scans each
    part of the edges, and how they are parted changes nothing.
    """
    rng = np.random.default_rng([seed, SEED_STREAM])
    wanted = min(count, most)
    candidates = _distinct_pairs(visible, _candidate_count(visible, count, wanted), rng)
    chosen = np.sort(rng.choice(count, wanted, replace=False))
    sampled, is_edge = _scan(runner, needs, parts, visible, chosen, candidates)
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


def _scan(
    runner: Runner, needs: Needs, parts: Sequence[Edges], visible: int, chosen: np.ndarray, candidates: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The visible edges at the ascending positions `chosen`, and which candidates are edges."""
    low, high = candidates
    keys = keys_of(low, high)
    owners = np.arange(len(keys))  # the candidate of each key
    if parts[0].directed:  # an edge in either direction rules a candidate out
        keys = np.concatenate([keys, keys_of(high, low)])
        owners = np.concatenate([owners, owners])
    order = np.argsort(keys)
    shared_keys = runner.share(keys[order])

    counts = [part.count for part in parts[:-1]]
    if visible < parts[0].nodes:
        counts = runner.map("Counting edges", [partial(_count, part, visible) for part in parts[:-1]], needs)
    starts = np.cumsum([0, *counts])
    shares = np.split(chosen, np.searchsorted(chosen, starts[1:]))
    calls = [
        partial(_scan_part, part, visible, share - start, shared_keys)
        for part, share, start in zip(parts, shares, starts)
    ]
    sampled, matches = zip(*runner.map("Sampling pairs", calls, needs))
    is_edge = np.zeros(len(low), bool)
    is_edge[owners[order[np.concatenate(matches)]]] = True
    return np.hstack(sampled), is_edge


def _count(edges: Edges, visible: int) -> int:
    return sum(len(sources) for sources, _, _ in edges.chunks(visible))


def _scan_part(edges: Edges, visible: int, chosen: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """This part's visible edges at the positions `chosen`, and the positions of the sorted `keys` that are edges."""
    sampled = []
    matches = []
    seen = 0
    for sources, targets, _ in edges.chunks(visible):
        first, last = np.searchsorted(chosen, [seen, seen + len(sources)])
        here = chosen[first:last] - seen
        sampled.append(np.stack([sources[here], targets[here]]))
        matches.append(positions_of(keys, keys_of(sources, targets))[0])
        seen += len(sources)
    return np.hstack(sampled), np.concatenate(matches)
