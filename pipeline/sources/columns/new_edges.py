"""The edges of new nodes, to each other and to the nodes of a store."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....storage.errors import InputError
from ....storage.records import EdgeDetails
from ...nodes.ids import IdIndex
from ...options import Resources, Tables
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..edge_types import Groups, masks_of, quoted
from ..source import EdgePart, some_edges
from ..tables.opening import open_tables
from ..tables.table import Table
from ..tables.typed import column_of
from .edges import edge_parts
from .ids import index_of

AFTER_THE_ENDS = ("third value", "fourth value")  # the columns of edges that come as tuples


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
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if not isinstance(given, list | tuple) or not all(isinstance(edge, list | tuple) for edge in given):
        return given
    if {len(edge) for edge in given} not in (set(), {2}, {3}, {4}):
        raise InputError("Give each edge as (source, target), then its weight and its type if the store has those.")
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
    for role, in_tuples in zip(filter(has.get, has), AFTER_THE_ENDS):
        if f"{role}_column" not in values and table.head(table.columns[:1]) is not None:
            remedy = f"The store's edges have {role}s, so these need them too. Name their column with --{role}-column."
            values[f"{role}_column"] = table.find(in_tuples, f"edge_{role}") or table.need([role], remedy)
    return replace(options, **values)


def _read_part(part: EdgePart, nodes: KnownNodes, groups: Groups, unknown: Counter[str]) -> Iterator[NewEdges]:
    """The edges that reach a new node. Those of a type that is in no group are counted in `unknown`."""
    for chunk in part.chunks(nodes):
        is_kept = (np.minimum(*chunk[:2]) >= 0) & (np.maximum(*chunk[:2]) >= len(nodes.stored))
        sources, targets, weights, types = some_edges(chunk, is_kept)
        weights = np.ones(len(sources), np.float32) if weights is None else weights.astype(np.float32)
        if not (is_good := np.isfinite(weights) & (weights >= 0)).all():
            raise InputError(f"{part.origin} has the weight {weights[~is_good][0]}. Weights are 0 or more.")
        masks = np.zeros(len(sources), np.uint8)
        if types is not None:
            masks = masks_of(types.names, groups)[types.codes]
            unknown += types[masks == 0].counts()
        yield NewEdges(sources, targets, weights, masks)


def read_new_edges(options: Tables, details: EdgeDetails, nodes: KnownNodes) -> NewEdges:
    """The ends are positions in `nodes`. `details` are of the store's own edges."""
    wanted: Sequence[str | None] = [options.source_column, options.target_column, *details.get("columns", {}).values()]
    tables = open_tables(options.edges, "edges", options, Runner(Resources()), wanted)
    options = _with_saved_columns(options, tables[0], details)
    groups = details.get("types", [])
    unknown: Counter[str] = Counter()
    found = [NewEdges(*(np.empty(0, dtype) for dtype in (np.int32, np.int32, np.float32, np.uint8)))]
    for part in edge_parts(tables, options, nodes):
        found += _read_part(part, nodes, groups, unknown)
    if unknown:
        log.warning(
            f"{tables[0]}: {unknown.total():,} edge(s) have a type that training did not see "
            f"({quoted([name for name, _ in unknown.most_common()])}), and count as edges of no type. "
            f"The store has {quoted([name for group in groups for name in group])}."
        )
    return NewEdges(*map(np.concatenate, zip(*found)))
