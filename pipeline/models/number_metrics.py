"""Scores of predicted numbers against true ones. Each is None where it is undefined."""

import numpy as np

from ..results import NumberScores

OF_NUMBERS = ("r2", "rmse", "mae")
ERRORS = ("rmse", "mae")  # in the target's units, and better when lower


def number_score(metric: str, truth: np.ndarray, predicted: np.ndarray) -> float | None:
    if not len(truth):
        return None
    errors = predicted - truth
    if metric == "mae":
        return float(np.abs(errors).mean())
    mean_square = np.square(errors).mean()
    if metric == "rmse":
        return float(np.sqrt(mean_square))
    return float(1 - mean_square / truth.var()) if np.ptp(truth) else None


def _ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share the mean of their places."""
    _, groups, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - sizes / 2)[groups]


def rank_correlation(truth: np.ndarray, predicted: np.ndarray) -> float | None:
    """Spearman's. A few huge targets can decide the other scores, and not this one."""
    if not (len(truth) and np.ptp(truth) and np.ptp(predicted)):
        return None
    return float(np.corrcoef(_ranks(truth), _ranks(predicted))[0, 1])


def number_scores(truth: np.ndarray, predicted: np.ndarray) -> NumberScores:
    return {
        "r2": number_score("r2", truth, predicted),
        "rmse": number_score("rmse", truth, predicted),
        "mae": number_score("mae", truth, predicted),
        "rank_correlation": rank_correlation(truth, predicted),
    }
