"""Which nodes train, validate and test, and the order of a store's rows."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ..storage.errors import InputError
from ..storage.labels import NO_SPLIT, SPLIT_NAMES, TEST, TRAIN, VALID, Labels
from .hashing import uniform
from .progress import log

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


def from_shares(shares: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """80/10/10 by each node's number in [0, 1). Nodes with no label are in no split."""
    split = np.array([TRAIN, VALID, TEST], np.int8)[np.searchsorted([0.8, 0.9], shares, side="right")]
    split[~labelled] = NO_SPLIT
    return split


def complete(
    ids: pa.Array, labels: Labels, given: np.ndarray | None, seed: int, per_class: int | None = None
) -> np.ndarray:
    """The final split: generated where there is none, and with validation nodes where only train and test are given."""
    if given is None:
        split = from_shares(uniform(ids, seed), labels.known)
    else:
        split = given.copy()
        if unlabelled := np.count_nonzero((split != NO_SPLIT) & ~labels.known):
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
