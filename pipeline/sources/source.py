"""What every reader gives: the small things in memory, and the large ones as parts that tasks stream."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ...storage.errors import InputError
from ...storage.labels import Labels, lists_of
from ...storage.manifest import Json
from ..nodes.transforms import Block

MAX_NODES = 2**31 - 1
MAX_FEATURES = 200_000
MAX_CLASSES = 10_000
EDGE_CHUNK = 1 << 20
# Sources and targets as node positions, and weights or None.
EdgeChunk = tuple[np.ndarray, np.ndarray, np.ndarray | None]


def chunk_rows(width: int) -> int:
    """Rows for about 4 MB of features, and more for wide ones, whose panels would be read in crumbs."""
    return max((1 << 20) // max(width, 1), min(1024, (8 << 20) // max(width, 1)), 1)


@dataclass(frozen=True)
class FeaturePart:
    """`read(id index)` yields node positions and their rows, for the blocks that start at `first_column`.

    Rows are one dense or sparse matrix, or from a table's encoder a list with one for each block.
    """

    origin: str
    read: Callable[[Any], Iterator[tuple[np.ndarray, Any]]]
    widths: list[int]
    first_column: int = 0


@dataclass(frozen=True)
class EdgePart:
    """`read(id index)` yields chunks. `count` may be an estimate: it serves the plan.

    With `drops_unknown`, an end that is no node is -1, and its edge is left out.
    """

    origin: str
    read: Callable[[Any], Iterator[EdgeChunk]]
    count: int
    drops_unknown: bool = False


@dataclass(frozen=True, kw_only=True)
class Source:
    name: str
    ids: pa.Array
    blocks: list[Block]
    features: list[FeaturePart]
    edges: list[EdgePart]
    labels: Labels
    split: np.ndarray | None = None
    index: Any = None  # an IdIndex, where files name nodes by id
    setting: str = "transductive"
    metric: str | None = None  # the published one, for a benchmark
    weighted: bool = False
    split_is_final: bool = False
    has_several_splits: bool = False
    columns: Json = field(default_factory=dict)  # how a table named its ids and labels, for `predict`

    def __post_init__(self) -> None:
        if not 0 < len(self.ids) <= MAX_NODES:
            raise InputError(f"{self.name} has {len(self.ids):,} nodes. A graph has from 1 to {MAX_NODES:,}.")
        if not 0 < self.width <= MAX_FEATURES:
            raise InputError(f"{self.name} has {self.width:,} features. A graph has from 1 to {MAX_FEATURES:,}.")
        if len(self.labels.values) != len(self.ids):
            raise InputError(f"{self.name} has {len(self.ids):,} nodes but {len(self.labels.values):,} labels.")

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)


def is_frame(given: Any) -> bool:
    """A pandas, Polars or Arrow table, a dict of columns, or a list of records."""
    if isinstance(given, list | tuple):
        return bool(given) and isinstance(given[0], Mapping)
    return (
        isinstance(given, Mapping)
        or hasattr(given, "__arrow_c_stream__")
        or hasattr(given, "iloc")
        or hasattr(given, "collect_schema")
    )


def is_wider_than_float32(dtype: np.dtype) -> bool:
    return not np.can_cast(dtype, np.float32)


def check_finite(chunk: Any, positions: Any, origin: object, dtype: type | None) -> np.ndarray:
    """Rows as `dtype`, or with None as they are, in the memory order that they came in."""
    values = chunk.toarray() if hasattr(chunk, "toarray") else chunk
    if values.dtype.kind not in "biuf":
        raise InputError(f"{origin} has the type {values.dtype}. Features in an array are numbers.")
    rounded = values
    if values.dtype != np.float32:
        with np.errstate(over="ignore"):
            rounded = values.astype(np.float32)
    if not (finite := np.isfinite(rounded)).all():
        row, column = np.argwhere(~finite)[0]
        raise InputError(
            f"{origin}: feature {column} of row {positions[row]} (both from 0) is {rounded[row, column]}. "
            "Replace missing and infinite values, and those beyond float32."
        )
    return rounded if dtype is np.float32 else values.astype(dtype or values.dtype, copy=False)


def check_class_count(count: int, origin: object) -> None:
    if count > MAX_CLASSES:
        raise InputError(f"{origin} has {count:,} classes; the limit is {MAX_CLASSES:,}. Are these really the labels?")


def labels_from_array(values: Any, origin: object, negatives_are_classes: bool = False) -> Labels:
    """Classes of shape (n,) or (n, 1), NaN or negative where unknown; or zeros and ones of shape (n, classes)."""
    values = np.asarray(values)
    if values.ndim == 2 and values.shape[1] > 1:
        check_class_count(values.shape[1], origin)
        missing = (values != values).all(axis=1) | (values == -1).all(axis=1)
        if not np.isin(values[~missing], (0, 1)).all():
            raise InputError(f"{origin}: a matrix of labels must hold zeros and ones.")
        ones = values == 1
        return Labels(
            lists_of(ones.sum(1), np.nonzero(ones)[1].astype(np.int32), missing), list(range(values.shape[1]))
        )
    values = values.ravel()
    if values.dtype.kind in "OUS":
        known = pa.array(values, from_pandas=True).is_valid().to_numpy(zero_copy_only=False)
    else:
        known = values == values if negatives_are_classes else values >= 0
        if values.dtype.kind == "f" and (values[known] % 1 != 0).any():
            raise InputError(
                f"{origin}: labels must be whole numbers or text, not {values[known & (values % 1 != 0)][0]}."
            )
    present = values[known].astype(np.int64) if values.dtype.kind == "f" else values[known]
    classes, codes = np.unique(present.astype(str) if values.dtype.kind == "S" else present, return_inverse=True)
    check_class_count(len(classes), origin)
    positions = np.zeros(len(values), np.int32)
    positions[known] = codes
    return Labels(pa.array(positions, mask=~known), classes.tolist())
