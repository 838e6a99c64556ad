"""Dropout masks."""

import numpy as np
import torch
from torch import Tensor

STARTS = 1 << 20  # the places at which a mask may start: so many that two steps hardly ever share one
MASK_STREAM = 5  # keeps these random numbers apart from the others that the seed gives
LEVELS = 1 << 16  # a unit's fate is decided by 16 random bits, so one 64-bit word serves four


class Masks:
    """On a CPU, drawing a mask costs more than the layer that it follows.

    So one long row of zeros and ones is drawn once, and each mask is a stretch of it from a random start.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._draws: dict[tuple[float, torch.dtype], Tensor] = {}

    def _draw(self, length: int, rate: float, dtype: torch.dtype) -> Tensor:
        """A longer draw starts with the shorter one, so a resumed run gets the same masks."""
        words = np.random.SFC64([self.seed, MASK_STREAM]).random_raw(length // 4 + 1)
        return torch.from_numpy(words.view(np.uint16) >= rate * LEVELS).to(dtype)

    def like(self, values: Tensor, rate: float) -> Tensor:
        if values.is_cuda:
            return torch.empty_like(values).bernoulli_(1 - rate)
        key = (rate, values.dtype)
        count = values.numel()
        if key not in self._draws or len(self._draws[key]) < count + STARTS:
            spare = count // 8  # batches differ a little in size
            self._draws[key] = self._draw(count + spare + STARTS, rate, values.dtype)
        start = int(torch.randint(STARTS, ()))
        return self._draws[key][start : start + count].view(values.shape)
