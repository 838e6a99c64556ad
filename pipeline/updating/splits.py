"""The split of each node after a change. One that is in training, validation or test never moves."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...storage.errors import InputError
from ...storage.labels import NO_SPLIT, TRAIN, VALID
from ...storage.records import SplitRule
from ...storage.store import FeatureStore
from ..nodes import splits
from ..nodes.ids import uniform
from ..runtime.progress import log
from .nodes import MergedIndex

ORDER_SEED = 2**33  # beyond the user's seeds and the folds', so that the order has nothing to do with either


@dataclass(frozen=True)
class Hints:
    """What the input says of each node: a split or `NO_SPLIT`, and its time or its group's draw, or NaN."""

    stated: np.ndarray
    values: np.ndarray
    is_own_split: bool = False  # the user names the split in this run, so times and groups do not count

    @classmethod
    def none(cls, nodes: int) -> "Hints":
        return cls(np.full(nodes, NO_SPLIT, np.int8), np.full(nodes, np.nan))


def rule_of(store: FeatureStore) -> SplitRule:
    """A store of format 1 has none, but a hashed split can be recognised."""
    if "split_rule" in store.label_details:
        return store.label_details["split_rule"]
    config = store.manifest.config
    hashed = splits.by_hash(store.ids, store.labels.known, config["seed"])
    found = store.split_codes
    if config["labels_per_class"]:
        hashed, found = np.maximum(hashed, NO_SPLIT), np.maximum(found, NO_SPLIT)
    rule = SplitRule(by="hash" if np.array_equal(hashed, found) else "given", seed=config["seed"])
    if config["labels_per_class"]:
        rule["training_is_fixed"] = True
    return rule


def _by_cuts(
    rule: SplitRule, ids: pa.Array, values: np.ndarray, labelled: np.ndarray, is_new: np.ndarray
) -> np.ndarray:
    """For nodes that are in no split so far, and had no label."""
    # A stored one is of a training period or group, unless it may have come with no group at all.
    is_implied = np.isnan(values) & ~is_new & (rule["by"] == "time" or not rule["has_gaps"])
    values = np.where(is_implied, -np.inf, values)
    lacking = np.flatnonzero(np.isnan(values) & labelled)
    if len(lacking):
        raise InputError(
            f"The node {ids[int(lacking[0])].as_py()!r} has a label but no {rule['by']}, which decides its split. "
            f"Give it the store's column of {rule['by']}s, or name its split with --split-column."
        )
    if rule["by"] == "time" and (unknown := np.count_nonzero(np.isnan(values))):
        log.warning(f"{unknown:,} new nodes have no time, so they are test nodes, which training does not see.")
    return splits.by_cuts(rule["by"], rule["cuts"], values, labelled)


def next_rule(store: FeatureStore, index: MergedIndex, hints: Hints) -> SplitRule:
    rule = rule_of(store)
    if rule["by"] == "group" and np.isnan(hints.values[index.is_new]).any():
        return {**rule, "has_gaps": True}
    return rule


def _stated(rule: SplitRule, ids: pa.Array, hints: Hints) -> np.ndarray:
    stated = hints.stated.copy()
    if rule.get("adds_validation"):
        splits.add_validation_nodes(stated, ids, rule["seed"])
    return stated


def carried(store: FeatureStore, index: MergedIndex) -> np.ndarray:
    """Each node's split so far."""
    return np.where(index.is_new, np.int8(NO_SPLIT), store.split_codes[index.old_rows])


def next_split(
    store: FeatureStore, ids: pa.Array, index: MergedIndex, labelled: np.ndarray, hints: Hints
) -> np.ndarray:
    """A node that is in no split takes the one that is stated for it, or else the one that the store's rule gives."""
    rule = rule_of(store)
    old = carried(store, index)
    was_labelled = ~index.is_new & store.labels.known[index.old_rows]
    by_rule = np.full(len(ids), NO_SPLIT, np.int8)
    if rule["by"] == "hash":
        by_rule = splits.by_hash(ids, labelled, rule["seed"])
    elif "cuts" in rule and not hints.is_own_split:
        own = np.flatnonzero((old == NO_SPLIT) & ~was_labelled)
        by_rule[own] = _by_cuts(rule, ids.take(own), hints.values[own], labelled[own], index.is_new[own])
    by_rule[was_labelled] = NO_SPLIT  # it was left out on purpose
    stated = _stated(rule, ids, hints)
    found = np.where(stated == NO_SPLIT, by_rule, stated)
    if rule.get("training_is_fixed"):
        found[found == TRAIN] = NO_SPLIT
    return np.where(old == NO_SPLIT, found, old)


def report_unused(
    store: FeatureStore, index: MergedIndex, labelled: np.ndarray, hints: Hints, split: np.ndarray
) -> None:
    """Say where the input asked for something that the split does not give."""
    rule = rule_of(store)
    stated = hints.stated
    overruled = (stated != NO_SPLIT) & (split != NO_SPLIT) & (stated != split)
    if rule.get("adds_validation"):
        overruled &= (stated != TRAIN) | (split != VALID)
    if count := np.count_nonzero(overruled):
        log.warning(f"{count:,} nodes keep the split that they have, though another is given for them.")
    was_labelled = ~index.is_new & store.labels.known[index.old_rows]
    if count := np.count_nonzero(labelled & ~was_labelled & (split == NO_SPLIT)):
        remedy = "Give their ids again with a column named split."
        if rule.get("training_is_fixed"):
            remedy = "--labels-per-class has fixed the store's training nodes."
        log.warning(f"{count:,} newly labelled nodes are in no split, so no model learns from them. {remedy}")


def row_order(ids: pa.Array, split: np.ndarray, seed: int) -> np.ndarray:
    """Grouped by split, and shuffled by a hash of the id, so that a graph has one store however it came to be."""
    order = np.argsort(uniform(ids, ORDER_SEED + seed))
    return order[np.argsort(split[order], kind="stable")].astype(np.int32)
