"""Deciding what each feature column is."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....storage.errors import InputError
from ...nodes.splits import SPELLINGS
from ...nodes.transforms import DATE_PARTS, Block
from ...options import Tables, flag
from ..tables import cells, dates, lists, numeric
from ..tables.arrow_types import is_list, is_text
from ..tables.table import Chunk, Table, fold
from .encoding import language_model
from .ids import ID_LIKE

SAMPLE_ROWS = 2000
NAMED_KINDS = {"categorical": "categorical", "text": "tfidf", "index_lists": "indices"}
SPLIT_FLAG = re.compile(r"is_?(train|val|valid|validation|test)", re.IGNORECASE)
UNIX_TIMES = [(1e8 * unit, 4e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]


def check_named(options: Tables, tables: Sequence[Table]) -> None:
    """Every column that a flag names is in some table, and is given one part."""
    parts: dict[str, str] = {}
    for name in ("ignore", "keep", *NAMED_KINDS):
        for column in getattr(options, name):
            if not any(table.find(column) for table in tables) and (name, fold(column)) != ("keep", "label"):
                tables[0].need([column], f"Check {flag(name)}.")
            if name != "keep" and (other := parts.setdefault(fold(column), name)) != name:
                raise InputError(f"{column} is named in both {flag(other)} and {flag(name)}. Choose one.")


def _present(values: pa.Array) -> pa.Array:
    return values.filter(~cells.is_missing(values))[:100]


def _is_plain_number(values: pa.Array) -> bool:
    """A quick look at the first cell, since there may be thousands of columns."""
    if not is_text(values):
        return not pa.types.is_nested(values.type) and not pa.types.is_temporal(values.type)
    return (values[0].as_py() or "").lstrip("-").replace(".", "", 1).isdigit()


def is_one_word(values: pa.Array) -> bool:
    """Whether some rows all hold the same text, such as a remark, and that is no number or truth value."""
    found = pc.unique(values).to_pylist() if is_text(values) and len(values) > 1 else []
    if len(found) != 1 or cells.is_missing(values[:1])[0]:
        return False
    return found[0].strip()[0].isalpha() and fold(found[0]) not in numeric.BOOLEANS.to_pylist()


def vector_width(chunk: Chunk, column: str, decimal: str | None) -> int | None:
    """The length of the lists in a column, if it holds lists."""
    if _is_plain_number(chunk[column]):
        return None
    sample = _present(chunk[column])
    if is_text(sample) and len(sample):
        sample = cells.trimmed(sample)
        is_number = pc.or_(
            *(pc.match_substring_regex(pc.utf8_lower(sample), form) for form in numeric.NOTATIONS.values())
        )
        is_wrapped = pc.all(pc.match_substring_regex(sample, r"^((tensor|array)\()?[\[({]")).as_py()
        starts_with_number = pc.all(pc.match_substring_regex(sample, r"^[-+.\d]")).as_py()
        sample = lists.split(sample, decimal)
        lengths = pc.unique(pc.list_value_length(sample)).to_pylist()
        is_bare = starts_with_number and len(lengths) == 1 and lengths != [1] and not pc.all(is_number).as_py()
        if not (is_wrapped or is_bare):
            return None
    if not is_list(sample):
        return None
    return next((length for length in pc.list_value_length(sample).to_pylist() if length), 1)


def _holds_positions(chunk: Chunk, column: str) -> bool:
    """Whether a JSON file's lists name a node's ones. An embedding, or zeros and ones, has one length throughout."""
    lengths, values = lists.numbers(chunk, column, None, np.nan)
    could_be_positions = (values == np.abs(np.floor(values))).all()
    return bool(could_be_positions and (np.ptp(lengths) > 0 or values.max(initial=0) >= lengths[0]))


def _are_serial_numbers(values: np.ndarray) -> np.ndarray:
    """Which columns are distinct whole numbers, evenly spread. Counts and amounts bunch up, and times are no ids."""
    ordered = np.sort(values, axis=0)
    distinct = (np.diff(ordered, axis=0) > 0).all(axis=0) & (ordered == np.floor(ordered)).all(axis=0)
    even = np.linspace(ordered[0], ordered[-1], len(ordered))
    is_even = np.abs(ordered - even).max(axis=0) < 0.1 * (ordered[-1] - ordered[0])
    is_time = np.any([(ordered[0] > low) & (ordered[-1] < high) for low, high in UNIX_TIMES], axis=0)
    return distinct & is_even & ~is_time


def _refuse_ids(head: Chunk, columns: Sequence[str], options: Tables) -> None:
    """An id among the features lets a model memorise nodes."""
    kept = {head.table.find(name) for name in options.keep}
    suspects = [column for column in columns if column not in kept]
    looks = [column for column in suspects if ID_LIKE.search(column) and not cells.is_missing(head[column]).all()]
    if not looks and suspects and len(head) >= 200:
        values = numeric.numbers(head, suspects, options.decimal, np.nan)
        looks = [suspects[place] for place in np.flatnonzero(_are_serial_numbers(values))]
    if looks:
        raise InputError(
            f"{head.table}: the column {looks[0]} looks like an id, not a feature. "
            f"Give --ignore {looks[0]} to leave it out, or --keep {looks[0]} to use it. See also --id-column."
        )


def _refuse_splits(head: Chunk, columns: Sequence[str], options: Tables) -> None:
    """A split that is taken for a feature would put the user's test nodes among the training nodes."""
    for column in (column for column in columns if fold(column) not in map(fold, options.keep)):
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


def _names_splits(values: pa.Array) -> bool:
    if not is_text(values) or _is_plain_number(values):
        return False
    found = {fold(name) for name in pc.unique(_present(values)).to_pylist()}
    return bool(found & {"train", "test"}) and found <= SPELLINGS.keys()


def plan_blocks(table: Table, taken: Sequence[str], options: Tables, own_file: bool) -> list[Block]:
    """A block for each special column, after one for all the plain numbers. What is fitted comes later."""
    ignored = {table.find(name) for name in options.ignore}
    named = {table.find(name): kind for option, kind in NAMED_KINDS.items() for name in getattr(options, option)}
    if table.is_text and table.columns == ["id", "text"] and options.text_lines:
        named.setdefault("text", "tfidf")
    for column in set(taken) & set(named):
        raise InputError(f"{table}: {column} is the id, the label or the split, which never become features.")
    columns = [column for column in table.columns if column not in taken and column not in ignored]
    if not columns or (whole_head := table.head(columns)) is None:
        return []
    head = whole_head.slice(0, SAMPLE_ROWS)
    if table.columns == ["id", "indices"] and "indices" in columns and _holds_positions(whole_head, "indices"):
        named.setdefault("indices", "indices")
    _refuse_splits(head, [column for column in columns if column not in named], options)
    make = partial(Block, own_file=own_file, fill_missing=options.fill_missing)
    blocks, plain = [], []
    for column in columns:
        if named.get(column) == "tfidf" and options.text_model:
            width = language_model(options.text_model).encode([""], show_progress_bar=False).shape[1]
            blocks.append(make(kind="embedding", width=width, columns=[column], text_model=options.text_model))
        elif column in named:
            blocks.append(make(kind=named[column], width=0, columns=[column]))
        elif _is_plain_number(head[column]):
            plain.append(column)
        elif dates.holds_dates(_present(whole_head[column])):
            blocks.append(make(kind="date", width=len(DATE_PARTS), columns=[column]))
        elif width := vector_width(whole_head, column, options.decimal):
            blocks.append(make(kind="vector", width=width, columns=[column]))
        elif pa.types.is_dictionary(head.batch[column].type) and is_text(head[column]):  # pandas' category type
            blocks.append(make(kind="categorical", width=0, columns=[column]))
        elif is_one_word(whole_head[column]):
            blocks.append(make(kind="constant", width=0, columns=[column]))
        else:
            plain.append(column)
    _refuse_ids(head, plain, options)
    return [make(kind="numbers", width=len(plain), columns=plain), *blocks] if plain else blocks
