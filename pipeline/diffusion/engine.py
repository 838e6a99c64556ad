"""One panel of columns through its hops: H_0 = X, H_k = S H_(k-1), and the running total of g_k H_k.

S is the operator P, or for GPCA (1 - beta) P + beta Y (Y^T Y)^-1 Y^T, which is applied in factored form.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..graph.operator import ROW_COST, Operator, RowBlock, even_bounds
from ..runtime.runner import in_parallel
from . import kernels

PIECE_VALUES = 1 << 22  # the least work that is worth handing to a thread
PIECES_PER_THREAD = 4


@dataclass(frozen=True)
class LabelTerm:
    """The store rows of the training nodes, and their classes."""

    beta: float
    rows: np.ndarray
    classes: np.ndarray


def hop_blocks(
    blocks: Sequence[RowBlock],
    source: np.ndarray,
    target: np.ndarray,
    total: np.ndarray,
    gain: float,
    threads: int,
    damping: float = 1,
) -> None:
    """One hop for the rows of adjacent blocks. `target` and `total` have just those rows, and `source` has all."""
    for block in blocks:
        rows = slice(block.first - blocks[0].first, block.last - blocks[0].first)
        _hop_block(block, source, target[rows], total[rows], gain, threads, damping)


def _hop_block(
    block: RowBlock,
    source: np.ndarray,
    target: np.ndarray,
    total: np.ndarray,
    gain: float,
    threads: int,
    damping: float,
) -> None:
    indices, weights = block.neighbours()
    scales = (np.float32(block.loop), block.before, block.after, np.float32(damping), np.float32(gain))
    panels = (source, source[block.first : block.last], target, total)
    lanes = kernels.lanes_of(source)

    def hop_rows(first: int, last: int) -> None:
        kernels.hop(first, last, block.indptr, indices, weights, *scales, *panels, lanes)

    # Several pieces for each thread, so that a hub does not hold the rest up.
    values = (len(indices) + ROW_COST * len(total)) * len(lanes)
    pieces = min(PIECES_PER_THREAD * threads, values // PIECE_VALUES + 1)
    in_parallel(hop_rows, even_bounds(block.indptr, pieces), threads)


class Engine:
    """Holds three panels, whatever K is. Row `operator.place_of[r]` of each is store row r."""

    def __init__(self, operator: Operator, width: int, threads: int, labels: LabelTerm | None = None) -> None:
        self.operator = operator
        self.width = width
        self.threads = threads
        self.labels = labels
        self._source, self._target, self._total = (kernels.new_panel(operator.nodes, width) for _ in range(3))

    def run(self, fill: Callable[[np.ndarray], None], gains: Sequence[float]) -> Iterator[int]:
        """Have `fill` write X into a panel, then yield k = 0, 1, ... with `hop` and `total` at that depth.

        At k = 0 `total` is X itself, which is X_aug(0).
        """
        fill(self._total)
        yield 0
        self._start(gains[0])
        for depth, gain in enumerate(gains[1:], 1):
            self._step(gain)
            yield depth

    def total(self) -> np.ndarray:
        """The running total. The next step overwrites it."""
        return self._total

    def hop(self, places: np.ndarray) -> np.ndarray:
        """Some rows of the latest hop, which is held scaled by `before`."""
        return self._source.take(places, axis=0) / self.operator.before[places, None]

    def _start(self, gain: float) -> None:
        np.multiply(self._total, self.operator.before[:, None], out=self._source)
        self._total *= np.float32(gain)

    def _step(self, gain: float) -> None:
        damping = 1 - self.labels.beta if self.labels else 1
        hop_blocks(self.operator.blocks, self._source, self._target, self._total, gain, self.threads, damping)
        if self.labels:
            self._add_class_means(self.labels, gain)
        self._source, self._target = self._target, self._source

    def _add_class_means(self, labels: LabelTerm, gain: float) -> None:
        """The label term of S: each training node gets beta times the mean of its class."""
        places = self.operator.place_of[labels.rows]
        sizes = np.bincount(labels.classes)
        sums = kernels.group_sums(self.hop(places), np.arange(len(places)), labels.classes, len(sizes))
        means = (labels.beta * sums / np.maximum(sizes, 1)[:, None]).astype(np.float32)[labels.classes]
        self._target[places] += means * self.operator.before[places, None]
        self._total[places] += np.float32(gain) * means


def diffuse(engine: Engine, values: np.ndarray, gains: Sequence[float]) -> np.ndarray:
    """The sum of g_k S^k X for a matrix in memory, whose row r is store row r."""
    result = np.empty(values.shape, np.float32)
    places = engine.operator.place_of

    def fill(columns: np.ndarray, panel: np.ndarray) -> None:
        panel[places, : columns.shape[1]] = columns
        panel[:, columns.shape[1] :] = 0

    for first in range(0, values.shape[1], engine.width):
        columns = values[:, first : first + engine.width]
        for _ in engine.run(partial(fill, columns), gains):
            pass
        result[:, first : first + engine.width] = engine.total()[places, : columns.shape[1]]
    return result
