"""The edges of new nodes, to each other and to the nodes of a store."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....storage.errors import InputError
from ....storage.records import EdgeDetails
from ...nodes.ids import IdIndex
from ...options import Resources, Tables
from ...runtime.runner import Runner
from ..edge_types import Groups, masks_of, quoted
from ..source import EdgePart, some_edges
from ..tables.opening import open_tables
from ..tables.table import Table
from ..tables.typed import column_of
from .edges import edge_parts
from .ids import index_of

AFTER_THE_ENDS = ("third value", "fourth value")  # the columns of edges that come as tuples
TUPLES = (
    "Give one edge a row, so transpose an edge_index: (source, target), then any weight and type that the store has."
)


class NewEdges(NamedTuple):
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    masks: np.ndarray  # of their types


class KnownNodes(IdIndex):
    """A store's rows, and after them the new nodes. An id that both have names the new node."""

    place = "the new nodes or the store"

    def __init__(self, stored: IdIndex, new_ids: pa.Array, origin: object) -> None:
        self.stored = stored
        self.new = index_of(new_ids, origin)

    def __len__(self) -> int:
        return len(self.stored) + len(self.new)

    def find(self, ids: pa.Array) -> np.ndarray:
        new = self.new.find(ids)
        return np.where(new >= 0, len(self.stored) + new, self.stored.find(ids))


def as_edge_table(given: object) -> object:
    """Tuples of two ids, and perhaps a weight and a type, as columns. Paths and data frames stay as they are."""
    if hasattr(given, "tolist"):  # an array or a tensor
        if getattr(given, "shape", None) == (2, 2):
            raise InputError("A 2 x 2 array may have one edge a row or one a column. Give a list of two pairs of ids.")
        given = given.tolist()
    elif isinstance(given, Iterator | Set):  # such as a zip, or a NetworkX graph's edges
        given = list(given)
    if not isinstance(given, list | tuple) or not all(isinstance(edge, list | tuple) for edge in given):
        return given
    if {len(edge) for edge in given} not in (set(), {2}, {3}, {4}):
        raise InputError(TUPLES)
    columns = [*zip(*given)] or [(), ()]
    ends = {name: pa.array(map(str, ids), pa.string()) for name, ids in zip(("source", "target"), columns)}
    return pa.table(ends | dict(zip(AFTER_THE_ENDS, map(column_of, columns[2:]))))


def _with_saved_columns(options: Tables, table: Table, details: EdgeDetails) -> Tables:
    """The names that the store's own edges had apply where the user gives none, and the table has them."""
    saved: Mapping[str, str] = details.get("columns", {})
    has = {"weight": details["weighted"], "type": "types" in details}
    for role in has:
        if not has[role]:
            options.refuse([f"{role}_column"], f"to a store whose edges have no {role}s")
    usable = {name: column for name, column in saved.items() if getattr(options, name) is None and table.find(column)}
    values = {**options.changed(), **({} if options.adjacency_list else usable)}
    if table.find(*AFTER_THE_ENDS[sum(has.values()) :]):
        raise InputError(TUPLES)
    for role, in_tuples in zip(filter(has.get, has), AFTER_THE_ENDS):
        if f"{role}_column" not in values and table.head(table.columns[:1]) is not None:
            remedy = f"The store's edges have {role}s, so these need them too. Name their column with --{role}-column."
            found = table.find(in_tuples, role, f"edge_{role}")
            values[f"{role}_column"] = found or table.need([saved.get(f"{role}_column", role)], remedy)
    return replace(options, **values)


class _Reader:
    """Reads the edges that reach a new node, and counts what it cannot use as given."""

    def __init__(self, nodes: KnownNodes, groups: Groups) -> None:
        self.nodes = nodes
        self.groups = groups
        self.dropped = 0
        self.unknown_types: Counter[str] = Counter()

    def read(self, part: EdgePart) -> Iterator[NewEdges]:
        for chunk in part.chunks(self.nodes):
            is_known = np.minimum(*chunk[:2]) >= 0
            self.dropped += int(np.count_nonzero(~is_known))
            reaches_new = np.maximum(*chunk[:2]) >= len(self.nodes.stored)
            sources, targets, weights, types = some_edges(chunk, is_known & reaches_new)
            weights = np.ones(len(sources), np.float32) if weights is None else weights.astype(np.float32)
            if not (is_good := np.isfinite(weights) & (weights >= 0)).all():
                raise InputError(f"{part.origin} has the weight {weights[~is_good][0]}. Weights are 0 or more.")
            masks = np.zeros(len(sources), np.uint8)
            if types is not None:
                masks = masks_of(types.names, self.groups)[types.codes]
                self.unknown_types += types[masks == 0].counts()
            yield NewEdges(sources, targets, weights, masks)

    def notes(self) -> Iterator[str]:
        if self.dropped:
            yield f"Dropped {self.dropped:,} edge(s) that name no known node."
        if self.unknown_types:
            unknown = quoted([name for name, _ in self.unknown_types.most_common()])
            known = quoted([name for group in self.groups for name in group])
            yield (
                f"{self.unknown_types.total():,} edge(s) have a type that training did not see ({unknown}), "
                f"and count as edges of no type. It saw {known}."
            )


def read_new_edges(options: Tables, details: EdgeDetails, nodes: KnownNodes) -> tuple[NewEdges, list[str]]:
    """The edges, with their ends as positions in `nodes`, and notes on them. `details` are of the store's own edges."""
    wanted: Sequence[str | None] = [options.source_column, options.target_column, *details.get("columns", {}).values()]
    tables = open_tables(options.edges, "edges", options, Runner(Resources()), wanted)
    options = _with_saved_columns(options, tables[0], details)
    reader = _Reader(nodes, details.get("types", []))
    found = [NewEdges(*(np.empty(0, dtype) for dtype in (np.int32, np.int32, np.float32, np.uint8)))]
    for part in edge_parts(tables, options, nodes):
        found += reader.read(part)
    return NewEdges(*map(np.concatenate, zip(*found))), list(reader.notes())
