"""Each method's defaults. They depend on the store, and never on a dataset's name."""

from typing import Any

# Few labels need strong regularisation. Many need a long, lightly regularised fit.
FEW_LABELS = 2000
NARROW = 100  # fewer features than this are too few to drop any, or to tell each visible node from the others
_OFF = {
    "input_dropout": 0.0,
    "label_smoothing": 0.0,
    "alpha": 0.0,
    "beta": 0.0,
    "renormalise": False,
    "teacher_weight": 0.5,
    "soft_weight": 0.0,
    "temperature": 1.0,
}
_FEW = {**_OFF, "hidden": 512, "learning_rate": 1e-3, "weight_decay": 3e-5, "dropout": 0.6, "averaging": 0.95}
_MANY = {**_OFF, "hidden": 512, "learning_rate": 2.5e-3, "weight_decay": 1e-6, "dropout": 0.15, "averaging": 0.99}
_LINEAR = {**_OFF, "hidden": 0, "learning_rate": 0.1, "weight_decay": 5e-5, "dropout": 0.0, "averaging": 0.0}
_INFOMLP = (
    {**_FEW, "input_dropout": 0.15, "label_smoothing": 0.1, "alpha": 3e-3, "beta": 6e-6},
    {**_MANY, "input_dropout": 0.25, "alpha": 1.8e-3, "beta": 1e-5},
)
_MLP = (
    {**_FEW, "learning_rate": 5e-3, "weight_decay": 5e-4, "dropout": 0.3},
    {**_MANY, "weight_decay": 1e-5, "input_dropout": 0.25},
)
# For each method: with few labels, and with many.
_DEFAULTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "mlp": _MLP,
    "sign": _MLP,
    "infomlp": _INFOMLP,
    "zaug": _INFOMLP,
    "distill": (
        {
            **_FEW,
            "learning_rate": 6e-3,
            "weight_decay": 7e-4,
            "dropout": 0.7,
            "input_dropout": 0.6,
            "label_smoothing": 0.3,
            "averaging": 0.98,
            "alpha": 1.5e-3,
            "beta": 4e-5,
            "teacher_weight": 0.15,
            "soft_weight": 0.8,
            "temperature": 0.55,
        },
        {
            **_MANY,
            "learning_rate": 7e-3,
            "input_dropout": 0.3,
            "embedding": 128,
            "alpha": 2e-3,
            "beta": 2e-5,
            "teacher_weight": 0.3,
            "soft_weight": 0.4,
        },
    ),
    "sgc": (_LINEAR, {**_LINEAR, "learning_rate": 0.02, "weight_decay": 1e-6}),
    "gpca": ({**_LINEAR, "weight_decay": 5e-4}, _MLP[1]),
}
# Scored nodes take part in the InfoMLP terms here, so closer agreement and less dropout pay.
_TRANSDUCTIVE: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "distill": (
        {
            "learning_rate": 2e-3,
            "weight_decay": 3e-4,
            "dropout": 0.6,
            "input_dropout": 0.4,
            "averaging": 0.95,
            "alpha": 2.5e-3,
            "beta": 3e-5,
            "teacher_weight": 0.5,
            "soft_weight": 0.7,
            "temperature": 0.27,
        },
        {
            "hidden": 256,
            "learning_rate": 4.5e-3,
            "dropout": 0.0,
            "input_dropout": 0.07,
            "label_smoothing": 0.1,
            "alpha": 0.032,
            "beta": 4.5e-4,
            "renormalise": True,
            "teacher_weight": 1.2,
        },
    ),
}


def defaults_of(method: str, labels: int, unlabelled: int, features: int, setting: str) -> dict[str, Any]:
    many = labels >= FEW_LABELS
    values = dict(_DEFAULTS[method][many])
    if features < NARROW:
        values["input_dropout"] = 0.0
    elif setting == "transductive" and method in _TRANSDUCTIVE:
        values |= _TRANSDUCTIVE[method][many]
    # A network that learns mostly from its own answers drifts, and with few labels collapses onto some of the classes.
    values["teacher"] = "shared" if many and labels >= unlabelled else "separate"
    return values
