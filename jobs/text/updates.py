"""What `update` and `preprocess --like` print."""

from typing import cast

from infomlp.pipeline.results import Novelty, UnknownValues, UpdateResult
from infomlp.storage.records import PlanSummary, StoreSummary

from .layout import paragraphs, printable, table
from .stores import SPLITS, graph_size, store

MOST_NAMES = 8


def _listed(names: list[str]) -> str:
    rest = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(printable(name)[:60] for name in names[:MOST_NAMES]) + rest


def _counts(result: UpdateResult) -> list[str]:
    counts: dict[str, object] = dict(result["change"])
    ways = ("added", "changed", "removed")
    rows: list[tuple[str, ...]] = [("", *ways)]
    for what in ("nodes", "edges", "labels"):
        found = [counts.get(f"{what}_{how}") for how in ways]
        if any(count is not None for count in found):
            rows.append((what, *("-" if count is None else f"{count:,}" for count in found)))
    lines = table(rows)
    if splits := [f"{count:,} {SPLITS[name]}" for name, count in result["new_splits"].items() if count]:
        lines.append(f"New and newly labelled nodes: {', '.join(splits)}.")
    if result["new_classes"]:
        names = _listed([str(name) for name in result["new_classes"]])
        lines.append(f"New classes: {names}. Only a model that is trained from now on can predict them.")
    if result["change"]["nodes_removed"]:
        lines.append("Earlier versions may still hold the removed nodes. `infomlp prune` erases them from the disk.")
    return lines


def _unknown(found: UnknownValues) -> str:
    usual = "" if found["usual_share"] is None else f" ({found['usual_share']:.1%} is usual)"
    share = f"{found['share']:.1%} of the {found['what']} are unknown{usual}"
    return f"  {printable(found['column'])}: {share}, such as {_listed([repr(name) for name in found['commonest']])}."


def _novelty(novelty: Novelty) -> list[str]:
    if not novelty["nodes"]:
        return []
    lines = [_unknown(found) for found in novelty["unknown"]]
    if shifted := [f"{found['column']} {found['shift']:+.1f}" for found in novelty["shifted"]]:
        lines.append(f"  Means that have moved, in deviations: {_listed(shifted)}.")
    lines += [f"  {printable(note)}" for note in novelty["notes"]]
    heading = f"The {novelty['nodes']:,} nodes with new features, beside those that the store was fitted on:"
    return [heading, *(lines or ["  No unknown word or category, and no mean that has clearly moved."])]


def update(result: UpdateResult) -> str:
    size = f"version {result['version']}, with {graph_size(result)}"
    if not result["is_changed"]:
        return f"Nothing has changed. {result['store']} stays at {size}."
    advice = ["There is no sign that the store should be preprocessed afresh."]
    if reasons := result["preprocess_afresh"]:
        advice = ["Preprocess afresh from a full export, and train again:", *(f"  {printable(why)}" for why in reasons)]
    return paragraphs([f"{result['store']} is now at {size}."], _counts(result), _novelty(result["novelty"]), advice)


def preprocessing(result: StoreSummary | PlanSummary) -> str:
    return update(cast(UpdateResult, result)) if "change" in result else store(result)
