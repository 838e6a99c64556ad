"""The report's answer in words: what to do, and why. Models are chosen on validation, if they share it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..models.metrics import merit
from ..models.number_metrics import ERRORS, OF_NUMBERS
from ..results import ModelComparison
from .candidates import Candidate, Leaders, Sample, lead
from .names import short_name, show_score
from .paired_verdict import paired_verdict

# Bounds on the entropy at K = 0. ln 2, about 0.693, means that features say nothing about edges.
WELL_EXPLAINED = 0.35
PARTLY_EXPLAINED = 0.60
# A graph-free model that scores within this of one that uses the graph is worth its simplicity. Of an error, a share.
CLOSE = 0.02
GOOD_CALIBRATION = 0.03
BEYOND_CHANCE = 1.5  # exact probabilities seldom show more than this multiple of the error by chance
FEW_NODES = 200  # an accuracy on fewer may be off by over 7 points
FEW_OF_A_CLASS = 10  # a recall of 0 on fewer may be chance


@dataclass(frozen=True)
class Verdict:
    action: str
    reasons: list[str]

    def __str__(self) -> str:
        return "\n".join([self.action, *self.reasons])


def recommended(leaders: Leaders) -> Candidate:
    """The best model, or a graph-free one that is nearly as good. A hybrid model is its own graph-free one."""
    hybrid = leaders.with_edges
    if hybrid and hybrid.without_edges and hybrid.without_edges is leaders.graph_free:
        return hybrid if (lead(hybrid, leaders.graph_free) or 0) >= 0 else leaders.best
    gap = lead(leaders.best, leaders.graph_free)
    return leaders.graph_free if leaders.graph_free and gap is not None and gap <= CLOSE else leaders.best


def _before_training(entropy: float | None) -> Verdict:
    """Only the entropy at K = 0 says whether features explain the graph: beyond it, they hold the edges."""
    action = "Train mlp and hybrid on this store, and report again with those models."
    if entropy is None:
        return Verdict(action, ["The graph has too few edges to tell whether the features explain it."])
    if entropy < WELL_EXPLAINED:
        extent = "well"
    elif entropy < PARTLY_EXPLAINED:
        extent = "in part"
    else:
        extent = "hardly at all"
    outlook = "is likely to do" if entropy < PARTLY_EXPLAINED else "may fall short"
    finding = f"The features explain the edges {extent}: the edge entropy at K = 0 is {entropy:.2f}, of at most 0.69."
    return Verdict(action, [finding, f"A graph-free model {outlook}."])


def _is_useless(candidate: Candidate) -> bool:
    if candidate.test is None or candidate.baseline is None:
        return False
    return merit(candidate.metric, candidate.test) <= merit(candidate.metric, candidate.baseline)


def _vote_lead(leaders: Leaders) -> float:
    return lead(leaders.vote, leaders.best) or 0


def _action(leaders: Leaders, chosen: Candidate) -> str:
    name = short_name(chosen.name)
    if chosen.valid is None:
        return "Label more validation nodes and train again: with no validation score, no model can be chosen."
    if _is_useless(chosen):
        return f"Do not ship {name} yet: it is the choice on validation, and does not beat one constant answer."
    if _vote_lead(leaders) > CLOSE:
        fallback = leaders.graph_free or chosen
        return f"Use a vote of neighbours for nodes with labelled ones, and {short_name(fallback.name)} for the others."
    if not chosen.needs_graph:
        return f"Use {name}. It needs no edges to predict."
    if chosen.without_edges:
        alone = (
            "Without them it only guesses"
            if _is_useless(chosen.without_edges)
            else "It also scores nodes that have none"
        )
        return f"Use {name}, and give it new nodes' edges with --edges. {alone}."
    if leaders.graph_free and not _is_useless(leaders.graph_free):
        return f"Use {name} for nodes in the store, and {short_name(leaders.graph_free.name)} for new ones."
    return f"Use {name} for nodes in the store. It cannot score others."


def _on_score(chosen: Candidate, sample: Sample) -> list[str]:
    if chosen.test is None or chosen.baseline is None:
        return ["There is no test score, and a validation score flatters the model that it chose."]
    sentence = (
        f"{short_name(chosen.name)} has a test {chosen.metric} of {show_score(chosen.test, chosen.metric)}, "
        f"against {show_score(chosen.baseline, chosen.metric)} for one constant answer."
    )
    if sample.total < FEW_NODES:
        sentence += f" With only {sample.total} test nodes, that is rough."
    return [sentence]


def _on_edges(leaders: Leaders) -> list[str]:
    sentences = []
    metric = leaders.best.metric
    gap = lead(leaders.with_edges, leaders.graph_free)
    if leaders.graph_free and leaders.with_edges and gap is not None:
        outcome = "A graph-free model will do" if gap <= CLOSE else "A graph-free model falls short"
        if gap <= CLOSE and recommended(leaders).needs_graph:
            outcome = "The edges add little"
        sentences.append(
            f"{outcome}: on validation {short_name(leaders.graph_free.name)} scores "
            f"{show_score(leaders.graph_free.valid, metric)}, and {short_name(leaders.with_edges.name)}, "
            f"which reads the edges, {show_score(leaders.with_edges.valid, metric)}."
        )
    elif leaders.graph_free is None:
        sentences.append("For new nodes with no edges, train infomlp or distill.")
    elif leaders.with_edges is None and leaders.vote:
        sentences.append("To see what reading the edges would add, train hybrid and report again with it.")
    if _vote_lead(leaders) > CLOSE:
        ahead = f"{100 * _vote_lead(leaders):.1f}{'%' if metric in ERRORS else ' points'}"
        sentences.append(f"A vote of labelled neighbours is {ahead} ahead of every model here on validation.")
    return sentences


def _on_probabilities(chosen: Candidate) -> list[str]:
    if chosen.model is None or chosen.answers is None:
        return []
    found = chosen.answers.reliability.score()
    figure = f"they are off by {100 * found['error']:.1f} points on average"
    if found["error"] <= GOOD_CALIBRATION:
        return [f"Its probabilities can be read as chances: {figure}."]
    if found["error"] <= BEYOND_CHANCE * found["by_chance"]:
        chance = f"chance alone gives {100 * found['by_chance']:.1f} on so few nodes"
        return [f"Its probabilities show no clear fault: {figure}, and {chance}."]
    if "calibrated_on" in chosen.model.description["result"]:
        remedy = "More validation nodes, of the same kind as the test nodes, would calibrate them better."
    else:
        remedy = "They are not calibrated: train again with validation nodes, and without --no-calibrate."
    return [f"Do not read its probabilities as chances: {figure}. {remedy}"]


def _on_classes(chosen: Candidate) -> list[str]:
    if chosen.model is None or chosen.answers is None:
        return []
    missed = [row for row in chosen.answers.by_class if not row["recall"] and row["nodes"] >= FEW_OF_A_CLASS]
    if not missed:
        return []
    largest = short_name(max(missed, key=lambda row: row["nodes"])["class"])
    which = (
        f"the class {largest}"
        if len(missed) == 1
        else f"{len(missed)} classes, of which the class {largest} is the largest"
    )
    is_weighted = chosen.model.description["options"]["class_weights"] == "balanced"
    remedy = "label more of their nodes" if is_weighted else "train with --class-weights balanced --metric macro-f1"
    return [f"It never finds {which}. If rare classes matter, {remedy}."]


def _on_numbers(chosen: Candidate) -> list[str]:
    if chosen.model is None or chosen.model.target is None or chosen.answers is None:
        return []
    outcome = chosen.answers.outcome
    half, most = np.quantile(np.abs(outcome.scores - outcome.truth), (0.5, 0.9))
    sentences = [
        f"Half of its predictions are within {show_score(half, 'mae')} of the truth, "
        f"and nine in ten within {show_score(most, 'mae')}."
    ]
    if chosen.model.target.is_logarithmic and chosen.metric != "mae":
        sentences.append(
            f"The target has a heavy tail, so a few large values can decide {chosen.metric}. "
            "If the typical node matters more, train with --metric mae."
        )
    return sentences


def _on_answers(chosen: Candidate) -> list[str]:
    return _on_numbers(chosen) if chosen.metric in OF_NUMBERS else _on_probabilities(chosen) + _on_classes(chosen)


def across_versions(comparison: ModelComparison, chosen: Candidate) -> Verdict:
    """For models that share no validation nodes."""
    action, *reasons = paired_verdict(comparison)
    return Verdict(action, [*reasons, *_on_answers(chosen), *comparison["notes"]])


def verdict(ranked: Sequence[Candidate], sample: Sample, setting: str, entropy: float | None) -> Verdict:
    """`ranked` is as `measure` gives it, and `entropy` is that at K = 0."""
    if not ranked:
        return _before_training(entropy)
    leaders = Leaders.of(ranked)
    chosen = recommended(leaders)
    reasons = [*_on_score(chosen, sample), *_on_answers(chosen), *_on_edges(leaders)]
    if setting == "transductive":
        reasons.append("These scores are transductive. New nodes may score lower: --setting inductive measures that.")
    return Verdict(_action(leaders, chosen), reasons)
