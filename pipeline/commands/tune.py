"""`tune`: search a method's settings on the validation score. It never reads a test label."""

import json
import math
from dataclasses import replace
from functools import partial
from typing import Unpack

import numpy as np

from ...storage.errors import InputError
from ...storage.location import PathLike
from ...storage.manifest import FILE_NAME
from ...storage.store import FeatureStore
from ..keywords import TuneOptions
from ..models.metrics import merit
from ..options import Resources, Training, TrainingResources, refuse_unknown
from ..results import TuningResult
from ..runtime.placement import open_runner
from ..runtime.runner import Needs
from ..training.config_files import training_options
from ..training.footprint import footprint
from ..training.loop import Diverged
from ..training.methods import find_method
from ..training.resolving import refuse_idle, resolve
from ..training.search import Trial, run_off, search, search_space
from ..training.session import fit
from ..training.settings import Settings
from ..training.task import Task
from .outputs import claimed, new_file

DIVERGED = -math.inf
RUN_OFF_SEEDS = 2  # for each of a trial's
_tasks: dict[str, Task] = {}


def _task(store: FeatureStore) -> Task:
    """Each process reads the store once for all its trials. A Ray worker outlives a job, and the store may change."""
    key = store.identity(list(store.sets))
    if key not in _tasks:
        _tasks.clear()
        _tasks[key] = Task(store, keeps_rows=True)
    return _tasks[key]


def _trial(store: FeatureStore, settings: Settings, seeds: range, resources: TrainingResources) -> float:
    """The merit of the mean validation score."""
    scores = []
    for seed in seeds:
        try:
            model = fit(replace(settings, seed=seed), _task(store), resources, score_test=False)
        except Diverged:
            return DIVERGED
        score = model.description["result"]["valid"]
        if score is None:
            raise InputError(
                f"{settings.metric} is undefined on the validation nodes, which have one class. See --metric."
            )
        scores.append(score)
    return merit(settings.metric, float(np.mean(scores)))


def _score(trial: Trial, metric: str) -> float | None:
    return None if trial.score == DIVERGED else merit(metric, trial.score)


def tune(
    store: PathLike,
    out: PathLike,
    *,
    trials: int = 30,
    repeats: int = 1,
    config: PathLike | None = None,
    **options: Unpack[TuneOptions],
) -> TuningResult:
    """Search a method's settings, and write the best for `train --config`. Options that are given stay fixed."""
    refuse_unknown(options, Training, Resources)
    fixed = training_options(config, options)
    resources = Resources.take(options)
    fixed.refuse(["refit"], "to tune, which saves no model")
    if min(trials, repeats) < 1:
        raise InputError("--trials and --repeats must be at least 1.")
    file = new_file(out, resources.overwrite, ".json", inputs=[config])
    task = Task(FeatureStore(store, fixed.label_set))
    if not len(task.valid):
        raise InputError(f"{task.store.root} has no labelled validation node to tune on.")
    defaults = resolve(fixed, task)
    refuse_idle(Training.take(options), [defaults], task)

    space = search_space(fixed, defaults, task)
    opened = task.store.view(fixed.label_set)
    seeds = range(fixed.seed, fixed.seed + (1 + RUN_OFF_SEEDS) * repeats)
    with open_runner(resources, prefers_gpu=find_method(defaults.method).is_portable) as runner:
        runner.check_visible([task.store.root / FILE_NAME])
        for_a_trial = TrainingResources(memory=str(runner.memory), device=resources.device)
        # One trial fills a machine, through torch's own threads or its GPU.
        needs = Needs(cores=runner.cores, memory=footprint(defaults, task), slots=1, gpu=runner.has_gpu)

        def score(candidates: list[Training], seeds: range) -> list[float]:
            calls = [partial(_trial, opened, resolve(one, task), seeds, for_a_trial) for one in candidates]
            return runner.map("Tuning", calls, needs)

        try:
            results = search(fixed, defaults, space, trials, runner.machines, seeds[:repeats], score)
            finalists = run_off(results, seeds[repeats:], score)
        finally:
            _tasks.clear()

    best = max(finalists, key=lambda finalist: finalist.score)
    if best.score <= DIVERGED:
        raise InputError("The loss became infinite in every trial. Lower --learning-rate, or scale the features.")
    chosen = resolve(best.options, task)
    given = [name for name in fixed.changed() if name != "seed"]
    names = ["method", *find_method(chosen.method).search_space, *space, *given]
    if chosen.rival and not chosen.companions:  # written out, this network's defaults would be forced on the other
        names = ["method", *(name for name in best.options.changed() if name != "seed")]
    saved = {name: getattr(chosen, name) for name in names if name not in task.idle_options}
    with claimed(file, resources.overwrite):
        file.write((json.dumps(saved, indent=2) + "\n").encode(), durable=True)

    history = []
    for trial in results:
        settings = resolve(trial.options, task)
        history.append({"valid": _score(trial, defaults.metric), **{name: getattr(settings, name) for name in space}})
    return {
        "out": str(file),
        "metric": defaults.metric,
        "valid": merit(defaults.metric, best.score),
        "default_valid": _score(finalists[0], defaults.metric),
        "config": saved,
        "trials": history,
    }
