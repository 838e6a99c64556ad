"""`tune`: an Optuna search on the validation score. It never reads a test label."""

import json
from dataclasses import asdict, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ..storage.errors import InputError
from ..storage.location import Location, PathLike
from ..storage.manifest import FILE_NAME, Json
from ..storage.store import FeatureStore
from .options import Resources, Training, TrainingResources, refuse_unknown
from .outputs import new_file
from .progress import log
from .runner import open_runner
from .training.job import training_options
from .training.settings import TWO_VIEWS, Settings, Task, resolve

# A tuple is (lowest, highest, on a log scale); a list is a set of choices.
_LINEAR: Json = {
    "learning_rate": (1e-3, 0.3, True),
    "weight_decay": (1e-6, 0.1, True),
    "input_dropout": (0.0, 0.8, False),
}
_MLP: Json = {
    **_LINEAR,
    "learning_rate": (6e-4, 8e-3, True),
    "weight_decay": (2e-7, 2e-3, True),
    "dropout": (0.0, 0.8, False),
    "label_smoothing": [0.0, 0.1, 0.3],
    "averaging": [0.0, 0.95, 0.99],
    "hidden": [512, 1024],
}
_INFOMLP: Json = {**_MLP, "alpha": (2e-4, 2e-2, True), "beta": (1e-6, 1e-3, True)}
SPACES: dict[str, Json] = {
    "mlp": _MLP,
    "sign": _MLP,
    "infomlp": _INFOMLP,
    "zaug": _INFOMLP,
    "distill": {**_INFOMLP, "soft_weight": (0.1, 3.0, True), "temperature": (0.2, 1.2, True)},
    "sgc": _LINEAR,
    "gpca": _LINEAR,
}


@lru_cache(maxsize=1)
def _task(root: Location, label_set: str | None) -> Task:
    """Each process reads the store once for all its trials."""
    return Task(FeatureStore(root, label_set), keeps_rows=True)


def _trial(root: Location, settings: Settings, repeats: int, resources: TrainingResources) -> float | None:
    from .training.session import fit

    task = _task(root, settings.label_set)
    try:
        runs = [
            fit(replace(settings, seed=settings.seed + n), task, resources, score_test=False) for n in range(repeats)
        ]
    except InputError:  # the loss diverged
        return None
    return float(np.mean([model.description["result"]["valid"] for model in runs]))


def _space(options: Training, store: FeatureStore) -> Json:
    """The method's space, less the options that the user fixed. Every set that `add` made can be the diffused view."""
    space = {name: values for name, values in SPACES[options.method].items() if getattr(options, name) is None}
    views = [name for name in store.sets if store.feature_table(name).details["kind"] in ("x_aug", "aug")]
    if options.method in TWO_VIEWS and not options.sets and len(views) > 1:
        space["sets"] = views
    return space


def _nearest(settings: Settings, space: Json) -> Json:
    """The point of the space that stands for these settings."""
    point = {}
    for name, values in space.items():
        value = settings.sets[0] if name == "sets" else getattr(settings, name)
        if isinstance(values, tuple):
            point[name] = min(max(value, values[0]), values[1])
        elif value in values:
            point[name] = value
    return point


def _suggest(trial: Any, space: Json) -> Json:
    return {
        name: trial.suggest_categorical(name, values)
        if isinstance(values, list)
        else float(f"{trial.suggest_float(name, values[0], values[1], log=values[2]):.3g}")
        for name, values in space.items()
    }


def tune(
    store: PathLike,
    out: PathLike,
    *,
    trials: int = 30,
    repeats: int = 1,
    config: PathLike | None = None,
    **options: Any,
) -> Json:
    """Search a method's settings, and write the best for `train --config`. Options that are given stay fixed."""
    import optuna

    fixed, resources = training_options(config, options), Resources.take(options)
    refuse_unknown(options, Training, Resources)
    if min(trials, repeats) < 1:
        raise InputError("--trials and --repeats must be at least 1.")
    file, task = new_file(out, resources.overwrite, ".json"), Task(FeatureStore(store, fixed.label_set))
    if not len(task.valid):
        raise InputError(f"{task.store.root} has no labelled validation node to tune on.")
    defaults, space = resolve(fixed, task), _space(fixed, task.store)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=fixed.seed, n_startup_trials=max(4, trials // 5))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial(_nearest(defaults, space))
    results: list[Json] = []
    with open_runner(resources) as runner:
        runner.check_visible([task.store.root / FILE_NAME])
        # One trial fills a machine, through torch's own threads or its GPU.
        each = TrainingResources(memory=resources.memory, device=resources.device)
        gpu = runner.has_gpu and resources.device != "cpu"
        try:
            while len(results) < trials:
                asked = [study.ask() for _ in range(min(runner.machines, trials - len(results)))]
                suggested = [replace(fixed, **_suggest(trial, space)) for trial in asked]
                tried = suggested if results else [fixed, *suggested[1:]]  # the first trial is the defaults
                calls = [
                    partial(_trial, task.store.root, resolve(candidate, task), repeats, each) for candidate in tried
                ]
                for trial, candidate, score in zip(asked, tried, runner.map("Tuning", calls, 1, gpu)):
                    study.tell(trial, score if score is not None else 0.0)
                    results.append({"valid": score, "options": candidate})
                best = max(results, key=lambda result: result["valid"] or 0)
                log.info(f"Trial {len(results)} of {trials}: the best {defaults.metric} is {best['valid'] or 0:.4f}.")
        finally:
            _task.cache_clear()
    chosen = asdict(resolve(best["options"], task))
    given = [name for name, value in fixed.as_dict().items() if value != getattr(Training(), name) and name != "seed"]
    saved = {name: chosen[name] for name in dict.fromkeys(["method", *SPACES[fixed.method], *space, *given])}
    file.write((json.dumps(saved, indent=2) + "\n").encode(), durable=True)
    history = [
        {"valid": r["valid"], **{name: getattr(resolve(r["options"], task), name) for name in space}} for r in results
    ]
    return {
        "out": str(file),
        "metric": defaults.metric,
        "valid": best["valid"],
        "default_valid": results[0]["valid"],
        "config": saved,
        "trials": history,
    }
