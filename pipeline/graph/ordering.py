"""A node order that keeps neighbours close in memory. It changes where rows lie, never the order of a sum."""

import numpy as np

from ..nodes.id_kernels import mix
from ..runtime.compiling import inlined_kernel, kernel

NEIGHBOURS = 16  # sampled for each node: one cache line of int32
BATCH_ROWS = 64  # whose neighbours' labels are looked up together
ROUNDS = 4  # the order only has to be good enough for the caches, and each round costs a scan
SHARED_ROUNDS = 6  # where tasks share the rows, each sees the others' labels a round late


@kernel
def sample_neighbours(sample: np.ndarray, seen: np.ndarray, first: int, rows: np.ndarray, others: np.ndarray) -> None:
    """Keep a uniform sample of the neighbours of each row from `first` on, by reservoir, and count them in `seen`."""
    for edge in range(len(rows)):
        row = rows[edge] - first
        slot = seen[row]
        seen[row] = slot + 1
        if slot >= NEIGHBOURS:
            draw = mix(np.uint64(rows[edge]) << np.uint64(32) | np.uint64(slot)) >> np.uint64(32)
            slot = np.int32(draw * np.uint64(slot + 1) >> np.uint64(32))
        if slot < NEIGHBOURS:
            sample[row, slot] = others[edge]


@inlined_kernel
def _commonest(found: np.ndarray, sizes: np.ndarray, count: int, nodes: int) -> int:
    """The winner among the first `count` labels that were found, whose groups have these sizes."""
    best = -np.inf
    chosen = found[0]
    chance = 4 * count / nodes
    for slot in range(count):
        votes = np.int32(0)
        for other in range(NEIGHBOURS):
            # Added with no branch, so that the loop is one vector comparison.
            votes += np.int32(found[other] == found[slot])
        # Ties go to the larger group, which speeds agreement. The votes that its size would get by chance count
        # against it, which stops one label from taking the whole graph.
        score = votes + min(sizes[slot], 1000) * (1 / 2000) - sizes[slot] * chance
        chosen = found[slot] if score > best else chosen
        best = max(best, score)
    return chosen


@kernel
def _propagate(sample: np.ndarray, seen: np.ndarray, first: int, labels: np.ndarray, sizes: np.ndarray) -> None:
    found = np.empty(BATCH_ROWS * NEIGHBOURS, np.int32)
    found_sizes = np.empty_like(found)
    for start in range(0, len(seen), BATCH_ROWS):
        neighbours = sample[start : start + BATCH_ROWS].ravel()
        # Each look-up misses the cache. In loops of their own, many are under way at once.
        for at in range(len(neighbours)):
            found[at] = labels[np.uint32(neighbours[at])]
        for at in range(len(neighbours)):
            found_sizes[at] = sizes[np.uint32(found[at])]
        for row in range(start, min(start + BATCH_ROWS, len(seen))):
            count = min(seen[row], NEIGHBOURS)
            if count == 0:
                continue
            at = (row - start) * NEIGHBOURS
            own = found[at : at + NEIGHBOURS]
            own[count:] = -1
            chosen = _commonest(own, found_sizes[at : at + NEIGHBOURS], count, len(labels))
            sizes[labels[first + row]] -= 1
            sizes[chosen] += 1
            labels[first + row] = chosen


def rounds(parts: int) -> int:
    return ROUNDS if parts == 1 else SHARED_ROUNDS


def propagate(sample: np.ndarray, seen: np.ndarray, first: int, labels: np.ndarray) -> np.ndarray:
    """One round of label propagation: each row from `first` on takes the commonest label in its sample.

    `labels` has every row's, and is changed. Returns those of these rows.
    """
    sizes = np.zeros(len(labels), np.int32)
    _count_members(labels, sizes)
    _propagate(sample, seen, first, labels, sizes)
    return labels[first : first + len(seen)].copy()


@kernel
def _count_members(labels: np.ndarray, sizes: np.ndarray) -> None:
    for label in labels:
        sizes[label] += 1


def by_label(labels: np.ndarray) -> np.ndarray:
    """The store row to put at each place."""
    keys = labels.astype(np.int64) << 32 | np.arange(len(labels))
    keys.sort()
    return keys.astype(np.int32)
