"""What the commands that weigh several models print."""

from typing import cast

from infomlp.pipeline.results import (
    VOTE,
    ComparisonResult,
    DemoResult,
    ModelComparison,
    TuningResult,
)

from .layout import paragraphs, printable, score, setting, table
from .stores import by_split, chosen_depth, graph_size


def tuning(result: TuningResult) -> str:
    """For `tune`."""
    answer = [
        f"The best settings reach a validation {result['metric']} of {score(result['valid'])}.",
        f"The defaults reach {score(result['default_valid'])}.",
        f"To use the best, train with --config {result['out']}.",
    ]
    return paragraphs(answer, table(list(result["config"].items())))


def _of_models(result: ModelComparison) -> str:
    first = next(iter(result["models"]))
    rows = [("model", "method", result["metric"], f"against {first}", "needs edges")]
    for name in result["ranking"]:
        model = result["models"][name]
        gap = ""
        if difference := model.get("against_first"):
            gap = f"{'+' if difference['gap'] > 0 else ''}{score(difference['gap'], difference['error'])}"
        rows.append((name, model["method"], score(model["score"]), gap, "yes" if model["needs_graph"] else "no"))
    rows.append(("always one answer", "", score(result["baseline"]), "", "no"))
    notes = [
        *map(printable, result["notes"]),
        f"Scored, in version {result['version']} of the store: {by_split(result['splits'])}.",
        f"Left out: {result['left_out']:,} nodes that a model was trained or validated on.",
        setting(result["setting"]),
    ]
    return paragraphs([result["verdict"]], table(rows), notes)


def comparison(result: ComparisonResult | ModelComparison) -> str:
    """For `compare`."""
    if "models" in result:
        return _of_models(cast(ModelComparison, result))
    return _of_methods(result)


def _of_methods(result: ComparisonResult) -> str:
    has_spread = result["seeds"] > 1
    rows = {}
    for name, method in result["methods"].items():
        test = score(method["mean"], method["spread"] if has_spread else None)
        training_time = f"{method['training_seconds']:.1f} s"
        latency = f"{1e6 * method['latency_seconds']:.0f} us"
        needs_edges = "yes" if method["needs_graph"] else "no"
        rows[name] = (name, score(method["valid"]), test, training_time, latency, needs_edges)
    notes = []
    if vote := result["vote"]:
        rows[VOTE] = (VOTE, score(vote["valid"]), score(vote["test"]), "", "", "yes")
        notes.append("The vote gives a node the commonest class, or the mean number, of its neighbours in training.")
    if has_spread:
        notes.append(f"Scores are the mean +- the standard deviation over {result['seeds']} seeds.")
    else:
        notes.append("Scores are from one seed.")
    header = ("method", "validation", f"test {result['metric']}", "training", "predicting one node", "needs edges")
    ranked = [rows[name] for name in result["ranking"] or rows]
    constant = ("always one answer", "", score(result["baseline"]), "", "", "no")
    return paragraphs([result["verdict"]], table([header, *ranked, constant]), [*notes, setting(result["setting"])])


def demonstration(result: DemoResult) -> str:
    """For `demo`."""
    summary = result["store"]
    ours = result["infomlp"]
    answer = [
        f"Test {ours['metric']}, with no edges used to predict:",
        *table(
            [
                ("  infomlp, which learnt from the graph", score(ours["test"])),
                ("  a plain MLP", score(result["mlp"]["test"])),
                ("  always one answer", score(ours["baseline"])),
            ]
        ),
    ]
    steps = [
        f"The graph is generated: {graph_size(summary)}.",
        chosen_depth(summary),
        setting(summary["setting"]),
        f"The model then classified {result['predictions']:,} nodes from their features alone.",
    ]
    if result["out"]:
        steps.append(f"The files are in {result['out']}.")
    else:
        steps.append("The files are deleted; --out FOLDER keeps them.")
    return paragraphs(answer, steps)
