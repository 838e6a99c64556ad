"""Fitting vocabularies, and finding the columns with gaps, on the nodes that training may see."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from ....storage.errors import InputError
from ...nodes.transforms import Block
from ...options import Tables
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..classes import refuse_near_equal
from ..source import MAX_FEATURES
from ..tables import cells
from ..tables.table import Chunk, Table
from ..waves import in_waves
from .encoding import categories, index_lists, tokens

MAX_CATEGORIES = 10_000  # each is a feature, so the rarer ones share one
FEW_CATEGORIES = 32  # up to here none is rare
ROWS_FOR_A_COUNT = 2000  # a category needs one row in this many, within these bounds, for a feature of its own
LEAST_COUNT = (2, 10)
SECTION_COUNTS_BYTES = 64 << 20  # half a million distinct words


def _count(block: Block, chunk: Chunk, columns: list[str], seen: np.ndarray, counts: Counter) -> None:
    """Count the rows with each word or category, the largest index, or else the gaps in each column."""
    if block.kind == "tfidf":
        visible = Chunk(chunk.table, chunk.first, chunk.batch.filter(pa.array(seen)))
        counts.update(tokens(visible, columns[0], block.version).rows_with_each())
    elif block.kind in ("categorical", "constant"):
        found = categories(chunk, columns[0], block, block.fill_missing).filter(pa.array(seen)).drop_null()
        counts.update({entry["values"]: entry["counts"] for entry in found.value_counts().to_pylist()})
    elif block.kind == "indices":
        rows, indices = index_lists(chunk, columns[0])
        counts[int(indices[seen[rows]].max(initial=0))] = 1
    else:
        for name, column in zip(block.columns, columns):
            values = chunk[column]
            if cells.may_have_gaps(values):
                counts[name] += int(cells.is_missing(values)[seen].sum())


def _count_all(table: Table, blocks: Sequence[Block], visible: np.ndarray) -> list[Counter]:
    columns = [[table.need([name], "Every file needs the same columns.") for name in b.columns] for b in blocks]
    counts: list[Counter] = [Counter() for _ in blocks]
    for chunk in table.chunks([name for names in columns for name in names]):
        for block, names, count in zip(blocks, columns, counts):
            _count(block, chunk, names, visible[chunk.first : chunk.first + len(chunk)], count)
    return counts


def _commonest(counts: Counter, most: int) -> list[str]:
    """In alphabetical order, which also breaks ties, so that the order of the rows does not matter."""
    by_count = sorted(counts, key=lambda word: (-counts[word], word))
    return sorted(by_count[:most])


def _unknown_share(counts: Counter, kept: Sequence[str]) -> float:
    """What was met just once would have been unknown without its own row: the estimate of Good and Turing."""
    known = sum(counts[word] for word in kept if counts[word] > 1)
    return round(1 - known / counts.total(), 4)


def _with_categories(block: Block, counts: Counter, rows: int, table: Table, options: Tables) -> Block:
    column = block.columns[0]
    least = np.clip(rows // ROWS_FOR_A_COUNT, *LEAST_COUNT) if len(counts) > FEW_CATEGORIES else 1
    kept = _commonest(Counter({name: count for name, count in counts.items() if count >= least}), MAX_CATEGORIES)
    if not kept:
        raise InputError(
            f"{table}, column {column}: each of its {len(counts):,} categories is in fewer than {least} rows, "
            "so a model can learn nothing from them. Try --text or --ignore."
        )
    if column not in {table.find(name) for name in options.keep}:
        refuse_near_equal(kept, f"{table}, column {column}", column)
    has_other = len(kept) < len(counts)
    width = len(kept) + 1 if has_other else len(kept)
    return replace(block, width=width, vocabulary=kept, other=has_other, unknown_share=_unknown_share(counts, kept))


def _with_vocabulary(block: Block, counts: Counter, rows: int, table: Table, options: Tables) -> Block:
    column = block.columns[0]
    if block.kind == "indices":
        width = max(counts, default=0) + 1
        if width > MAX_FEATURES:
            raise InputError(f"{table}, column {column}: an index is {width - 1:,}; the limit is {MAX_FEATURES - 1:,}.")
        return replace(block, width=width)
    if not counts:
        raise InputError(f"{table}, column {column}: the training nodes have no values in it. Give --ignore {column}.")
    if block.kind == "categorical":
        return _with_categories(block, counts, rows, table, options)
    words = _commonest(counts, options.vocabulary)
    # scikit-learn's smoothed inverse document frequency, rounded to keep the manifest short.
    idf = [round(math.log((1 + rows) / (1 + counts[word])) + 1, 6) for word in words]
    return replace(block, width=len(words), vocabulary=words, idf=idf, unknown_share=_unknown_share(counts, words))


def _report_constant(column: str, counts: Counter, table: Table) -> None:
    """Text that no flag names may be left out only if it tells no node from another."""
    if len(counts) > 1:
        raise InputError(f"{table}: the column {column} holds text. Name it in --categorical, --text or --ignore.")
    log.warning(f"{table}: not used, being the same for every training node: {column}.")


def _needs_counting(block: Block, options: Tables) -> bool:
    """Whether a pass over the rows must find the block's vocabulary, or its gaps."""
    has_vocabulary = block.width == 0
    flags_gaps = block.kind != "embedding" and options.fill_missing is None
    return has_vocabulary or flags_gaps


def _total_counts(
    blocks: list[Block], tables: Sequence[Table], visible: Sequence[np.ndarray], options: Tables, runner: Runner
) -> list[Counter]:
    """For each block, the counts of all the tables or sections, which are read by a task each."""
    totals: list[Counter] = [Counter() for _ in blocks]
    places = [place for place, block in enumerate(blocks) if _needs_counting(block, options)]
    counted = [blocks[place] for place in places]
    calls = [partial(_count_all, table, counted, rows) for table, rows in zip(tables, visible)] if counted else []
    for of_table in in_waves(runner, "Fitting vocabularies", calls, SECTION_COUNTS_BYTES):
        for place, counts in zip(places, of_table):
            totals[place].update(counts)
    return totals


def _without_empty_columns(block: Block, gaps: Counter, rows: int, table: Table) -> Block | None:
    used = [column for column in block.columns if gaps[column] < rows]
    empty = [column for column in block.columns if gaps[column] == rows]
    if empty:
        log.warning(f"{table}: not used, being empty for every training node: {', '.join(empty)[:200]}.")
    if not used:
        return None
    return replace(block, columns=used, width=len(used)) if block.kind == "numbers" else block


def fit_blocks(
    blocks: list[Block], tables: Sequence[Table], visible: Sequence[np.ndarray], options: Tables, runner: Runner
) -> list[Block]:
    """`visible` marks, for each table, the rows that may be read. Columns with gaps get a last block of flags."""
    rows = sum(int(mask.sum()) for mask in visible)
    fitted = []
    with_gaps = []
    for block, counts in zip(blocks, _total_counts(blocks, tables, visible, options, runner)):
        if block.kind == "constant":
            _report_constant(block.columns[0], counts, tables[0])
        elif block.width == 0:
            fitted.append(_with_vocabulary(block, counts, rows, tables[0], options))
        elif kept := _without_empty_columns(block, counts, rows, tables[0]):
            fitted.append(kept)
            with_gaps += [column for column in kept.columns if counts[column]]
    if with_gaps:
        fitted.append(Block(kind="missing", width=len(with_gaps), columns=with_gaps, own_file=blocks[0].own_file))
    return fitted
