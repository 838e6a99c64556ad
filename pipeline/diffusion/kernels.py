"""The compiled loops over a panel: contiguous float32 rows, `len(lanes)` wide."""

import numpy as np

from ..runtime.compiling import kernel
from .lanes import CACHE_LINE, Vector, Width, add, convert, dot, load, prefetch, scale, store, zero

# A plain float32 sum of a million equal terms is off by 1%. Blocks this long are summed in float32, then in float64.
BLOCK = 256
AHEAD = 16  # pairs whose rows are asked for early, since each is a cache miss
AHEAD_VALUES = 4096  # a hop waits on memory unless rows are asked for about 16 KB early
MAX_AHEAD_ROWS = 128  # for narrow panels, where 16 KB would be hundreds of requests


def new_panel(rows: int, width: int) -> np.ndarray:
    """Rows start on cache lines."""
    raw = np.empty(rows * width + CACHE_LINE // 4, np.float32)
    start = -raw.ctypes.data % CACHE_LINE // 4
    return raw[start : start + rows * width].reshape(rows, width)


def lanes_of(panel: np.ndarray) -> Width:
    """A panel's width in the form that the kernels are compiled for."""
    return (True,) * panel.shape[1]


@kernel
def _gather(
    source: np.ndarray, indices: np.ndarray, weights: np.ndarray | None, start: int, stop: int, lanes: Width
) -> Vector:
    """The weighted sum of the rows `indices[start:stop]` of `source`, in float32."""
    result = zero(lanes)
    last = np.uint64(len(indices) - 1)
    ahead = np.uint64(min(AHEAD_VALUES // len(lanes), MAX_AHEAD_ROWS))
    for entry in range(np.uint64(start), np.uint64(stop)):
        prefetch(source, indices[min(entry + ahead, last)], lanes)
        row = load(source, indices[entry], lanes)
        result = add(result, row if weights is None else scale(row, weights[entry]))
    return result


@kernel
def hop(
    first: int,
    last: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray | None,
    loop: float,
    before: np.ndarray,
    after: np.ndarray,
    damping: float,
    gain: float,
    source: np.ndarray,
    own: np.ndarray,
    target: np.ndarray,
    total: np.ndarray,
    lanes: Width,
) -> None:
    """For rows `first` to `last`: H = damping after (A + loop I) source; target = before H; total += gain H.

    Keeping each hop scaled by `before` spares the inner loop a value for each edge. `source` has every row,
    and the other arrays have one block's: `own` is that part of `source`.
    """
    for row in range(first, last):
        start, stop = np.int64(indptr[row]), np.int64(indptr[row + 1])
        result = add(
            _gather(source, indices, weights, start, min(start + BLOCK, stop), lanes),
            scale(load(own, row, lanes), loop),
        )
        if stop - start > BLOCK:
            wide = convert(result)
            for block in range(start + BLOCK, stop, BLOCK):
                wide = add(wide, convert(_gather(source, indices, weights, block, min(block + BLOCK, stop), lanes)))
            result = convert(wide)
        result = scale(result, after[row] * damping)
        store(target, row, scale(result, before[row]))
        if gain != 0:
            store(total, row, add(load(total, row, lanes), scale(result, gain)))


@kernel
def add_dots(
    left: np.ndarray, left_rows: np.ndarray, right: np.ndarray, right_rows: np.ndarray, sums: np.ndarray, lanes: Width
) -> None:
    """sums[i] += left[left_rows[i]] . right[right_rows[i]], with the products in float64."""
    last = len(sums) - 1
    for pair in range(len(sums)):
        prefetch(left, left_rows[min(pair + AHEAD, last)], lanes)
        prefetch(right, right_rows[min(pair + AHEAD, last)], lanes)
        sums[pair] += dot(convert(load(left, left_rows[pair], lanes)), convert(load(right, right_rows[pair], lanes)))


@kernel
def group_sums(panel: np.ndarray, rows: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The sum of `panel[rows]` in each of `count` groups."""
    sums = np.zeros((count, panel.shape[1]))
    for member in range(len(rows)):
        total = sums[groups[member]]
        values = panel[rows[member]]
        for column in range(len(values)):
            total[column] += values[column]
    return sums.astype(np.float32)
