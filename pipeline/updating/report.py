"""What a change did, and whether the store has moved so far from what it was fitted on that it should start afresh."""

from collections.abc import Iterator
from typing import TypedDict

import numpy as np

from ...storage.labels import NO_SPLIT, OWN_LABELS, SPLIT_NAMES, TEST, TRAIN, split_codes
from ...storage.manifest import Manifest
from ...storage.store import FeatureStore
from ..neighbours.names import SetNames
from ..nodes.drift import FEWEST_ROWS
from ..preprocessing.job import Job
from ..preprocessing.reading import CleanedEdges
from ..results import ChangeCounts, ClassName, Novelty, UpdateResult
from ..runtime.progress import log
from ..sources.edge_types import quoted
from .change import Change
from .features import Findings
from .labels import differing, taken
from .novelty import novelty_of
from .splits import carried, rule_of

# Rules of thumb, from which a new scaling and new vocabularies are likely to be worth new models.
MORE_UNKNOWN = 0.1  # of the words or categories, above their usual share
USUAL_UNKNOWN = {"words": 0.4, "categories": 0.1, "indices": 0.0}  # where the store does not know it: on the high side
FAR_SHIFT = 1.0  # deviations
ADDED_SHARE = 0.5  # of the nodes
TEST_SHARE = 0.25  # of the labelled nodes, under a split by time


class Outcome(TypedDict):
    change: ChangeCounts
    new_splits: dict[str, int]
    new_classes: list[ClassName]
    novelty: Novelty
    preprocess_afresh: list[str]


def _count(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask))


def _counts(store: FeatureStore, change: Change, findings: Findings, edges: CleanedEdges) -> ChangeCounts:
    index = change.index
    old = taken(store.labels, index.old_rows)
    counts = ChangeCounts(
        nodes_added=_count(index.is_new),
        nodes_removed=_count(index.positions < 0),
        labels_added=_count(change.labels.known & ~old.known),
        labels_changed=len(differing(old, change.labels)),
        labels_removed=_count(old.known & ~change.labels.known),
    )
    if found := edges.get("changes"):
        counts["nodes_changed"] = _count(findings.is_fresh & ~index.is_new)
        counts["edges_added"] = found["added"]
        counts["edges_changed"] = found["changed"]
        counts["edges_removed"] = found["removed"]
        if found["absent"]:
            log.warning(f"{found['absent']:,} of the edges to remove are not in the store, or went with a node.")
    return counts


def _reasons_in_features(novelty: Novelty) -> Iterator[str]:
    for found in novelty["unknown"] if novelty["nodes"] >= FEWEST_ROWS else []:
        usual = USUAL_UNKNOWN[found["what"]] if found["usual_share"] is None else found["usual_share"]
        if found["share"] > usual + MORE_UNKNOWN:
            yield f"{found['share']:.0%} of the {found['what']} in {found['column']} are unknown to the store."
    if far := [found["column"] for found in novelty["shifted"] if abs(found["shift"]) > FAR_SHIFT]:
        yield f"The mean of {quoted(far)} has moved by over a deviation. If that is a slip of units, mend it instead."


def _uncoded_classes(job: Job, manifest: Manifest) -> list[str]:
    """Those of training nodes that the neighbour sets have no column for."""
    table = manifest.tables.get(SetNames.of(manifest.setting, OWN_LABELS, everything=False).labels)
    if table is None or "coding" not in table.details or job.labels.is_numeric:
        return []
    coded = set(map(str, table.details["coding"]["classes"]))
    counts = job.labels.counts(np.arange(job.rows.split_rows[TRAIN]))
    return [str(name) for name, count in zip(job.labels.classes, counts) if count and str(name) not in coded]


def _reasons_in_graph(job: Job, store: FeatureStore, added: int, edges: CleanedEdges) -> Iterator[str]:
    manifest = store.manifest
    added += manifest.lineage["added_nodes"] if manifest.lineage else 0
    if added > ADDED_SHARE * job.rows.nodes:
        yield f"{added:,} nodes have come since the scaling and K were fitted, and the store has {job.rows.nodes:,}."
    if uncoded := _uncoded_classes(job, manifest):
        yield f"A hybrid model cannot tell that a neighbour has the class {quoted(uncoded)}."
    if unseen := edges.get("unseen_types"):
        yield f"Edges of the type {quoted(unseen)} count as edges of no type."
    if rule_of(store)["by"] == "time":
        labelled = split_codes(job.rows.split_rows)[job.labels.known]
        if _count(labelled == TEST) > TEST_SHARE * len(labelled):
            yield f"{np.mean(labelled == TEST):.0%} of the labelled nodes are of the test period, which has no end."


def outcome_of(job: Job, store: FeatureStore, change: Change, findings: Findings, edges: CleanedEdges) -> Outcome:
    counts = _counts(store, change, findings, edges)
    split = split_codes(job.rows.split_rows)[job.row_of()]
    has_moved = ~change.index.is_new & (carried(store, change.index) == NO_SPLIT) & (split != NO_SPLIT)
    counts["nodes_split"] = _count(has_moved)
    sizes = np.bincount(split[has_moved | change.index.is_new], minlength=len(SPLIT_NAMES)).tolist()
    novelty = novelty_of(store, findings.tally, _count(findings.is_fresh))
    return Outcome(
        change=counts,
        new_splits={name or "none": size for name, size in zip(SPLIT_NAMES, sizes)},
        new_classes=change.labels.classes[len(store.classes) :],
        novelty=novelty,
        preprocess_afresh=[
            *_reasons_in_features(novelty),
            *_reasons_in_graph(job, store, counts["nodes_added"], edges),
        ],
    )


def no_outcome() -> Outcome:
    novelty = Novelty(nodes=0, unknown=[], shifted=[], notes=[])
    return Outcome(change={}, new_splits={}, new_classes=[], novelty=novelty, preprocess_afresh=[])


def result_of(store: FeatureStore, outcome: Outcome, is_changed: bool) -> UpdateResult:
    return {**store.summary(), "is_changed": is_changed, **outcome}


def note_of(command: str, counts: ChangeCounts) -> str:
    """For the list of versions, such as `update: nodes +20 ~3 -1, edges +75`."""
    parts = []
    found: dict[str, object] = dict(counts)
    for what in ("nodes", "edges", "labels"):
        signs = {"+": "added", "~": "changed", "-": "removed"}
        amounts = [f"{sign}{found[key]:,}" for sign, how in signs.items() if found.get(key := f"{what}_{how}")]
        if amounts:
            parts.append(f"{what} {' '.join(amounts)}")
    return f"{command}: {', '.join(parts)}" if parts else command
