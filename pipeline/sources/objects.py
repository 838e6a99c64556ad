"""Graphs in memory: a DGL graph, a PyG `Data`, an OGB dataset, or a dict of arrays. No such library is imported."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ...storage.checksums import checksum, fingerprint
from ...storage.errors import InputError
from ...storage.labels import TEST, TRAIN, VALID, Labels
from ..hashing import IdIndex
from ..splits import from_masks, from_members
from .arrays import held_part, matrix_source
from .source import Source, labels_from_array

KEYS = ("features", "edges", "labels", "train", "valid", "test", "ids", "weights")
SPLITS = {"train": TRAIN, "valid": VALID, "test": TEST}


def _array(value: Any) -> Any:
    if hasattr(value, "detach"):
        value = value.detach().cpu().to_dense()
        return (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy()
    return value.tocsr() if hasattr(value, "tocsr") else np.asarray(value)


def _first(attributes: Mapping[str, Any], *names: str) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)


def _from_attributes(attributes: Mapping[str, Any], edges: Any, weights: Any = None) -> dict[str, Any]:
    return {
        "features": _first(attributes, "x", "feat", "node_feat", "features", "feature"),
        "edges": edges,
        "weights": weights,
        "labels": _first(attributes, "y", "label", "labels"),
        "train": _first(attributes, "train_mask"),
        "valid": _first(attributes, "val_mask", "valid_mask"),
        "test": _first(attributes, "test_mask"),
    }


def _unpack(graph: Any) -> dict[str, Any]:
    if isinstance(graph, Mapping):
        if unknown := set(graph) - set(KEYS):
            raise InputError(f"A graph as a dict has the keys {', '.join(KEYS)}, not {min(unknown)!r}.")
        return dict(graph)
    if hasattr(graph, "ndata") and graph.is_homogeneous:
        return _from_attributes(dict(graph.ndata), np.stack([_array(ends) for ends in graph.edges()]))
    if hasattr(graph, "get_idx_split"):
        item = graph[0]
        inner, labels = item if isinstance(item, tuple) else (item, item.y)
        plain = _from_attributes(inner, inner["edge_index"]) if isinstance(inner, Mapping) else _unpack(inner)
        return {**plain, "labels": labels, **graph.get_idx_split()}
    if hasattr(graph, "to_dict") and "edge_index" in (attributes := graph.to_dict()):
        return _from_attributes(attributes, attributes["edge_index"], attributes.get("edge_weight"))
    raise InputError(
        f"Cannot read a {type(graph).__name__}. Give a path, a DGL graph or PyG Data with one type of node and edge, "
        "an OGB dataset, or a dict of arrays."
    )


def _describe(value: Any) -> Any:
    if hasattr(value, "indptr"):
        return [value.shape, *map(_describe, (value.data, value.indices, value.indptr))]
    if value.dtype.hasobject:
        return fingerprint([repr(item) for item in value.ravel()])
    return [value.shape, value.dtype.str, checksum(np.ascontiguousarray(value).view(np.uint8))]


def as_arrays(graph: Any) -> tuple[dict[str, Any], str]:
    """A graph's arrays, and the fingerprint of their content."""
    arrays = {key: _array(value) for key, value in _unpack(graph).items() if value is not None}
    for key in ("features", "edges"):
        if key not in arrays:
            raise InputError(f"The graph has no {key}. Set `x` (PyG), `ndata['feat']` (DGL) or the key {key!r}.")
    return arrays, fingerprint({key: _describe(value) for key, value in arrays.items()})


def _split(arrays: Mapping[str, Any], nodes: int, split_index: int) -> np.ndarray | None:
    members = {}
    for key, code in SPLITS.items():
        if (given := arrays.get(key)) is None:
            continue
        if given.dtype == bool or (given.shape[:1] == (nodes,) and nodes > 2 and np.isin(given, (0, 1)).all()):
            if given.ndim == 2 and split_index >= given.shape[1]:
                raise InputError(f"The graph has {given.shape[1]} splits. split_index counts them from 0.")
            mask = given[:, split_index] if given.ndim == 2 else given
            given = np.flatnonzero(from_masks(nodes, {code: mask}, "The graph") == code)
        members[code] = given
    return from_members(nodes, members, "The graph") if members else None


def read(graph: Any, arrays: Mapping[str, Any], split_index: int) -> Source:
    features, edges, weights = arrays["features"], arrays["edges"], arrays.get("weights")
    nodes = features.shape[0]
    if hasattr(edges, "tocoo"):
        entries = edges.tocoo()
        kept = entries.data != 0
        edges = np.stack([entries.row[kept], entries.col[kept]])
        weights = None if (entries.data[kept] == 1).all() else entries.data[kept]
    if edges.ndim != 2 or 2 not in edges.shape or (edges.size and edges.dtype.kind not in "iu"):
        raise InputError(
            f"The edges have shape {edges.shape} and type {edges.dtype}. Give (2, E) integers or a sparse matrix."
        )
    sources, targets = edges if edges.shape[0] == 2 else edges.T
    if weights is not None and weights.shape != sources.shape:
        raise InputError(f"There are {len(sources):,} edges, but the weights have shape {weights.shape}.")
    ids = pa.array(arrays.get("ids", np.arange(nodes)))
    if len(ids) != nodes or ids.null_count or ("ids" in arrays and IdIndex(ids).repeat):
        raise InputError(f"The graph needs {nodes:,} distinct ids, one for each row of its features.")
    benchmark = hasattr(graph, "get_idx_split")
    return matrix_source(
        getattr(graph, "name", "OGB dataset") if benchmark else "arrays",
        features,
        "The features",
        held_part("The edges", sources, targets, weights),
        labels_from_array(arrays["labels"], "The labels") if "labels" in arrays else Labels.none(nodes),
        _split(arrays, nodes, split_index),
        ids=ids,
        weighted=weights is not None,
        setting="transductive" if benchmark else "inductive",
        metric="accuracy" if benchmark else None,
    )
