"""What the report weighs: each model and the vote of neighbours, with their answers on one sample of nodes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...storage.store import FeatureStore
from ..models import metrics
from ..models.metrics import ClassMap, Decider, Outcome, merit, threshold_rows
from ..models.model import Model
from ..models.number_metrics import number_scores
from ..models.reliability import Reliability
from ..models.scoring import sample_of, store_outcomes
from ..models.unseen import for_scoring
from ..results import VOTE, ClassName, ClassScore, ModelComparison, NumberScores, ScorePair
from ..training.task import Task
from ..training.vote import Vote, can_vote

MOST_ROWS = 20_000  # an accuracy on this many has a standard error of a third of a point at most
UNSEEN = "unseen"
SAMPLE_NAMES = {"test": "test nodes", "valid": "validation nodes", UNSEEN: "nodes that no model has learnt from"}


@dataclass(frozen=True)
class Sample:
    """Labelled test nodes, or validation nodes where there are none; or the nodes that are `UNSEEN` by every model."""

    split: str
    rows: np.ndarray
    total: int

    @classmethod
    def of(cls, store: FeatureStore, split: str) -> "Sample":
        return cls.among(store.labelled_rows(split), store, split)

    @classmethod
    def among(cls, rows: np.ndarray, store: FeatureStore, split: str) -> "Sample":
        most = min(MOST_ROWS, threshold_rows(store.num_classes))
        return cls(split, sample_of(rows, most), len(rows))

    def __str__(self) -> str:
        nodes = f"{self.total:,} {SAMPLE_NAMES[self.split]}"
        return f"the {nodes}" if len(self.rows) == self.total else f"{len(self.rows):,} of the {nodes}"


@dataclass(frozen=True, kw_only=True)
class Answers:
    """A candidate's probabilities or numbers for the sample, and how it decides from them."""

    outcome: Outcome
    decider: Decider
    names: list[ClassName]

    @cached_property
    def reliability(self) -> Reliability:
        reliability = Reliability()
        reliability.add(self.outcome, self.decider)
        return reliability

    @cached_property
    def numbers(self) -> NumberScores:
        return number_scores(self.outcome.truth, self.outcome.scores)

    @cached_property
    def by_class(self) -> list[ClassScore]:
        return self.outcome.counts(self.decider).by_class(self.names)


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A score is None where its split has no labelled node. The vote has no `model`."""

    name: str
    metric: str
    needs_graph: bool
    valid: float | None
    test: float | None
    baseline: float | None  # the test score of one constant answer
    valid_baseline: float | None = None
    model: Model | None = None
    answers: Answers | None = None
    without_edges: "Candidate | None" = None  # of a hybrid model


def _of_model(name: str, model: Model, scores: ScorePair, store: FeatureStore, sample: Sample) -> Candidate:
    answers = None
    if len(sample.rows):
        outcome = Outcome.join(list(store_outcomes(model, store, sample.rows)))
        answers = Answers(outcome=outcome, decider=model.decider, names=ClassMap(model.classes, store.classes).names)
    result = model.description["result"]
    return Candidate(
        name=name,
        metric=result["metric"],
        needs_graph=model.needs_graph,
        valid=scores["valid"],
        test=scores["test"],
        baseline=result["baseline"],
        model=model,
        answers=answers,
    )


def _of_file(name: str, model: Model, store: FeatureStore, sample: Sample) -> list[Candidate]:
    """A hybrid model is two candidates."""
    result = model.description["result"]
    whole = _of_model(name, model.on_store(store), result, store, sample)
    if "without_edges" not in result:
        return [whole]
    alone = _of_model(f"{name} (no edges)", model, result["without_edges"], store, sample)
    return [replace(whole, without_edges=alone), alone]


def _of_vote(task: Task, sample: Sample, first: Candidate) -> Candidate:
    vote = Vote(task)
    valid = vote.fit(Sample.of(task.store, "valid").rows, first.metric)
    outcome = Outcome.join(list(vote.outcomes(sample.rows)))
    return Candidate(
        name=VOTE,
        metric=first.metric,
        needs_graph=True,
        valid=valid["score"] if valid else None,
        test=outcome.score(first.metric, vote.decider) if sample.split == "test" else None,
        baseline=first.baseline,
        valid_baseline=valid["baseline"] if valid else None,
        answers=Answers(outcome=outcome, decider=vote.decider, names=vote.classes.names),
    )


def measure(store: FeatureStore, models: Mapping[str, Model]) -> tuple[list[Candidate], Sample]:
    """The candidates, best on validation first. Those with another metric than the first model's come last."""
    sample = Sample.of(store, "test" if len(store.labelled_rows("test")) else "valid")
    candidates = [one for name, model in models.items() for one in _of_file(name, model, store, sample)]
    if not candidates:
        return [], sample
    first = candidates[0]
    task = Task(store)
    if can_vote(task) and len(sample.rows):
        candidates.append(_of_vote(task, sample, first))

    def rank(one: Candidate) -> tuple[bool, float, bool]:
        """Of equals, one that can do without edges is first."""
        return one.metric != first.metric, -merit(one.metric, one.valid), one.needs_graph and not one.without_edges

    candidates.sort(key=rank)
    return candidates, sample


def measure_on(
    rows: np.ndarray, store: FeatureStore, models: Mapping[str, Model], comparison: ModelComparison
) -> tuple[list[Candidate], Sample]:
    """For models that share no validation nodes, and were compared on `rows`. The comparison's choice is first."""
    sample = Sample.among(rows, store, UNSEEN)
    candidates = []
    for name in dict.fromkeys([comparison["choice"], *comparison["ranking"]]):
        scores = ScorePair(valid=None, test=comparison["models"][name]["score"])
        candidate = _of_model(name, for_scoring(models[name], store), scores, store, sample)
        candidates.append(replace(candidate, metric=comparison["metric"], baseline=comparison["baseline"]))
    return candidates, sample


@dataclass(frozen=True)
class Leaders:
    """The best candidate of each kind, among those that share a metric."""

    best: Candidate  # of the models
    graph_free: Candidate | None
    with_edges: Candidate | None
    plain: Candidate | None  # an mlp, which never saw the graph
    taught: Candidate | None  # a graph-free model of any other method
    vote: Candidate | None

    @classmethod
    def of(cls, ranked: Sequence[Candidate]) -> "Leaders":
        comparable = [one for one in ranked if one.metric == ranked[0].metric]
        models = [one for one in comparable if one.model]
        graph_free = [one for one in models if not one.needs_graph]
        plain = [one for one in graph_free if one.model and one.model.method == "mlp"]
        taught = [one for one in graph_free if one.model and one.model.method != "mlp"]
        return cls(
            best=models[0],
            graph_free=next(iter(graph_free), None),
            with_edges=next((one for one in models if one.needs_graph), None),
            plain=next(iter(plain), None),
            taught=next(iter(taught), None),
            vote=next((one for one in comparable if not one.model), None),
        )


def lead(first: Candidate | None, second: Candidate | None) -> float | None:
    """How far the first is ahead on validation, free of units, where both have a score."""
    if first is None or second is None or first.valid is None or second.valid is None:
        return None
    return metrics.lead(first.metric, first.valid, second.valid)
