"""A node order that keeps neighbours close in memory. It changes where rows lie, never the order of a sum."""

import numpy as np

from ..nodes.ids import mix
from ..runtime.compiling import kernel

NEIGHBOURS = 16  # sampled for each node: one cache line of int32
ROUNDS = 4  # the order only has to be good enough for the caches, and each round costs a scan


@kernel
def sample_neighbours(sample: np.ndarray, seen: np.ndarray, rows: np.ndarray, others: np.ndarray) -> None:
    """Keep a uniform sample of each row's neighbours, by reservoir, and count them in `seen`."""
    for edge in range(len(rows)):
        row = rows[edge]
        slot = seen[row]
        seen[row] = slot + 1
        if slot >= NEIGHBOURS:
            draw = mix(np.uint64(row) << np.uint64(32) | np.uint64(slot)) >> np.uint64(32)
            slot = np.int32(draw * np.uint64(slot + 1) >> np.uint64(32))
        if slot < NEIGHBOURS:
            sample[row, slot] = others[edge]


@kernel
def _propagate(sample: np.ndarray, seen: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> None:
    """One round of label propagation: each node takes the commonest label in its sample."""
    found = np.empty(NEIGHBOURS, np.int32)
    for row in range(len(labels)):
        count = min(seen[row], NEIGHBOURS)
        for slot in range(NEIGHBOURS):
            found[slot] = labels[sample[row, slot]] if slot < count else -1
        best = -np.inf
        chosen = labels[row]
        for slot in range(count):
            votes = np.int32(0)
            for other in range(NEIGHBOURS):
                # Added with no branch, so that the loop is one vector comparison.
                votes += np.int32(found[other] == found[slot])
            # Ties go to the larger group, which speeds agreement. The votes that its size would get by chance count
            # against it, which stops one label from taking the whole graph.
            size = sizes[found[slot]]
            score = votes + min(size, 1000) / 2000 - size * (4 * count / len(labels))
            if score > best:
                best = score
                chosen = found[slot]
        sizes[labels[row]] -= 1
        sizes[chosen] += 1
        labels[row] = chosen


def community_order(sample: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """The store row to put at each place."""
    labels = np.arange(len(seen), dtype=np.int32)
    sizes = np.ones(len(seen), np.int32)
    for _ in range(ROUNDS):
        _propagate(sample, seen, labels, sizes)
    keys = labels.astype(np.int64) << 32 | np.arange(len(seen))
    keys.sort()
    return keys.astype(np.int32)
