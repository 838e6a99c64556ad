"""`compare`: several methods over several seeds on one store."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
from scipy.special import stdtrit

from ...storage.errors import InputError
from ...storage.location import PathLike
from ...storage.store import FeatureStore
from ..keywords import CompareOptions
from ..models.model import Model
from ..models.scoring import hidden_rows
from ..options import Resources, Training, TrainingResources, refuse_unknown
from ..results import ComparisonResult, MethodScores
from ..runtime.progress import log
from ..training.config_files import training_options
from ..training.resolving import GRAPH_TERMS_OFF, ignores_graph, refuse_idle, resolve
from ..training.session import fit
from ..training.task import Task

DEFAULT_METHODS = ("mlp", "infomlp", "distill", "sgc", "sign")
LATENCY_RUNS = 200
CONFIDENCE = 0.95  # one-sided, that a method beats mlp


def _latency(model: Model, store: FeatureStore) -> float:
    """The median seconds to classify one node whose features are at hand."""
    first_row = np.arange(1)
    if model.architecture.diffuses:  # one node takes a pass over the whole graph
        started = time.perf_counter()
        list(hidden_rows(model, store, first_row))
        return time.perf_counter() - started
    inputs = [store.read(name, first_row).astype(np.float32) for name in model.sets]
    times = []
    for _ in range(LATENCY_RUNS):
        started = time.perf_counter()
        model.probabilities(model.hidden(inputs))
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def gain(scores: Sequence[float], others: Sequence[float]) -> tuple[float, float]:
    """The mean paired difference, and its standard error (0 for one pair)."""
    differences = np.subtract(scores, others)
    error = differences.std(ddof=1) / np.sqrt(len(differences)) if len(differences) > 1 else 0
    return float(differences.mean()), float(error)


def _against_mlp(name: str, methods: Mapping[str, MethodScores], seeds: int) -> str:
    """A win needs two standard errors, and more where few seeds make the error itself unsure."""
    mean, error = gain(methods[name]["scores"], methods["mlp"]["scores"])
    if seeds == 1:
        return f"{name} is {100 * mean:+.1f} points from mlp, and one seed cannot tell that from chance."
    figure = f"{100 * mean:+.1f} points, standard error {100 * error:.1f}"
    if mean > max(2, stdtrit(seeds - 1, CONFIDENCE)) * error:
        return f"{name} beats mlp ({figure})."
    return f"{name} does not beat mlp here ({figure})."


def _options_of_each(
    names: Sequence[str], configs: Sequence[PathLike], given: Mapping[str, object]
) -> dict[str, Training]:
    """A config applies to its own method. All share one label set, or their test nodes would differ."""
    shared = Training.take(given)
    tuned = {options.method: options for options in (training_options(file, given) for file in configs)}
    if unused := sorted(tuned.keys() - set(names)):
        raise InputError(f"A config is for {unused[0]}, which is not among the methods. Add it to --methods.")
    label_sets = {options.label_set for options in (shared, *tuned.values())} - {None}
    if len(label_sets) > 1:
        raise InputError("The configs name different label sets. Give --label-set to choose one.")
    label_set = next(iter(label_sets), None)
    return {name: replace(tuned.get(name, shared), method=name, label_set=label_set) for name in names}


def _summary(models: Sequence[Model], store: FeatureStore) -> MethodScores:
    results = [model.description["result"] for model in models]
    scores = [result["test"] for result in results if result["test"] is not None]
    if len(scores) < len(results):
        raise InputError(
            f"{results[0]['metric']} is undefined on the test nodes, which have one class. Give another --metric."
        )
    return {
        "mean": float(np.mean(scores)),
        "spread": float(np.std(scores, ddof=1)) if len(scores) > 1 else 0.0,
        "scores": scores,
        "training_seconds": float(np.mean([result["seconds"] for result in results])),
        "latency_seconds": _latency(models[0], store),
        "needs_graph": models[0].needs_graph,
    }


def compare(
    store: PathLike,
    *,
    methods: Sequence[str] = (),
    seeds: int = 3,
    configs: Sequence[PathLike] = (),
    **options: Unpack[CompareOptions],
) -> ComparisonResult:
    """Train each method with each seed and report its test scores. A file in `configs` applies to its own method."""
    refuse_unknown(options, Training, Resources)
    if seeds < 1 or "method" in options:
        raise InputError("compare takes --methods, and --seeds of at least 1.")
    resources = TrainingResources.take(options)
    resources.refuse(["ray", "overwrite"], "to compare")
    names = methods.replace(",", " ").split() if isinstance(methods, str) else methods
    asked = _options_of_each([name.lower() for name in names or DEFAULT_METHODS], configs, options)

    label_set = next(iter(asked.values())).label_set
    task = Task(FeatureStore(store, label_set), keeps_rows=True)
    if not len(task.store.labelled_rows("test")):
        raise InputError(f"{task.store.root} has no labelled test node to compare on.")
    planned = {name: resolve(given, task) for name, given in asked.items()}
    refuse_idle(Training.take(options), list(planned.values()), task)
    metrics = {settings.metric for settings in planned.values()}
    if len(metrics) != 1:
        raise InputError("The configs name different metrics. Give --metric to choose one.")

    table: dict[str, MethodScores] = {}
    for name, settings in planned.items():
        models = [fit(replace(settings, seed=settings.seed + seed), task, resources) for seed in range(seeds)]
        table[name] = _summary(models, task.store)
        log.info(f"{name}: {table[name]['mean']:.4f}")

    rivals = [name for name in table if "mlp" in table and name != "mlp" and not table[name]["needs_graph"]]
    sentences = [_against_mlp(name, table, seeds) for name in rivals]
    if any(ignores_graph(given, task) for given in asked.values()):
        sentences.append(GRAPH_TERMS_OFF)
    return {
        "setting": task.store.setting,
        "metric": metrics.pop(),
        "seeds": seeds,
        "baseline": models[0].description["result"]["baseline"],
        "methods": table,
        "verdict": " ".join(sentences),
    }
