"""Each method's defaults, and the settings that follow from a store. No default depends on a dataset's name."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ...storage.errors import InputError
from ...storage.store import FeatureStore
from ..models.metrics import Decider, default_metric
from ..options import Training

# Few labels need strong regularisation and slow steps. Many need a long, lightly regularised fit.
FEW_LABELS = 2000
_OFF = {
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
DEFAULTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "mlp": _MLP,
    "sign": _MLP,
    "infomlp": _INFOMLP,
    "zaug": _INFOMLP,
    "distill": (
        # With few labels, a network that learns from its own answers collapses onto some of the classes.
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
            "teacher": "shared",
            "teacher_weight": 0.3,
            "soft_weight": 0.4,
        },
    ),
    "sgc": (_LINEAR, {**_LINEAR, "learning_rate": 0.02, "weight_decay": 1e-6}),
    "gpca": ({**_LINEAR, "weight_decay": 5e-4}, _MLP[1]),
}
# Scored nodes take part in the InfoMLP terms here, so closer agreement and less dropout pay.
TRANSDUCTIVE: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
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
HARMFUL_DROP = 0.1
NARROW = 100  # fewer features than this have too little redundancy for input dropout
GRAPH_FREE = ("infomlp", "distill", "mlp")
TWO_VIEWS = ("infomlp", "distill", "zaug")
MAX_STEPS = 2500
PATIENCE_STEPS = 400


def _has_two_views(method: str, alpha: float, beta: float, soft_weight: float) -> bool:
    return method == "zaug" or (method in TWO_VIEWS and bool(alpha or beta or (method == "distill" and soft_weight)))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`Training` with every default filled in."""

    method: str
    epochs: int
    patience: int
    batch_size: int
    hidden: int
    embedding: int
    ensemble: int
    learning_rate: float
    weight_decay: float
    dropout: float
    input_dropout: float
    label_smoothing: float
    averaging: float
    alpha: float
    beta: float
    information: str
    renormalise: bool
    teacher: str
    teacher_weight: float
    soft_weight: float
    temperature: float
    sets: tuple[str, ...]
    label_set: str | None
    metric: str
    class_weights: str
    precision: str
    seed: int

    @property
    def two_views(self) -> bool:
        return _has_two_views(self.method, self.alpha, self.beta, self.soft_weight)

    @property
    def training_sets(self) -> list[str]:
        if self.method not in (*GRAPH_FREE, "zaug"):
            return list(self.sets)
        return ["x", *self.sets] if self.two_views else ["x"]

    @property
    def model_sets(self) -> list[str]:
        return ["x"] if self.method in GRAPH_FREE else list(self.sets)


class Task:
    """What is to be learnt. A model's classes are those that its training nodes have, so no test label shapes it."""

    def __init__(self, store: FeatureStore, keeps_rows: bool = False) -> None:
        self.keeps_rows = keeps_rows
        self.held: dict[Any, dict[Any, Any]] = {}
        self.store, self.multilabel = store, store.labels.multilabel
        self.train, self.valid = store.labelled_rows("train"), store.labelled_rows("valid")
        if not len(self.train):
            raise InputError(
                f"{store.root} has no labelled training node. Preprocess with labels, or see `infomlp add labels`."
            )
        counts = store.labels.counts(self.train)
        self.counts = counts[counts > 0]
        self.classes = [name for name, count in zip(store.classes, counts) if count]
        if len(self.classes) < (1 if self.multilabel else 2):
            raise InputError(
                f"The training nodes of {store.root} have only the classes {self.classes}. Label at least two."
            )
        binary = len(self.classes) == 2 and not self.multilabel
        self.decider = Decider(self.multilabel, int(self.counts[1] <= self.counts[0]) if binary else None)
        self.published: str | None = store.label_details["metric"]

    def ignores_graph(self, options: Training) -> bool:
        """Where diffusion makes the probe far worse, edges join unlike nodes, and the defaults are a plain MLP's."""
        probe = self.store.manifest.sweep["probe"]
        asked = options.alpha or options.beta or options.soft_weight or options.sets or options.label_set
        harmful = probe[0] is not None and probe[self.store.manifest.k] < probe[0] - HARMFUL_DROP
        return harmful and options.method in ("infomlp", "distill") and not asked

    def forget_all_but(self, sets: list[str]) -> None:
        for cache in self.held.values():
            for key in [key for key in cache if key[0] not in sets]:
                del cache[key]

    def fits_thresholds(self, metric: str) -> bool:
        """A benchmark's published accuracy or F1 is taken at 0.5."""
        return metric != self.published or metric == "roc-auc"


def _default_sets(method: str, store: FeatureStore) -> tuple[str, ...]:
    hops = sorted(
        (name for name in store.sets if store.feature_table(name).details["kind"] == "hop"), key=lambda n: int(n[4:])
    )
    by_method = {"mlp": [], "sgc": hops[-1:] or ["x_aug"], "sign": ["x", *(hops or ["x_aug"])], "gpca": ["gpca"]}
    return tuple(by_method.get(method, ["x_aug"]))


def _check(settings: Settings, store: FeatureStore) -> None:
    tables = [store.feature_table(name) for name in settings.sets]
    if settings.method in TWO_VIEWS:
        if [table.width for table in tables] != [store.manifest.features]:
            raise InputError(
                f"--method {settings.method} takes one diffused set as wide as x, not {', '.join(settings.sets)}."
            )
        if not settings.hidden:
            raise InputError(f"--method {settings.method} needs a hidden layer. Give --hidden 1 or more.")
    if settings.label_set and any(table.details.get("beta") for table in tables):
        raise InputError(
            "That GPCA set was made with the store's own training labels, which would leak into another split."
        )


def resolve(options: Training, task: Task, workers: int = 1) -> Settings:
    store = task.store
    given = {name: value for name, value in options.as_dict().items() if value is not None}
    method, many = "mlp" if task.ignores_graph(options) else options.method, len(task.train) >= FEW_LABELS
    values: dict[str, Any] = {**DEFAULTS[method][many], "label_set": None}
    if store.setting == "transductive" and method in TRANSDUCTIVE:
        values |= TRANSDUCTIVE[method][many]
    if store.manifest.features < NARROW:
        values["input_dropout"] = 0.0
    values |= given
    values.setdefault("embedding", values["hidden"])
    values["sets"] = options.sets or _default_sets(options.method, store)
    values.setdefault("metric", task.published or default_metric(task.counts, task.multilabel))
    two_views = _has_two_views(options.method, values["alpha"], values["beta"], values["soft_weight"])
    rows = -(-len(store.rows("visible") if two_views else task.train) // workers)
    values.setdefault("batch_size", int(np.clip(min(-(-rows // 4), max(1024, rows // 32)), 256, 4096)))
    steps = -(-rows // values["batch_size"])
    values.setdefault("epochs", int(np.clip(MAX_STEPS // steps, 20, 500)))
    values.setdefault("patience", int(np.clip(PATIENCE_STEPS // steps, 4, 100)))
    settings = Settings(**{declared.name: values[declared.name] for declared in fields(Settings)})
    _check(settings, store)
    return settings
