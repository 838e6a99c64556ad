"""The principal components, which keep the neighbour sets small however wide the features are."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ...storage import shards
from ...storage.location import Location
from ...storage.manifest import Shard
from ...storage.sparse_rows import SparseRows


@dataclass(frozen=True)
class Components:
    """`basis` is (features, components), with the largest first."""

    mean: np.ndarray
    basis: np.ndarray

    @classmethod
    def read(cls, root: Location, shard: Shard) -> "Components":
        table = shards.read_table(root, shard)
        basis = table["basis"].combine_chunks().flatten().to_numpy()
        return cls(table["mean"].to_numpy(), basis.reshape(len(table), -1))

    def write(self, root: Location, file: str) -> Shard:
        return shards.write_table(root, file, pa.table({"mean": self.mean, "basis": shards.vectors(self.basis)}))

    def project(self, x: np.ndarray | SparseRows) -> np.ndarray:
        """Scaled rows of features, on the components. It works in their precision, or in float32 if that is more."""
        if isinstance(x, SparseRows):
            return (x.tocsr() @ self.basis - self.mean @ self.basis).astype(np.float32, copy=False)
        return (x - self.mean).dot(self.basis).astype(np.float32, copy=False)
