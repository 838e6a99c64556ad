"""The engine on a GPU, through torch."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch.nn.functional import embedding_bag

from ...storage.errors import ResourceError
from ..graph.operator import Operator
from .engine import Engine
from .kernels import BLOCK, new_panel


class _Block:
    """Rows cut into bags of at most `BLOCK` neighbours, which balances the work and keeps a hub's sum exact."""

    def __init__(self, indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray | None, device: str) -> None:
        bags = np.maximum(1, -(-np.diff(indptr) // BLOCK))
        firsts = np.cumsum(bags) - bags
        owners = np.repeat(np.arange(len(bags)), bags)
        offsets = indptr[owners] - indptr[0] + BLOCK * (np.arange(len(owners)) - firsts[owners])
        self.indices, self.offsets = torch.tensor(indices, device=device), torch.tensor(offsets, device=device).int()
        self.weights = None if weights is None else torch.tensor(weights, device=device)
        self.bags = torch.tensor(bags, device=device) if len(owners) > len(bags) else None

    def gather(self, source: torch.Tensor) -> torch.Tensor:
        sums = embedding_bag(self.indices, source, self.offsets, mode="sum", per_sample_weights=self.weights)
        if self.bags is None:
            return sums
        return torch.segment_reduce(sums.double(), "sum", lengths=self.bags, unsafe=True).float()


class GpuEngine(Engine):
    def __init__(self, operator: Operator, width: int, device: str = "cuda") -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise ResourceError("--device cuda was given, but torch finds no GPU. Leave the option out.")
        self.operator, self.width, self.device = operator, width, device
        self._host = torch.from_numpy(new_panel(operator.nodes, width))
        if device == "cuda":
            self._host = self._host.pin_memory()
        self._blocks = [
            _Block(operator.indptr[a : b + 1], *entries, device) for a, b, *entries in operator.each_block()
        ]
        self._before, self._after = (torch.tensor(s, device=device)[:, None] for s in (operator.before, operator.after))

    def run(self, fill: Callable[[np.ndarray], None], gains: Sequence[float]) -> Iterator[int]:
        fill(self._host.numpy())
        self._hop = self._sum = self._host.to(self.device, copy=True)
        yield 0
        self._sum = self._hop * gains[0]
        for depth, gain in enumerate(gains[1:], 1):
            self._step(gain)
            yield depth

    def _step(self, gain: float) -> None:
        source = self._hop * self._before
        sums = [block.gather(source) for block in self._blocks]
        self._hop = (
            (sums[0] if len(sums) == 1 else torch.cat(sums)).add_(source, alpha=self.operator.loop).mul_(self._after)
        )
        self._sum.add_(self._hop, alpha=gain)

    def total(self) -> np.ndarray:
        return self._host.copy_(self._sum).numpy()

    def hop(self, places: np.ndarray) -> np.ndarray:
        return self._hop[torch.tensor(places, device=self.device)].cpu().numpy()
