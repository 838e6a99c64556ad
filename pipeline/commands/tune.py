"""`tune`: an Optuna search on the validation score. It never reads a test label."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from ...storage.errors import InputError
from ...storage.location import PathLike
from ...storage.manifest import FILE_NAME, Json
from ...storage.store import FeatureStore
from ..nodes.transforms import Transforms
from ..options import Resources, Training, TrainingResources, refuse_unknown
from ..runtime.placement import open_runner
from ..runtime.progress import log
from ..training.config_files import training_options
from ..training.settings import TWO_VIEWS, Settings, Task, refuse_idle, resolve
from .outputs import claimed, new_file

# A tuple is (lowest, highest, on a log scale); a list is a set of choices.
_LINEAR: Json = {
    "learning_rate": (1e-3, 0.3, True),
    "weight_decay": (1e-6, 0.1, True),
    "input_dropout": (0.0, 0.8, False),
}
_MLP: Json = {
    **_LINEAR,
    "learning_rate": (6e-4, 1.2e-2, True),
    "weight_decay": (2e-7, 3e-3, True),
    "dropout": (0.0, 0.8, False),
    "label_smoothing": [0.0, 0.1, 0.3],
    "averaging": [0.0, 0.95, 0.98, 0.99],
    "hidden": [256, 512, 1024],
}
_TWO_VIEWS: Json = {**_MLP, "alpha": (5e-4, 0.1, True), "beta": (1e-6, 3e-3, True)}
_INFOMLP: Json = {**_TWO_VIEWS, "renormalise": [False, True]}
_TEACHING: Json = {
    "teacher": ["separate", "shared"],
    "teacher_weight": (0.03, 2.0, True),
    "soft_weight": (0.05, 3.0, True),
    "temperature": (0.2, 1.2, True),
}
SPACES: dict[str, Json] = {
    "mlp": _MLP,
    "sign": _MLP,
    "infomlp": _INFOMLP,
    "zaug": _TWO_VIEWS,
    "distill": {**_INFOMLP, **_TEACHING},
    "sgc": _LINEAR,
    "gpca": _LINEAR,
}
DIVERGED = -0.001  # below every score, and near enough to them for the sampler
DRAWN_AT_FIRST = 3
TRIALS_FOR_A_FINALIST = 10
RUN_OFF_SEEDS = 2  # for each of a trial's
Scorer = Callable[[list[Training], range], list[float]]


_tasks: dict[str, Task] = {}


def _task(store: FeatureStore) -> Task:
    """Each process reads the store once for all its trials. A Ray worker outlives a job, and the store may change."""
    if (key := store.identity(list(store.sets))) not in _tasks:
        _tasks.clear()
        _tasks[key] = Task(store, keeps_rows=True)
    return _tasks[key]


def _trial(store: FeatureStore, settings: Settings, seeds: range, resources: TrainingResources) -> float:
    """The mean validation score."""
    from ..training.loop import Diverged
    from ..training.session import fit

    task = _task(store)
    try:
        runs = [fit(replace(settings, seed=seed), task, resources, score_test=False) for seed in seeds]
    except Diverged:
        return DIVERGED
    scores = [model.description["result"]["valid"] for model in runs]
    if None in scores:
        raise InputError(f"{settings.metric} is undefined on the validation nodes, which have one class. See --metric.")
    return float(np.mean(scores))


def _space(options: Training, task: Task) -> Json:
    """The method's space, less the options that the user fixed. Every set that `add` made can be the diffused view."""
    store, method = task.store, "mlp" if task.ignores_graph(options) else options.method
    space = {name: values for name, values in SPACES[method].items() if getattr(options, name) is None}
    if not Transforms.from_json(store.manifest.transforms).normalised:
        space.pop("renormalise", None)
    views = [name for name in store.sets if store.feature_table(name).details["kind"] in ("x_aug", "aug")]
    if method in TWO_VIEWS and not options.sets and len(views) > 1:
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


def _search(
    fixed: Training, start: Json, space: Json, trials: int, at_once: int, seeds: range, score: Scorer
) -> list[tuple[Training, float]]:
    """Each trial's options and score. The first trial is the defaults, which `start` stands for."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    first, generator = max(4, trials // 2), np.random.default_rng(fixed.seed)
    sampler = optuna.samplers.TPESampler(seed=fixed.seed, n_startup_trials=first)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial(start)
    for _ in range(first - 1):  # a draw of every setting at once is nearly always far worse than the defaults
        drawn = generator.permutation(list(space))[:DRAWN_AT_FIRST]
        study.enqueue_trial({name: value for name, value in start.items() if name not in drawn})
    results: list[tuple[Training, float]] = []
    while len(results) < trials:
        asked = [study.ask() for _ in range(min(at_once, trials - len(results)))]
        suggested = [replace(fixed, **_suggest(trial, space)) for trial in asked]
        tried = suggested if results else [fixed, *suggested[1:]]
        for trial, candidate, valid in zip(asked, tried, score(tried, seeds)):
            study.tell(trial, valid)
            results.append((candidate, valid))
        log.info(f"Trial {len(results)} of {trials}: the best validation score is {study.best_value:.4f}.")
    return results


def _run_off(results: list[tuple[Training, float]], seeds: range, score: Scorer) -> list[tuple[Training, float]]:
    """The defaults, then the best trials, scored on new seeds: the best of many noisy scores is mostly the luckiest."""
    best = sorted(results[1:], key=lambda result: -result[1])[: -(-len(results) // TRIALS_FOR_A_FINALIST)]
    finalists = [options for options, _ in (results[0], *best)]
    return list(zip(finalists, score(finalists, seeds)))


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
    flags = Training.take(dict(options))
    fixed, resources = training_options(config, options), Resources.take(options)
    refuse_unknown(options, Training, Resources)
    if min(trials, repeats) < 1:
        raise InputError("--trials and --repeats must be at least 1.")
    file = new_file(out, resources.overwrite, ".json", inputs=[config])
    task = Task(FeatureStore(store, fixed.label_set))
    if not len(task.valid):
        raise InputError(f"{task.store.root} has no labelled validation node to tune on.")
    defaults, space = resolve(fixed, task), _space(fixed, task)
    refuse_idle(flags, [defaults], task)
    opened = task.store.view(fixed.label_set)
    seeds = range(fixed.seed, fixed.seed + (1 + RUN_OFF_SEEDS) * repeats)
    with open_runner(resources) as runner:
        runner.check_visible([task.store.root / FILE_NAME])
        # One trial fills a machine, through torch's own threads or its GPU.
        each = TrainingResources(memory=resources.memory, device=resources.device)
        gpu = runner.has_gpu and resources.device != "cpu"

        def score(candidates: list[Training], seeds: range) -> list[float]:
            calls = [partial(_trial, opened, resolve(one, task), seeds, each) for one in candidates]
            return runner.map("Tuning", calls, 1, gpu)

        try:
            results = _search(fixed, _nearest(defaults, space), space, trials, runner.machines, seeds[:repeats], score)
            finalists = _run_off(results, seeds[repeats:], score)
        finally:
            _tasks.clear()
    best, valid = max(finalists, key=lambda finalist: finalist[1])
    if valid <= DIVERGED:
        raise InputError("The loss became infinite in every trial. Lower --learning-rate, or scale the features.")
    chosen = asdict(resolve(best, task))
    given = [name for name, value in fixed.as_dict().items() if value != getattr(Training(), name) and name != "seed"]
    saved = {name: chosen[name] for name in dict.fromkeys(["method", *SPACES[fixed.method], *space, *given])}
    with claimed(file, resources.overwrite):
        file.write((json.dumps(saved, indent=2) + "\n").encode(), durable=True)
    history = [
        {"valid": max(score, 0), **{name: getattr(resolve(tried, task), name) for name in space}}
        for tried, score in results
    ]
    return {
        "out": str(file),
        "metric": defaults.metric,
        "valid": valid,
        "default_valid": max(finalists[0][1], 0),
        "config": saved,
        "trials": history,
    }
