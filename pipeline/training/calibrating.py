"""Fitting a model's probabilities to its validation nodes, without changing any of its decisions.

Logits become `scale * logits + shifts`, which folds into the last layer. With three classes or more and one a node,
only the scale is fitted, since a shift would change the likeliest class. Where a threshold decides, it moves along.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, logit, logsumexp

from ..models.metrics import ClassMap, Decider, threshold_rows
from ..models.model import Model
from ..models.scoring import hidden_rows, sample_of
from .calibrating_numbers import fit_shift
from .task import Task

MOST_ROWS = 20_000  # more would not move so few numbers
# Normal priors around no change, as standard deviations. They decide where validation nodes are few.
LOG_SCALE_PRIOR = 1.0
SHARED_SHIFT_PRIOR = 3.0  # wide, since class weights move every logit by the logarithm of a weight
CLASS_SHIFT_PRIOR = 1.0
LOG_SCALE_BOUNDS = (-np.log(100), np.log(100))  # within them, float32 keeps the order of the logits


@dataclass(frozen=True)
class Calibration:
    scale: float
    shifts: np.ndarray  # one for each class

    def moved(self, decider: Decider) -> Decider:
        """The thresholds that decide on the new probabilities as the old ones did."""
        if not decider.has_thresholds:
            return decider
        shifts = self.shifts if decider.multilabel else self.shifts[decider.positive]
        thresholds = expit(self.scale * logit(np.array(decider.thresholds)) + shifts)
        return replace(decider, thresholds=tuple(thresholds.tolist()))


def _targets(came_true: np.ndarray) -> np.ndarray:
    """Laplace's rule: n claims that all came true show a chance of (n + 1) / (n + 2), and not of 1."""
    return (came_true * came_true.size + 1) / (came_true.size + 2)


def _log_loss(log_odds: np.ndarray, targets: np.ndarray) -> float:
    return float((np.logaddexp(0, log_odds) - targets * log_odds).sum())


def _fit_scale(logits: np.ndarray, truth: np.ndarray) -> float:
    """By the log loss of "the likeliest class is right", which is what `confidence` claims."""
    targets = _targets(logits.argmax(axis=1) == truth)
    ascending = np.sort(logits, axis=1)
    behind = ascending[:, :-1] - ascending[:, -1:]

    def loss(log_scale: float) -> float:
        log_odds = -logsumexp(np.exp(log_scale) * behind, axis=1)
        return _log_loss(log_odds, targets) + (log_scale / LOG_SCALE_PRIOR) ** 2 / 2

    return float(np.exp(minimize_scalar(loss, bounds=LOG_SCALE_BOUNDS).x))


def _fit_scale_and_shifts(log_odds: np.ndarray, truth: np.ndarray) -> Calibration:
    """Platt's scaling of each column. All share the scale and a part of the shift, which steadies a rare class."""
    columns = log_odds.shape[1]
    targets = _targets(truth)
    priors = np.array([LOG_SCALE_PRIOR, SHARED_SHIFT_PRIOR] + [CLASS_SHIFT_PRIOR] * columns)

    def unpack(values: np.ndarray) -> Calibration:
        return Calibration(float(np.exp(values[0])), values[1] + values[2:])

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        calibration = unpack(values)
        scaled = calibration.scale * log_odds
        fitted = scaled + calibration.shifts
        errors = expit(fitted) - targets
        gradient = np.concatenate([[(errors * scaled).sum(), errors.sum()], errors.sum(axis=0)])
        penalty = np.square(values / priors).sum() / 2
        return _log_loss(fitted, targets) + penalty, gradient + values / priors**2

    bounds = [LOG_SCALE_BOUNDS] + [(None, None)] * (1 + columns)
    return unpack(minimize(loss_and_gradient, np.zeros(len(priors)), jac=True, bounds=bounds).x)


def fit_calibration(logits: np.ndarray, truth: np.ndarray, decider: Decider) -> Calibration:
    """`truth` is as `ClassMap` gives it, so it may have classes that the logits lack."""
    logits = logits.astype(np.float64)
    classes = logits.shape[1]
    if decider.multilabel:
        return _fit_scale_and_shifts(logits, truth[:, :classes])
    if decider.positive is None:
        return Calibration(_fit_scale(logits, truth), np.zeros(classes))
    log_odds = logits[:, decider.positive] - logits[:, 1 - decider.positive]
    found = _fit_scale_and_shifts(log_odds[:, None], truth[:, None] == decider.positive)
    return Calibration(found.scale, np.where(np.arange(classes) == decider.positive, found.shifts, 0))


def calibrate(model: Model, task: Task) -> Calibration | None:
    """Change the model's last layer and thresholds, unless it is not to be calibrated or cannot be."""
    if not len(task.valid) or not model.description["options"]["calibrate"]:
        return None
    store = task.store
    target = model.target
    if target and (not target.is_logarithmic or model.description["options"]["metric"] == "mae"):
        return None  # it predicts means already; or medians, which is best for that metric
    rows = sample_of(task.valid, min(MOST_ROWS, threshold_rows(len(model.classes))))
    logits = np.concatenate([model.logits(hidden) for _, hidden in hidden_rows(model, store, rows)])
    truth = ClassMap(model.classes, store.classes).truth(store.labels, rows)
    if target:
        calibration = Calibration(1.0, np.array([fit_shift(logits[:, 0], truth, target)]))
    else:
        calibration = fit_calibration(logits, truth, model.decider)
    model.rescale_logits(calibration.scale, calibration.shifts)
    model.set_decider(calibration.moved(model.decider))
    model.description["result"]["calibrated_on"] = len(rows)
    return calibration
