"""An Optuna search over a method's settings. It sees only the validation score."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import optuna

from ..models.metrics import merit
from ..options import Training
from ..results import Setting
from ..runtime.progress import log
from .method import TwoViews
from .methods import find_method
from .presets import Range, SearchSpace
from .resolving import ASKING_FOR_GRAPH
from .settings import Settings
from .task import Task

# A draw of every setting at once is nearly always far worse than the defaults, so the first trials draw this many.
DRAWN_AT_FIRST = 3
FEWEST_FIRST_TRIALS = 4
TRIALS_FOR_A_FINALIST = 10
# From some candidates and the seeds to run each on, to the `merit` of their mean validation scores.
Scorer = Callable[[list[Training], range], list[float]]


@dataclass(frozen=True)
class Trial:
    options: Training
    score: float


def search_space(fixed: Training, defaults: Settings, task: Task) -> SearchSpace:
    """The method's space, less the options that the user fixed. Every set that `add` made can be the diffused view."""
    store = task.store
    method = find_method(defaults.method)
    settled = fixed.changed().keys() | task.idle_options
    if defaults.rival:  # so that every trial may still do without the graph
        settled |= ASKING_FOR_GRAPH
    space = {name: values for name, values in method.search_space.items() if name not in settled}
    views: list[Setting] = [
        name for name in store.sets if store.feature_table(name).details["kind"] in ("x_aug", "aug")
    ]
    if isinstance(method, TwoViews) and not method.companions and "sets" not in settled and len(views) > 1:
        space["sets"] = views
    return space


def _nearest(settings: Settings, space: SearchSpace) -> dict[str, Setting]:
    """The point of the space that stands for these settings."""
    point = {}
    for name, values in space.items():
        value = settings.sets[0] if name == "sets" else getattr(settings, name)
        if isinstance(values, Range):
            point[name] = min(max(value, values.low), values.high)
        elif value in values:
            point[name] = value
    return point


def _suggest(trial: optuna.Trial, fixed: Training, space: SearchSpace) -> Training:
    drawn: dict[str, Setting] = {}
    for name, values in space.items():
        if isinstance(values, Range):
            exact = trial.suggest_float(name, values.low, values.high, log=values.log)
            drawn[name] = float(f"{exact:.3g}")  # so that the config file is easy to read
        else:
            drawn[name] = trial.suggest_categorical(name, [value for value in values if not isinstance(value, tuple)])
    return Training.take(fixed.as_dict() | drawn)


def _new_study(start: dict[str, Setting], space: SearchSpace, trials: int, seed: int) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    first_trials = max(FEWEST_FIRST_TRIALS, trials // 2)
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=first_trials)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.enqueue_trial(start)
    generator = np.random.default_rng(seed)
    for _ in range(first_trials - 1):
        drawn = generator.permutation(list(space))[:DRAWN_AT_FIRST]
        study.enqueue_trial({name: value for name, value in start.items() if name not in drawn})
    return study


def search(
    fixed: Training, defaults: Settings, space: SearchSpace, trials: int, at_once: int, seeds: range, score: Scorer
) -> list[Trial]:
    """The first trial is the defaults."""
    study = _new_study(_nearest(defaults, space), space, trials, fixed.seed)
    results: list[Trial] = []
    while len(results) < trials:
        asked = [study.ask() for _ in range(min(at_once, trials - len(results)))]
        candidates = [_suggest(trial, fixed, space) for trial in asked]
        if not results:
            candidates[0] = fixed  # the defaults exactly, which may lie outside the space
        for trial, candidate, valid in zip(asked, candidates, score(candidates, seeds)):
            study.tell(trial, valid)
            results.append(Trial(candidate, valid))
        best = merit(defaults.metric, study.best_value)
        log.info(f"Trial {len(results)} of {trials}: the best validation score is {best:.4f}.")
    return results


def run_off(results: list[Trial], seeds: range, score: Scorer) -> list[Trial]:
    """The defaults, then the best trials, scored on new seeds: the best of many noisy scores is mostly the luckiest."""
    defaults, *others = results
    count = -(-len(results) // TRIALS_FOR_A_FINALIST)
    best = sorted(others, key=lambda trial: -trial.score)[:count]
    finalists = [trial.options for trial in (defaults, *best)]
    return [Trial(options, valid) for options, valid in zip(finalists, score(finalists, seeds))]
