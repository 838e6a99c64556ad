"""Each command's result as text for a person. The answer comes first, and the detail below it."""

from collections.abc import Sequence
from typing import cast

from infomlp.pipeline.options import show_size
from infomlp.pipeline.results import (
    Breakdown,
    ComparisonResult,
    DemoResult,
    EvaluationResult,
    ExportResult,
    PredictionResult,
    ReportResult,
    StoreInfo,
    Threshold,
    TrainingResult,
    TuningResult,
)
from infomlp.storage.records import PlanSummary, StoreSummary

MAX_CLASSES = 12  # more rows would push the score off a small screen

SETTINGS = {
    "transductive": "training sees the test nodes' features and edges, so new nodes may score lower",
    "inductive": "training sees no validation or test node",
    "cold-start": "training sees no validation or test node, and those nodes have no edges",
}
REASONS_FOR_K = {
    "validation": "which separates the classes best",
    "entropy": "which has the lowest entropy",
    "given": "as you asked",
    "default": "the default where there are too few edges to choose",
}
SPLITS = {"train": "training", "valid": "validation", "test": "test", "none": "in no split"}
FEATURE_SETS = {"x": "x (each node's own features)", "x_aug": "x_aug (diffused over the graph)"}


def _printable(value: object) -> str:
    """Class names come from the user's files, and a control character in one could rewrite the terminal."""
    return "".join(character for character in str(value) if character.isprintable())


def _table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[_printable(cell) for cell in row] for row in rows]
    widths = [max(len(cell) for cell in column) for column in zip(*cells)]
    lines = []
    for row in cells:
        padded = [cell.ljust(width) for cell, width in zip(row, widths)]
        lines.append("  ".join(padded).rstrip())
    return lines


def _paragraphs(*groups: Sequence[str]) -> str:
    """Groups of lines, with a blank line between them. An empty group is left out."""
    return "\n\n".join("\n".join(lines) for lines in groups if lines)


def _score(value: float | None, error: float | None = None) -> str:
    if value is None:
        return "-"
    if error is None:
        return f"{value:.4f}"
    return f"{value:.4f} +- {error:.4f}"


def _setting(name: str) -> str:
    return f"Setting: {name} ({SETTINGS[name]})."


def _baseline(score: float | None) -> list[str]:
    if score is None:
        return []
    return [f"Always giving the same answer would score {_score(score)}."]


def _plan(plan: PlanSummary) -> str:
    memory = show_size(plan["memory_needed"])
    disk = show_size(plan["disk_peak"])
    answer = [
        f"The job fits. It needs {memory} of memory and {disk} of disk.",
        "This was a dry run: nothing was written.",
    ]
    details = [
        ("nodes", f"{plan['nodes']:,}"),
        ("edges, with any repeats", f"{plan['listed_edges']:,}"),
        ("features", f"{plan['features']:,}"),
        ("memory allowed", show_size(plan["memory_budget"])),
        ("memory it would use", show_size(plan["memory_planned"])),
        ("size of the finished store", show_size(plan["store_bytes"])),
        ("edges are read from", "memory" if plan["graph_in_memory"] else "disk"),
        ("machines", plan["machines"]),
        ("columns that a task diffuses at a time", plan["panel_width"]),
        ("diffusion tasks", plan["column_groups"]),
        ("diffusion tasks at once", plan["panels_in_flight"]),
        ("other tasks at once", plan["other_tasks_in_flight"]),
    ]
    return _paragraphs(answer, _table(details))


def _graph(summary: StoreSummary) -> str:
    return (
        f"{summary['nodes']:,} nodes, {summary['edges']:,} edges, "
        f"{summary['features']:,} features, {summary['classes']:,} classes"
    )


def _chosen_depth(summary: StoreSummary) -> str:
    return f"Features are diffused to a depth of K = {summary['k']}, {REASONS_FOR_K[summary['chosen_by']]}."


def _depths(summary: StoreSummary) -> list[str]:
    rows = [("K", "class separation", "edge entropy", "")]
    for depth, entropy in enumerate(summary["entropy"]):
        separation = _score(summary["probe"][depth], summary["probe_error"][depth])
        uncertainty = _score(entropy, summary["entropy_error"][depth])
        mark = "<- chosen" if depth == summary["k"] else ""
        rows.append((str(depth), separation, uncertainty, mark))
    return [
        *_table(rows),
        "Class separation: the share of nodes that are nearest to their own class's mean. Higher is better.",
        "Edge entropy: at K = 0, it is 0 if your features tell which nodes are linked, and 0.69 if they do not.",
    ]


def _store(summary: StoreSummary) -> str:
    splits = [f"{count:,} {SPLITS[name]}" for name, count in summary["splits"].items() if count]
    feature_sets = [FEATURE_SETS.get(name, name) for name in summary["sets"]]
    lines = [
        f"The store {summary['store']} ({show_size(summary['bytes'])}) holds {_graph(summary)}.",
        _chosen_depth(summary),
        f"Source: {summary['source']}.",
        f"Nodes: {', '.join(splits)}.",
        _setting(summary["setting"]),
        f"Feature sets: {', '.join(feature_sets)}.",
    ]
    if summary.get("damaged") == []:
        lines.insert(0, "The store is sound: every file matches its checksum.")
    return _paragraphs(lines, _depths(summary), summary["notes"])


def store(result: StoreSummary | PlanSummary) -> str:
    """For `preprocess` and `add`. A dry run gives a plan in place of a store."""
    if "memory_needed" in result:
        return _plan(cast(PlanSummary, result))
    return _store(result)


def _threshold(result: Threshold) -> list[str]:
    if "threshold" not in result:
        return []
    name = _printable(result["positive"])
    return [f"The prediction is {name} where its probability is above the threshold of {result['threshold']:.3f}."]


def _by_edges(result: Breakdown) -> list[str]:
    if "isolated" not in result:
        return []
    connected = result["connected"]
    isolated = result["isolated"]
    return [
        f"The {connected['nodes']:,} scored nodes that have edges get {_score(connected['score'])}.",
        f"The {isolated['nodes']:,} that have none get {_score(isolated['score'])}.",
    ]


def _by_class(result: Breakdown) -> list[str]:
    classes = result.get("by_class", [])
    if not classes:
        return []
    shown = classes
    footnote = []
    if len(classes) > MAX_CLASSES:
        shown = sorted(classes, key=lambda row: row["recall"])[:MAX_CLASSES]
        footnote = [f"These are the {MAX_CLASSES} lowest recalls of {len(classes)} classes; --json has all."]
    rows = [(row["class"], f"{row['nodes']:,}", _score(row["recall"]), _score(row["precision"])) for row in shown]
    return _table([("class", "nodes", "recall", "precision"), *rows]) + footnote


def training(result: TrainingResult) -> str:
    """For `train`."""
    if "test_nodes" in result:
        answer = f"Test {result['metric']} {_score(result['test'])} on {result['test_nodes']:,} nodes."
    else:
        answer = "The model is trained, but there is no labelled test node to score it on."
    scores = [answer, *_baseline(result["baseline"]), *_by_edges(result)]
    if result["valid"] is not None:
        scores.append(f"Validation {result['metric']} {_score(result['valid'])}.")
    run = [
        f"Method: {result['method']}, on {result['source']}.",
        _setting(result["setting"]),
        f"Kept the weights of epoch {result['best_epoch']} of {result['epochs']}.",
        f"Trained at {result['rows_per_second']:,.0f} nodes a second ({result['device']}).",
    ]
    return _paragraphs(scores + _threshold(result), _by_class(result), run)


def store_or_model(result: StoreInfo | TrainingResult) -> str:
    """For `info`."""
    if "model" in result:
        return training(cast(TrainingResult, result))
    return _store(cast(StoreInfo, result))


def evaluation(result: EvaluationResult) -> str:
    """For `evaluate`."""
    lines = [f"The model's {result['metric']} is {_score(result['score'])} on {result['nodes']:,} nodes."]
    if result.get("seen"):
        lines.append(f"It has learnt from {result['seen']:,} of them, so this is no test score.")
    if result.get("left_out"):
        lines.append(f"Left out: {result['left_out']:,} nodes that the model was trained or validated on.")
    lines += _baseline(result["baseline"])
    lines += _by_edges(result)
    if "setting" in result:
        lines.append(f"Split: {result['split']}.")
        lines.append(_setting(result["setting"]))
    return _paragraphs(lines + _threshold(result), _by_class(result))


def written(result: PredictionResult | ExportResult | ReportResult) -> str:
    """For `predict`, `export` and `report`, which each write one file."""
    if "verdict" in result:
        report = cast(ReportResult, result)
        return _paragraphs([report["verdict"], f"Wrote {report['out']}."])
    if "nodes" in result:
        predicted = cast(PredictionResult, result)
        answer = f"Wrote {predicted['nodes']:,} predictions to {predicted['out']}."
        return _paragraphs([answer, *_threshold(predicted)])
    return f"Wrote {result['out']}."


def tuning(result: TuningResult) -> str:
    """For `tune`."""
    answer = [
        f"The best settings reach a validation {result['metric']} of {_score(result['valid'])}.",
        f"The defaults reach {_score(result['default_valid'])}.",
        f"To use the best, train with --config {result['out']}.",
    ]
    return _paragraphs(answer, _table(list(result["config"].items())))


def comparison(result: ComparisonResult) -> str:
    """For `compare`."""
    has_spread = result["seeds"] > 1
    rows = [("method", f"test {result['metric']}", "training", "predicting one node", "needs the graph")]
    for name, method in result["methods"].items():
        score = _score(method["mean"], method["spread"] if has_spread else None)
        training_time = f"{method['training_seconds']:.1f} s"
        latency = f"{1e6 * method['latency_seconds']:.0f} us"
        rows.append((name, score, training_time, latency, "yes" if method["needs_graph"] else "no"))
    rows.append(("always one answer", _score(result["baseline"]), "", "", "no"))
    if has_spread:
        seeds = f"Scores are the mean +- the standard deviation over {result['seeds']} seeds."
    else:
        seeds = "Scores are from one seed."
    verdict = [result["verdict"]] if result["verdict"] else []
    return _paragraphs(verdict, _table(rows), [seeds, _setting(result["setting"])])


def demonstration(result: DemoResult) -> str:
    """For `demo`."""
    summary = result["store"]
    ours = result["infomlp"]
    answer = [
        f"Test {ours['metric']}, with no edges used to predict:",
        *_table(
            [
                ("  infomlp, which learnt from the graph", _score(ours["test"])),
                ("  a plain MLP", _score(result["mlp"]["test"])),
                ("  always one answer", _score(ours["baseline"])),
            ]
        ),
    ]
    steps = [
        f"The graph is generated: {_graph(summary)}.",
        _chosen_depth(summary),
        _setting(summary["setting"]),
        f"The model then classified {result['predictions']:,} nodes from their features alone.",
    ]
    if result["out"]:
        steps.append(f"The files are in {result['out']}.")
    else:
        steps.append("The files are deleted; --out FOLDER keeps them.")
    return _paragraphs(answer, steps)
