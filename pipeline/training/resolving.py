"""From the options that a user gave to a run's settings: the method's defaults, and then the checks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ...storage.errors import InputError
from ...storage.store import FeatureStore
from ..models.metrics import check_metric, default_metric
from ..neighbours.names import suits_hybrid
from ..options import Training
from . import presets
from .method import Method
from .methods import find_method, method_names
from .settings import EDGE, Settings
from .task import Task

# By so much of the probe's score, diffusion surely helps or surely harms.
CLEAR_GAIN = 0.03
CLEAR_LOSS = 0.1
CLEAR_ERRORS = 3  # with few labels the probe is noisy, and a gain must also be this many of its standard errors
ASKING_FOR_GRAPH = frozenset({"alpha", "beta", "soft_weight", "sets"})
# A batch is a 32nd of the rows, but at least 1,024 where that leaves four batches, and within these bounds.
BATCH_BOUNDS = (256, 4096)
# Epochs and patience are set in steps, since an epoch may be one step or thousands, and kept within these bounds.
MAX_STEPS = 2500
EPOCH_BOUNDS = (20, 500)
PATIENCE_STEPS = 400
PATIENCE_BOUNDS = (4, 100)


# What the user chose of these holds for a method's further networks too.
SHARED_OPTIONS = (
    "epochs",
    "patience",
    "batch_size",
    "hidden",
    "label_set",
    "metric",
    "class_weights",
    "precision",
    "seed",
)


def method_name(options: Training, store: FeatureStore) -> str:
    return options.method or ("hybrid" if suits_hybrid(store) else "infomlp")


def _needs_rival(options: Training, method: Method, task: Task) -> bool:
    """A run whose length the user has fixed is made longer only where the edges plainly mislead."""
    asks_for_graph = any(getattr(options, name) for name in ASKING_FOR_GRAPH)
    clear_gain = max(CLEAR_GAIN, CLEAR_ERRORS * task.probe_error)
    is_in_doubt = task.diffusion_gain < (-CLEAR_LOSS if options.epochs else clear_gain)
    return method.may_ignore_graph and is_in_doubt and len(task.valid) > 0 and not asks_for_graph


def _embedding_width(options: Training, defaults: Training) -> int | None:
    """By default, Z is no wider than the hidden layer."""
    hidden = defaults.hidden if options.hidden is None else options.hidden
    if options.embedding or not hidden:
        return options.embedding
    return min(hidden, defaults.embedding or hidden)


def _with_defaults(options: Training, method: Method, recipe: Method, task: Task) -> Training:
    """The defaults are those of `recipe`, which is the method itself unless the run is its rival's."""
    defaults = presets.PLAIN | recipe.defaults(task)
    defaults["input_dropout"] = round(
        cast(float, defaults["input_dropout"]) * presets.dropout_share(task.store.manifest.features), 3
    )
    defaults["sets"] = method.default_sets(task.store)
    if task.target:
        defaults |= presets.NUMBERS
    else:
        defaults["metric"] = task.published_metric or default_metric(task.counts, task.multilabel)
    if width := _embedding_width(options, Training.take(defaults)):
        defaults["embedding"] = width
        if terms := recipe.graph_terms(task):
            defaults |= terms.for_width(width)
    return Training.take(defaults | options.changed())


def _with_schedule(options: Training, rows: int) -> Training:
    """`rows` are those of an epoch, on one worker."""
    quarter = math.ceil(rows / 4)
    suggested = min(quarter, max(1024, rows // 32))
    batch_size = options.batch_size or int(np.clip(suggested, *BATCH_BOUNDS))
    steps = math.ceil(rows / batch_size)
    return replace(
        options,
        batch_size=batch_size,
        epochs=options.epochs or int(np.clip(MAX_STEPS // steps, *EPOCH_BOUNDS)),
        patience=options.patience or int(np.clip(PATIENCE_STEPS // steps, *PATIENCE_BOUNDS)),
    )


def _check(settings: Settings, task: Task) -> None:
    check_metric(settings.metric, task.target is not None)
    tables = [task.store.feature_table(name) for name in settings.sets]
    if settings.label_set and any(table.details.get("beta") for table in tables):
        raise InputError(
            "That GPCA set was made with the store's own training labels, which would leak into another split."
        )
    if settings.refit and settings.architecture.diffuses:
        raise InputError(f"--refit does not apply to {settings.method}, which reads the training labels to predict.")
    if settings.ensemble > 1 and settings.architecture.norm_layers():
        raise InputError(
            "Normalised layers cannot be joined into one wider MLP. Leave out --ensemble or --normalisation."
        )
    find_method(settings.method).check(settings, task)


def _settings(options: Training, method: Method, task: Task, workers: int, recipe: Method | None = None) -> Settings:
    filled = _with_defaults(options, method, recipe or method, task)
    uses_unlabelled = method.uses_unlabelled(filled)
    epoch_rows = task.store.rows("visible") if uses_unlabelled else task.train
    filled = _with_schedule(filled, math.ceil(len(epoch_rows) / workers))
    values = filled.as_dict()
    values["embedding"] = filled.embedding or 0
    return Settings(
        **values,
        architecture=method.architecture(filled),
        training_sets=method.training_sets(filled),
        model_sets=method.model_sets(filled),
        uses_unlabelled=uses_unlabelled,
    )


def _companion(options: Training, name: str, method: Method, task: Task, workers: int) -> Settings:
    given = options.changed()
    values = {option: given.get(option) for option in ("method", *SHARED_OPTIONS)}
    values |= {option.removeprefix(EDGE): given.get(option) for option in method.own_options}
    return replace(_settings(Training.take(values), method, task, workers), companion=name)


def resolve(options: Training, task: Task, workers: int = 1) -> Settings:
    name = method_name(options, task.store)
    options = replace(options, method=name)
    method = find_method(name)
    settings = _settings(options, method, task, workers)
    _check(settings, task)
    of_companions: dict[str, Any] = {}
    companions = []
    for name in method.companion_names(task):
        companion = _companion(options, name, method.companions[name], task, workers)
        companions.append(companion)
        for option in method.companions[name].own_options:
            of_companions[option] = getattr(companion, option.removeprefix(EDGE))
    rival = None
    if settings.uses_unlabelled and _needs_rival(options, method, task):
        rival = replace(_settings(options, method, task, workers, recipe=find_method("mlp")), **of_companions)
    return replace(settings, rival=rival, companions=tuple(companions), **of_companions)


def _idle_options(settings: Settings, task: Task) -> set[str]:
    """The options that can have no effect on this run."""
    of_some_method = {option for name in method_names() for option in find_method(name).own_options}
    idle = of_some_method - find_method(settings.method).own_options
    idle |= task.idle_options
    if not settings.alpha:
        idle.add("information")
    if settings.information != "decorrelation":
        idle.add("beta")
    if settings.architecture.is_linear:
        idle |= {"dropout", "embedding", "layers", "normalisation"}
    if not settings.architecture.has_embedding:
        idle.add("embedding")
    if settings.architecture.layers < 2:
        idle.add("residual")
    return idle


def refuse_idle(flags: Training, runs: Sequence[Settings], task: Task) -> None:
    """Refuse a flag that changes none of these runs. A 0 asks for what is so anyway, and a config may hold more."""
    idle = set.intersection(*(_idle_options(settings, task) for settings in runs))
    methods = ", ".join(settings.method for settings in runs)
    flags.refuse({name for name in idle if getattr(flags, name)}, f"to {methods} with these settings and this store")
