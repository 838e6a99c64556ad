"""Saved models side by side, on the labelled nodes of a store that none of them has learnt from."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from ...storage.errors import InputError
from ...storage.labels import SPLIT_NAMES
from ...storage.location import Location, PathLike
from ...storage.store import FeatureStore
from ..models.hybrid import Hybrid
from ..models.loading import load_model
from ..models.metrics import RANKING, ClassMap, Decider, Outcome, check_metric, merit
from ..models.model import Model
from ..models.number_metrics import OF_NUMBERS
from ..models.paired import paired_error, scores_without_each
from ..models.scoring import store_outcomes
from ..models.unseen import check_labels, for_scoring, seen_rows
from ..results import ClassName, Difference, ModelComparison, ModelScore
from .paired_verdict import FEWEST_NODES, paired_verdict

CHANCE = 0.05  # that any model is called better or worse than the first, where all are equal


def load_models(paths: PathLike | Sequence[PathLike]) -> dict[str, Model]:
    """Each under its file's name, or its whole path where two share a name."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    names = [Location.of(path).name for path in listed]
    return {name if names.count(name) == 1 else str(path): load_model(path) for name, path in zip(names, listed)}


@contextmanager
def _about(name: str) -> Iterator[None]:
    """Among several, an error has to say which model it means."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error


def _agree(first: FeatureStore, second: FeatureStore) -> bool:
    """Whether two label sets give the same label to each node that both know."""
    ours, theirs = first.labels, second.labels
    if (ours.is_numeric, ours.multilabel) != (theirs.is_numeric, theirs.multilabel):
        return False
    rows = np.flatnonzero(ours.known & theirs.known)
    names = ClassMap(first.classes, second.classes).names
    return np.array_equal(
        ClassMap(names, first.classes).truth(ours, rows), ClassMap(names, second.classes).truth(theirs, rows)
    )


def with_labels_of(models: Mapping[str, Model], store: FeatureStore) -> FeatureStore:
    """The store with the first model's label set. The others' may differ from it in their split alone."""
    views = {}
    for name, model in models.items():
        with _about(name):
            views[name] = store.view(model.description["options"]["label_set"])
    (first, labelled), *others = views.items()
    for name, view in others:
        if view.label_set != labelled.label_set and not _agree(labelled, view):
            raise InputError(
                f"{first} and {name} were trained on different labels, {labelled.label_set} and {view.label_set}. "
                "Take them apart, or give `compare` the --label-set to score both on."
            )
    return labelled


def unseen_rows(models: Mapping[str, Model], store: FeatureStore) -> np.ndarray:
    """The labelled rows that no model was trained or validated on. There may be none."""
    rows = store.labelled_rows(None)
    if not len(rows):
        raise InputError(f"{store.root} has no labelled node to score the models on.")
    for name, model in models.items():
        with _about(name):
            check_labels(model, store.labels, store.root)
        seen = seen_rows(model, store, rows)
        if seen is None:
            raise InputError(
                f"{name} is of format 1, which does not record the nodes that it was trained on, and {store.root} "
                "does not have its split. Give the store that it was trained on, or train it again."
            )
        rows = rows[~seen]
    return rows


def _positive_class(models: Sequence[Model]) -> ClassName | None:
    """The one class that is ranked, if all the models tell the same two apart. Else every class is."""
    first = models[0]
    same_classes = len({frozenset(map(str, model.classes)) for model in models}) == 1
    return first.classes[first.decider.positive] if same_classes and first.decider.positive is not None else None


@dataclass(frozen=True)
class _Yardstick:
    """One metric, as it applies to every model, whatever classes each knows."""

    metric: str
    positive: ClassName | None

    def decider(self, model: Model) -> Decider:
        """For what `reduced` gives."""
        if self.metric not in RANKING or self.positive is None:
            return Decider(model.decider.multilabel)
        return Decider(False, [*map(str, model.classes)].index(str(self.positive)))

    def reduced(self, outcome: Outcome, decider: Decider) -> Outcome:
        """Only what the metric needs. A class that the model does not know has a probability of 0."""
        if self.metric in OF_NUMBERS:
            return outcome
        if self.metric not in RANKING:
            return Outcome(outcome.truth, outcome.decided(decider), outcome.classes)
        unknown = outcome.classes - outcome.scores.shape[1]
        return replace(outcome, scores=np.pad(outcome.scores, ((0, 0), (0, unknown))))


@dataclass(frozen=True)
class _Measured:
    score: float
    baseline: float
    without_each: np.ndarray


def _measure(model: Model, store: FeatureStore, rows: np.ndarray, yardstick: _Yardstick) -> _Measured:
    metric = yardstick.metric
    plain = Decider(model.decider.multilabel, model.decider.positive)
    answers = []
    constants = []
    for outcome in store_outcomes(model, store, rows):
        answers.append(yardstick.reduced(outcome, model.decider))
        constants.append(yardstick.reduced(outcome.constant(metric, model.decider, model.priors), plain))
    decider = yardstick.decider(model)
    outcome = Outcome.join(answers)
    score = outcome.score(metric, decider)
    baseline = Outcome.join(constants).score(metric, decider)
    if score is None or baseline is None:
        raise InputError(
            f"{metric} is undefined on the {len(rows):,} nodes that can be scored, whose labels are all alike. "
            "Label more nodes, or give `compare` another --metric."
        )
    return _Measured(score, baseline, scores_without_each(outcome, metric, decider))


def _difference(one: _Measured, first: _Measured, metric: str, comparisons: int) -> Difference:
    """Student's t on both sides, with the chance of a false alarm shared among the comparisons."""
    nodes = len(one.without_each)
    gap = one.score - first.score
    error = paired_error(one.without_each, first.without_each)
    if error is None:
        return {"gap": gap, "error": None, "margin": None, "finding": "unclear"}
    margin = float(stdtrit(nodes - 1, 1 - CHANCE / (2 * comparisons))) * error
    if nodes < FEWEST_NODES or abs(gap) <= margin:
        return {"gap": gap, "error": error, "margin": margin, "finding": "unclear"}
    return {"gap": gap, "error": error, "margin": margin, "finding": "better" if merit(metric, gap) > 0 else "worse"}


def _notes(name: str, model: Model, answering: Model, store: FeatureStore, rows: np.ndarray) -> Iterator[str]:
    if not model.target:
        known = {str(one) for one in model.classes}
        is_unknown = np.array([str(one) not in known for one in store.classes])
        places, classes = store.labels.pairs(rows)
        if missed := len(np.unique(places[is_unknown[classes]])):
            example = store.classes[classes[is_unknown[classes]][0]]
            yield f"{missed:,} of the nodes have a class that {name} never learnt, such as {example}, so it misses it."
    if isinstance(model, Hybrid) and answering is model and store.setting != "cold-start":
        yield f"{name} cannot read this store's edges, so it was scored from the features alone."
    if "refitted_on" in model.description["result"] and isinstance(model, Hybrid):
        yield f"{name} was refitted, yet here reads only the training labels of neighbours, as any other model does."


def compare_models(
    models: Mapping[str, Model], store: FeatureStore, rows: np.ndarray, metric: str | None = None
) -> ModelComparison:
    """Each model against the first, on `rows` from `unseen_rows`. The default metric is the first model's."""
    labelled = len(store.labelled_rows(None))
    if not len(rows):
        raise InputError(
            f"Each of the {labelled:,} labelled nodes of {store.root} was used to train or validate "
            f"{' or '.join(models)}, so none can test them. Add new labels with `infomlp update`, or train without "
            "--refit."
        )
    first = next(iter(models))
    metric = metric or models[first].description["result"]["metric"]
    check_metric(metric, store.labels.is_numeric)
    yardstick = _Yardstick(metric, _positive_class(list(models.values())))

    measured: dict[str, _Measured] = {}
    scores: dict[str, ModelScore] = {}
    notes: list[str] = []
    for name, model in models.items():
        with _about(name):
            answering = for_scoring(model, store)
            one = measured[name] = _measure(answering, store, rows, yardstick)
        scores[name] = {"method": model.method, "needs_graph": answering.needs_graph, "score": one.score}
        if name != first:
            scores[name]["against_first"] = _difference(one, measured[first], metric, len(models) - 1)
        notes += _notes(name, model, answering, store, rows)

    splits = np.bincount(store.split_codes[rows], minlength=len(SPLIT_NAMES)).tolist()
    result: ModelComparison = {
        "store": str(store.root),
        "version": store.version,
        "setting": store.setting,
        "metric": metric,
        "nodes": len(rows),
        "splits": {name or "none": count for name, count in zip(SPLIT_NAMES, splits)},
        "left_out": labelled - len(rows),
        "baseline": max((one.baseline for one in measured.values()), key=lambda score: merit(metric, score)),
        "models": scores,
        "ranking": sorted(scores, key=lambda name: -merit(metric, scores[name]["score"])),
        "choice": first,
        "verdict": "",
        "notes": notes,
    }
    winners = [name for name in result["ranking"] if scores[name].get("against_first", {}).get("finding") == "better"]
    result["choice"] = winners[0] if winners else first
    result["verdict"] = " ".join(paired_verdict(result))
    return result


def compare_if_possible(models: Mapping[str, Model], store: FeatureStore) -> ModelComparison | None:
    """For models that validation can choose among. There may be no test node, or none on which a score is defined."""
    if len(models) > 1:
        with suppress(InputError):
            return compare_models(models, store, unseen_rows(models, store))
    return None
