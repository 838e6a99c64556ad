"""Labels in a table: one column of text or numbers, a column of lists, or one 0/1 column for each class."""

import ast
import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....storage.errors import InputError
from ....storage.labels import Labels, lists_of
from ...nodes.ids import composed
from ...options import SplitTable, TableFormat
from ..classes import INTEGER, loosely, question_classes, question_markers, without_one_hot
from ..number_labels import number_labels, refuse_several
from ..source import check_class_count, labels_from_array
from ..tables import cells, numeric
from ..tables.arrow_types import is_list, is_text, plain
from ..tables.table import Chunk, Table, fold

ClassNames = list[str] | list[int] | list[bool]
WHOLE_FLOAT = r"^(-?\d+)[.,]0+$"  # 3.0 or 3,00


def named_labels(table: Table, options: TableFormat) -> list[str]:
    """The columns of this table that --label-column names, or the one named label."""
    name = options.label_column or "label"
    if column := table.find(name):
        return [column]
    if ".." not in name:
        return []
    start, end = (table.find(part) for part in name.split("..", 1))
    if start is None or end is None:
        return []
    first, last = sorted([table.columns.index(start), table.columns.index(end)])
    return table.columns[first : last + 1]


def _without_zeros(text: pa.Array) -> pa.Array:
    """3.0 as 3."""
    return pc.replace_substring_regex(text, WHOLE_FLOAT, r"\1")


def _spelt_as(names: Sequence[str], classes: Sequence[str]) -> list[str]:
    """Each name as the class that it loosely equals, if there is one."""
    exact = set(classes)
    loose = {loosely(name): name for name in classes}
    return [name if name in exact else loose.get(loosely(name), name) for name in names]


def _flag_matrix(listed: pa.Array, items: pa.Array) -> np.ndarray | None:
    """Lists that are a 0 or 1 for each class, as a matrix with -1 in the rows that are missing."""
    lengths = pc.list_value_length(listed)
    width = pc.max(lengths).as_py()
    if width is None or width < 2 or pc.min(lengths).as_py() != width:
        return None
    digits = _without_zeros(items.cast(pa.string()))
    if not pc.all(pc.is_in(digits, pa.array(["0", "1"]))).as_py():
        return None
    matrix = np.full((len(listed), width), -1)
    matrix[listed.is_valid().to_numpy(zero_copy_only=False)] = digits.cast(pa.int8()).to_numpy().reshape(-1, width)
    return matrix


class LabelReader:
    """With `known`, a model's classes, labels take its spelling and only new markers are questioned."""

    def __init__(self, chunk: Chunk, columns: Sequence[str], options: TableFormat, known: Labels | None = None) -> None:
        self.chunk = chunk
        self.columns = columns
        self.options = options
        self.known = known
        self.column = columns[0] if len(columns) == 1 else "label"  # what to tell the user to --keep
        span = columns[0] if len(columns) == 1 else f"{columns[0]}..{columns[-1]}"
        self.place = f"{chunk.table}, column {span}"
        kept = {fold(name) for name in options.keep}
        self.is_kept = "label" in kept or fold(columns[0]) in kept

    def _is_marker(self, text: pa.Array) -> pa.Array:
        """Which cells --missing-label names."""
        markers = pc.utf8_lower(_without_zeros(pa.array(self.options.missing_label, pa.string())))
        return pc.is_in(pc.utf8_lower(_without_zeros(text)), markers)

    def _names(self, distinct: pa.Array, labelled: int) -> list[str]:
        """The class that each distinct value stands for. Doubtful ones are questioned."""
        names = _without_zeros(distinct).to_pylist()
        if not all(map(INTEGER.fullmatch, names)):
            names = composed(distinct).to_pylist()
        if self.known:
            classes = [str(name) for name in self.known.classes]
            names = _spelt_as(names, classes)
            if not self.is_kept:
                question_markers(sorted({*names, *classes}), self.place, self.column, set(classes))
        elif not self.is_kept:
            question_classes(sorted(set(names)), labelled, self.place, self.column)
        return names

    def _classes(self, values: pa.Array) -> tuple[pa.Array, ClassNames]:
        """Each value's class, and the classes in order. Text that is all plain integers gives integers."""
        if pa.types.is_boolean(values.type):
            return values.cast(pa.int32()), [False, True]
        if pa.types.is_nested(values.type):
            raise InputError(f"{self.place}: its type is {values.type}. A label is text or a whole number.")
        text = cells.trimmed(cells.without_nan(values))
        distinct = pc.unique(text.drop_null())
        distinct = distinct.filter(pc.invert(self._is_marker(distinct)))
        check_class_count(len(distinct), f"{self.place},")
        places = pc.index_in(text, distinct)
        names = self._names(distinct, labelled=len(places) - places.null_count)
        classes: ClassNames = sorted(set(names))
        if all(map(INTEGER.fullmatch, names)):
            names = [str(int(name)) for name in names]  # -0 is 0
            classes = sorted({int(name) for name in names})
        code_of = {str(name): code for code, name in enumerate(classes)}
        return pa.array([code_of[name] for name in names], pa.int32()).take(places), classes

    def _list_in(self, cell: str) -> list[str | None]:
        """A list as JSON or Python writes it."""
        for parse in (json.loads, ast.literal_eval):
            try:
                items = parse(cell)
                if isinstance(items, list):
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

    def _from_matrix(self, matrix: np.ndarray, classes: ClassNames) -> Labels:
        labels = Labels(labels_from_array(matrix, self.place).values, classes)
        stays_multilabel = self.known.multilabel if self.known else self.is_kept
        if stays_multilabel:
            return labels
        zeros_are_missing = "0" in self.options.missing_label or self.known is not None
        return without_one_hot(labels, self.place, self.column, zeros_are_missing)

    def _from_lists(self, listed: pa.Array) -> Labels:
        items = plain(listed.flatten())
        flags = _flag_matrix(listed, items)
        if flags is not None:
            return self._from_matrix(flags, list(range(flags.shape[1])))
        codes, classes = self._classes(items)
        rows = np.repeat(np.arange(len(listed)), pc.list_value_length(listed).fill_null(0).to_numpy())
        is_class = codes.is_valid().to_numpy(zero_copy_only=False)
        # A row in the high half and a class in the low, so that one sort orders each list and drops its repeats.
        pairs = np.unique(rows[is_class] << 32 | codes.drop_null().to_numpy())
        counts = np.bincount(pairs >> 32, minlength=len(listed))
        # A list that holds only markers is missing. An empty one says that the node is in no class.
        missing = listed.is_null().to_numpy(zero_copy_only=False)
        with_marker = rows[~is_class]
        missing[with_marker] |= counts[with_marker] == 0
        return Labels(lists_of(counts, pairs.astype(np.int32), missing), classes)

    def _as_numbers(self) -> Labels:
        refuse_several(len(self.columns), self.place)
        column = self.columns[0]
        values = self.chunk[column]
        if is_text(values):
            values = pc.if_else(self._is_marker(cells.trimmed(values)), None, values)
        chunk = Chunk(self.chunk.table, 0, pa.record_batch({column: values}))
        try:
            numbers = numeric.numbers(chunk, [column], self.options.decimal, np.nan)[:, 0]
        except InputError as error:
            raise InputError(f"{error} If it stands for no label, name it in --missing-label.") from None
        return number_labels(numbers, self.options.missing_label, self.is_kept, self.place, column)

    @property
    def _reads_numbers(self) -> bool:
        if self.known:
            return self.known.is_numeric
        return isinstance(self.options, SplitTable) and self.options.task == "regression"

    def read(self) -> Labels:
        if self._reads_numbers:
            return self._as_numbers()
        columns = self.columns
        if len(columns) > 1:
            flags = numeric.numbers(self.chunk, columns, fill=-1)
            if all(map(str.isdigit, columns)):
                return self._from_matrix(flags, [int(name) for name in columns])
            return self._from_matrix(flags, list(columns))
        values = self.chunk[columns[0]]
        listed = self._lists(values)
        if listed is not None:
            return self._from_lists(listed)
        return Labels(*self._classes(values))


def scatter(labels: Labels, positions: np.ndarray, nodes: int) -> Labels:
    """Labels for every node, from those of the nodes at `positions`."""
    rows = np.full(nodes, -1)
    rows[positions] = np.arange(len(positions))
    return Labels(labels.values.take(pa.array(rows, mask=rows < 0)), labels.classes)
