"""Refusing feature columns that are really ids, splits or labels. Each would give a wrong score with no error."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....storage.errors import InputError
from ....storage.labels import Labels
from ...nodes.splits import SPELLINGS
from ...nodes.transforms import Block
from ...options import Tables
from ..tables import cells, numeric
from ..tables.arrow_types import is_text
from ..tables.table import Chunk, Table, fold
from .ids import ID_LIKE
from .looks import is_plain_number, present_sample

SPLIT_FLAG = re.compile(r"is_?(train|val|valid|validation|test)", re.IGNORECASE)  # is_train, isTest
NAME_GAP = re.compile(r"[\W_]+")  # between the words of a column's name
# The years 1973 to 2096, in seconds, milliseconds, microseconds and nanoseconds.
UNIX_TIMES = [(1e8 * unit, 4e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]
FEWEST_SERIAL_ROWS = 200  # fewer measurements may be distinct and even by chance
SERIAL_UNEVENNESS = 0.1  # how far serial numbers may lie from even steps, as a share of their range
# The labelled rows on which a column is compared with the labels. Fewer may agree by chance, and more add nothing.
FEWEST_COPY_ROWS = 50
MOST_COPY_ROWS = 2000
SINGLE_VALUE_KINDS = ("numbers", "categorical", "tfidf", "embedding")


def _are_serial_numbers(values: np.ndarray) -> np.ndarray:
    """Which columns are distinct whole numbers, evenly spread. Counts and amounts bunch up, and times are no ids."""
    ordered = np.sort(values, axis=0)
    lowest, highest = ordered[0], ordered[-1]
    is_distinct = (np.diff(ordered, axis=0) > 0).all(axis=0)
    is_whole = (ordered == np.floor(ordered)).all(axis=0)
    even_steps = np.linspace(lowest, highest, len(ordered))
    is_even = np.abs(ordered - even_steps).max(axis=0) < SERIAL_UNEVENNESS * (highest - lowest)
    is_time = np.any([(lowest > early) & (highest < late) for early, late in UNIX_TIMES], axis=0)
    return is_distinct & is_whole & is_even & ~is_time


def refuse_ids(head: Chunk, columns: Sequence[str], options: Tables) -> None:
    """An id among the features lets a model memorise nodes."""
    kept = {head.table.find(name) for name in options.keep}
    columns = [column for column in columns if column not in kept]
    ids = [column for column in columns if ID_LIKE.search(column) and not cells.is_missing(head[column]).all()]
    if columns and not ids and len(head) >= FEWEST_SERIAL_ROWS:
        values = numeric.numbers(head, columns, options.decimal, np.nan)
        ids = [columns[place] for place in np.flatnonzero(_are_serial_numbers(values))]
    if ids:
        raise InputError(
            f"{head.table}: the column {ids[0]} looks like an id, not a feature. "
            f"Give --ignore {ids[0]} to leave it out, or --keep {ids[0]} to use it. See also --id-column."
        )


def _names_splits(values: pa.Array) -> bool:
    if not is_text(values) or is_plain_number(values):
        return False
    found = {fold(name) for name in pc.unique(present_sample(values)).to_pylist()}
    return ("train" in found or "test" in found) and found.issubset(SPELLINGS)


def refuse_splits(head: Chunk, columns: Sequence[str], options: Tables) -> None:
    """A split that is taken for a feature would put the user's test nodes among the training nodes."""
    kept = {fold(name) for name in options.keep}
    for column in columns:
        if fold(column) in kept:
            continue
        if SPLIT_FLAG.fullmatch(column):
            remedy = "Name such columns train_mask, val_mask and test_mask"
        elif _names_splits(head[column]):
            remedy = f"Give --split-column {column}"
        else:
            continue
        raise InputError(
            f"{head.table}: the column {column} looks like a split, not a feature. "
            f"{remedy}, or give --ignore {column} or --keep {column}."
        )


def _is_named_after(column: str, label_names: Collection[str]) -> bool:
    name = fold(column)
    words = NAME_GAP.split(name)
    return any(label in words or name.startswith(f"{label}_") for label in label_names)


def _follows_from(values: pa.Array, codes: np.ndarray) -> bool:
    """Whether the values vary, and each class has just one of them."""
    listed = values.to_pylist()
    return len(set(listed)) > 1 and len(set(zip(codes, listed))) == len(set(codes))


def _copies_of_numbers(
    head: Chunk, blocks: Sequence[Block], rows: np.ndarray, truth: np.ndarray, decimal: str | None
) -> Iterator[str]:
    """Columns that put `rows` in the target's very order or its reverse, as other units or a logarithm would."""
    order = np.argsort(truth)
    rises = np.sign(np.diff(truth[order]))[:, None]
    if not rises.any():
        return
    for block in blocks:
        if block.kind == "numbers":
            numbers = numeric.numbers(head.slice(0, rows[-1] + 1), block.columns, decimal, np.nan)[rows[order]]
            steps = np.sign(np.diff(numbers, axis=0))
            is_copy = (steps == rises).all(axis=0) | (steps == -rises).all(axis=0)
            yield from (block.columns[place] for place in np.flatnonzero(is_copy))


def _copies_of_labels(
    head: Chunk,
    blocks: Sequence[Block],
    positions: np.ndarray,
    labels: Labels,
    label_names: Collection[str],
    decimal: str | None,
) -> Iterator[str]:
    """Columns that equal the labels, or that are named after them and follow from them, like label_code."""
    rows = np.flatnonzero(labels.known[positions[: len(head)]])[:MOST_COPY_ROWS]
    if labels.multilabel or len(rows) < FEWEST_COPY_ROWS:
        return
    codes = labels.dense(positions[rows])
    if labels.is_numeric:
        yield from _copies_of_numbers(head, blocks, rows, codes, decimal)
        return
    # With one class, or a class for nearly every row, any column would follow from the labels.
    if not 2 <= len(np.unique(codes)) <= len(rows) // 2:
        return
    truth = pa.array(labels.classes).take(codes)
    sample = Chunk(head.table, 0, head.batch.take(rows))
    for block in blocks:
        if block.kind not in SINGLE_VALUE_KINDS:
            continue
        for column in block.columns:
            if _is_named_after(column, label_names) and _follows_from(cells.words(sample, column), codes):
                yield column
        if block.kind != "numbers":
            if cells.words(sample, block.columns[0]).equals(truth.cast(pa.string())):
                yield block.columns[0]
        elif not pa.types.is_string(truth.type):
            # From the head and not the sample, so that an error names the right row.
            numbers = numeric.numbers(head.slice(0, rows[-1] + 1), block.columns, decimal, np.nan)[rows]
            is_copy = (numbers == truth.to_numpy(zero_copy_only=False)[:, None]).all(axis=0)
            yield from (block.columns[place] for place in np.flatnonzero(is_copy))


def refuse_label_copies(
    table: Table,
    blocks: Sequence[Block],
    positions: np.ndarray,
    labels: Labels,
    label_names: Sequence[str],
    options: Tables,
) -> None:
    """`positions` has the node of each of the table's rows."""
    head = table.head([column for block in blocks for column in block.columns])
    if head is None:
        return
    kept = {table.find(name) for name in options.keep}
    folded_names = {fold(name) for name in label_names}
    for column in _copies_of_labels(head, blocks, positions, labels, folded_names, options.decimal):
        if column not in kept:
            raise InputError(
                f"{table}: the column {column} is a copy of the labels, so every score would be a leak. "
                f"Give --ignore {column}, or --keep {column} if new nodes will have it too."
            )
