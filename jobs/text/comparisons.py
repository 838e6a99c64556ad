"""What the commands that train several models print."""

from infomlp.pipeline.results import (
    VOTE,
    ComparisonResult,
    DemoResult,
    TuningResult,
)

from .layout import paragraphs, score, setting, table
from .stores import chosen_depth, graph_size


def tuning(result: TuningResult) -> str:
    """For `tune`."""
    answer = [
        f"The best settings reach a validation {result['metric']} of {score(result['valid'])}.",
        f"The defaults reach {score(result['default_valid'])}.",
        f"To use the best, train with --config {result['out']}.",
    ]
    return paragraphs(answer, table(list(result["config"].items())))


def comparison(result: ComparisonResult) -> str:
    """For `compare`."""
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
