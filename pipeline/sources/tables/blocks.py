"""Deciding what each feature column is, and fitting vocabularies on the nodes that training may see."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from ....storage.errors import InputError
from ...options import Tables, flag
from ...runner import Runner
from ...transforms import Block
from ..source import MAX_FEATURES
from . import cells
from .encoding import categories, index_lists, language_model, tokens
from .header import fold
from .table import ArrowTable, Chunk, Table

ID_NAME = re.compile(r"(?i:(^|[_\s.])(id|uuid|guid|index|idx)$|^column_\d+$|^unnamed|^__index)|[a-z](Id|ID)$")
GROUPED_NUMBER = re.compile(r"-?\d{1,3}([,.\s]\d{3})+([.,]\d+)?|-?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
SAMPLE_ROWS = 100
MAX_CATEGORIES = 10_000
NAMED_KINDS = {"categorical": "categorical", "text": "tfidf", "index_lists": "indices"}


def check_named(options: Tables, tables: Sequence[Table]) -> None:
    for name in ("ignore", "keep", *NAMED_KINDS):
        for column in getattr(options, name):
            if not any(table.find(column) for table in tables) and (name, fold(column)) != ("keep", "label"):
                tables[0].need([column], f"Check {flag(name)}.")


def vector_width(chunk: Chunk, column: str) -> int | None:
    """The length of the lists in a column, if it holds lists."""
    values = chunk[column]
    if cells.is_text(values):
        if not re.search(r"[\[(]|\d[\s,;|]+[-\d.]", values[0].as_py() or "") and values[0].as_py():
            return None
        sample = cells.trimmed(values[:SAMPLE_ROWS]).drop_null().to_pylist()
        counts = {len(re.split(cells.LIST_GAP, cell)) for cell in sample}
        bare = len(counts) == 1 and counts != {1} and not all(GROUPED_NUMBER.fullmatch(cell) for cell in sample)
        if not sample or not (bare or all(cell.startswith("[") for cell in sample)):
            return None
    elif not cells.is_list(values):
        return None
    lengths = cells.lists(Chunk(chunk.table, 0, chunk.batch[:SAMPLE_ROWS]), column, 0.0)[0]
    return int(next(iter(lengths[lengths > 0]), 1))


def _refuse_ids(head: Chunk, columns: Sequence[str], options: Tables) -> None:
    """An id among the features lets a model memorise nodes, and swamps the distances."""
    kept = {head.table.find(name) for name in options.keep}
    suspects = [column for column in columns if column not in kept]
    sample = Chunk(head.table, 0, head.batch[:2000])
    looks = [column for column in suspects if ID_NAME.search(column)]
    if not looks and suspects and len(sample) >= 200:
        values = np.sort(cells.numbers(sample, suspects, options.decimal, 0.0, wide=True), axis=0)
        distinct = (np.diff(values, axis=0) != 0).mean(axis=0) > 0.99
        looks = [suspects[place] for place in np.flatnonzero(distinct) if (values[:, place] % 1 == 0).all()]
    if looks:
        raise InputError(
            f"{head.table}: the column {looks[0]} looks like an id, not a feature. "
            f"Give --ignore {looks[0]} to leave it out, or --keep {looks[0]} to use it."
        )


def plan_blocks(table: Table, taken: Sequence[str], options: Tables, own_file: bool) -> list[Block]:
    """A block for each special column, after one for all the plain numbers. Vocabularies come later."""
    ignored = {table.find(name) for name in options.ignore}
    named = {table.find(name): kind for option, kind in NAMED_KINDS.items() for name in getattr(options, option)}
    if table.is_text and table.columns == ["id", "text"] and options.text_lines:
        named.setdefault("text", "tfidf")
    if isinstance(table, ArrowTable):
        named.setdefault("indices", "indices")
    for column in set(taken) & set(named):
        raise InputError(f"{table}: {column} is the id, the label or the split, which never become features.")
    columns = [column for column in table.columns if column not in taken and column not in ignored]
    if not columns or (head := next(table.chunks(columns), None)) is None:
        return []
    make = partial(Block, own_file=own_file, fill_missing=options.fill_missing)
    blocks, plain = [], []
    for column in columns:
        if named.get(column) == "tfidf" and options.text_model:
            width = language_model(options.text_model).encode([""], show_progress_bar=False).shape[1]
            blocks.append(make(kind="embedding", width=width, columns=[column], text_model=options.text_model))
        elif column in named:
            blocks.append(make(kind=named[column], width=0, columns=[column]))
        elif width := vector_width(head, column):
            blocks.append(make(kind="vector", width=width, columns=[column]))
        else:
            plain.append(column)
    _refuse_ids(head, plain, options)
    return [make(kind="numbers", width=len(plain), columns=plain)] * bool(plain) + blocks


def _count_values(table: Table, blocks: Sequence[Block], visible: np.ndarray) -> list[Counter]:
    """For each block, the visible rows that have each word or category; for index lists, the largest index."""
    columns = [table.need(block.columns, "Every file needs the same columns.") for block in blocks]
    counts: list[Counter] = [Counter() for _ in blocks]
    for chunk in table.chunks(columns):
        seen = visible[chunk.first : chunk.first + len(chunk)]
        for block, column, count in zip(blocks, columns, counts):
            if block.kind == "tfidf":
                count.update(word for words, used in zip(tokens(chunk, column), seen) if used for word in set(words))
            elif block.kind == "categorical":
                count.update(
                    categories(chunk, column, block.fill_missing).filter(pa.array(seen)).drop_null().to_pylist()
                )
            else:
                rows, indices = index_lists(chunk, column)
                count[int(indices[seen[rows]].max(initial=0))] = 1
    return counts


def refuse_near_equal(values: Sequence[str], place: str, column: str) -> None:
    first: dict[str, str] = {}
    for value in values:
        if (other := first.setdefault(cells.loosely(value), value)) != value:
            raise InputError(
                f"{place}, column {column}: {other!r} and {value!r} differ only in letter case, width or a full stop. "
                f"Spell them alike, or give --keep {column} if they do differ."
            )


def _fitted(block: Block, counts: Counter, rows: int, table: Table, options: Tables) -> Block:
    column = block.columns[0]
    if block.kind == "indices":
        if (width := max(counts, default=0) + 1) > MAX_FEATURES:
            raise InputError(f"{table}, column {column}: an index is {width - 1:,}; the limit is {MAX_FEATURES - 1:,}.")
        return replace(block, width=width)
    if not counts:
        raise InputError(f"{table}, column {column}: the training nodes have no values in it. Give --ignore {column}.")
    if block.kind == "tfidf":
        words = sorted(sorted(counts, key=lambda word: (-counts[word], word))[: options.vocabulary])
        idf = [round(math.log((1 + rows) / (1 + counts[word])) + 1, 6) for word in words]
        return replace(block, width=len(words), vocabulary=words, idf=idf)
    if len(counts) > MAX_CATEGORIES:
        raise InputError(
            f"{table}, column {column}: {len(counts):,} categories; "
            f"the limit is {MAX_CATEGORIES:,}. Try --text or --ignore."
        )
    if column not in {table.find(name) for name in options.keep}:
        refuse_near_equal(sorted(counts), str(table), column)
    return replace(block, width=len(counts), vocabulary=sorted(counts))


def fit_blocks(
    blocks: list[Block], tables: Sequence[Table], visible: Sequence[np.ndarray], options: Tables, runner: Runner
) -> list[Block]:
    """`visible` marks, for each table, the rows that may be read."""
    if not (unfitted := [block for block in blocks if not block.width]):
        return blocks
    counted = runner.map(
        "Fitting vocabularies", [partial(_count_values, t, unfitted, rows) for t, rows in zip(tables, visible)]
    )
    totals = [Counter[str]() for _ in unfitted]
    for counts in counted:
        for total, count in zip(totals, counts):
            total.update(count)
    rows = sum(int(mask.sum()) for mask in visible)
    fitted = iter(_fitted(block, total, rows, tables[0], options) for block, total in zip(unfitted, totals))
    return [block if block.width else next(fitted) for block in blocks]
