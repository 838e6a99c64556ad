"""What `preprocess`, `add` and `info` print about a store."""

from typing import cast

from infomlp.pipeline.options import show_size
from infomlp.storage.records import PlanSummary, StoreSummary

from .layout import paragraphs, score, setting, table
from .plans import dry_run

REASONS_FOR_K = {
    "validation": "which of the depths from 1 separates the classes best",
    "entropy": "which of the depths from 1 has the lowest entropy",
    "given": "as you asked",
    "default": "the default where there are too few edges to choose",
}
SPLITS = {"train": "training", "valid": "validation", "test": "test", "none": "in no split"}
FEATURE_SETS = {"x": "x (each node's own features)", "x_aug": "x_aug (diffused over the graph)"}


def graph_size(summary: StoreSummary) -> str:
    labels = "a number to predict" if summary["task"] == "regression" else f"{summary['classes']:,} classes"
    return f"{summary['nodes']:,} nodes, {summary['edges']:,} edges, {summary['features']:,} features, {labels}"


def by_split(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {SPLITS[name]}" for name, count in counts.items() if count)


def chosen_depth(summary: StoreSummary) -> str:
    sentence = f"Features are diffused to a depth of K = {summary['k']}, {REASONS_FOR_K[summary['chosen_by']]}."
    raw = summary["probe"][0]
    diffused = summary["probe"][summary["k"]]
    if raw is not None and diffused is not None and raw > diffused:
        return f"{sentence} The features alone, at K = 0, separate the classes better."
    return sentence


def _depths(summary: StoreSummary) -> list[str]:
    rows = [("K", "class separation", "edge entropy", "")]
    for depth, entropy in enumerate(summary["entropy"]):
        separation = score(summary["probe"][depth], summary["probe_error"][depth])
        uncertainty = score(entropy, summary["entropy_error"][depth])
        mark = "<- chosen" if depth == summary["k"] else ""
        rows.append((str(depth), separation, uncertainty, mark))
    quarters = ["Here the classes are the four quarters of the target."] if summary["task"] == "regression" else []
    return [
        *table(rows),
        "Class separation: the share of nodes that are nearest to their own class's mean. Higher is better.",
        *quarters,
        "Edge entropy: at K = 0, it is 0 if your features tell which nodes are linked, and 0.69 if they do not.",
    ]


def store_summary(summary: StoreSummary) -> str:
    feature_sets = [FEATURE_SETS.get(name, name) for name in summary["sets"]]
    width = summary["sets"]["x_aug"]
    in_basis = (
        f" The diffused ones have {width:,} columns, in the basis x_basis." if width < summary["features"] else ""
    )
    lines = [
        f"The store {summary['store']} ({show_size(summary['bytes'])}) holds {graph_size(summary)}.",
        chosen_depth(summary),
        f"Source: {summary['source']}. Version {summary['version']}.",
        f"Nodes: {by_split(summary['splits'])}.",
        setting(summary["setting"]),
        f"Feature sets: {', '.join(feature_sets)}.{in_basis}",
    ]
    if summary.get("damaged") == []:
        lines.insert(0, "The store is sound: every file matches its checksum.")
    return paragraphs(lines, _depths(summary), summary["notes"])


def store(result: StoreSummary | PlanSummary) -> str:
    """For `preprocess` and `add`. A dry run gives a plan in place of a store."""
    if "memory_needed" in result:
        return dry_run(cast(PlanSummary, result))
    return store_summary(result)
