"""`compare`: several methods over several seeds on one store."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...storage.errors import InputError
from ...storage.location import PathLike
from ...storage.manifest import Json
from ...storage.store import FeatureStore
from ..models.model import Model
from ..options import Training, TrainingResources, refuse_unknown
from ..runtime.progress import log
from ..training.config_files import training_options
from ..training.settings import GRAPH_TERMS_OFF, Task, refuse_idle, resolve

DEFAULT_METHODS = ("mlp", "infomlp", "distill", "sgc", "sign")


def _latency(model: Model, store: FeatureStore) -> float:
    """The median seconds to classify one node whose features are at hand."""
    row, times = [store.read(name, np.arange(1)).astype(np.float32) for name in model.sets], []
    for _ in range(200):
        started = time.perf_counter()
        model.probabilities(model.hidden(row))
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def gain(scores: Sequence[float], others: Sequence[float]) -> tuple[float, float]:
    """The mean paired difference, and its standard error (0 for one pair)."""
    differences = np.subtract(scores, others)
    error = differences.std(ddof=1) / np.sqrt(len(differences)) if len(differences) > 1 else 0
    return float(differences.mean()), float(error)


def _verdict(methods: dict[str, Json], seeds: int) -> str:
    """A win needs two standard errors, and more where few seeds make the error itself unsure."""
    from scipy.special import stdtrit

    sentences = []
    for name in (name for name in ("infomlp", "distill") if name in methods and "mlp" in methods):
        mean, error = gain(methods[name]["scores"], methods["mlp"]["scores"])
        if seeds == 1:
            sentences.append(f"{name} is {100 * mean:+.1f} points from mlp, and one seed cannot tell that from chance.")
            continue
        figure = f"{100 * mean:+.1f} points, standard error {100 * error:.1f}"
        wins = mean > max(2, stdtrit(seeds - 1, 0.95)) * error
        sentences.append(f"{name} beats mlp ({figure})." if wins else f"{name} does not beat mlp here ({figure}).")
    return " ".join(sentences)


def compare(
    store: PathLike, *, methods: Sequence[str] = (), seeds: int = 3, configs: Sequence[PathLike] = (), **options: Any
) -> Json:
    """Train each method with each seed and report its test scores. A file in `configs` applies to its own method."""
    from ..training.session import fit

    resources = TrainingResources.take({name: options.pop(name, None) for name in ("memory", "device")})
    if seeds < 1 or "method" in options:
        raise InputError("compare takes --methods, and --seeds of at least 1.")
    tuned: dict[str, Training] = {(given := training_options(file, dict(options))).method: given for file in configs}
    shared = Training.take(options)
    refuse_unknown(options, Training)
    label_sets = {given.label_set for given in tuned.values()} - {None}
    if len(label_sets) > 1:
        raise InputError("The configs name different label sets. Give --label-set to choose one.")
    shared = replace(shared, label_set=next(iter(label_sets), shared.label_set))
    task = Task(FeatureStore(store, shared.label_set), keeps_rows=True)
    if not len(task.store.labelled_rows("test")):
        raise InputError(f"{task.store.root} has no labelled test node to compare on.")
    names = (methods.replace(",", " ").split() if isinstance(methods, str) else methods) or DEFAULT_METHODS
    asked = {
        name: Training.take({**tuned.get(name, shared).as_dict(), "method": name, "label_set": shared.label_set})
        for name in names
    }
    for name in tuned.keys() - asked.keys():
        raise InputError(f"A config is for {name}, which is not among the methods. Add it to --methods.")
    planned = {name: resolve(given, task) for name, given in asked.items()}
    refuse_idle(shared, list(planned.values()), task)
    if len(metrics := {settings.metric for settings in planned.values()}) != 1:
        raise InputError("The configs name different metrics. Give --metric to choose one.")
    table: dict[str, Json] = {}
    for name, settings in planned.items():
        models = [fit(replace(settings, seed=settings.seed + seed), task, resources) for seed in range(seeds)]
        results = [model.description["result"] for model in models]
        if None in (scores := [result["test"] for result in results]):
            raise InputError(
                f"{settings.metric} is undefined on the test nodes, which have one class. Give another --metric."
            )
        table[name] = {
            "mean": float(np.mean(scores)),
            "spread": float(np.std(scores, ddof=1)) if seeds > 1 else 0.0,
            "scores": scores,
            "training_seconds": float(np.mean([result["seconds"] for result in results])),
            "latency_seconds": _latency(models[0], task.store),
            "needs_graph": models[0].sets != ["x"],
        }
        log.info(f"{name}: {table[name]['mean']:.4f}")
    summary = {
        "setting": task.store.setting,
        "metric": metrics.pop(),
        "seeds": seeds,
        "baseline": results[0]["baseline"],
    }
    notes = [GRAPH_TERMS_OFF] if any(map(task.ignores_graph, asked.values())) else []
    return {**summary, "methods": table, "verdict": " ".join([_verdict(table, seeds), *notes]).strip()}
