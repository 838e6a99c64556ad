"""A whole graph from a dataset's files or from Python objects, as a change to a store."""

from dataclasses import replace

import numpy as np

from ...storage.errors import InputError
from ...storage.store import FeatureStore
from ..nodes.ids import IdIndex
from ..nodes.transforms import Transforms
from ..options import Tables
from ..sources.source import Source
from .change import Change
from .given_features import matrix_parts, table_parts
from .labels import has_kind, overlaid, taken
from .nodes import NOWHERE, merge_nodes
from .splits import Hints


def _check_edges(source: Source, store: FeatureStore) -> None:
    details = store.manifest.tables["edges"].details
    theirs = {"weights": source.weighted, "types": source.typed}
    ours = {"weights": details["weighted"], "types": "types" in details}
    for what in ours:
        if theirs[what] != ours[what]:
            has, lacks = (source.name, store.root) if theirs[what] else (store.root, source.name)
            raise InputError(f"The edges of {has} have {what}, and those of {lacks} have none. Give them alike.")


def change_of(source: Source, store: FeatureStore, options: Tables) -> Change:
    """Its nodes keep their positions, by which its edges name them."""
    _check_edges(source, store)
    count = len(source.ids)
    ids, index = merge_nodes(store, IdIndex(store.ids), source.ids, source.name, None)
    if store.labels.known.any() and not has_kind(source.labels):
        raise InputError(f"{source.name} has no labels, and {store.root} has. Give the graph its labels.")
    labels = overlaid(taken(store.labels, np.full(count, NOWHERE)), np.arange(count), source.labels, source.name)
    hints = Hints.none(count)
    is_drawn = source.split_rule and source.split_rule["by"] == "hash"
    if source.split is not None and not is_drawn:
        hints = replace(hints, stated=source.split, is_own_split=True)

    blocks = Transforms.from_json(store.manifest.transforms).blocks
    places = range(len(blocks))
    if source.node_tables:
        taken_columns = [*source.columns.values(), "node_id", "id"] if source.index else []
        features = table_parts(source.node_tables, blocks, places, taken_columns, options)
    else:
        features = matrix_parts(source.features, blocks, places, None)
    return Change(
        name=source.name,
        is_whole=True,
        ids=ids,
        index=index,
        labels=labels,
        hints=hints,
        groups=[places],
        features=features,
        edges=source.edges,
    )
