"""The edges of a change: those that are listed, those to remove, and those that the store has."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from ...storage.errors import InputError
from ...storage.manifest import Json
from ...storage.records import EdgeDetails
from ...storage.store import FeatureStore
from ..graph.edges import Edges, store_edges
from ..nodes.ids import IdIndex
from ..options import Tables, Updating
from ..runtime.runner import Runner
from ..sources.columns.edges import edge_parts
from ..sources.columns.new_edges import further_roles, with_saved_columns
from ..sources.edge_types import EVERY_TYPE, EdgeTypes, masks_of
from ..sources.source import EDGE_CHUNK, EdgePart, TypedChunk
from ..sources.tables.table import Table
from .flags import reading_of
from .nodes import MergedIndex
from .opening import tables_with_rows


def _details(store: FeatureStore) -> EdgeDetails:
    return store.manifest.tables["edges"].details


def _open(given: Sequence[object], options: Tables, details: EdgeDetails, runner: Runner) -> list[Table]:
    wanted = [options.source_column, options.target_column, *details.get("columns", {}).values()]
    return tables_with_rows(given, "edges", options, runner, wanted)


def check_named_by_id(store: FeatureStore, options: Updating, stored: IdIndex) -> None:
    """Positions in a file that is gone could pass for ids."""
    reading = reading_of(store)
    if not (reading["flags"].get("positions") and reading.get("has_ids")) or options.edges_by_id:
        return
    if (options.edges or options.remove_edges) and stored.find(pa.array(np.arange(len(store)))).max() >= 0:
        raise InputError(
            f"{store.root} was made with --positions, and does not keep the order of its first file. "
            "Name the ends of these edges by their ids, and give --edges-by-id."
        )


def listed_parts(store: FeatureStore, options: Tables, index: MergedIndex, runner: Runner) -> list[EdgePart]:
    details = _details(store)
    for role in {"weight", "type"}.difference(further_roles(details)):
        options.refuse([f"{role}_column"], f"to a store whose edges have no {role}s")
    tables = _open(options.edges, options, details, runner)
    return edge_parts(tables, with_saved_columns(options, tables[0], details), index) if tables else []


def _to_remove(part: EdgePart, details: EdgeDetails, index: IdIndex | None) -> Iterator[TypedChunk]:
    """With no type, an edge is removed whatever its types."""
    for sources, targets, _, types in part.chunks(index):
        weights = np.ones(len(sources), np.float32) if details["weighted"] else None
        if "types" in details:
            masks = np.full(len(sources), EVERY_TYPE, np.uint8)
            if types is not None:
                masks = masks_of(types.names, details["types"])[types.codes]
            types = EdgeTypes.of_masks(masks)
        yield sources, targets, weights, types


def _with_optional_columns(options: Tables, table: Table, details: EdgeDetails) -> Tables:
    """Edges to remove may come with the weights and the types of the store's, or without."""
    saved = details.get("columns", {})
    named: Json = {
        name: table.find(getattr(options, name), saved.get(name))
        for name in ("source_column", "target_column", "weight_column", "type_column")
    }
    if "types" in details:
        named["type_column"] = named["type_column"] or table.find("type", "edge_type")
    else:
        named["type_column"] = None
    if options.adjacency_list:
        named = {}
    return replace(options, drop_unknown_edges=True, **named)


def removed_parts(store: FeatureStore, options: Updating, index: MergedIndex, runner: Runner) -> list[EdgePart]:
    details = _details(store)
    tables = _open(options.remove_edges, options, details, runner)
    parts = edge_parts(tables, _with_optional_columns(options, tables[0], details), index) if tables else []
    return [replace(part, read=partial(_to_remove, part, details), role="removed") for part in parts]


def _stored(edges: Edges, is_typed: bool, index: IdIndex | None) -> Iterator[TypedChunk]:
    assert isinstance(index, MergedIndex)
    for (sources, targets, weights), masks in edges.with_masks(edges.nodes):
        if masks is None:
            masks = np.zeros(len(sources), np.uint8)
        for start in range(0, len(sources), EDGE_CHUNK):
            own = slice(start, start + EDGE_CHUNK)
            types = EdgeTypes.of_masks(masks[own]) if is_typed else None
            ends = index.positions[sources[own]], index.positions[targets[own]]
            yield *ends, None if weights is None else weights[own], types


def stored_parts(store: FeatureStore) -> list[EdgePart]:
    """A part for each shard. The edges of a removed node have an unknown end, and so go with it."""
    edges = store_edges(store)
    is_typed = "types" in _details(store)
    return [
        EdgePart(str(store.root), partial(_stored, shard, is_typed), shard.count, drops_unknown=True, role="stored")
        for shard in edges.parts(len(edges.files))
    ]
