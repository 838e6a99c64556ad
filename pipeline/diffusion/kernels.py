"""The compiled loops over a panel: contiguous float32 rows, `len(lanes)` wide."""

import numpy as np

from ..runtime.compiling import kernel
from .lanes import CACHE_LINE, Width, add, convert, dot, load, prefetch, scale, store, zero

# A plain float32 sum of a million equal terms is off by 1%. Blocks this long are summed in float32, then in float64.
BLOCK = np.uint64(256)
ONE = np.uint64(1)
AHEAD = 16  # pairs whose rows are asked for early, since each is a cache miss
AHEAD_VALUES = 4096  # a hop waits on memory unless rows are asked for about 16 KB early
MAX_AHEAD_ROWS = 128  # for narrow panels, where 16 KB would be hundreds of requests
# A row's role in a pass. An idle row has no edge, and a silent one hears nobody, so that its hops are zero. A relay's
# hops serve other rows. Only a wanted row has a total, and a last hop.
IDLE, SILENT, RELAY, WANTED = range(4)


def new_panel(rows: int, width: int) -> np.ndarray:
    """Rows start on cache lines."""
    raw = np.empty(rows * width + CACHE_LINE // 4, np.float32)
    start = -raw.ctypes.data % CACHE_LINE // 4
    return raw[start : start + rows * width].reshape(rows, width)


def every_row(count: int) -> np.ndarray:
    """The roles of so many wanted rows."""
    return np.full(count, WANTED, np.int8)


def lanes_of(panel: np.ndarray) -> Width:
    """A panel's width in the form that the kernels are compiled for."""
    return (True,) * panel.shape[1]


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
    roles: np.ndarray,
    least_role: int,
    base: int,
    source: np.ndarray,
    target: np.ndarray,
    total: np.ndarray,
    lanes: Width,
) -> None:
    """For rows `first` to `last`: H = damping after (A + loop I) source; target = before H; total += gain H.

    Keeping each hop scaled by `before` spares the inner loop a value for each edge. `source` has every row,
    and the other arrays have one block's, which start at its row `base`. Rows below `least_role` are passed over.
    """
    last_entry = np.uint64(len(indices) - 1)
    ahead = np.uint64(AHEAD_VALUES // len(lanes) if len(lanes) >= AHEAD_VALUES // MAX_AHEAD_ROWS else MAX_AHEAD_ROWS)
    for row in range(np.uint64(first), np.uint64(last)):
        if roles[row] < least_role:
            continue
        start = np.uint64(indptr[row])
        stop = np.uint64(indptr[row + ONE])
        is_long = stop - start > BLOCK
        result = scale(load(source, np.uint64(base) + row, lanes), loop) if loop != 0 else zero(lanes)
        wide = convert(zero(lanes))
        while start < stop:
            end = start + BLOCK if start + BLOCK < stop else stop
            for entry in range(start, end):
                prefetch(source, indices[entry + ahead if entry + ahead < last_entry else last_entry], lanes)
                neighbour = load(source, indices[entry], lanes)
                result = add(result, neighbour if weights is None else scale(neighbour, weights[entry]))
            if is_long:
                wide = add(wide, convert(result))
                result = zero(lanes)
            start = end
        if is_long:
            result = convert(wide)
        result = scale(result, after[row] * damping)
        store(target, row, scale(result, before[row]))
        if gain != 0 and roles[row] == WANTED:
            store(total, row, add(load(total, row, lanes), scale(result, gain)))


@kernel
def add_dots(
    left: np.ndarray, left_rows: np.ndarray, right: np.ndarray, right_rows: np.ndarray, sums: np.ndarray, lanes: Width
) -> None:
    """sums[i] += left[left_rows[i]] . right[right_rows[i]], with the products in float64."""
    for pair in range(len(sums)):
        later = pair + AHEAD if pair + AHEAD < len(sums) else pair
        prefetch(left, left_rows[later], lanes)
        prefetch(right, right_rows[later], lanes)
        sums[pair] += dot(convert(load(left, left_rows[pair], lanes)), convert(load(right, right_rows[pair], lanes)))


def _sums(panel: np.ndarray, starts: np.ndarray, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Sums of runs of `rows`, each times its factor. As a hop into a new panel, it needs no kernel of its own."""
    count = len(factors)
    sums = new_panel(count, panel.shape[1])
    scales = (np.float32(0), np.ones(count, np.float32), factors, np.float32(1), np.float32(0))
    hop(0, count, starts, rows, None, *scales, every_row(count), WANTED, 0, panel, sums, sums, lanes_of(panel))
    return sums


def scaled_rows(panel: np.ndarray, rows: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return _sums(panel, np.arange(len(rows) + 1, dtype=np.int32), rows.astype(np.int32), factors)


class Groups:
    """Group `groups[i]` has row `rows[i]` of a panel."""

    def __init__(self, rows: np.ndarray, groups: np.ndarray) -> None:
        self.sizes = np.bincount(groups)
        self._starts = np.concatenate([[0], np.cumsum(self.sizes)], dtype=np.int32)
        self._rows = rows[np.argsort(groups, kind="stable")].astype(np.int32)

    def sums(self, panel: np.ndarray) -> np.ndarray:
        return _sums(panel, self._starts, self._rows, np.ones(len(self.sizes), np.float32))
