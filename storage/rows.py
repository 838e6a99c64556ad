"""What a stream of batches needs from a store."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np

from .labels import Labels
from .manifest import Manifest, Table
from .sparse_rows import SparseRows

# Of values as they are read: to bf16, say. It runs on the reading threads, and may overwrite what it is given.
Conversion = Callable[[np.ndarray], np.ndarray]
SPARE_BYTES = 336 << 20  # for requests to S3 that are under way: enough for sixteen, of four row groups each


def converted_dtype(table: Table, encode: Conversion) -> np.dtype:
    return encode(np.zeros((1, 1), table.dtype)).dtype


def in_order(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows ascending, and the place of each among those given, if that differs."""
    if (rows[:-1] <= rows[1:]).all():
        return rows, None
    places = np.argsort(rows)
    return rows[places], places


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

    def read_compact(self, name: str, rows: np.ndarray) -> np.ndarray | SparseRows: ...

    def read_into(
        self,
        outs: Mapping[str, np.ndarray],
        ascending_rows: np.ndarray,
        places: np.ndarray | None = ...,
        encode: Conversion = ...,
        spare_bytes: int = ...,
        cores: int | None = ...,
    ) -> None: ...
