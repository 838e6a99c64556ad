"""A peer's scores, by scikit-learn."""

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import f1_score, r2_score, roc_auc_score

BINS = 15
THRESHOLDS = np.arange(0.05, 0.95, 0.025)


def calibration_error(truth, chances):
    """Expected calibration error, as `train` takes it: of the likeliest class, or of two classes of the same one."""
    if chances.shape[1] == 2:
        claimed, came_true = chances[:, 1], truth == 1
    else:
        claimed, came_true = chances.max(axis=1), chances.argmax(axis=1) == truth
    bins = np.minimum(claimed * BINS, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, claimed - came_true)).sum() / len(truth))


def scores(metric, truth, answers):
    """`truth` and `answers` each hold "valid" and "test". Answers are numbers, or a probability for each class."""

    def of_both(score):
        return {split: float(score(truth[split], answers[split])) for split in ("valid", "test")}

    if metric == "r2":
        return of_both(r2_score) | {"rank_correlation": float(spearmanr(truth["test"], answers["test"]).statistic)}
    if metric == "micro-f1":
        threshold = max(THRESHOLDS, key=lambda at: f1_score(truth["valid"], answers["valid"] > at, average="micro"))
        return of_both(lambda labels, chances: f1_score(labels, chances > threshold, average="micro"))
    score = {
        "roc-auc": lambda labels, chances: roc_auc_score(labels, chances[:, 1]),
        "accuracy": lambda labels, chances: np.mean(chances.argmax(axis=1) == labels),
    }[metric]
    return of_both(score) | {"calibration_error": calibration_error(truth["test"], answers["test"])}
