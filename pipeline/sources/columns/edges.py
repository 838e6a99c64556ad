"""Edges from tables: two columns of ids or of row positions, or an adjacency list."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....storage.errors import InputError
from ....storage.prefetching import prefetch
from ...nodes.ids import IdIndex
from ...options import Tables
from ...runtime.progress import log
from ..source import EdgeChunk, EdgePart
from ..tables import cells, lists, numeric
from ..tables.opening import SOURCE_NAMES, TARGET_NAMES
from ..tables.table import Chunk, Table
from .ids import find_nodes, refuse_id_as_header

EXAMPLES = 3


def edge_columns(table: Table, options: Tables) -> list[str]:
    """The source, the target, and the weight if there is one."""
    if options.adjacency_list:
        return table.columns
    weight = [table.need([options.weight_column], "Check --weight-column.")] if options.weight_column else []
    others = [column for column in table.columns if column not in weight]
    is_named = options.source_column or options.target_column or table.find(*SOURCE_NAMES, *TARGET_NAMES)
    if not is_named and (len(others) == 2 or (table.positional and len(others) > 2)):
        return [*others[:2], *weight]
    remedy = "Name the two ends with --source-column and --target-column" + (
        ", or give --separator." if table.positional else ", or give --no-header edges."
    )
    source = table.need([options.source_column] if options.source_column else [*SOURCE_NAMES, "0"], remedy)
    target = table.need([options.target_column] if options.target_column else [*TARGET_NAMES, "1"], remedy)
    if source == target:
        raise InputError(f"{table}: the column {source} is both the source and the target. {remedy}")
    return [source, target, *weight]


def _pairs(chunk: Chunk) -> Chunk:
    """An adjacency list's lines as one row for each edge."""
    neighbours = pc.split_pattern_regex(cells.trimmed(chunk["text"]), lists.GAP)
    pairs = pa.record_batch({"id": chunk["id"].take(pc.list_parent_indices(neighbours)), "text": neighbours.flatten()})
    return Chunk(chunk.table, chunk.first, pairs.filter(pc.not_equal(pairs["text"], "")))


def _ends(chunk: Chunk, column: str, options: Tables, index: IdIndex) -> np.ndarray:
    """Each edge's node at one end, or -1."""
    if not options.positions:
        return find_nodes(index, cells.ids(chunk, column))
    positions = numeric.positions(chunk, column)
    return np.where((positions < 0) | (positions >= len(index)), -1, positions)


def _remedy(unknown: Sequence[str], index: IdIndex) -> str:
    """Dropping edges is no remedy where the two files only spell their ids differently."""
    for name in unknown:
        padded = (name.zfill(width) for width in range(len(name) + 1, len(name) + 8))
        spellings = [name.lower(), name.upper(), name.title(), name.lstrip("0"), name.strip("\"' "), *padded]
        for at in np.flatnonzero(index.find(pa.array(spellings)) >= 0)[:1]:
            return f"The nodes have {spellings[at]!r}: if that is the same node, spell the ids alike in both files."
    return "Add the nodes, or give --drop-unknown-edges."


class _Unknown:
    """The edges of one file that name no node."""

    def __init__(self, index: IdIndex, by_position: bool) -> None:
        self.index = index
        self.count = self.first_row = 0
        self.examples: dict[str, None] = {}
        # With N nodes numbered from 0 or from 1, just one of 0 and N is a node. Edges that are numbered the other
        # way never name it, and name only the other in its place.
        bounds = np.array([0, -1]) if by_position else index.find(pa.array([0, len(index)]))
        self._bound = bounds.max() if bounds.min() < 0 else -1

    def add(self, chunk: Chunk, columns: Sequence[str], ends: Sequence[np.ndarray]) -> None:
        if self._bound >= 0 and any((end == self._bound).any() for end in ends):
            self._bound = -1
        if min(end.min() for end in ends) >= 0:
            return
        lost = np.minimum(*ends) < 0
        self.first_row = self.first_row or chunk.first + int(np.argmax(lost)) + 1
        self.count += int(np.count_nonzero(lost))
        for column, end in zip(columns, ends):
            for name in pc.unique(chunk[column].filter(end < 0))[:EXAMPLES].to_pylist():
                if len(self.examples) < EXAMPLES:
                    self.examples[str(name)] = None

    @property
    def is_off_by_one(self) -> bool:
        names = {name.removesuffix(".0") for name in self.examples}
        return self._bound >= 0 and names in ({"0"}, {str(len(self.index))})

    def error(self, table: Table, names_rows: bool) -> InputError:
        where = f" (the first is in data row {self.first_row:,})" if names_rows else ""
        remedy = _remedy(list(self.examples), self.index)
        if self.is_off_by_one:
            remedy = "One file seems to count from 0 and the other from 1. Number them alike, or remove those edges."
        return InputError(
            f"{table}: {self.count:,} edges name nodes that are not in --nodes{where}, "
            f"such as {', '.join(repr(name[:40]) for name in self.examples)}. {remedy}"
        )


def _read(table: Table, columns: Sequence[str], options: Tables, index: IdIndex) -> Iterator[EdgeChunk]:
    unknown = _Unknown(index, options.positions)
    for lines in prefetch(table.chunks(columns)):
        chunk = _pairs(lines) if options.adjacency_list else lines
        if not len(chunk):
            continue
        sources, targets = (_ends(chunk, column, options, index) for column in columns[:2])
        unknown.add(chunk, columns, (sources, targets))
        if options.drop_unknown_edges or not unknown.count:
            yield sources, targets, numeric.numbers(chunk, columns[2:], options.decimal)[:, 0] if columns[2:] else None
    if unknown.count and (unknown.is_off_by_one or not options.drop_unknown_edges):
        raise unknown.error(table, names_rows=not options.adjacency_list)


def edge_parts(tables: Sequence[Table], options: Tables, index: IdIndex) -> list[EdgePart]:
    parts, said = [], set()
    for table in tables:
        columns = edge_columns(table, options)
        if table.is_text and not table.positional and not (options.source_column or table.find(*SOURCE_NAMES)):
            refuse_id_as_header(table, columns[0], index, "edges")
        if not options.adjacency_list and tuple(table.columns) not in said:
            said.add(tuple(table.columns))
            roles = "; ".join(f"{role} = {column}" for role, column in zip(("source", "target", "weight"), columns))
            unused = ", ".join(column for column in table.columns if column not in columns)[:100]
            log.info(f"{table}: {roles}.")
            if unused:
                log.warning(f"{table}: not used: {unused}. For weights, see --weight-column.")
        read = partial(_read, table, columns, options)
        parts.append(EdgePart(str(table), read, table.estimated_rows(), options.drop_unknown_edges))
    return parts
