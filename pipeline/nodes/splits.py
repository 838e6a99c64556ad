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


def from_members(nodes: int, members: Mapping[int, np.ndarray], origin: object) -> np.ndarray:
    """Split codes from each split's positions."""
    split = np.full(nodes, NO_SPLIT, np.int8)
    for code, given in members.items():
        positions = np.asarray(given).ravel()
        if len(outside := positions[~((positions >= 0) & (positions < nodes) & (positions % 1 == 0))]):
            raise InputError(f"{origin}: {SPLIT_NAMES[code]} names node {outside[0]}, but nodes are 0 to {nodes - 1}.")
        positions = positions.astype(np.int64)
        if len(taken := positions[split[positions] != NO_SPLIT]):
            raise InputError(
                f"{origin}: node {taken[0]} is in both {SPLIT_NAMES[split[taken[0]]]} and {SPLIT_NAMES[code]} "
                f"({len(taken)} such nodes). Put each node in one split."
            )
        split[positions] = code
    return split


def from_masks(nodes: int, masks: Mapping[int, np.ndarray], origin: object) -> np.ndarray:
    for code, mask in masks.items():
        if np.shape(mask) != (nodes,):
            raise InputError(f"{origin}: the {SPLIT_NAMES[code]} mask has shape {np.shape(mask)}, not ({nodes},).")
    return from_members(nodes, {code: np.flatnonzero(mask) for code, mask in masks.items()}, origin)


def _from_shares(shares: np.ndarray) -> np.ndarray:
    """80/10/10 by a number in [0, 1)."""
    return np.array([TRAIN, VALID, TEST], np.int8)[np.searchsorted([0.8, 0.9], shares, side="right")]


def _in_order(sizes: np.ndarray, units: str, place: str) -> np.ndarray:
    """The split of each unit, such as a day, from its labelled nodes: near 80/10/10, and none is empty."""
    if len(sizes) < 3:
        raise InputError(
            f"{place}: the labelled nodes have {len(sizes)} different {units}, and training, validation and test "
            "need one each. Name another column, or give a split of your own."
        )
    codes = _from_shares((np.cumsum(sizes) - sizes) / sizes.sum())
    first_test = int(np.clip(np.count_nonzero(codes < TEST), 2, len(sizes) - 1))
    first_valid = int(np.clip(np.count_nonzero(codes == TRAIN), 1, first_test - 1))
    return np.repeat(np.array([TRAIN, VALID, TEST], np.int8), np.diff([0, first_valid, first_test, len(sizes)]))


def by_time(times: np.ndarray, labelled: np.ndarray, place: str) -> np.ndarray:
    """Nodes of one moment stay together. An unlabelled node is hidden with its period, or if its time is unknown."""
    moments, sizes = np.unique(times[labelled], return_counts=True)
    codes = np.append(_in_order(sizes, "times", place), np.int8(TEST))
    split = codes[np.searchsorted(moments, times)]  # NaN sorts last
    if unknown := np.count_nonzero(np.isnan(times)):
        log.warning(f"{place}: {unknown:,} unlabelled nodes have no time, so training does not see them.")
    return np.where(~labelled & (split == TRAIN), np.int8(NO_SPLIT), split)


def by_group(names: pa.Array, groups: np.ndarray, labelled: np.ndarray, seed: int, place: str) -> np.ndarray:
    """`groups` are positions in `names`, or -1. A hash of the name decides, unless so few groups fall too unevenly."""
    draws = uniform(names, seed)
    codes = _from_shares(draws)
    sizes = np.bincount(groups[labelled], minlength=len(names))
    totals = np.bincount(codes, sizes, minlength=4)
    if min(totals[VALID], totals[TEST]) <= 0.02 * sizes.sum() or totals[TRAIN] < 0.6 * sizes.sum():
        order = np.argsort(draws)
        order = order[sizes[order] > 0]
        codes[order] = _in_order(sizes[order], "groups", place)
    split = np.append(codes, np.int8(NO_SPLIT))[groups]
    return np.where(~labelled & (split == TRAIN), np.int8(NO_SPLIT), split)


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
        if not is_derived and (unlabelled := np.count_nonzero((split != NO_SPLIT) & ~labels.known)):
            first = ids[int(np.argmax((split != NO_SPLIT) & ~labels.known))]
            log.warning(
                f"{unlabelled:,} nodes in a split have no label (the first is {first}) and enter no loss or score."
            )
        if not (split == VALID).any() and len(train := np.flatnonzero(split == TRAIN)):
            split[train[uniform(ids.take(train), seed) < 0.15]] = VALID
            log.info("The source has no validation nodes, so 15% of its training nodes validate.")
    if per_class is not None:
        if labels.multilabel:
            raise InputError("--labels-per-class needs one label for each node.")
        pool = np.flatnonzero((split <= NO_SPLIT) & labels.known)
        pool = pool[np.lexsort((uniform(ids.take(pool), seed + 1), labels.dense(pool)))]
        classes = labels.dense(pool)
        split[split == TRAIN] = NO_SPLIT
        split[pool[np.arange(len(pool)) - np.searchsorted(classes, classes) < per_class]] = TRAIN
    return split


def row_order(split: np.ndarray, seed: int) -> np.ndarray:
    """The source position of each store row: grouped by split, and shuffled within each."""
    sections = [np.flatnonzero(split == code).astype(np.int32) for code in range(4)]
    return np.concatenate([np.random.default_rng([seed, code]).permutation(rows) for code, rows in enumerate(sections)])
