"""The report's answer in words: whether a model that needs no graph will do."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..models.model import Model

# Bounds on the entropy at K = 0. ln 2, about 0.693, means that features say nothing about edges.
WELL_EXPLAINED = 0.35
PARTLY_EXPLAINED = 0.60
# A graph-free model that scores within this of one that uses the graph is worth its simplicity.
CLOSE = 0.02


@dataclass(frozen=True)
class ModelScores:
    """What a saved model scored. A score is None where its split has no labelled node."""

    method: str
    metric: str
    needs_graph: bool
    valid: float | None
    test: float | None
    baseline: float | None

    @classmethod
    def of(cls, model: Model) -> "ModelScores":
        result = model.description["result"]
        return cls(
            method=model.method,
            metric=result["metric"],
            needs_graph=model.needs_graph,
            valid=result["valid"],
            test=result["test"],
            baseline=result["baseline"],
        )


@dataclass(frozen=True)
class _Winner:
    method: str
    test: float
    baseline: float


def _best(scores: Sequence[ModelScores]) -> _Winner | None:
    """Chosen on validation, among those with a test score."""
    for model in sorted(scores, key=lambda model: model.valid or 0, reverse=True):
        if model.test is not None:
            return _Winner(model.method, model.test, model.baseline or 0)
    return None


def _on_entropy(entropy: float | None) -> str:
    if entropy is None:
        return "The graph has too few edges to tell whether the features explain it."
    if entropy < WELL_EXPLAINED:
        extent = "well"
    elif entropy < PARTLY_EXPLAINED:
        extent = "in part"
    else:
        extent = "hardly at all"
    return f"The features explain the edges {extent}: the entropy at K = 0 is {entropy:.2f} nats, of at most 0.69."


def _comparison(free: _Winner, diffused: _Winner) -> str:
    scores = (
        f"{free.method} scores {free.test:.1%} with no graph, "
        f"and {diffused.method} {diffused.test:.1%} on diffused features"
    )
    if diffused.test - free.test <= CLOSE:
        return f"A graph-free model will do: {scores}."
    return f"A graph-free model falls short: {scores}. Use it only for nodes that have no edges."


def _forecast(entropy: float | None) -> str:
    """What to expect, where there are no models of both kinds to compare."""
    is_explained = entropy is not None and entropy < PARTLY_EXPLAINED
    outlook = "is likely to do" if is_explained else "may fall short"
    return f"A graph-free model {outlook}; to measure that, add infomlp, sgc and sign models."


def verdict(entropy: float | None, models: Sequence[Model], setting: str) -> str:
    """`entropy` is that at K = 0. Only it says whether features explain the graph: beyond it, they hold the edges."""
    scores = [ModelScores.of(model) for model in models]
    comparable = [model for model in scores if model.metric == scores[0].metric]
    free = _best([model for model in comparable if not model.needs_graph])
    diffused = _best([model for model in comparable if model.needs_graph])

    sentences = [_on_entropy(entropy)]
    if free is None:
        sentences.append(_forecast(entropy))
    elif free.test <= free.baseline:
        sentences.append(f"No graph-free model beats the baseline of {free.baseline:.1%}, so none of these will do.")
    elif diffused is None:
        sentences.append(f"{free.method} scores {free.test:.1%} against a baseline of {free.baseline:.1%}.")
        sentences.append(_forecast(entropy))
    else:
        sentences.append(_comparison(free, diffused))
    if setting == "transductive" and free is not None:
        sentences.append(
            "These scores are transductive. New nodes will score lower: --setting inductive measures that."
        )
    return " ".join(sentences)
