"""Splits and labels, as sources give them and as the store keeps them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from .records import ClassName

# A store's rows come in this order, so the nodes that training may see are always the first rows.
TRAIN, NO_SPLIT, VALID, TEST = range(4)
SPLIT_NAMES = ("train", None, "valid", "test")
OWN_LABELS = "nodes"  # the table of the labels and the split that a store was made with


def split_codes(split_rows: Sequence[int]) -> np.ndarray:
    """The split of each store row, from the number of rows in each split."""
    return np.repeat(np.arange(len(SPLIT_NAMES), dtype=np.int8), split_rows)


def lists_of(counts: np.ndarray, values: np.ndarray, missing: np.ndarray | None = None) -> pa.ListArray:
    offsets = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, values, mask=None if missing is None else pa.array(missing))


@dataclass(frozen=True)
class Labels:
    """Each node's position in `classes`, or a list of positions for multi-label data; null where unknown.

    For regression there are no classes, and `values` are float64 numbers in the user's units.
    """

    values: pa.Array
    classes: list[ClassName]

    @classmethod
    def none(cls, nodes: int) -> Labels:
        return cls(pa.nulls(nodes, pa.int32()), [])

    @classmethod
    def of_numbers(cls, numbers: np.ndarray) -> Labels:
        """NaN stands for no label."""
        return cls(pa.array(numbers, pa.float64(), mask=np.isnan(numbers)), [])

    @property
    def is_numeric(self) -> bool:
        return pa.types.is_floating(self.values.type)

    @property
    def multilabel(self) -> bool:
        return pa.types.is_list(self.values.type)

    @cached_property
    def known(self) -> np.ndarray:
        return self.values.is_valid().to_numpy(zero_copy_only=False)

    @cached_property
    def _positions(self) -> np.ndarray:
        return self.values.fill_null(-1).to_numpy()

    @cached_property
    def _numbers(self) -> np.ndarray:
        return self.values.to_numpy(zero_copy_only=False)

    def in_ranges(self, count: int, rows: np.ndarray) -> Labels:
        """Numbers as at most `count` classes, which hold about equally many of the labelled `rows`."""
        numbers = self._numbers[rows]
        below_top = numbers[numbers < numbers.max()]  # a cut at the top would part nothing
        cuts = np.quantile(numbers, np.arange(1, count) / count).clip(max=below_top.max(initial=-np.inf))
        codes = np.searchsorted(cuts, self._numbers).astype(np.int32)
        return Labels(pa.array(codes, mask=~self.known), list(range(count)))

    def take(self, rows: np.ndarray) -> Labels:
        return Labels(self.values.take(rows), self.classes)

    def pairs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every label of `rows`, as (place in `rows`, class)."""
        if self.multilabel:
            lists = self.values.take(rows)
            return lists.value_parent_indices().to_numpy(), lists.flatten().to_numpy()
        places = np.flatnonzero(self.known[rows])
        return places, self._positions[rows[places]]

    def counts(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.pairs(rows)[1], minlength=len(self.classes))

    def dense(self, rows: np.ndarray) -> np.ndarray:
        """int64 classes of shape (n,), or float32 zeros and ones of shape (n, classes); -1 where unknown.

        Numbers are float64 of shape (n,), and NaN where unknown.
        """
        if self.is_numeric:
            return self._numbers[rows]
        if not self.multilabel:
            return self._positions[rows].astype(np.int64)
        matrix = np.zeros((len(rows), len(self.classes)), np.float32)
        matrix[self.pairs(rows)] = 1
        matrix[~self.known[rows]] = -1
        return matrix
