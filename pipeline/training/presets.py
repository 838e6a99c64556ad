"""Starting points that the methods share, for their defaults and for `tune`. All were chosen on validation."""

import math
from dataclasses import dataclass

import numpy as np

from ..results import Setting

Defaults = dict[str, Setting]

# From here on, labels are enough for a model to do without strong guesses about the graph.
MANY_LABELS = 2000
# Few labels need strong regularisation, and many a long, lightly regularised fit. Defaults move between these counts.
LABEL_RANGE = (150, 5000)
# With fewer features than this, each matters too much to drop freely.
NARROW = 100
HIDDEN_BOUNDS = (256, 512)
WIDEST_EMBEDDING = 512
SHORT_BATCH_BOUNDS = (384, 4096)
SHORT_PATIENCE_STEPS = 200
SHORT_PATIENCE_BOUNDS = (3, 60)  # in epochs

PLAIN: Defaults = {
    "input_dropout": 0.0,
    "label_smoothing": 0.0,
    "alpha": 0.0,
    "beta": 0.0,
    "renormalise": False,
    "teacher_weight": 1.0,
    "soft_weight": 0.0,
    "temperature": 1.0,
}
NUMBERS: Defaults = {"metric": "r2", "label_smoothing": 0.0, "temperature": 1.0}
FEW: Defaults = {"hidden": 512, "learning_rate": 1e-3, "weight_decay": 3e-5, "dropout": 0.6, "averaging": 0.95}
MANY: Defaults = {"hidden": 512, "learning_rate": 2.5e-3, "weight_decay": 1e-6, "dropout": 0.15, "averaging": 0.99}
LINEAR: Defaults = {"hidden": 0, "learning_rate": 0.1, "weight_decay": 5e-5, "dropout": 0.0, "averaging": 0.0}
MLP_FEW: Defaults = {**FEW, "learning_rate": 5e-3, "weight_decay": 5e-4, "dropout": 0.3}
MLP_MANY: Defaults = {**MANY, "weight_decay": 1e-5, "input_dropout": 0.25}


def position(count: int, bounds: tuple[int, int]) -> float:
    """From 0 at the lower bound to 1 at the upper, on a logarithmic scale."""
    low, high = bounds
    return min(max(math.log(count / low) / math.log(high / low), 0), 1)


def between(low: Defaults, high: Defaults, place: float) -> Defaults:
    """Settings that share of the way from `low` to `high`: by equal ratios, unless one end is 0 or is left out."""
    moved: Defaults = {}
    for name in low | high:
        start = low.get(name, 0.0)
        stop = high.get(name, 0.0)
        assert isinstance(start, int | float) and isinstance(stop, int | float)
        value = start * (stop / start) ** place if start and stop else start + (stop - start) * place
        moved[name] = round(value) if isinstance(stop, int) else float(f"{value:.3g}")
    return moved


def by_labels(few: Defaults, many: Defaults, labels: int) -> Defaults:
    return between(few, many, position(labels, LABEL_RANGE))


def short_schedule(rows: int, patience_factor: int = 1) -> Defaults:
    """Small batches and little patience, for a network that learns quickly. `rows` are those of an epoch."""
    batch_size = int(np.clip(rows // 32, *SHORT_BATCH_BOUNDS))
    patience = patience_factor * SHORT_PATIENCE_STEPS / math.ceil(rows / batch_size)
    return {"batch_size": batch_size, "patience": int(np.clip(patience, *SHORT_PATIENCE_BOUNDS))}


def hidden_units(rows: int) -> int:
    return int(np.clip(rows // 200, *HIDDEN_BOUNDS))


def embedding_units(least: float, outputs: int) -> int:
    """Many classes need a wider Z to pass through."""
    return int(np.clip(2 * outputs, round(least), WIDEST_EMBEDDING))


def dropout_share(features: int) -> float:
    """How much of a default input dropout holds for so many features."""
    return min(features / NARROW, 1) ** 2


@dataclass(frozen=True)
class GraphTerms:
    """Their weights as means over Z's columns, which hold at any width. `alpha` and `beta` weigh sums."""

    agreement: float
    decorrelation: float

    def for_width(self, width: int) -> Defaults:
        return {"alpha": self.agreement / width, "beta": self.decorrelation / width**2}


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False


# For each setting, a range or a list of choices.
SearchSpace = dict[str, Range | list[Setting]]

LINEAR_SPACE: SearchSpace = {
    "learning_rate": Range(1e-3, 0.3, log=True),
    "weight_decay": Range(1e-6, 0.1, log=True),
    "input_dropout": Range(0.0, 0.8),
}
MLP_SPACE: SearchSpace = {
    **LINEAR_SPACE,
    "learning_rate": Range(6e-4, 1.2e-2, log=True),
    "weight_decay": Range(2e-7, 3e-3, log=True),
    "dropout": Range(0.0, 0.8),
    "label_smoothing": [0.0, 0.1, 0.3],
    "averaging": [0.0, 0.95, 0.98, 0.99],
    "hidden": [256, 512, 1024],
}
TWO_VIEW_SPACE: SearchSpace = {**MLP_SPACE, "alpha": Range(5e-4, 0.1, log=True), "beta": Range(1e-6, 3e-3, log=True)}
