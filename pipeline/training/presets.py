"""Starting points that the methods share, for their defaults and for `tune`. All were chosen on validation."""

from dataclasses import dataclass

from ..results import Setting

Defaults = dict[str, Setting]

# Few labels need strong regularisation. Many need a long, lightly regularised fit.
MANY_LABELS = 2000
# Fewer features than this are too few to drop any, or to tell each visible node from the others.
NARROW = 100

PLAIN: Defaults = {
    "input_dropout": 0.0,
    "label_smoothing": 0.0,
    "alpha": 0.0,
    "beta": 0.0,
    "renormalise": False,
    "teacher": "separate",
    "teacher_weight": 0.5,
    "soft_weight": 0.0,
    "temperature": 1.0,
}
NUMBERS: Defaults = {"metric": "r2", "label_smoothing": 0.0, "temperature": 1.0}
FEW: Defaults = {"hidden": 512, "learning_rate": 1e-3, "weight_decay": 3e-5, "dropout": 0.6, "averaging": 0.95}
MANY: Defaults = {"hidden": 512, "learning_rate": 2.5e-3, "weight_decay": 1e-6, "dropout": 0.15, "averaging": 0.99}
LINEAR: Defaults = {"hidden": 0, "learning_rate": 0.1, "weight_decay": 5e-5, "dropout": 0.0, "averaging": 0.0}
MLP_FEW: Defaults = {**FEW, "learning_rate": 5e-3, "weight_decay": 5e-4, "dropout": 0.3}
MLP_MANY: Defaults = {**MANY, "weight_decay": 1e-5, "input_dropout": 0.25}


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
