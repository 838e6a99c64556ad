"""Making a model that learnt on a log scale predict means.

The mean of logarithms is the logarithm of a typical value, which lies well below the mean where the tail is heavy. One
shift of the output, fitted on the validation nodes, makes the predictions add up to about what the targets do.
"""

import numpy as np
from scipy.optimize import minimize_scalar

from ..nodes.targets import TargetScale

SHIFT_PRIOR = 3.0  # a normal prior's deviation, in logarithms. It decides where a few wild targets drown the rest.
SHIFT_BOUNDS = (-5, 5)


def fit_shift(outputs: np.ndarray, truth: np.ndarray, target: TargetScale) -> float:
    """What to add to the outputs. Poisson's deviance, with sinh for exp, is least where the two totals are equal."""
    predicted = (target.unscaled(outputs) - target.origin) / target.unit
    actual = (truth.clip(target.lowest, target.highest) - target.origin) / target.unit
    logs = np.arcsinh(predicted)
    dispersion = np.square(actual - predicted).sum() / np.cosh(logs).sum()

    def loss(shift: float) -> float:
        deviance = np.cosh(logs + shift).sum() - shift * actual.sum()
        return deviance + dispersion * (shift / SHIFT_PRIOR) ** 2 / 2

    return float(minimize_scalar(loss, bounds=SHIFT_BOUNDS).x) / target.stretch
