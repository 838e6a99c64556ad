"""The narrow stand-in for wide, sparse features, which is what a store then diffuses."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...storage import shards
from ...storage.checksums import checksum, fingerprint
from ...storage.location import Location
from ...storage.manifest import Shard
from ...storage.sparse_rows import SparseRows
from ...storage.store import FeatureStore

X_BASIS = "x_basis"  # the name of its table


@dataclass(frozen=True)
class Basis:
    """A narrow row is the `copied` features, and then the `mixed` ones times `vectors`, which are orthonormal."""

    copied: np.ndarray
    mixed: np.ndarray
    vectors: np.ndarray

    @classmethod
    def read(cls, root: Location, shard: Shard) -> "Basis":
        table = shards.read_table(root, shard)
        features = table["feature"].to_numpy()
        is_copied = table["is_copied"].to_numpy()
        vectors = table["basis"].combine_chunks().flatten().to_numpy().reshape(len(table), -1)
        return cls(features[is_copied], features[~is_copied], vectors[~is_copied])

    @classmethod
    def of_store(cls, store: FeatureStore) -> "Basis | None":
        manifest = store.manifest
        return cls.read(store.root, *manifest.tables[X_BASIS].shards) if manifest.basis else None

    def write(self, root: Location, file: str) -> Shard:
        features = np.concatenate([self.copied, self.mixed], dtype=np.int32)
        vectors = shards.vectors(np.pad(self.vectors, ((len(self.copied), 0), (0, 0))))
        is_copied = np.arange(len(features)) < len(self.copied)
        return shards.write_table(root, file, pa.table({"feature": features, "is_copied": is_copied, "basis": vectors}))

    @property
    def width(self) -> int:
        return len(self.copied) + self.vectors.shape[1]

    @property
    def checksum(self) -> str:
        return fingerprint(self.copied.tolist(), self.mixed.tolist(), checksum(np.ascontiguousarray(self.vectors)))

    def columns(self, start: int, stop: int) -> "Basis":
        """The one that gives just those columns of a narrow row."""
        low, high = (max(bound - len(self.copied), 0) for bound in (start, stop))
        return Basis(self.copied[start:stop], self.mixed, np.ascontiguousarray(self.vectors[:, low:high]))

    def project(self, x: SparseRows) -> np.ndarray:
        """Each row's sums are in one fixed order, so it has the same values whatever rows come with it."""
        narrow = np.empty((len(x), self.width), np.float32)
        if len(self.copied):
            narrow[:, : len(self.copied)] = x.take_columns(self.copied).toarray()
        if self.vectors.size:
            narrow[:, len(self.copied) :] = x.take_columns(self.mixed).tocsr() @ self.vectors
        return narrow

    def largest(self, of_features: np.ndarray) -> np.ndarray:
        """For each narrow column, the largest of the values of the features that it is made from."""
        return np.append(of_features[self.copied], np.repeat(of_features[self.mixed].max(), self.vectors.shape[1]))
