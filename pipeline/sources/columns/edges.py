"""Edges from tables: two columns of ids or of row positions, or an adjacency list."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from textwrap import shorten

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....storage.errors import InputError
from ....storage.prefetching import prefetch
from ...nodes.ids import IdIndex
from ...options import Tables
from ...runtime.progress import log
from ..edge_types import EdgeTypes, check_type_count
from ..source import EdgePart, TypedChunk
from ..tables import cells, lists, numeric
from ..tables.opening import SOURCE_NAMES, TARGET_NAMES
from ..tables.table import Chunk, Table
from .ids import find_nodes, refuse_id_as_header

EXAMPLES = 3  # unknown ids that an error quotes
MOST_LOST_ZEROS = 7  # leading zeros that an error's hint tries


type Columns = dict[str, str]  # by role: source, target, and perhaps weight and type


def _ends_columns(table: Table, options: Tables, taken: Collection[str]) -> list[str]:
    if options.adjacency_list:
        return table.columns
    others = [column for column in table.columns if column not in taken]
    is_named = options.source_column or options.target_column or table.find(*SOURCE_NAMES, *TARGET_NAMES)
    if not is_named and (len(others) == 2 or (table.positional and len(others) > 2)):
        return others[:2]
    other_flag = "--separator" if table.positional else "--no-header edges"
    remedy = f"Name the two ends with --source-column and --target-column, or give {other_flag}."
    source = table.need([options.source_column] if options.source_column else [*SOURCE_NAMES, "0"], remedy)
    target = table.need([options.target_column] if options.target_column else [*TARGET_NAMES, "1"], remedy)
    if source == target:
        raise InputError(f"{table}: the column {source} is both the source and the target. {remedy}")
    return [source, target]


def edge_columns(table: Table, options: Tables) -> Columns:
    named = {"weight": options.weight_column, "type": options.type_column}
    further = {role: table.need([name], f"Check --{role}-column.") for role, name in named.items() if name}
    return dict(zip(("source", "target"), _ends_columns(table, options, further.values()))) | further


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


def remedy_for_unknown(unknown: Sequence[str], index: IdIndex) -> str:
    """Dropping edges is no remedy where the two files only spell their ids differently."""
    for name in unknown:
        padded = [name.zfill(len(name) + zeros) for zeros in range(1, MOST_LOST_ZEROS + 1)]
        spellings = [name.lower(), name.upper(), name.title(), name.lstrip("0"), name.strip("\"' "), *padded]
        at = cells.first_marked(index.find(pa.array(spellings)) >= 0)
        if at is not None:
            return f"The nodes have {spellings[at]!r}: if that is the same node, spell the ids alike in both files."
    return "Add the nodes, or give --drop-unknown-edges."


class _Unknown:
    """The edges of one file that name no node."""

    def __init__(self, index: IdIndex, by_position: bool) -> None:
        self.index = index
        self.count = 0
        self.first_row = 0  # counted from 1
        self.examples: list[str] = []
        # With N nodes numbered from 0 or from 1, just one of 0 and N is a node. Edges that are numbered the other
        # way never name it, and name only the other in its place. This is that node, until an edge names it.
        self._unnamed_end: int | None = 0
        if not index.has_whole_file:
            self._unnamed_end = None
        elif not by_position:
            found = [node for node in index.find(pa.array([0, len(index)])) if node >= 0]
            self._unnamed_end = found[0] if len(found) == 1 else None

    def add(self, chunk: Chunk, columns: Sequence[str], ends: Sequence[np.ndarray]) -> None:
        if self._unnamed_end is not None and any((end == self._unnamed_end).any() for end in ends):
            self._unnamed_end = None
        if min(end.min() for end in ends) >= 0:
            return
        lost = np.minimum(*ends) < 0
        if not self.count:
            self.first_row = chunk.first + int(np.argmax(lost)) + 1
        self.count += int(np.count_nonzero(lost))
        for column, end in zip(columns, ends):
            for name in pc.unique(chunk[column].filter(end < 0))[:EXAMPLES].to_pylist():
                if len(self.examples) < EXAMPLES and str(name) not in self.examples:
                    self.examples.append(str(name))

    @property
    def may_be_off_by_one(self) -> bool:
        names = {name.removesuffix(".0") for name in self.examples}
        return self._unnamed_end is not None and names in (set(), {"0"}, {str(len(self.index))})

    def stops_run(self, options: Tables) -> bool:
        return self.count > 0 and (self.may_be_off_by_one or not options.drop_unknown_edges)

    def error(self, table: Table, names_rows: bool) -> InputError:
        where = f" (the first is in data row {self.first_row:,})" if names_rows else ""
        remedy = remedy_for_unknown(self.examples, self.index)
        if self.may_be_off_by_one:
            remedy = "One file seems to count from 0 and the other from 1. Number them alike, or remove those edges."
        return InputError(
            f"{table}: {self.count:,} edges name nodes that are not in {self.index.place}{where}, "
            f"such as {', '.join(repr(name[:40]) for name in self.examples)}. {remedy}"
        )


def read_weights(chunk: Chunk, column: str, options: Tables, is_used: np.ndarray) -> np.ndarray:
    weights = numeric.numbers(chunk, [column], options.decimal)[:, 0]
    row = cells.first_marked((weights < 0) & is_used)
    if row is not None:
        raise chunk.error(row, column, f"the weight is {weights[row]}. Weights are 0 or more.")
    return weights


def read_types(values: pa.Array, origin: object) -> EdgeTypes:
    """They are spelt as categories are, and a gap is a type of its own."""
    found = pc.dictionary_encode(values, null_encoding="encode")
    check_type_count(len(found.dictionary), origin)
    names = cells.whole_floats_as_integers(cells.as_words(found.dictionary).fill_null(""))
    return EdgeTypes(found.indices.to_numpy(), names.to_pylist())


def _edges(table: Table, columns: Columns, options: Tables, unknown: _Unknown) -> Iterator[TypedChunk]:
    """After an unknown node the rest of the table is still read, so that the error counts all such edges."""
    end_columns = [columns["source"], columns["target"]]
    for lines in prefetch(table.chunks(list(columns.values()))):
        chunk = _pairs(lines) if options.adjacency_list else lines
        if not len(chunk):
            continue
        sources, targets = (_ends(chunk, column, options, unknown.index) for column in end_columns)
        unknown.add(chunk, end_columns, (sources, targets))
        if options.drop_unknown_edges or not unknown.count:
            weights = types = None
            if "weight" in columns:
                weights = read_weights(chunk, columns["weight"], options, is_used=np.minimum(sources, targets) >= 0)
            if "type" in columns:
                types = read_types(cells.single_values(chunk, columns["type"]), table)
            yield sources, targets, weights, types


def _read(table: Table, columns: Columns, options: Tables, index: IdIndex | None) -> Iterator[TypedChunk]:
    assert index is not None, "a source made of tables has an index"
    unknown = _Unknown(index, options.positions)
    yield from _edges(table, columns, options, unknown)
    if table is not table.whole and unknown.stops_run(options):  # only the whole file can confirm and count that
        unknown = _Unknown(index, options.positions)
        for _ in _edges(table.whole, columns, options, unknown):
            if options.drop_unknown_edges and not unknown.may_be_off_by_one:
                return
    if unknown.stops_run(options):
        raise unknown.error(table, names_rows=not options.adjacency_list)


def _log_columns(table: Table, columns: Columns) -> None:
    roles = "; ".join(f"{role} = {column}" for role, column in columns.items())
    log.info(f"{table}: {roles}.")
    unused = [column for column in table.columns if column not in columns.values()]
    if unused:
        listed = shorten(", ".join(unused), 100, placeholder=" and more")
        log.warning(f"{table}: not used: {listed}. See --weight-column and --type-column.")


def edge_parts(tables: Sequence[Table], options: Tables, index: IdIndex) -> list[EdgePart]:
    """A part for each section of each file."""
    parts = []
    logged_headers = []
    for table in tables:
        columns = edge_columns(table, options)
        has_text_header = table.is_text and not table.positional
        if has_text_header and not (options.source_column or table.find(*SOURCE_NAMES)):
            refuse_id_as_header(table, columns["source"], index, "edges")
        if not options.adjacency_list and table.columns not in logged_headers:
            logged_headers.append(table.columns)
            _log_columns(table, columns)
        for section in table.sections():
            read = partial(_read, section, columns, options)
            parts.append(EdgePart(str(table), read, section.estimated_rows(), options.drop_unknown_edges))
    return parts
