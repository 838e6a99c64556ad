"""Rows that are mostly zeros, in memory. NumPy alone handles them, since the light install has no SciPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

PRODUCT_ROWS = 64  # few enough that most columns are empty in all of them


def starts_of(counts: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


@dataclass(frozen=True)
class SparseRows:
    """Row r has `values[starts[r]:starts[r + 1]]` in the same stretch of `columns`, which ascend."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    width: int

    @classmethod
    def of(cls, matrix: np.ndarray | csr_matrix | SparseRows) -> SparseRows:
        if isinstance(matrix, SparseRows):
            return matrix
        if isinstance(matrix, np.ndarray):
            rows, columns = np.divmod(np.flatnonzero(matrix != 0), matrix.shape[1])
            return cls.of_entries(rows, columns, matrix[rows, columns], (len(matrix), matrix.shape[1]))
        tidy = matrix.tocsr(copy=True)
        tidy.sum_duplicates()
        tidy.eliminate_zeros()
        return cls(tidy.indptr.astype(np.int64), tidy.indices.astype(np.int32, copy=False), tidy.data, tidy.shape[1])

    @classmethod
    def of_entries(
        cls, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple[int, int]
    ) -> SparseRows:
        """The entries are distinct, and in order of row and then of column."""
        return cls(starts_of(np.bincount(rows, minlength=shape[0])), columns.astype(np.int32), values, shape[1])

    @classmethod
    def stacked(cls, parts: Sequence[SparseRows]) -> SparseRows:
        if len(parts) == 1:
            return parts[0]
        starts = starts_of(np.concatenate([part.counts for part in parts]))
        columns = np.concatenate([part.columns for part in parts])
        return cls(starts, columns, np.concatenate([part.values for part in parts]), parts[0].width)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def counts(self) -> np.ndarray:
        """The entries of each row."""
        return np.diff(self.starts)

    @property
    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(len(self)), self.counts)

    def __getitem__(self, rows: slice | np.ndarray) -> SparseRows:
        """Adjacent rows, or those at some positions or under a mask."""
        if isinstance(rows, slice):
            first, stop, _ = rows.indices(len(self))
            own = slice(self.starts[first], self.starts[stop])
            return SparseRows(
                self.starts[first : stop + 1] - own.start, self.columns[own], self.values[own], self.width
            )
        firsts = self.starts[:-1][rows]
        counts = self.starts[1:][rows] - firsts
        starts = starts_of(counts)
        places = np.repeat(firsts - starts[:-1], counts) + np.arange(starts[-1])
        return SparseRows(starts, self.columns[places], self.values[places], self.width)

    def take_columns(self, chosen: slice | np.ndarray) -> SparseRows:
        """Some columns, ascending, as a narrower matrix."""
        kept = np.arange(self.width)[chosen]
        place_of = np.full(self.width, -1, np.int32)
        place_of[kept] = np.arange(len(kept))
        places = place_of[self.columns]
        is_kept = places >= 0
        return SparseRows(starts_of(is_kept)[self.starts], places[is_kept], self.values[is_kept], len(kept))

    def placed(self, mask: np.ndarray) -> SparseRows:
        """As the marked columns of a wider matrix."""
        return replace(self, columns=np.flatnonzero(mask).astype(np.int32)[self.columns], width=len(mask))

    def astype(self, dtype: DTypeLike, copy: bool = True) -> SparseRows:
        return replace(self, values=self.values.astype(dtype, copy=copy))

    def toarray(self) -> np.ndarray:
        dense = np.zeros(self.shape, self.dtype)
        dense[self.rows, self.columns] = self.values
        return dense

    def tocsr(self) -> csr_matrix:
        """In float32 at least, since SciPy has nothing narrower."""
        from scipy.sparse import csr_matrix

        values = self.values.astype(np.promote_types(self.dtype, np.float32), copy=False)
        return csr_matrix((values, self.columns, self.starts), self.shape)

    def __matmul__(self, matrix: np.ndarray) -> np.ndarray:
        """A dense product for each few rows, over just the columns that those use."""
        product = np.empty((len(self), matrix.shape[1]), np.result_type(self.values, matrix))
        for first in range(0, len(self), PRODUCT_ROWS):
            part = self[first : first + PRODUCT_ROWS]
            used, places = np.unique(part.columns, return_inverse=True)
            narrow = SparseRows(part.starts, places, part.values, len(used))
            product[first : first + PRODUCT_ROWS] = narrow.toarray() @ matrix.take(used, axis=0)
        return product


type Compact = np.ndarray | SparseRows  # rows as their set is stored


def take_columns(values: Compact, chosen: slice | np.ndarray) -> Compact:
    return values.take_columns(chosen) if isinstance(values, SparseRows) else values[:, chosen]


def dense(matrix: np.ndarray | csr_matrix | SparseRows) -> np.ndarray:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix
