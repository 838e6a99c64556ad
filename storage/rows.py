"""What a stream of batches needs from a store."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from .labels import Labels
from .manifest import Manifest, Table

Encoder = Callable[[np.ndarray], np.ndarray]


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

    def read(self, name: str, rows: np.ndarray, encode: Encoder = ...) -> np.ndarray: ...
