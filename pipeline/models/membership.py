"""Which nodes a model learnt from, so that none of them is ever scored as a test node."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import xxhash

PREFIX = "nodes."


def _hashes(ids: pa.Array) -> np.ndarray:
    """7, "7" and "7.0" are the same id, as they are in a join."""
    names = [name.removesuffix(".0") for name in ids.cast(pa.large_string()).to_pylist()]
    digests = (xxhash.xxh3_64_intdigest(unicodedata.normalize("NFC", name).encode()) for name in names)
    return np.fromiter(digests, np.uint64, len(names))


@dataclass(frozen=True)
class Membership:
    """Hashes of ids. Validation nodes count too: they chose the epoch and the thresholds."""

    train: np.ndarray
    valid: np.ndarray

    @classmethod
    def of(cls, train_ids: pa.Array, valid_ids: pa.Array) -> "Membership":
        return cls(np.sort(_hashes(train_ids)), np.sort(_hashes(valid_ids)))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Membership | None":
        """None for a model of format 1, which did not record them."""
        return cls(arrays[PREFIX + "train"], arrays[PREFIX + "valid"]) if PREFIX + "train" in arrays else None

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {PREFIX + "train": self.train, PREFIX + "valid": self.valid}

    def contains(self, ids: pa.Array, with_validation: bool = True) -> np.ndarray:
        hashes = _hashes(ids)
        found = np.zeros(len(ids), bool)
        for known in (self.train, self.valid) if with_validation else (self.train,):
            if len(known):
                found |= known.take(np.searchsorted(known, hashes), mode="clip") == hashes
        return found
