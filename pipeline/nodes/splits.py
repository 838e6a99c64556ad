"""Which nodes train, validate and test, and the order of a store's rows."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from ...storage.errors import InputError
from ...storage.labels import NO_SPLIT, SPLIT_NAMES, TEST, TRAIN, VALID, Labels
from ...storage.records import SplitRule
from ..runtime.progress import log
from .ids import uniform

CODES = {"train": TRAIN, "valid": VALID, "test": TEST}
SPELLINGS = {**CODES, "training": TRAIN, "val": VALID, "validation": VALID, "dev": VALID, "testing": TEST}
IN_ORDER = np.array([TRAIN, VALID, TEST], np.int8)
SHARE_ENDS = (0.8, 0.9)  # of training and validation, in the customary 80/10/10
# With few groups, a hash can give shares that are far from those. These are the least that pass.
LEAST_TRAINING_SHARE = 0.6
LEAST_HELD_OUT_SHARE = 0.02
VALIDATING_SHARE = 0.15  # of the training nodes, where a source has no validation nodes


class Cuts(NamedTuple):
    """A split by a number for each node: its time, or its group's draw. `ends` are training's and validation's last."""

    by: Literal["time", "group"]
    ends: list[float]
    has_gaps: bool  # whether training sees nodes that have no such number


def from_members(nodes: int, members: Mapping[int, np.ndarray], origin: object) -> np.ndarray:
    """Split codes from each split's positions."""
    split = np.full(nodes, NO_SPLIT, np.int8)
    for code, given in members.items():
        positions = np.asarray(given).ravel()
        is_node = (positions >= 0) & (positions < nodes) & (positions % 1 == 0)
        outside = positions[~is_node]
        if len(outside):
            raise InputError(f"{origin}: {SPLIT_NAMES[code]} names node {outside[0]}, but nodes are 0 to {nodes - 1}.")
        positions = positions.astype(np.int64)
        taken = positions[split[positions] != NO_SPLIT]
        if len(taken):
            raise InputError(
                f"{origin}: node {taken[0]} is in both {SPLIT_NAMES[split[taken[0]]]} and {SPLIT_NAMES[code]} "
                f"({len(taken)} such nodes). Put each node in one split."
            )
        split[positions] = code
    return split


def from_masks(nodes: int, masks: Mapping[int, np.ndarray], origin: object) -> np.ndarray:
    """Split codes from each split's mask."""
    for code, mask in masks.items():
        if np.shape(mask) != (nodes,):
            raise InputError(f"{origin}: the {SPLIT_NAMES[code]} mask has shape {np.shape(mask)}, not ({nodes},).")
    return from_members(nodes, {code: np.flatnonzero(mask) for code, mask in masks.items()}, origin)


def _from_shares(shares: np.ndarray) -> np.ndarray:
    """80/10/10 by a number in [0, 1)."""
    return IN_ORDER[np.searchsorted(SHARE_ENDS, shares, side="right")]


def _in_order(sizes: np.ndarray, units: str, place: str) -> np.ndarray:
    """The split of each unit, such as a day, from its labelled nodes: near 80/10/10, and none is empty."""
    if len(sizes) < 3:
        raise InputError(
            f"{place}: the labelled nodes have {len(sizes)} different {units}, and training, validation and test "
            "need one each. Name another column, or give a split of your own."
        )
    share_before = (np.cumsum(sizes) - sizes) / sizes.sum()
    codes = _from_shares(share_before)
    first_test = int(np.clip(np.count_nonzero(codes < TEST), 2, len(sizes) - 1))
    first_valid = int(np.clip(np.count_nonzero(codes == TRAIN), 1, first_test - 1))
    return np.repeat(IN_ORDER, np.diff([0, first_valid, first_test, len(sizes)]))


def _training_only_on_labels(split: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """An unlabelled node among the training nodes is in no split: training sees its features, and has no loss on it."""
    return np.where(~labelled & (split == TRAIN), np.int8(NO_SPLIT), split)


def _ends_in_order(values: np.ndarray, units: str, place: str) -> list[float]:
    distinct, sizes = np.unique(values, return_counts=True)
    codes = _in_order(sizes, units, place)
    return [float(distinct[codes == code][-1]) for code in (TRAIN, VALID)]


def time_cuts(times: np.ndarray, labelled: np.ndarray, place: str) -> Cuts:
    """Nodes of one moment stay together. Those of a kind that has no time were always there, at minus infinity."""
    return Cuts("time", _ends_in_order(times[labelled], "times", place), bool(np.isneginf(times).any()))


def group_cuts(draws: np.ndarray, labelled: np.ndarray, place: str) -> Cuts:
    """`draws` are from a hash of each node's group. They decide alone, unless so few groups fall too unevenly."""
    own = draws[labelled & ~np.isnan(draws)]
    totals = np.bincount(_from_shares(own), minlength=len(SPLIT_NAMES))
    holds_out_too_few = min(totals[VALID], totals[TEST]) <= LEAST_HELD_OUT_SHARE * len(own)
    trains_on_too_few = totals[TRAIN] < LEAST_TRAINING_SHARE * len(own)
    ends = _ends_in_order(own, "groups", place) if holds_out_too_few or trains_on_too_few else list(SHARE_ENDS)
    return Cuts("group", ends, bool(np.isnan(draws).any()))


def by_cuts(by: str, ends: Sequence[float], values: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """An unlabelled node is hidden with its period or its group, or if its time is unknown."""
    split = IN_ORDER[np.searchsorted(ends, values)]  # NaN sorts last
    if by == "group":
        split[np.isnan(values)] = NO_SPLIT
    return _training_only_on_labels(split, labelled)


def _warn_of_unlabelled(split: np.ndarray, ids: pa.Array, labels: Labels) -> None:
    unlabelled = np.flatnonzero((split != NO_SPLIT) & ~labels.known)
    if len(unlabelled):
        first = ids[int(unlabelled[0])]
        log.warning(
            f"{len(unlabelled):,} nodes in a split have no label (the first is {first}) and enter no loss or score."
        )


def by_hash(ids: pa.Array, labelled: np.ndarray, seed: int) -> np.ndarray:
    return np.where(labelled, _from_shares(uniform(ids, seed)), np.int8(NO_SPLIT))


def add_validation_nodes(split: np.ndarray, ids: pa.Array, seed: int) -> None:
    train = np.flatnonzero(split == TRAIN)
    split[train[uniform(ids.take(train), seed) < VALIDATING_SHARE]] = VALID


def _lacks_validation(split: np.ndarray) -> bool:
    return bool((split == TRAIN).any() and not (split == VALID).any())


def _train_on_a_few(split: np.ndarray, ids: pa.Array, labels: Labels, seed: int, per_class: int) -> None:
    """Draw `per_class` training nodes for each class, from the labelled nodes that are not held out."""
    if labels.multilabel or labels.is_numeric:
        raise InputError("--labels-per-class needs one class for each node.")
    pool = np.flatnonzero((split <= NO_SPLIT) & labels.known)
    draws = uniform(ids.take(pool), seed + 1)  # not the numbers that drew the split
    pool = pool[np.lexsort((draws, labels.dense(pool)))]
    classes = labels.dense(pool)
    rank_in_class = np.arange(len(pool)) - np.searchsorted(classes, classes)
    split[split == TRAIN] = NO_SPLIT
    split[pool[rank_in_class < per_class]] = TRAIN


def complete(
    ids: pa.Array,
    labels: Labels,
    given: np.ndarray | None,
    seed: int,
    per_class: int | None = None,
    is_derived: bool = False,
) -> np.ndarray:
    """The final split: generated where there is none, and with validation nodes where only train and test are given.

    A split that `is_derived` from times or groups hides unlabelled nodes on purpose.
    """
    if given is None:
        split = by_hash(ids, labels.known, seed)
    else:
        split = given.copy()
        if not is_derived:
            _warn_of_unlabelled(split, ids, labels)
        if _lacks_validation(split):
            add_validation_nodes(split, ids, seed)
            log.info(f"The source has no validation nodes, so {VALIDATING_SHARE:.0%} of its training nodes validate.")
    if per_class is not None:
        _train_on_a_few(split, ids, labels, seed, per_class)
    return split


def rule_for(given: np.ndarray | None, seed: int, per_class: int | None, cuts: Cuts | None = None) -> SplitRule:
    """What `complete` does with these arguments, so that later nodes can be treated alike."""
    rule = SplitRule(by="hash" if given is None else "given", seed=seed)
    if given is not None and _lacks_validation(given):
        rule["adds_validation"] = True
    if per_class is not None:
        rule["training_is_fixed"] = True
    if cuts:
        rule["by"] = cuts.by
        rule["cuts"] = cuts.ends
        rule["has_gaps"] = cuts.has_gaps
    return rule


def row_order(split: np.ndarray, seed: int) -> np.ndarray:
    """The source position of each store row: grouped by split, and shuffled within each."""
    sections = []
    for code in (TRAIN, NO_SPLIT, VALID, TEST):
        members = np.flatnonzero(split == code).astype(np.int32)
        sections.append(np.random.default_rng([seed, code]).permutation(members))
    return np.concatenate(sections)
