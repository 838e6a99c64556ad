"""A node order that keeps neighbours close in memory. It changes where rows lie, never the order of a sum."""

import numpy as np

from ..nodes.id_kernels import mix
from ..runtime.compiling import kernel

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


@kernel
def _propagate(
    sample: np.ndarray,
    seen: np.ndarray,
    first: int,
    labels: np.ndarray,
    sizes: np.ndarray,
    found: np.ndarray,
    found_sizes: np.ndarray,
) -> None:
    """`sample` is flat. `found` has room for the labels of a batch's neighbours, and `found_sizes` for their sizes."""
    chance = 4 / len(labels)
    for row in range(len(seen)):
        start = row % BATCH_ROWS * NEIGHBOURS
        if start == 0:
            left = len(sample) - row * NEIGHBOURS
            batch = left if left < len(found) else len(found)
            # Each look-up misses the cache. In loops of their own, many are under way at once.
            for at in range(batch):
                found[at] = labels[np.uint32(sample[np.uint64(row * NEIGHBOURS + at)])]
            for at in range(batch):
                found_sizes[at] = sizes[np.uint32(found[at])]
        count = seen[row] if seen[row] < NEIGHBOURS else NEIGHBOURS
        for slot in range(count, NEIGHBOURS):
            found[np.uint64(start + slot)] = -1
        best = -np.inf
        chosen = labels[first + row]
        for slot in range(count):
            label = found[np.uint64(start + slot)]
            size = found_sizes[np.uint64(start + slot)]
            votes = np.int32(0)
            for other in range(NEIGHBOURS):
                # Added with no branch, so that the loop is one vector comparison.
                votes += np.int32(found[np.uint64(start + other)] == label)
            # Ties go to the larger group, which speeds agreement. The votes that its size would get by chance count
            # against it, which stops one label from taking the whole graph.
            score = votes + (size if size < 1000 else 1000) * (1 / 2000) - size * count * chance
            chosen = label if score > best else chosen
            best = score if score > best else best
        sizes[labels[first + row]] -= 1
        sizes[chosen] += 1
        labels[first + row] = chosen


def rounds(parts: int) -> int:
    return ROUNDS if parts == 1 else SHARED_ROUNDS


def propagate(sample: np.ndarray, seen: np.ndarray, first: int, labels: np.ndarray) -> np.ndarray:
    """One round of label propagation: each row from `first` on takes the commonest label in its sample.

    `labels` has every row's, and is changed. Returns those of these rows.
    """
    sizes = np.bincount(labels, minlength=len(labels)).astype(np.int32)
    _propagate(sample.ravel(), seen, first, labels, sizes, *np.empty((2, BATCH_ROWS * NEIGHBOURS), np.int32))
    return labels[first : first + len(seen)].copy()


def by_label(labels: np.ndarray) -> np.ndarray:
    """The store row to put at each place."""
    keys = labels.astype(np.int64) << 32 | np.arange(len(labels))
    keys.sort()
    return keys.astype(np.int32)
