"""What a stream of batches needs from a store."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from .labels import Labels
from .manifest import Manifest, Table

Conversion = Callable[[np.ndarray], np.ndarray]  # of values as they are read: to bf16, say


def converted_dtype(table: Table, encode: Conversion) -> np.dtype:
    return encode(np.zeros((1, 1), table.dtype)).dtype


class RowSource(Protocol):
    manifest: Manifest

    @property
    def labels(self) -> Labels: ...

    @property
    def num_classes(self) -> int: ...

    @property
    def setting(self) -> str: ...

    def feature_table(self, name: str) -> Table: ...

    def group_bounds(self, ascending_rows: np.ndarray) -> np.ndarray: ...

    def read(self, name: str, rows: np.ndarray, encode: Conversion = ...) -> np.ndarray: ...
