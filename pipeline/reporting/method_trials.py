"""Training several methods over several seeds on one store, and ranking them on validation."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from ...storage.errors import InputError
from ...storage.location import PathLike
from ...storage.store import FeatureStore
from ..models.metrics import merit
from ..models.model import Model
from ..models.number_metrics import OF_NUMBERS
from ..models.scoring import hidden_rows
from ..neighbours.names import suits_hybrid
from ..options import Training, TrainingResources
from ..results import VOTE, ComparisonResult, MethodScores, VoteScores
from ..runtime.progress import log
from ..training.config_files import training_options
from ..training.resolving import method_name, refuse_idle, resolve
from ..training.session import fit
from ..training.task import Task
from ..training.vote import can_vote, vote_scores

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
    inputs = [model.readable(store).read(name, first_row).astype(np.float32) for name in model.sets]
    times = []
    for _ in range(LATENCY_RUNS):
        started = time.perf_counter()
        model.answers(model.hidden(inputs))
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def gain(scores: Sequence[float], others: Sequence[float]) -> tuple[float, float]:
    """The mean paired difference, and its standard error (0 for one pair)."""
    differences = np.subtract(scores, others)
    error = differences.std(ddof=1) / np.sqrt(len(differences)) if len(differences) > 1 else 0
    return float(differences.mean()), float(error)


def _against_mlp(name: str, methods: Mapping[str, MethodScores], seeds: int, metric: str) -> str:
    """A win needs two standard errors, and more where few seeds make the error itself unsure."""
    mean, error = gain(methods[name]["valid_scores"], methods["mlp"]["valid_scores"])
    if metric in OF_NUMBERS:
        gap, doubt = f"{mean:+.4g} in {metric}", f"{error:.4g}"
    else:
        gap, doubt = f"{100 * mean:+.1f} points", f"{100 * error:.1f}"
    if seeds == 1:
        return f"{name} is {gap} from mlp on validation, and one seed cannot tell that from chance."
    figure = f"{gap} on validation, standard error {doubt}"
    if merit(metric, mean) > max(2, stdtrit(seeds - 1, CONFIDENCE)) * error:
        return f"{name} beats mlp ({figure})."
    return f"{name} does not beat mlp here ({figure})."


def _ranking(methods: Mapping[str, MethodScores], vote: VoteScores | None, metric: str) -> list[str]:
    """Choosing on the test nodes would flatter the winner's test score. Of equals, one that needs no graph is first."""
    entries: dict[str, MethodScores | VoteScores] = {**methods}
    if vote:
        entries[VOTE] = vote
    scored = [name for name, row in entries.items() if row["valid"] is not None]
    return sorted(scored, key=lambda name: (-merit(metric, entries[name]["valid"]), entries[name]["needs_graph"]))


def _verdict(ranking: Sequence[str], methods: Mapping[str, MethodScores], seeds: int, metric: str) -> list[str]:
    if not ranking:
        return ["There is no validation score, so the methods are not ranked."]
    graph_free = [name for name in ranking if name != VOTE and not methods[name]["needs_graph"]]
    best = "A vote of labelled neighbours" if ranking[0] == VOTE else ranking[0]
    sentences = [f"{best} is best on validation."]
    if graph_free and graph_free[0] != ranking[0]:
        sentences.append(f"It needs a node's edges; without them, {graph_free[0]} is best.")
    if "mlp" in methods:
        sentences += [_against_mlp(name, methods, seeds, metric) for name in graph_free if name != "mlp"]
    return sentences


def _options_of_each(
    names: Sequence[str], configs: Sequence[PathLike], given: Mapping[str, object], store: FeatureStore
) -> dict[str, Training]:
    """A config applies to its own method. All share one label set, or their test nodes would differ."""
    shared = Training.take(given)
    tuned = {method_name(options, store): options for options in (training_options(file, given) for file in configs)}
    if unused := sorted(tuned.keys() - set(names)):
        raise InputError(f"A config is for {unused[0]}, which is not among the methods. Add it to --methods.")
    label_sets = {options.label_set for options in (shared, *tuned.values())} - {None}
    if len(label_sets) > 1:
        raise InputError("The configs name different label sets. Give --label-set to choose one.")
    label_set = next(iter(label_sets), None)
    return {name: replace(tuned.get(name, shared), method=name, label_set=label_set, refit=False) for name in names}


def _summary(models: Sequence[Model], store: FeatureStore) -> MethodScores:
    results = [model.description["result"] for model in models]
    scores = [result["test"] for result in results if result["test"] is not None]
    if len(scores) < len(results):
        raise InputError(
            f"{results[0]['metric']} is undefined on the test nodes, whose labels are all alike. Give another --metric."
        )
    answering = models[0].on_store(store)
    valid_scores = [result["valid"] for result in results if result["valid"] is not None]
    return {
        "mean": float(np.mean(scores)),
        "spread": float(np.std(scores, ddof=1)) if len(scores) > 1 else 0.0,
        "scores": scores,
        "valid": float(np.mean(valid_scores)) if valid_scores else None,
        "valid_scores": valid_scores,
        "training_seconds": float(np.mean([result["seconds"] for result in results])),
        "latency_seconds": _latency(answering, store),
        "needs_graph": answering.needs_graph,
    }


def compare_methods(
    opened: FeatureStore, methods: Sequence[str], seeds: int, configs: Sequence[PathLike], options: Mapping[str, object]
) -> ComparisonResult:
    if seeds < 1 or "method" in options:
        raise InputError("compare takes --methods, and --seeds of at least 1.")
    resources = TrainingResources.take(options)
    resources.refuse(["ray", "overwrite"], "to compare")
    Training.take(options).refuse(["refit"], "to compare, which saves no model")
    names = methods.replace(",", " ").split() if isinstance(methods, str) else methods
    names = names or [*DEFAULT_METHODS, *["hybrid"] * suits_hybrid(opened)]
    asked = _options_of_each([name.lower() for name in names], configs, options, opened)

    label_set = next(iter(asked.values())).label_set
    task = Task(opened.view(label_set), keeps_rows=True, compares_methods=True)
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
        log.info(f"{name}: test {table[name]['mean']:.4f}")

    metric = metrics.pop()
    vote = vote_scores(task, metric) if can_vote(task) else None
    ranking = _ranking(table, vote, metric)
    sentences = _verdict(ranking, table, seeds, metric)
    return {
        "setting": task.store.setting,
        "metric": metric,
        "seeds": seeds,
        "baseline": models[0].description["result"]["baseline"],
        "methods": table,
        "vote": vote,
        "ranking": ranking,
        "verdict": " ".join(sentences),
    }
