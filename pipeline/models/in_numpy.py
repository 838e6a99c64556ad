"""A network's operations in NumPy, for prediction."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..nodes.transforms import side_by_side
from .architecture import NORM_EPSILON

Diffusion = Callable[[np.ndarray], np.ndarray]


class InNumpy:
    def __init__(self, weights: Mapping[str, np.ndarray], diffusion: Diffusion | None = None) -> None:
        self.weights = weights
        self.diffusion = diffusion

    def linear(self, layer: str, values: np.ndarray) -> np.ndarray:
        sums = values @ self.weights[f"{layer}.weight"]
        sums += self.weights[f"{layer}.bias"]
        return sums

    def side_by_side(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return side_by_side(parts)

    def normalise(self, layer: str, values: np.ndarray) -> np.ndarray:
        width = values.shape[1]
        values -= np.add.reduce(values, axis=1, keepdims=True) / width  # for one row, `mean` takes three times as long
        values /= np.sqrt(np.vecdot(values, values)[:, None] / width + NORM_EPSILON)
        values *= self.weights[f"{layer}.weight"]
        values += self.weights[f"{layer}.bias"]
        return values

    def activate(self, values: np.ndarray) -> np.ndarray:
        return values.clip(0, np.inf, out=values)  # four times as fast as `np.maximum` with a scalar

    def add(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first + second

    def diffuse(self, values: np.ndarray) -> np.ndarray:
        assert self.diffusion is not None
        return self.diffusion(values - values.mean(axis=0))
