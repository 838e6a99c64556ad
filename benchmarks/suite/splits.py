"""The suite's splits. A third of each graph is set aside once: only those nodes are tested, and none validates."""

import numpy as np

REGIMES = ("few", "tenth", "most")
PER_CLASS = 20
FEW_WITHOUT_CLASSES = 100  # labelled nodes, where a label is a number or several classes
FEW_VALIDATING = 500  # at most, as in the public splits
TEST_SHARES = {"few": 0.16, "tenth": 0.16, "most": 0.1}
VALID_SHARE = 0.1
TRAIN_SHARE = 0.1  # in the regime "tenth"


def set_aside(dataset):
    """The same nodes for every seed and regime, so that no search ever scores a test node."""
    draws = np.random.default_rng(0).random(len(dataset.known))
    if dataset.public is None:
        return dataset.known & (draws < 1 / 3)
    is_test = dataset.public == "test"
    is_free = ~np.isin(dataset.public, ("train", "valid"))
    return dataset.known & (is_test | is_free & (draws < 1 / 3 - is_test.mean()))


def _few(dataset, pool):
    if dataset.classes is None:
        return pool[:FEW_WITHOUT_CLASSES]
    classes = dataset.classes[pool]
    return np.concatenate([pool[classes == one][:PER_CLASS] for one in np.unique(classes)])


def drawn_split(dataset, regime, seed):
    """Each node's split, or an empty string. Such a node is visible to training, and its label is not."""
    if regime == "few" and dataset.public is not None:
        return np.where(np.isin(dataset.public, ("train", "valid", "test")), dataset.public, "")
    order = np.random.default_rng([1, seed]).permutation(np.flatnonzero(dataset.known))
    is_aside = set_aside(dataset)[order]
    validating = round(VALID_SHARE * len(order))
    if regime == "few":
        validating = min(validating, FEW_VALIDATING)

    split = np.full(len(dataset.known), "", object)
    split[order[is_aside][: round(TEST_SHARES[regime] * len(order))]] = "test"
    split[order[~is_aside][:validating]] = "valid"
    pool = np.random.default_rng([2, seed]).permutation(order[split[order] == ""])
    if regime == "few":
        pool = _few(dataset, pool)
    elif regime == "tenth":
        pool = pool[: round(TRAIN_SHARE * len(order))]
    split[pool] = "train"
    return split
