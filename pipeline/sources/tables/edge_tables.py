"""Edges from tables: two columns of ids or of row positions, or an adjacency list."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....storage.batches import prefetch
from ....storage.errors import InputError
from ...hashing import IdIndex
from ...options import Tables
from ...progress import log
from ..source import EdgeChunk, EdgePart
from . import cells
from .opening import SOURCE_NAMES, TARGET_NAMES
from .table import Chunk, Table

EXAMPLES = 3


def _columns(table: Table, options: Tables) -> list[str]:
    """The source, the target, and the weight if there is one."""
    if options.adjacency_list:
        return table.columns
    remedy = "Name the two ends with --source-column and --target-column, or give --no-header edges."
    sources = [options.source_column] if options.source_column else ["0"] if table.positional else SOURCE_NAMES
    targets = [options.target_column] if options.target_column else ["1"] if table.positional else TARGET_NAMES
    weight = [table.need([options.weight_column], "Check --weight-column.")] if options.weight_column else []
    return [table.need(sources, remedy), table.need(targets, remedy), *weight]


def _pairs(chunk: Chunk) -> Chunk:
    """An adjacency list's lines as one row for each edge."""
    neighbours = pc.split_pattern_regex(cells.trimmed(chunk["text"]), cells.LIST_GAP)
    pairs = pa.record_batch({"id": chunk["id"].take(pc.list_parent_indices(neighbours)), "text": neighbours.flatten()})
    return Chunk(chunk.table, chunk.first, pairs.filter(pc.not_equal(pairs["text"], "")))


def _read(table: Table, columns: Sequence[str], options: Tables, index: IdIndex) -> Iterator[EdgeChunk]:
    unknown, examples, first_row = 0, dict[object, None](), 0
    for lines in prefetch(table.chunks(columns)):
        chunk = _pairs(lines) if options.adjacency_list else lines
        if not len(chunk):
            continue
        if options.positions:
            ends = [cells.positions(chunk, column) for column in columns[:2]]
        else:
            ends = [index.find(cells.ids(chunk, column)) for column in columns[:2]]
        weights = cells.numbers(chunk, columns[2:], options.decimal)[:, 0] if columns[2:] else None
        if min(end.min() for end in ends) < 0 or max(end.max() for end in ends) >= len(index):
            lost = [(end < 0) | (end >= len(index)) for end in ends]
            kept = ~(lost[0] | lost[1])
            first_row = first_row or chunk.first + int(np.argmin(kept)) + 1
            unknown += int(np.count_nonzero(~kept))
            for column, rows in zip(columns, lost):
                if len(examples) < EXAMPLES:
                    examples |= dict.fromkeys(pc.unique(chunk[column].filter(rows))[:EXAMPLES].to_pylist())
            ends, weights = [end[kept] for end in ends], None if weights is None else weights[kept]
        yield ends[0], ends[1], weights
    if unknown:
        where = "" if options.adjacency_list else f" (the first is in data row {first_row:,})"
        found = (
            f"{unknown:,} edges name nodes that are not in --nodes{where}, "
            f"such as {', '.join(map(repr, list(examples)[:EXAMPLES]))}"
        )
        if not options.drop_unknown_edges:
            raise InputError(f"{table}: {found}. Add the nodes, or give --drop-unknown-edges.")
        log.warning(f"{table}: {found}. They are dropped.")


def edge_parts(tables: Sequence[Table], options: Tables) -> list[EdgePart]:
    if options.adjacency_list and options.weight_column:
        raise InputError("An adjacency list has no weights. Leave --weight-column out.")
    columns = [_columns(table, options) for table in tables]
    if not options.adjacency_list:
        said = "; ".join(f"{role} = {column}" for role, column in zip(("source", "target", "weight"), columns[0]))
        unused = [column for column in tables[0].columns if column not in columns[0]]
        log.info(
            f"{tables[0]}: {said}." + (f" Not used: {', '.join(unused)[:100]} (see --weight-column)." if unused else "")
        )
    return [EdgePart(str(t), partial(_read, t, own, options), t.estimated_rows()) for t, own in zip(tables, columns)]
