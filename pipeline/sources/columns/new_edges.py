"""The edges of new nodes, to each other and to the nodes of a store."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....storage.records import EdgeDetails
from ...options import Resources, Tables
from ...runtime.runner import Runner
from ..edge_types import Groups, masks_of, quoted
from ..source import TypedChunk, some_edges
from ..tables.opening import open_tables
from ..tables.table import Table
from .edge_lists import EdgeList
from .edges import edge_parts
from .known_nodes import KnownNodes


class NewEdges(NamedTuple):
    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    masks: np.ndarray  # of their types


def further_roles(details: EdgeDetails) -> list[str]:
    """What the edges of a store have after their two ends."""
    has = {"weight": details["weighted"], "type": "types" in details}
    return [role for role in has if has[role]]


def with_saved_columns(options: Tables, table: Table, details: EdgeDetails) -> Tables:
    """The names that the store's own edges had apply where the user gives none, and the table has them."""
    saved: Mapping[str, str] = details.get("columns", {})
    usable = {name: column for name, column in saved.items() if getattr(options, name) is None and table.find(column)}
    values = {**options.changed(), **({} if options.adjacency_list else usable)}
    for role in further_roles(details):
        if f"{role}_column" not in values and table.head(table.columns[:1]) is not None:
            remedy = f"The store's edges have {role}s, so these need them too. Name their column with --{role}-column."
            found = table.find(role, f"edge_{role}")
            values[f"{role}_column"] = found or table.need([saved.get(f"{role}_column", role)], remedy)
    return replace(options, **values)


class _Reader:
    """Reads the edges that reach a new node, and counts what it cannot use as given."""

    def __init__(self, nodes: KnownNodes, groups: Groups) -> None:
        self.nodes = nodes
        self.groups = groups
        self.dropped = 0
        self.unknown_types: Counter[str] = Counter()

    def read(self, chunk: TypedChunk) -> NewEdges:
        is_known = np.minimum(*chunk[:2]) >= 0
        self.dropped += len(is_known) - int(np.count_nonzero(is_known))
        reaches_new = np.maximum(*chunk[:2]) >= len(self.nodes.stored)
        sources, targets, weights, types = some_edges(chunk, is_known & reaches_new)
        weights = np.ones(len(sources), np.float32) if weights is None else weights.astype(np.float32)
        masks = np.zeros(len(sources), np.uint8)
        if types is not None:
            masks = masks_of(types.names, self.groups)[types.codes]
            self.unknown_types += types[masks == 0].counts()
        return NewEdges(sources, targets, weights, masks)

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


def _read_tables(options: Tables, details: EdgeDetails, reader: _Reader) -> NewEdges:
    wanted: Sequence[str | None] = [options.source_column, options.target_column, *details.get("columns", {}).values()]
    tables = open_tables(options.edges, "edges", options, Runner(Resources()), wanted)
    options = with_saved_columns(options, tables[0], details)
    found = [NewEdges(*(np.empty(0, dtype) for dtype in (np.int32, np.int32, np.float32, np.uint8)))]
    for part in edge_parts(tables, options, reader.nodes):
        found += map(reader.read, part.chunks(reader.nodes))
    return NewEdges(*map(np.concatenate, zip(*found)))


def read_new_edges(given: Tables | EdgeList, details: EdgeDetails, nodes: KnownNodes) -> tuple[NewEdges, list[str]]:
    """The edges, with their ends as positions in `nodes`, and notes on them. `details` are of the store's own edges."""
    roles = further_roles(details)
    if isinstance(given, EdgeList) and not roles:  # there is nothing to drop or to note
        sources, targets, _, _ = given.read(nodes, roles)
        return NewEdges(sources, targets, np.ones(len(sources), np.float32), np.zeros(len(sources), np.uint8)), []
    reader = _Reader(nodes, details.get("types", []))
    if isinstance(given, EdgeList):
        return reader.read(given.read(nodes, roles)), list(reader.notes())
    for role in {"weight", "type"}.difference(roles):
        given.refuse([f"{role}_column"], f"to a store whose edges have no {role}s")
    if isinstance(listed := given.edges[0], EdgeList):
        edges = reader.read(listed.read(nodes, roles, given.drop_unknown_edges))
    else:
        edges = _read_tables(given, details, reader)
    return edges, list(reader.notes())
