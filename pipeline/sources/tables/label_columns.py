"""Labels in a table: one column of text or numbers, a column of lists, or one 0/1 column for each class."""

import json
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....storage.errors import InputError
from ....storage.labels import Labels, lists_of
from ...hashing import composed
from ...options import TableFormat
from ..source import check_class_count, labels_from_array
from . import cells
from .blocks import refuse_near_equal
from .header import fold
from .table import Chunk, Table

NOT_LABELS = {"na", "n/a", "nan", "null", "#n/a", "?", "-1"}


def label_columns(table: Table, options: TableFormat, key: str | None, own_file: bool) -> list[str]:
    if (name := options.label_column) is None:
        others = [c for c in table.columns if c != key and fold(c) != "split"]
        if own_file and len(others) != 1:
            return [table.need(["label"], "Name the labels with --label-column.")]
        return others if own_file else [column for column in [table.find("label")] if column]
    if table.find(name) is None and ".." in name:
        first, last = (table.columns.index(table.need([end], "Check --label-column.")) for end in name.split("..", 1))
        return table.columns[min(first, last) : max(first, last) + 1]
    return [table.need([name], "Check --label-column.")]


def _classes(values: pa.Array, chunk: Chunk, column: str, options: TableFormat) -> tuple[pa.Array, list]:
    """Each value's class, and the classes in order. Text that is all plain integers gives integers."""
    if pa.types.is_boolean(values.type):
        return values.cast(pa.int32()), [False, True]
    text = cells.trimmed(cells.without_nan(values))
    if options.missing_label is not None:
        text = pc.if_else(pc.equal(text, options.missing_label), None, text)
    found = pc.unique(text.drop_null())
    check_class_count(len(found), f"{chunk.table}, column {column},")
    names: list = composed(found).to_pylist()
    if fold(column) not in map(fold, options.keep) and "label" not in options.keep:
        for name in (name for name in names if name.casefold() in NOT_LABELS):
            raise InputError(
                f"{chunk.table}, column {column}: is {name!r} a class? "
                f"Give --missing-label={name} if it means no label, or --keep {column} if it is one."
            )
        refuse_near_equal(sorted(names), str(chunk.table), column)
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.0+)?", name) for name in names):
        names = [int(name.partition(".")[0]) for name in names]
    classes = sorted(set(names))
    places = {name: place for place, name in enumerate(classes)}
    return pa.array([places[name] for name in names], pa.int32()).take(pc.index_in(text, found)), classes


def _label_lists(chunk: Chunk, column: str, separator: str | None) -> pa.Array | None:
    """A column as lists of labels, if it holds such."""
    values = chunk[column]
    if cells.is_list(values):
        return values
    if not cells.is_text(values):
        return None
    text = cells.trimmed(values)
    if separator is not None:
        return pc.split_pattern(text, separator)
    if not pc.all(pc.starts_with(text, "[")).as_py():
        return None
    try:
        return pa.array(
            [cell and [str(item) for item in json.loads(cell.replace("'", '"'))] for cell in text.to_pylist()]
        )
    except ValueError:
        raise InputError(
            f'{chunk.table}, column {column}: write lists of labels like ["a", "b"], or use --label-separator.'
        ) from None


def parse_labels(chunk: Chunk, columns: Sequence[str], options: TableFormat) -> Labels:
    if len(columns) > 1:
        matrix = labels_from_array(cells.numbers(chunk, columns, fill=-1), chunk.table)
        return Labels(
            matrix.values, [int(name) for name in columns] if all(map(str.isdigit, columns)) else list(columns)
        )
    if (listed := _label_lists(chunk, columns[0], options.label_separator)) is None:
        return Labels(*_classes(chunk[columns[0]], chunk, columns[0], options))
    codes, classes = _classes(listed.flatten(), chunk, columns[0], options)
    rows = np.repeat(np.arange(len(listed)), pc.list_value_length(listed).fill_null(0).to_numpy())
    present = codes.is_valid().to_numpy(zero_copy_only=False)
    pairs = np.unique(rows[present] << 32 | codes.drop_null().to_numpy())
    counts = np.bincount(pairs >> 32, minlength=len(listed))
    missing = listed.is_null().to_numpy(zero_copy_only=False)
    missing[rows[~present]] |= counts[rows[~present]] == 0
    return Labels(lists_of(counts, pairs.astype(np.int32), missing), classes)


def scatter(labels: Labels, positions: np.ndarray, nodes: int) -> Labels:
    """Labels for every node, from those of the nodes at `positions`."""
    rows = np.full(nodes, -1)
    rows[positions] = np.arange(len(positions))
    return Labels(labels.values.take(pa.array(rows, mask=rows < 0)), labels.classes)
