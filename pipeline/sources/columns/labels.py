"""Labels in a table: one column of text or numbers, a column of lists, or one 0/1 column for each class."""

import ast
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....storage.errors import InputError
from ....storage.labels import Labels, lists_of
from ...nodes.ids import composed
from ...options import TableFormat
from ..classes import INTEGER, loosely, question_classes, question_markers, without_one_hot
from ..source import check_class_count, labels_from_array
from ..tables import cells, numeric
from ..tables.arrow_types import is_list, is_text, plain
from ..tables.table import Chunk, Table, fold


def named_labels(table: Table, options: TableFormat) -> list[str]:
    """The columns of this table that --label-column names, or the one named label."""
    name = options.label_column or "label"
    if column := table.find(name):
        return [column]
    ends = [table.find(end) for end in name.split("..", 1)] if ".." in name else []
    if not ends or None in ends:
        return []
    first, last = sorted(table.columns.index(str(end)) for end in ends)
    return table.columns[first : last + 1]


def _without_zeros(text: pa.Array) -> pa.Array:
    """3.0 as 3."""
    return pc.replace_substring_regex(text, r"^(-?\d+)[.,]0+$", r"\1")


class LabelReader:
    """With `known`, a model's classes, labels take its spelling and only new markers are questioned."""

    def __init__(self, chunk: Chunk, columns: Sequence[str], options: TableFormat, known: Labels | None = None) -> None:
        self.chunk, self.columns, self.options, self.known = chunk, columns, options, known
        self.column = columns[0] if len(columns) == 1 else "label"
        self.place = f"{chunk.table}, column {'..'.join(dict.fromkeys([columns[0], columns[-1]]))}"
        self.is_kept = bool({fold(columns[0]), "label"} & set(map(fold, options.keep)))

    def _classes(self, values: pa.Array) -> tuple[pa.Array, list[Any]]:
        """Each value's class, and the classes in order. Text that is all plain integers gives integers."""
        if pa.types.is_boolean(values.type):
            return values.cast(pa.int32()), [False, True]
        if pa.types.is_nested(values.type):
            raise InputError(f"{self.place}: its type is {values.type}. A label is text or a whole number.")
        text = cells.trimmed(cells.without_nan(values))
        found = pc.unique(text.drop_null())
        markers = pc.utf8_lower(_without_zeros(pa.array(self.options.missing_label, pa.string())))
        found = found.filter(pc.invert(pc.is_in(pc.utf8_lower(_without_zeros(found)), markers)))
        check_class_count(len(found), f"{self.place},")
        places = pc.index_in(text, found)
        names: list[Any] = composed(found).to_pylist()
        if all(map(INTEGER.fullmatch, whole := _without_zeros(found).to_pylist())):
            names = whole
        if self.known:
            spelt = {loosely(str(name)): str(name) for name in self.known.classes}
            exact = set(map(str, self.known.classes))
            names = [name if name in exact else spelt.get(loosely(name), name) for name in names]
            if not self.is_kept:
                question_markers(sorted(set(names) | exact), self.place, self.column, exact)
        elif not self.is_kept:
            question_classes(sorted(set(names)), len(places) - places.null_count, self.place, self.column)
        if all(map(INTEGER.fullmatch, names)):
            names = [int(name) for name in names]
        classes = sorted(set(names))
        code_of = {name: code for code, name in enumerate(classes)}
        return pa.array([code_of[name] for name in names], pa.int32()).take(places), classes

    def _list_in(self, cell: str) -> list[str | None]:
        for parse in (json.loads, ast.literal_eval):
            try:
                if isinstance(items := parse(cell), list):
                    return [None if item is None else str(item) for item in items]
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
        raise InputError(f'{self.place}: write {cell[:40]!r} like ["a", "b"], or use --label-separator.')

    def _lists(self, values: pa.Array) -> pa.Array | None:
        """A column as lists of labels, if it holds such."""
        if is_list(values):
            return values
        if not is_text(values):
            return None
        text = cells.trimmed(values)
        if self.options.label_separator is not None:
            return pc.split_pattern(text, self.options.label_separator)
        if not pc.all(pc.starts_with(text, "[")).as_py():
            return None
        coded = text.dictionary_encode()
        distinct = pa.array([self._list_in(cell) for cell in coded.dictionary.to_pylist()], pa.list_(pa.string()))
        return distinct.take(coded.indices)

    def _from_matrix(self, matrix: np.ndarray, classes: list[Any]) -> Labels:
        labels = Labels(labels_from_array(matrix, self.place).values, classes)
        if self.known.multilabel if self.known else self.is_kept:
            return labels
        zeros_are_missing = "0" in self.options.missing_label or self.known is not None
        return without_one_hot(labels, self.place, self.column, zeros_are_missing)

    def _from_lists(self, listed: pa.Array) -> Labels:
        lengths = pc.list_value_length(listed)
        items = plain(listed.flatten())
        width = pc.max(lengths).as_py() or 0
        if width > 1 and pc.min(lengths).as_py() == width:
            digits = _without_zeros(items.cast(pa.string()))
            if pc.all(pc.is_in(digits, pa.array(["0", "1"]))).as_py():  # a flag for each class
                matrix = np.full((len(listed), width), -1)
                matrix[listed.is_valid().to_numpy(False)] = digits.cast(pa.int8()).to_numpy().reshape(-1, width)
                return self._from_matrix(matrix, list(range(width)))
        codes, classes = self._classes(items)
        rows = np.repeat(np.arange(len(listed)), lengths.fill_null(0).to_numpy())
        present = codes.is_valid().to_numpy(zero_copy_only=False)
        pairs = np.unique(rows[present] << 32 | codes.drop_null().to_numpy())
        counts = np.bincount(pairs >> 32, minlength=len(listed))
        missing = listed.is_null().to_numpy(zero_copy_only=False)
        missing[rows[~present]] |= counts[rows[~present]] == 0
        return Labels(lists_of(counts, pairs.astype(np.int32), missing), classes)

    def read(self) -> Labels:
        columns = self.columns
        if len(columns) > 1:
            classes: list[Any] = [int(name) for name in columns] if all(map(str.isdigit, columns)) else list(columns)
            return self._from_matrix(numeric.numbers(self.chunk, columns, fill=-1), classes)
        values = self.chunk[columns[0]]
        listed = self._lists(values)
        return Labels(*self._classes(values)) if listed is None else self._from_lists(listed)


def scatter(labels: Labels, positions: np.ndarray, nodes: int) -> Labels:
    """Labels for every node, from those of the nodes at `positions`."""
    rows = np.full(nodes, -1)
    rows[positions] = np.arange(len(positions))
    return Labels(labels.values.take(pa.array(rows, mask=rows < 0)), labels.classes)
