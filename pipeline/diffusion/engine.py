"""One panel of columns through its hops: H_0 = X, H_k = S H_(k-1), and the running total of g_k H_k.

S is the operator P, or for GPCA (1 - beta) P + beta Y (Y^T Y)^-1 Y^T, which is applied in factored form.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..graph.operator import Operator
from ..runtime.runner import in_parallel
from . import kernels

PIECE_VALUES = 1 << 22  # the least work that is worth handing to a thread
PIECES_PER_THREAD = 4
ROW_COST = 4  # finishing a row costs about as much as this many neighbours


@dataclass(frozen=True)
class LabelTerm:
    """The store rows of the training nodes, and their classes."""

    beta: float
    rows: np.ndarray
    classes: np.ndarray


class Engine:
    """Holds three panels, whatever K is. Row `operator.place_of[r]` of each is store row r."""

    def __init__(self, operator: Operator, width: int, threads: int, labels: LabelTerm | None = None) -> None:
        self.operator = operator
        self.width = width
        self.threads = threads
        self.labels = labels
        self._source, self._target, self._total = (kernels.new_panel(operator.nodes, width) for _ in range(3))
        self._pieces: dict[int, list[int]] = {}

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

    def _row_ranges(self, first: int, last: int) -> list[int]:
        """Ranges of about equal work, several for each thread so that a hub does not hold the rest up."""
        if first not in self._pieces:
            work = self.operator.indptr[first : last + 1] + ROW_COST * np.arange(last - first + 1)
            count = min(PIECES_PER_THREAD * self.threads, int(work[-1] - work[0]) * self.width // PIECE_VALUES + 1)
            cuts = first + np.searchsorted(work, np.linspace(work[0], work[-1], count + 1)[1:-1])
            self._pieces[first] = [first, *cuts.tolist(), last]
        return self._pieces[first]

    def _step(self, gain: float) -> None:
        for first, last, indices, weights in self.operator.each_block():
            hop_rows = partial(self._hop_rows, self.operator.indptr[first], indices, weights, gain)
            in_parallel(hop_rows, self._row_ranges(first, last), self.threads)
            del indices, weights, hop_rows  # a block that was read from disk goes before the next comes
        if self.labels:
            self._add_class_means(self.labels, gain)
        self._source, self._target = self._target, self._source

    def _hop_rows(
        self, base: int, indices: np.ndarray, weights: np.ndarray | None, gain: float, first: int, last: int
    ) -> None:
        operator = self.operator
        damping = 1 - self.labels.beta if self.labels else 1
        kernels.hop(
            first,
            last,
            base,
            operator.indptr,
            indices,
            weights,
            np.float32(operator.loop),
            operator.before,
            operator.after,
            np.float32(damping),
            np.float32(gain),
            self._source,
            self._target,
            self._total,
            kernels.lanes_of(self._total),
        )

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
