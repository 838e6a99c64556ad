"""Making a model that learnt on a log scale predict means.

The mean of logarithms is the logarithm of a typical value, which lies well below the mean where the tail is heavy. One
shift of the output, fitted on the validation nodes, makes up for that.
"""

import numpy as np
from scipy.optimize import minimize_scalar

from ..nodes.targets import TargetScale

SHIFT_PRIOR = 3.0  # a normal prior's deviation, in logarithms. It decides where a few wild targets drown the rest.
SHIFT_BOUNDS = (-5, 5)


def _balancing_shift(logs: np.ndarray, actual: np.ndarray, weights: np.ndarray) -> float:
    """Poisson's deviance, with sinh for exp, is least where the weighted totals of predictions and targets agree."""
    dispersion = np.square(weights * (actual - np.sinh(logs))).sum() / (weights @ np.cosh(logs))

    def loss(shift: float) -> float:
        deviance = weights @ (np.cosh(logs + shift) - shift * actual)
        return deviance + dispersion * (shift / SHIFT_PRIOR) ** 2 / 2

    return float(minimize_scalar(loss, bounds=SHIFT_BOUNDS).x)


def fit_shift(outputs: np.ndarray, truth: np.ndarray, target: TargetScale) -> float:
    """What to add to the outputs: as much as both the totals and the nodes' own ratios call for.

    One giant that was missed decides the totals, and noise among the smallest targets decides the ratios.
    """
    logs = np.arcsinh((target.unscaled(outputs) - target.origin) / target.unit)
    actual = (truth.clip(target.lowest, target.highest) - target.origin) / target.unit
    by_totals = _balancing_shift(logs, actual, np.ones_like(logs))
    by_ratios = _balancing_shift(logs, actual, 1 / np.cosh(logs))
    return float(np.median([0, by_totals, by_ratios])) / target.stretch
