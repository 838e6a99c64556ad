"""Labels as rows of numbers that can be averaged over neighbours."""

import hashlib
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import xxhash

from ...storage.labels import Labels
from ...storage.records import ClassName, LabelCoding
from ..nodes.targets import TargetScale

MOST_CODES = 64  # with more classes than this, each is a pattern of this many signs: the bits of its name's hash
FURTHEST = 10  # deviations that a number counts for, so that one stray label cannot swamp its neighbours' means


def can_code(labels: Labels, train_rows: np.ndarray) -> bool:
    return len(train_rows) > 0 and (not labels.is_numeric or np.ptp(labels.dense(train_rows)) > 0)


def fit_coding(labels: Labels, train_rows: np.ndarray) -> LabelCoding:
    """Only the training nodes' classes have a code, so that no other label shapes the columns."""
    if labels.is_numeric:
        return {"classes": [], "scale": asdict(TargetScale.fit(labels.dense(train_rows)))}
    return {"classes": [name for name, count in zip(labels.classes, labels.counts(train_rows)) if count]}


def _signs(name: ClassName) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(xxhash.xxh3_64_digest(str(name).encode()), np.uint8))
    return (2.0 * bits - 1) / np.sqrt(MOST_CODES)


@dataclass(frozen=True)
class LabelCodes:
    """A code is a label's values and then a 1, whose mean says how much of a neighbourhood is labelled."""

    coding: LabelCoding
    labels: Labels

    @property
    def width(self) -> int:
        return code_width(self.coding)

    @cached_property
    def _by_class(self) -> np.ndarray:
        coded = self.coding["classes"]
        values = np.eye(len(coded)) if len(coded) <= MOST_CODES else map(_signs, coded)
        of_name = dict(zip(map(str, coded), values))
        uncoded = np.zeros(self.width - 1)
        return np.array([of_name.get(str(name), uncoded) for name in self.labels.classes], np.float32)

    def of(self, rows: np.ndarray) -> np.ndarray:
        """All zeros for a node with no label. Several labels add up."""
        codes = np.zeros((len(rows), self.width), np.float32)
        known = codes[:, -1] = self.labels.known[rows]
        if "scale" in self.coding:
            numbers = TargetScale(**self.coding["scale"]).scaled(self.labels.dense(rows[known]))
            codes[known, 0] = numbers.clip(-FURTHEST, FURTHEST)
        elif not self.labels.multilabel:
            codes[known, :-1] = self._by_class[self.labels.dense(rows[known])]
        else:
            places, classes = self.labels.pairs(rows)
            np.add.at(codes[:, :-1], places, self._by_class[classes])
        return codes


def narrowed(codes: np.ndarray, width: int) -> np.ndarray:
    """Codes, or means of them, in `width` columns: fixed random sums of the values, and then the last as it was."""
    if codes.shape[1] == width:
        return codes
    shape = (codes.shape[1] - 1, width - 1)
    # From a hash, which no release of NumPy changes. In float64, so that the number of threads changes no value.
    mixing = np.frombuffer(hashlib.shake_128().digest(shape[0] * shape[1]), np.int8).reshape(shape).astype(float)
    mixing /= np.linalg.norm(mixing, axis=1, keepdims=True)
    return np.hstack([codes[:, :-1] @ mixing, codes[:, -1:]], dtype=np.float32)


def code_width(coding: LabelCoding) -> int:
    values = 1 if "scale" in coding else min(len(coding["classes"]), MOST_CODES)
    return values + 1
