"""Finding a heavy tail in a feature or a target, and the log scale that tames it."""

import numpy as np

# Root-mean-square distance from the median, over the median distance: 1.5 for a normal column, 2.1 for an exponential.
HEAVY_TAIL = 3


def log_scale(sample: np.ndarray, mean: float, deviation: float) -> tuple[float, float] | None:
    """For a heavy-tailed column, the origin and unit of asinh((x - origin) / unit): a logarithm that takes any sign."""
    median = np.quantile(sample, 0.5, method="lower")
    distances = np.abs(sample[sample != median] - median)
    if not len(distances):
        return None
    spread = np.median(distances)
    root_mean_square = np.hypot(deviation, mean - median) * np.sqrt(len(sample) / len(distances))
    if root_mean_square <= HEAVY_TAIL * spread:
        return None
    lowest = sample.min()
    if median - lowest > HEAVY_TAIL * spread:  # the tail is on the left, or on both sides
        return float(median), float(spread)
    # With this unit, nine values in ten are where asinh is like a logarithm.
    return float(lowest), float(np.quantile(sample[sample > lowest] - lowest, 0.1))
