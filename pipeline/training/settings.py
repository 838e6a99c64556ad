"""What is to be learnt from a store, and the settings that follow from it and the options."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ...storage.errors import InputError
from ...storage.labels import NO_SPLIT
from ...storage.store import FeatureStore
from ..models.metrics import Decider, default_metric
from ..options import Training
from .defaults import defaults_of

HARMFUL_DROP = 0.1
GRAPH_TERMS_OFF = "Diffusion lowers the validation probe here, so the graph terms are off. --alpha turns them on."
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
        # bf16 keeps under three digits, which is too few for a column that was not centred.
        self.may_have_offsets = store.manifest.config["scale"] in ("none", "l2")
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


def _idle_options(settings: Settings, task: Task) -> set[str]:
    """The options that can have no effect on this method, with these settings and this store."""
    method = settings.method
    has_unit_rows = any(block["scale"] == "l2" for block in task.store.manifest.transforms)
    is_idle = {
        ("teacher", "teacher_weight", "soft_weight", "temperature"): method != "distill",
        ("temperature",): task.multilabel,
        ("alpha", "beta", "information"): method not in TWO_VIEWS,
        ("beta",): settings.information != "decorrelation",
        ("renormalise",): method not in ("infomlp", "distill") or (settings.renormalise and not has_unit_rows),
        ("sets",): method == "mlp",
        ("dropout", "embedding"): not settings.hidden,
    }
    return {name for names, holds in is_idle.items() if holds for name in names}


def refuse_idle(flags: Training, runs: Sequence[Settings], task: Task) -> None:
    """Refuse a flag that changes none of these runs. A 0 asks for what is so anyway, and a config may hold more."""
    idle = set.intersection(*(_idle_options(settings, task) for settings in runs))
    methods = ", ".join(settings.method for settings in runs)
    flags.refuse({name for name in idle if getattr(flags, name)}, f"to {methods} with these settings and this store")


def resolve(options: Training, task: Task, workers: int = 1) -> Settings:
    store = task.store
    given = {name: value for name, value in options.as_dict().items() if value is not None}
    method = "mlp" if task.ignores_graph(options) else options.method
    unlabelled = int(np.count_nonzero(store.split_codes <= NO_SPLIT)) - len(task.train)
    defaults = defaults_of(method, len(task.train), unlabelled, store.manifest.features, store.setting)
    values = {**defaults, "label_set": None, **given}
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
