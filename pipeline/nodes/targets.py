"""The scale on which a network learns a number, and the way back to the user's units."""

from dataclasses import dataclass

import numpy as np

from .tails import log_scale

MOST_SHAPE_ROWS = 100_000  # whose quantiles decide on a log scale


@dataclass(frozen=True, kw_only=True)
class TargetScale:
    """An output z stands for `origin + unit * z`, or with a heavy tail for `origin + unit * sinh(shift + stretch * z)`.

    Either way the training targets have a mean of 0 and a deviation of 1, whatever their units.
    """

    origin: float
    unit: float
    lowest: float
    highest: float
    is_logarithmic: bool = False
    shift: float = 0.0
    stretch: float = 1.0

    @classmethod
    def fit(cls, values: np.ndarray) -> "TargetScale":
        """`values` are the training targets, in a shuffled order. They vary."""
        mean = float(values.mean())
        deviation = float(values.std())
        lowest = float(values.min())
        highest = float(values.max())
        found = log_scale(values[:MOST_SHAPE_ROWS], mean, deviation)
        if found is None:
            return cls(origin=mean, unit=deviation, lowest=lowest, highest=highest)
        origin, unit = found
        logs = np.arcsinh((values - origin) / unit)
        return cls(
            origin=origin,
            unit=unit,
            lowest=lowest,
            highest=highest,
            is_logarithmic=True,
            shift=float(logs.mean()),
            stretch=float(logs.std()),
        )

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """float32."""
        steps = (values - self.origin) / self.unit
        if self.is_logarithmic:
            steps = (np.arcsinh(steps) - self.shift) / self.stretch
        return steps.astype(np.float32)

    def unscaled(self, outputs: np.ndarray) -> np.ndarray:
        """float64. A log scale stays within the training targets' range, since it would blow up a stray output."""
        steps = outputs.astype(np.float64)
        if not self.is_logarithmic:
            return self.origin + self.unit * steps
        with np.errstate(over="ignore"):
            values = self.origin + self.unit * np.sinh(self.shift + self.stretch * steps)
        return values.clip(self.lowest, self.highest)
