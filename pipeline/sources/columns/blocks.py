"""Deciding what each feature column is."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from ....storage.errors import InputError
from ...nodes.transforms import DATE_PARTS, Block
from ...options import Tables, flag
from ...runtime.runner import Runner
from ..tables import dates
from ..tables.arrow_types import is_text
from ..tables.table import Chunk, Table, fold
from . import looks, suspects, text_models

SAMPLE_ROWS = 2000  # enough to tell ids from measurements, and quick with thousands of columns


def check_named(options: Tables, tables: Sequence[Table]) -> None:
    """Every column that a flag names is in some table, and is given one part."""
    named = {
        "ignore": options.ignore,
        "keep": options.keep,
        "categorical": options.categorical,
        "text": options.text,
        "index_lists": options.index_lists,
    }
    first_option: dict[str, str] = {}
    for option, columns in named.items():
        for column in columns:
            means_the_labels = option == "keep" and fold(column) == "label"  # whatever their column is called
            if not any(table.find(column) for table in tables) and not means_the_labels:
                tables[0].need([column], f"Check {flag(option)}.")
            if option == "keep":  # it goes with any other
                continue
            other = first_option.setdefault(fold(column), option)
            if other != option:
                raise InputError(f"{column} is named in both {flag(other)} and {flag(option)}. Choose one.")


def _named_kinds(table: Table, options: Tables) -> dict[str, str]:
    """The kind of each column that the user has given one."""
    kinds = {}
    for kind, names in (
        ("categorical", options.categorical),
        ("tfidf", options.text),
        ("indices", options.index_lists),
    ):
        for name in names:
            if column := table.find(name):
                kinds[column] = kind
    if options.text_lines and table.is_text and table.columns == ["id", "text"]:
        kinds.setdefault("text", "tfidf")
    return kinds


def _named_block(column: str, kind: str, options: Tables, runner: Runner) -> Block:
    """A width of 0 is found by fitting."""
    if kind == "tfidf" and options.text_model:
        call = partial(text_models.pinned, options.text_model, options.text_device)
        text_model, width = runner.map("Loading the text model", [call])[0]
        return Block(kind="embedding", width=width, columns=[column], text_model=text_model)
    return Block(kind=kind, width=0, columns=[column])


def _evident_block(head: Chunk, column: str, decimal: str | None) -> Block | None:
    """The block that a column's first rows call for, or None if it is to be read as plain numbers."""
    values = head[column]
    if looks.is_plain_number(values):
        return None
    if dates.holds_dates(looks.present_sample(values)):
        return Block(kind="date", width=len(DATE_PARTS), columns=[column])
    if width := looks.vector_width(head, column, decimal):
        return Block(kind="vector", width=width, columns=[column])
    if pa.types.is_dictionary(head.batch[column].type) and is_text(values):  # pandas' category type
        return Block(kind="categorical", width=0, columns=[column])
    if looks.is_one_word(values):
        return Block(kind="constant", width=0, columns=[column])
    return None


def feature_columns(table: Table, taken: Sequence[str], options: Tables) -> list[str]:
    ignored = {table.find(name) for name in options.ignore}
    named = _named_kinds(table, options)
    for column in taken:
        if column in named:
            raise InputError(f"{table}: {column} is the id, the label or the split, which never become features.")
    return [column for column in table.columns if column not in taken and column not in ignored]


def plan_blocks(table: Table, columns: Sequence[str], options: Tables, own_file: bool, runner: Runner) -> list[Block]:
    """A block for each special column, after one for all the plain numbers. What is fitted comes later."""
    named = _named_kinds(table, options)
    head = table.head(columns)
    if head is None:
        return []
    if table.columns == ["id", "indices"] and "indices" in columns and looks.holds_positions(head, "indices"):
        named.setdefault("indices", "indices")
    sample = head.slice(0, SAMPLE_ROWS)
    suspects.refuse_splits(sample, [column for column in columns if column not in named], options)

    blocks = []
    plain = []
    for column in columns:
        if column in named:
            blocks.append(_named_block(column, named[column], options, runner))
        elif block := _evident_block(head, column, options.decimal):
            blocks.append(block)
        else:
            plain.append(column)
    suspects.refuse_ids(sample, plain, options)
    if plain:
        blocks.insert(0, Block(kind="numbers", width=len(plain), columns=plain))
    return [replace(block, own_file=own_file, fill_missing=options.fill_missing) for block in blocks]
