"""What every reader gives: the small things in memory, and the large ones as parts that tasks stream."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeGuard

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from ...storage.errors import InputError
from ...storage.labels import Labels, lists_of
from ...storage.manifest import Json
from ...storage.records import Reading, SplitRule
from ...storage.sparse_rows import Compact, SparseRows, dense
from ..nodes.transforms import Block
from .classes import TO_REGRESSION

if TYPE_CHECKING:
    from pandas import DataFrame, Series
    from scipy.sparse import csr_matrix

    from ..nodes.ids import IdIndex
    from .edge_types import EdgeTypes, Groups
    from .tables.table import Table

MAX_NODES = 2**31 - 1  # positions are int32
# A model has weights for each feature, and an output for each class. More than these is nearly always a mistake.
MAX_FEATURES = 200_000
MAX_CLASSES = 10_000
EDGE_CHUNK = 1 << 20  # edges read at a time: 16 MB of int64 pairs

CHUNK_VALUES = 1 << 20  # 4 MB of float32
# Chunks are cut into panels of columns, so a wide chunk needs this many rows for a panel to be worth one read,
WIDE_CHUNK_ROWS = 1024
# as long as it stays within 32 MB of float32.
WIDE_CHUNK_VALUES = 8 << 20

type Matrix = np.ndarray | csr_matrix
# Node positions and their rows: one matrix, or from a table's encoder a list with one for each block.
type FeatureChunk = tuple[np.ndarray, Matrix | SparseRows | list[Compact]]
# Sources and targets as node positions, and weights or None.
EdgeChunk = tuple[np.ndarray, np.ndarray, np.ndarray | None]
type TypedChunk = tuple[np.ndarray, np.ndarray, np.ndarray | None, EdgeTypes | None]

type EdgeRole = Literal["listed", "stored", "removed"]


def some_edges(edges: TypedChunk, chosen: np.ndarray | slice) -> TypedChunk:
    sources, targets, weights, types = edges
    return (
        sources[chosen],
        targets[chosen],
        None if weights is None else weights[chosen],
        None if types is None else types[chosen],
    )


def averageable(weights: np.ndarray) -> np.ndarray:
    """Weights whose sums, and the inverses of those, float32 can hold."""
    return np.minimum(np.maximum(weights, 1e-30), 1e30)


def chunk_rows(width: int) -> int:
    """How many rows of `width` features to read at a time."""
    width = max(width, 1)
    usual = CHUNK_VALUES // width
    if_wide = min(WIDE_CHUNK_ROWS, WIDE_CHUNK_VALUES // width)
    return max(usual, if_wide, 1)


@dataclass(frozen=True)
class FeaturePart:
    """The features that one task reads: some nodes' rows, for the blocks that start at `first_column`.

    `read` takes the source's `index`. It may run in another process, so it must pickle.
    """

    origin: str
    read: Callable[["IdIndex | None"], Iterator[FeatureChunk]]
    widths: list[int]
    first_column: int = 0
    untrained: tuple[int, ...] = ()  # the places of the blocks that no training node has
    is_sparse: bool = False  # it reads a sparse matrix


@dataclass(frozen=True)
class EdgePart:
    """The edges that one task reads. `read` takes the source's `index`. `count` sizes the job, and may be an estimate.

    With `drops_unknown`, an end that is no node is -1, and its edge is left out. Errors number the edges from
    `first`, which is how many come before this part in its array. In an update, edges may also have the `role` of
    being stored already or of being removed. The types of those are masks.
    """

    origin: str
    read: Callable[["IdIndex | None"], Iterator[EdgeChunk | TypedChunk]]
    count: int
    drops_unknown: bool = False
    first: int = 0
    role: EdgeRole = "listed"

    def chunks(self, index: "IdIndex | None") -> Iterator[TypedChunk]:
        """A reader that knows no types leaves them out."""
        for chunk in self.read(index):
            yield (*chunk, None) if len(chunk) == 3 else chunk


@dataclass(frozen=True, kw_only=True)
class Source:
    """A graph, ready for preprocessing. A node's position in `ids` is how labels, splits and parts refer to it."""

    name: str
    ids: pa.Array
    blocks: list[Block]
    features: list[FeaturePart]
    edges: list[EdgePart]
    labels: Labels
    split: np.ndarray | None = None
    index: "IdIndex | None" = None  # where files name nodes by id
    setting: str = "transductive"
    metric: str | None = None  # the published one, for a benchmark
    weighted: bool = False
    typed: bool = False
    edge_groups: "Groups | None" = None  # of types, where they are not to be chosen from the edges
    split_rule: SplitRule | None = None  # if the reader has completed the split, to fit vocabularies on training nodes
    has_several_splits: bool = False  # so --split-index applies
    columns: Json = field(default_factory=dict)  # how a table named its ids and labels, for `predict`
    edge_columns: dict[str, str] = field(default_factory=dict)  # the same for its edges
    reading: Reading | None = None  # how its tables were read, for `update`
    node_tables: dict["Table", np.ndarray] = field(default_factory=dict)  # those that were encoded, and their nodes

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


def is_frame(given: object) -> bool:
    """A pandas, Polars or Arrow table, a dict of columns, or a list of records."""
    if isinstance(given, list | tuple):
        return bool(given) and isinstance(given[0], Mapping)
    is_arrow_or_polars = hasattr(given, "__arrow_c_stream__") or hasattr(given, "collect_schema")
    return isinstance(given, Mapping) or is_arrow_or_polars or is_pandas(given)


def are_records(given: object) -> TypeGuard[Sequence[Mapping[str, object]]]:
    return isinstance(given, list | tuple) and is_frame(given)


def is_pandas(given: object) -> "TypeGuard[DataFrame | Series]":
    """Asked without importing pandas, which is slow to load."""
    return hasattr(given, "iloc")


def is_sparse(given: object) -> "TypeGuard[csr_matrix]":
    """Whether it is one of SciPy's sparse matrices. Asked without importing SciPy, which is slow to load."""
    return hasattr(given, "tocsr")


def is_wider_than_float32(dtype: np.dtype) -> bool:
    return not np.can_cast(dtype, np.float32)


def check_finite(
    chunk: Matrix, positions: Sequence[int] | np.ndarray, origin: object, dtype: type | None
) -> np.ndarray:
    """Refuse rows that float32 cannot hold. Returns them dense, as `dtype` if given, in their own memory order."""
    values = dense(chunk)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{origin} has the type {values.dtype}. Features in an array are numbers.")
    rounded = values
    if values.dtype != np.float32:
        with np.errstate(over="ignore"):
            rounded = values.astype(np.float32)
    finite = np.isfinite(rounded)
    if not finite.all():
        row, column = np.argwhere(~finite)[0]
        raise InputError(
            f"{origin}: feature {column} of row {positions[row]} (both from 0) is {rounded[row, column]}. "
            "Replace missing and infinite values, and those beyond float32."
        )
    if dtype is np.float32:
        return rounded
    return values if dtype is None else values.astype(dtype, copy=False)


def check_class_count(count: int, origin: object) -> None:
    if count > MAX_CLASSES:
        raise InputError(
            f"{origin} has {count:,} classes; the limit is {MAX_CLASSES:,}. Are these really the labels? "
            f"{TO_REGRESSION}"
        )


def _labels_from_flags(flags: np.ndarray, origin: object) -> Labels:
    """A column of zeros and ones for each class. A row that is all NaN, or all -1, has no labels."""
    classes = flags.shape[1]
    check_class_count(classes, origin)
    is_nan = flags != flags  # np.isnan takes no text
    missing = is_nan.all(axis=1) | (flags == -1).all(axis=1)
    if not np.isin(flags[~missing], (0, 1)).all():
        raise InputError(f"{origin}: a matrix of labels must hold zeros and ones.")
    ones = flags == 1
    codes = np.nonzero(ones)[1].astype(np.int32)
    return Labels(lists_of(ones.sum(axis=1), codes, missing), list(range(classes)))


def _has_label(values: np.ndarray, negatives_are_classes: bool) -> np.ndarray:
    if values.dtype.kind in "OUS":
        return pa.array(values, from_pandas=True).is_valid().to_numpy(zero_copy_only=False)
    return ~np.isnan(values) if negatives_are_classes else values >= 0


def labels_from_array(values: ArrayLike, origin: object, negatives_are_classes: bool = False) -> Labels:
    """Classes of shape (n,) or (n, 1), NaN or negative where unknown; or zeros and ones of shape (n, classes)."""
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] > 1:
        return _labels_from_flags(array, origin)
    array = array.ravel()
    known = _has_label(array, negatives_are_classes)
    present = array[known]
    if present.dtype.kind == "f":
        fractions = present[(np.trunc(present) != present) | np.isinf(present)]
        if len(fractions):
            raise InputError(f"{origin}: labels must be whole numbers or text, not {fractions[0]}. {TO_REGRESSION}")
        present = present.astype(np.int64)
    elif present.dtype.kind == "S":
        present = present.astype(str)
    found = pa.array(present.astype(present.dtype.newbyteorder("="), copy=False)).dictionary_encode()  # with no sort
    classes, ranks = np.unique(found.dictionary.to_numpy(zero_copy_only=False), return_inverse=True)
    check_class_count(len(classes), origin)
    codes = np.zeros(len(array), np.int32)
    codes[known] = ranks.astype(np.int32)[found.indices.to_numpy()]
    return Labels(pa.array(codes, mask=~known), classes.tolist())
