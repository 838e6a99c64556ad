"""Which nodes train, validate and test, and the order of a store's rows."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ...storage.errors import InputError
from ...storage.labels import NO_SPLIT, SPLIT_NAMES, TEST, TRAIN, VALID, Labels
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


def by_time(times: np.ndarray, labelled: np.ndarray, place: str) -> np.ndarray:
    """Nodes of one moment stay together. An unlabelled node is hidden with its period, or if its time is unknown."""
    moments, sizes = np.unique(times[labelled], return_counts=True)
    codes = np.append(_in_order(sizes, "times", place), np.int8(TEST))
    split = codes[np.searchsorted(moments, times)]  # NaN sorts last
    unknown = np.count_nonzero(np.isnan(times))
    if unknown:
        log.warning(f"{place}: {unknown:,} unlabelled nodes have no time, so training does not see them.")
    return _training_only_on_labels(split, labelled)


def by_group(names: pa.Array, groups: np.ndarray, labelled: np.ndarray, seed: int, place: str) -> np.ndarray:
    """`groups` are positions in `names`, or -1. A hash of the name decides, unless so few groups fall too unevenly."""
    draws = uniform(names, seed)
    codes = _from_shares(draws)
    sizes = np.bincount(groups[labelled], minlength=len(names))
    totals = np.bincount(codes, sizes, minlength=len(SPLIT_NAMES))
    holds_out_too_few = min(totals[VALID], totals[TEST]) <= LEAST_HELD_OUT_SHARE * sizes.sum()
    trains_on_too_few = totals[TRAIN] < LEAST_TRAINING_SHARE * sizes.sum()
    if holds_out_too_few or trains_on_too_few:
        order = np.argsort(draws)
        order = order[sizes[order] > 0]
        codes[order] = _in_order(sizes[order], "groups", place)
    split = np.append(codes, np.int8(NO_SPLIT))[groups]
    return _training_only_on_labels(split, labelled)


def _warn_of_unlabelled(split: np.ndarray, ids: pa.Array, labels: Labels) -> None:
    unlabelled = np.flatnonzero((split != NO_SPLIT) & ~labels.known)
    if len(unlabelled):
        first = ids[int(unlabelled[0])]
        log.warning(
            f"{len(unlabelled):,} nodes in a split have no label (the first is {first}) and enter no loss or score."
        )


def _add_validation_nodes(split: np.ndarray, ids: pa.Array, seed: int) -> None:
    train = np.flatnonzero(split == TRAIN)
    if len(train):
        split[train[uniform(ids.take(train), seed) < VALIDATING_SHARE]] = VALID
        log.info(f"The source has no validation nodes, so {VALIDATING_SHARE:.0%} of its training nodes validate.")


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
        split = np.where(labels.known, _from_shares(uniform(ids, seed)), np.int8(NO_SPLIT))
    else:
        split = given.copy()
        if not is_derived:
            _warn_of_unlabelled(split, ids, labels)
        if not (split == VALID).any():
            _add_validation_nodes(split, ids, seed)
    if per_class is not None:
        _train_on_a_few(split, ids, labels, seed, per_class)
    return split


def row_order(split: np.ndarray, seed: int) -> np.ndarray:
    """The source position of each store row: grouped by split, and shuffled within each."""
    sections = []
    for code in (TRAIN, NO_SPLIT, VALID, TEST):
        members = np.flatnonzero(split == code).astype(np.int32)
        sections.append(np.random.default_rng([seed, code]).permutation(members))
    return np.concatenate(sections)
