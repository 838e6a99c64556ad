"""The engine on a GPU: torch tensors, and one kernel in Triton, which comes with torch's CUDA builds."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
import triton
import triton.language as tl

from ..graph.operator import Operator
from . import kernels
from .engine import Engine

BLOCK = int(kernels.BLOCK)
ROWS = 2  # for each program, one to a warp
NEIGHBOURS = 4  # loaded at once for each row


@triton.jit(do_not_specialize=["first", "last", "base"])
def _hop(  # type: ignore[no-untyped-def]
    first, last, base, indptr, indices, weights, loop, before, after, gain, source, target, total,
    WIDTH: tl.constexpr, ROWS: tl.constexpr, NEIGHBOURS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """As `kernels.hop`, with the same float32 blocks added in float64."""
    rows = first + tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    live, columns = rows < last, tl.arange(0, WIDTH)
    start = tl.load(indptr + rows, live, 0)
    count = (tl.load(indptr + rows + 1, live, 0) - start).to(tl.int32)
    own, longest = rows[:, None] * WIDTH + columns[None, :], tl.max(count)
    wide = (loop * tl.load(source + own, live[:, None], 0.0)).to(tl.float64)
    for block in range(0, longest, BLOCK * NEIGHBOURS):
        sums = tl.zeros((ROWS, NEIGHBOURS, WIDTH), tl.float32)
        for step in range(block, tl.minimum(block + BLOCK * NEIGHBOURS, longest), NEIGHBOURS):
            places = step + tl.arange(0, NEIGHBOURS)[None, :]
            present, entries = places < count[:, None], (start - base)[:, None] + places
            others = tl.load(indices + entries, present, 0).to(tl.int64)
            values = tl.load(source + others[:, :, None] * WIDTH + columns[None, None, :], present[:, :, None], 0.0)
            if weights is not None:
                values *= tl.load(weights + entries, present, 0.0)[:, :, None]
            sums += values
        wide += tl.sum(sums, 1).to(tl.float64)
    result = wide.to(tl.float32) * tl.load(after + rows, live, 0.0)[:, None]
    tl.store(target + own, result * tl.load(before + rows, live, 0.0)[:, None], live[:, None])
    if gain != 0:
        tl.store(total + own, tl.load(total + own, live[:, None], 0.0) + gain * result, live[:, None])


def _upload(array: np.ndarray | None) -> torch.Tensor | None:
    return None if array is None else torch.tensor(array, device="cuda")


class GpuEngine(Engine):
    """The graph and three panels stay on the device. A depth's total is copied back only when it is asked for."""

    def __init__(self, operator: Operator, width: int) -> None:
        self.operator, self.width = operator, width
        self._host = torch.empty((operator.nodes, width), pin_memory=True)
        self._panels = [torch.empty_like(self._host, device="cuda") for _ in range(3)]
        self._entries = [[_upload(array) for array in block.neighbours()] for block in operator.blocks]
        counts = np.concatenate([[0], *(np.diff(block.indptr) for block in operator.blocks)])
        self._starts = np.cumsum(counts, dtype=np.int64)
        after = np.concatenate([block.after for block in operator.blocks])
        self._indptr, self._before, self._after = (
            torch.tensor(array, device="cuda") for array in (self._starts, operator.before, after)
        )

    def run(self, fill: Callable[[np.ndarray], None], gains: Sequence[float]) -> Iterator[int]:
        def fill_device(_: np.ndarray) -> None:
            fill(self._host.numpy())
            self._panels[2].copy_(self._host)

        self._total = self._host.numpy()
        return super().run(fill_device, gains)

    def _start(self, gain: float) -> None:
        torch.mul(self._panels[2], self._before[:, None], out=self._panels[0])
        self._panels[2] *= gain

    def _step(self, gain: float, least_role: int) -> None:
        scales = (self.operator.blocks[0].loop, self._before, self._after, float(gain))
        for block, entries in zip(self.operator.blocks, self._entries):
            first, last = block.first, block.last
            arguments = (first, last, int(self._starts[first]), self._indptr, *entries, *scales, *self._panels)
            _hop[(triton.cdiv(last - first, ROWS),)](*arguments, self.width, ROWS, NEIGHBOURS, BLOCK, num_warps=ROWS)
        self._panels[:2] = self._panels[1::-1]

    def total(self) -> np.ndarray:
        return self._host.copy_(self._panels[2]).numpy()

    def hop(self, places: np.ndarray) -> np.ndarray:
        rows = torch.tensor(places, device="cuda")
        return (self._panels[0][rows] / self._before[rows, None]).cpu().numpy()
