"""Sampling edges and non-edges, uniformly and by seed."""

import numpy as np

from ..graph.edges import Edges, keys_of, positions_of

MIN_PAIRS = 50


def _distinct_pairs(nodes: int, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Pair number t joins node t % n to the node t // n + 1 further on, which numbers each pair exactly once."""
    numbers = rng.choice(nodes * (nodes - 1) // 2, count, replace=False)
    first = numbers % max(nodes, 1)
    second = (first + numbers // max(nodes, 1) + 1) % max(nodes, 1)
    return np.minimum(first, second), np.maximum(first, second)


def sample_pairs(edges: Edges, visible: int, count: int, most: int, seed: int) -> np.ndarray:
    """Shape (2, 2M): M of the `count` edges among the first `visible` rows, and then M non-edges. M may be 0."""
    rng = np.random.default_rng([seed, 4])
    possible = visible * (visible - 1) // 2
    size = min(count, most)
    free = max(possible - count, size, 1)
    low, high = _distinct_pairs(visible, min(possible, int(1.2 * size * possible / free) + 100), rng)
    candidates = np.concatenate([keys_of(low, high), keys_of(high, low)][: 1 + edges.directed])
    order = np.argsort(candidates)
    candidates, is_edge = candidates[order], np.zeros(len(low), bool)

    wanted, picked, done = np.sort(rng.choice(count, size, replace=False)), [np.empty((2, 0), np.int32)], 0
    for sources, targets, _ in edges.chunks(visible):
        here = wanted[slice(*np.searchsorted(wanted, [done, done + len(sources)]))] - done
        picked.append(np.stack([sources[here], targets[here]]))
        is_edge[order[positions_of(candidates, keys_of(sources, targets))[0]] % max(len(low), 1)] = True
        done += len(sources)
    absent = np.stack([low, high])[:, ~is_edge]
    size = min(size, absent.shape[1])
    size *= size >= MIN_PAIRS
    return np.hstack([rng.permutation(np.hstack(picked), axis=1)[:, :size], absent[:, :size]]).astype(np.int32)
