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


@dataclass(frozen=True)
class Step:
    """One hop's part in the total, and the rows that it is made for: those of `roles` from `least_role` up."""

    gain: float
    roles: np.ndarray
    least_role: int = kernels.WANTED
    damping: float = 1


def roles_of(operator: Operator, wanted: range, linked: int) -> np.ndarray:
    """Where only the `wanted` store rows are read in the end, and only the first `linked` can have edges."""
    roles = np.full(operator.nodes, kernels.IDLE, np.int8)
    roles[operator.place_of[:linked]] = kernels.RELAY
    for block in operator.blocks:
        own = roles[block.first : block.last]
        if not block.loop:
            own[(np.diff(block.indptr) == 0) & (own == kernels.RELAY)] = kernels.SILENT
    roles[operator.place_of[wanted.start : wanted.stop]] = kernels.WANTED
    return roles


def hop_blocks(
    blocks: Sequence[RowBlock], source: np.ndarray, target: np.ndarray, total: np.ndarray, step: Step, threads: int
) -> None:
    """One hop for the rows of adjacent blocks. `source` has all the rows, and the other arrays just those."""
    for block in blocks:
        rows = slice(block.first - blocks[0].first, block.last - blocks[0].first)
        _hop_block(block, source, target[rows], total[rows], step.roles[rows], step, threads)


def _hop_block(
    block: RowBlock,
    source: np.ndarray,
    target: np.ndarray,
    total: np.ndarray,
    roles: np.ndarray,
    step: Step,
    threads: int,
) -> None:
    indices, weights = block.neighbours()
    scales = (np.float32(block.loop), block.before, block.after, np.float32(step.damping), np.float32(step.gain))
    panels = (block.first, source, target, total, kernels.lanes_of(source))

    def hop_rows(first: int, last: int) -> None:
        kernels.hop(first, last, block.indptr, indices, weights, *scales, roles, step.least_role, *panels)

    # Several pieces for each thread, so that a hub does not hold the rest up.
    values = (len(indices) + ROW_COST * len(total)) * source.shape[1]
    pieces = min(PIECES_PER_THREAD * threads, values // PIECE_VALUES + 1)
    in_parallel(hop_rows, even_bounds(block.indptr, pieces) if pieces > 1 else [0, len(total)], threads)


class Engine:
    """Holds three panels, whatever K is. Row `operator.place_of[r]` of each is store row r.

    With `roles`, only the wanted rows of a hop or a total may be read.
    """

    def __init__(
        self,
        operator: Operator,
        width: int,
        threads: int,
        labels: LabelTerm | None = None,
        roles: np.ndarray | None = None,
    ) -> None:
        self.operator = operator
        self.width = width
        self.threads = threads
        self.labels = labels
        self._roles = kernels.every_row(operator.nodes) if roles is None or labels else roles
        self._loops = operator.loops_alone()
        self._source, self._target, self._total = (kernels.new_panel(operator.nodes, width) for _ in range(3))

    def run(self, fill: Callable[[np.ndarray], None], gains: Sequence[float]) -> Iterator[int]:
        """Have `fill` write X into a panel, then yield k = 0, 1, ... with `hop` and `total` at that depth.

        At k = 0 `total` is X itself, which is X_aug(0).
        """
        fill(self._total)
        yield 0
        if len(gains) > 1:
            self._start(gains[0])
        for depth, gain in enumerate(gains[1:], 1):
            # Two hops leave a silent row's zeros in both of the panels that take turns.
            least_role = kernels.SILENT if depth <= 2 else kernels.RELAY
            self._step(gain, least_role if depth < len(gains) - 1 else kernels.WANTED)
            yield depth

    def total(self) -> np.ndarray:
        """The running total. The next step overwrites it."""
        return self._total

    def hop(self, places: np.ndarray) -> np.ndarray:
        """Some rows of the latest hop, which is held scaled by `before`."""
        return kernels.scaled_rows(self._source, places, 1 / self.operator.before[places])

    def _start(self, gain: float) -> None:
        """From X in the total, make the source, which is X scaled by `before`, and then the total, gain times X."""
        # A hop over loops alone gives X, and adds a multiple of it to the total. Adding -X clears it in the same pass.
        added = -1 if gain == 0 else 0
        step = Step(added, self._roles, kernels.SILENT)
        hop_blocks([self._loops], self._total, self._source, self._total, step, self.threads)
        if gain not in (0, 1):
            self._total *= np.float32(gain)

    def _step(self, gain: float, least_role: int) -> None:
        step = Step(gain, self._roles, least_role, damping=1 - self.labels.beta if self.labels else 1)
        hop_blocks(self.operator.blocks, self._source, self._target, self._total, step, self.threads)
        if self.labels:
            self._add_class_means(self.labels, gain)
        self._source, self._target = self._target, self._source

    def _add_class_means(self, labels: LabelTerm, gain: float) -> None:
        """The label term of S: each training node gets beta times the mean of its class."""
        places = self.operator.place_of[labels.rows]
        classes = kernels.Groups(np.arange(len(places)), labels.classes)
        sums = classes.sums(self.hop(places))
        means = (labels.beta * sums / np.maximum(classes.sizes, 1)[:, None]).astype(np.float32)[labels.classes]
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
