"""The edges of new nodes, to each other and to the nodes of a store."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ....storage.errors import InputError
from ....storage.records import EdgeDetails
from ...nodes.ids import IdIndex
from ...options import Resources, Tables
from ...runtime.runner import Runner
from ..tables.opening import open_tables
from ..tables.table import Table
from .edges import edge_parts
from .ids import index_of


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
    """Pairs of ids, or triples that end with a weight, as columns. Paths and data frames stay as they are."""
    if isinstance(given, np.ndarray):
        given = given.tolist()
    if not isinstance(given, list | tuple) or not all(isinstance(edge, list | tuple) for edge in given):
        return given
    if {len(edge) for edge in given} not in (set(), {2}, {3}):
        raise InputError("Give each edge as (source, target) or (source, target, weight), one edge a row.")
    columns = [*zip(*given)] or [(), ()]
    ends = {name: pa.array(map(str, ids), pa.string()) for name, ids in zip(("source", "target"), columns)}
    return pa.table(ends | dict(zip(["weight"], map(list, columns[2:]))))


def _with_saved_columns(options: Tables, table: Table, details: EdgeDetails) -> Tables:
    """The names that the store's own edges had apply where the user gives none, and the table has them."""
    saved: Mapping[str, str] = details.get("columns", {})
    if not details["weighted"]:
        options.refuse(["weight_column"], "to a store whose edges have no weights")
    usable = {name: column for name, column in saved.items() if getattr(options, name) is None and table.find(column)}
    values = {**options.changed(), **({} if options.adjacency_list else usable)}
    if details["weighted"] and "weight_column" not in values:
        remedy = "The store's edges have weights, so these need them too. Name their column with --weight-column."
        values["weight_column"] = table.need(["weight"], remedy)
    return replace(options, **values)


def read_new_edges(
    options: Tables, details: EdgeDetails, nodes: KnownNodes
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sources, targets and weights, the ends as positions in `nodes`. `details` are of the store's own edges."""
    wanted: Sequence[str | None] = [options.source_column, options.target_column, *details.get("columns", {}).values()]
    tables = open_tables(options.edges, "edges", options, Runner(Resources()), wanted)
    options = _with_saved_columns(options, tables[0], details)
    found = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))]
    for part in edge_parts(tables, options, nodes):
        for sources, targets, weights in part.read(nodes):
            weights = np.ones(len(sources), np.float32) if weights is None else weights.astype(np.float32)
            if not (is_good := np.isfinite(weights) & (weights >= 0)).all():
                raise InputError(f"{part.origin} has the weight {weights[~is_good][0]}. Weights are 0 or more.")
            kept = (np.minimum(sources, targets) >= 0) & (np.maximum(sources, targets) >= len(nodes.stored))
            found.append((sources[kept], targets[kept], weights[kept]))
    sources, targets, weights = map(np.concatenate, zip(*found))
    return sources, targets, weights
