"""A comparison of saved models in words: which to use, and why."""

from ..models.metrics import merit
from ..results import Difference, ModelComparison
from .names import short_name, show_gap, show_score

FEWEST_NODES = 30  # on fewer, the error is itself too unsure to name a winner


def _against(name: str, first: str, difference: Difference, metric: str) -> str:
    gap = f"{show_gap(difference['gap'], metric)} of {metric}"
    if not difference["gap"]:
        return f"{name} scores the same as {first}."
    doubt = "" if difference["error"] is None else f", with a standard error of {show_gap(difference['error'], metric)}"
    if difference["finding"] != "unclear":
        return f"{name} is {difference['finding']} than {first} by {gap}{doubt}."
    side = "ahead of" if merit(metric, difference["gap"]) > 0 else "behind"
    return f"{name} is {gap} {side} {first}{doubt}, which may be chance."


def _action(result: ModelComparison) -> str:
    metric = result["metric"]
    first, *others = result["models"]
    choice = short_name(result["choice"])
    if result["nodes"] < FEWEST_NODES:
        return f"Label more nodes: {result['nodes']} are too few to judge a model by."
    if merit(metric, result["models"][result["choice"]]["score"]) <= merit(metric, result["baseline"]):
        return f"Do not ship {choice}: it does not beat one constant answer."
    if not others:
        return f"{choice} beats one constant answer."
    if result["choice"] != first:
        return f"Use {choice}."
    if all(result["models"][name]["against_first"]["finding"] == "worse" for name in others):
        return f"Use {choice}."
    return f"No model is clearly better than {choice}."


def paired_verdict(result: ModelComparison) -> list[str]:
    """What to do, and then the reasons."""
    metric = result["metric"]
    first, *others = result["models"]
    sentences = [_action(result)]
    for name in others:
        difference = result["models"][name]["against_first"]
        sentences.append(_against(short_name(name), short_name(first), difference, metric))
    score = show_score(result["models"][result["choice"]]["score"], metric)
    sentences.append(
        f"On the {result['nodes']:,} labelled nodes that no model has learnt from, {short_name(result['choice'])} "
        f"scores {score}, and one constant answer {show_score(result['baseline'], metric)}."
    )
    return sentences
