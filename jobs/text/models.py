"""What the commands that train, score and use one model print."""

from typing import cast

from infomlp.pipeline.results import (
    Breakdown,
    EvaluationResult,
    ExportResult,
    GroupScore,
    PredictionResult,
    ReportResult,
    StoreInfo,
    Threshold,
    TrainingResult,
)

from .layout import paragraphs, printable, score, setting, table
from .stores import store_summary
from .versions import version_lines

MAX_CLASSES = 12  # more rows would push the score off a small screen


def _baseline(value: float | None) -> list[str]:
    if value is None:
        return []
    return [f"Always giving the same answer would score {score(value)}."]


def _threshold(result: Threshold) -> list[str]:
    if "threshold" not in result:
        return []
    name = printable(result["positive"])
    sentence = f"The prediction is {name} where its probability is above the threshold of {result['threshold']:.3f}"
    if "threshold_without_edges" in result:
        sentence += f", or for a node with no edge {result['threshold_without_edges']:.3f}"
    return [f"{sentence}."]


def _calibration(result: Breakdown) -> list[str]:
    if "calibration" not in result:
        return []
    found = result["calibration"]
    return [
        f"Probabilities are off by {found['error']:.3f} on average (the calibration error); "
        f"on this many nodes, chance alone gives {found['by_chance']:.3f}."
    ]


def _numbers(result: Breakdown) -> list[str]:
    if "numbers" not in result:
        return []
    found = result["numbers"]
    return [
        f"R2 {score(found['r2'])}, RMSE {score(found['rmse'])}, MAE {score(found['mae'])}, "
        f"rank correlation {score(found['rank_correlation'])}."
    ]


def _how_calibrated(result: TrainingResult) -> list[str]:
    nodes = result.get("calibrated_on")
    if "log_scale" not in result:
        if nodes is None:
            return ["The probabilities are not calibrated."]
        return [f"The probabilities were calibrated on {nodes:,} validation nodes."]
    if not result["log_scale"]:
        return []
    aim = "typical values, and not means" if nodes is None else f"means, calibrated on {nodes:,} validation nodes"
    return [
        f"The target has a heavy tail, so it was learnt on a log scale. Predictions are {aim}.",
        "A few large targets can decide R2 and RMSE; MAE and the rank correlation are steadier.",
    ]


def _group(name: str, group: GroupScore) -> str:
    found = "no score, since their labels are all alike" if group["score"] is None else score(group["score"])
    return f"Nodes {name} ({group['nodes']:,}) get {found}."


def _by_edges(result: Breakdown) -> list[str]:
    if "isolated" not in result:
        return []
    connected = result["connected"]
    isolated = result["isolated"]
    if not isolated["nodes"]:
        return ["Every scored node has edges."]
    if not connected["nodes"]:
        return ["No scored node has an edge."]
    return [_group("with edges", connected), _group("with no edge", isolated)]


def _by_class(result: Breakdown) -> list[str]:
    classes = result.get("by_class", [])
    if not classes:
        return []
    shown = classes
    footnote = []
    if len(classes) > MAX_CLASSES:
        shown = sorted(classes, key=lambda row: row["recall"])[:MAX_CLASSES]
        footnote = [f"These are the {MAX_CLASSES} lowest recalls of {len(classes)} classes; --json has all."]
    rows = [(row["class"], f"{row['nodes']:,}", score(row["recall"]), score(row["precision"])) for row in shown]
    return table([("class", "nodes", "recall", "precision"), *rows]) + footnote


def _test_scores(result: TrainingResult) -> list[str]:
    if "test_nodes" not in result:
        return ["The model is trained, but there is no labelled test node to score it on."]
    answer = f"Test {result['metric']} {score(result['test'])} on {result['test_nodes']:,} nodes"
    if "without_edges" not in result:
        return [f"{answer}."]
    return [
        f"{answer}, with their edges.",
        f"A vote of neighbours would score {score(result['vote'])}.",
        f"Without their edges, the model scores {score(result['without_edges']['test'])}.",
    ]


def _refitted(result: TrainingResult) -> list[str]:
    if "refitted_on" not in result:
        return []
    return [f"After it was scored, it was trained again on all {result['refitted_on']:,} labelled nodes."]


def training(result: TrainingResult) -> str:
    """For `train`."""
    scores = [*_test_scores(result), *_baseline(result["baseline"]), *_numbers(result), *_by_edges(result)]
    if result["valid"] is not None:
        scores.append(f"Validation {result['metric']} {score(result['valid'])}.")
    scores += _calibration(result)
    scores += _how_calibrated(result)
    network = " for the network that reads no edge" if result["method"] == "hybrid" else ""
    run = [
        f"Method: {result['method']}, on {result['source']}.",
        setting(result["setting"]),
        f"Kept the weights of epoch {result['best_epoch']} of {result['epochs']}{network}.",
        f"Trained at {result['rows_per_second']:,.0f} nodes a second ({result['device']}).",
        *_refitted(result),
    ]
    return paragraphs(scores + _threshold(result), result.get("notes", []), _by_class(result), run)


def store_or_model(result: StoreInfo | TrainingResult) -> str:
    """For `info`."""
    if "model" in result:
        return training(cast(TrainingResult, result))
    store = cast(StoreInfo, result)
    return paragraphs([store_summary(store)], version_lines(store))


def evaluation(result: EvaluationResult) -> str:
    """For `evaluate`."""
    lines = [f"The model's {result['metric']} is {score(result['score'])} on {result['nodes']:,} nodes."]
    if result.get("seen"):
        lines.append(f"It has learnt from {result['seen']:,} of them, so this is no test score.")
    if result.get("left_out"):
        lines.append(f"Left out: {result['left_out']:,} nodes that the model was trained or validated on.")
    lines += _baseline(result["baseline"])
    lines += _numbers(result)
    lines += _by_edges(result)
    lines += _calibration(result)
    if "setting" in result:
        lines.append(f"Split: {result['split']}.")
        lines.append(setting(result["setting"]))
    return paragraphs(lines + _threshold(result), _by_class(result))


def written(result: PredictionResult | ExportResult | ReportResult) -> str:
    """For `predict`, `export` and `report`, which each write one file."""
    if "verdict" in result:
        report = cast(ReportResult, result)
        return paragraphs([report["verdict"], f"Wrote {report['out']}."])
    if "nodes" in result:
        predicted = cast(PredictionResult, result)
        answer = f"Wrote {predicted['nodes']:,} predictions to {predicted['out']}."
        return paragraphs([answer, *_threshold(predicted)])
    return f"Wrote {result['out']}."
