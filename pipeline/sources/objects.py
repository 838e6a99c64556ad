"""Graphs in memory: a DGL graph, a PyG `Data`, an OGB dataset, or a dict of arrays. No such library is imported."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ...storage.checksums import checksum, fingerprint
from ...storage.errors import InputError
from ...storage.labels import NO_SPLIT, TEST, TRAIN, VALID, Labels
from ..nodes.ids import IdIndex
from ..nodes.splits import complete, from_masks, from_members
from ..options import Preprocessing, Tables
from ..runtime.progress import log
from ..runtime.runner import Runner
from .arrays import held_part, matrix_source
from .classes import question_classes, question_markers, without_one_hot
from .source import Source, labels_from_array

KEYS = ("features", "edges", "labels", "train", "valid", "test", "ids", "weights")
SPLITS = {"train": TRAIN, "valid": VALID, "test": TEST}
WEIGHT_NAMES = ("edge_weight", "weight", "w")
# The options for tables that apply to an object too, and those that apply where its features are a data frame.
OPTIONS = ("weight_column", "missing_label", "keep")
FRAME_OPTIONS = ("categorical", "text", "index_lists", "ignore", "vocabulary", "text_model", "fill_missing")


def _array(value: Any) -> Any:
    if hasattr(value, "detach"):
        value = value.detach().cpu().to_dense()
        return (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy()
    return value.tocsr() if hasattr(value, "tocsr") else np.asarray(value)


def _first(attributes: Mapping[str, Any], *names: str) -> Any:
    return next((attributes[name] for name in names if attributes.get(name) is not None), None)


def _weights(of_edges: Mapping[str, Any], asked: str | None) -> Any:
    if asked and asked not in of_edges:
        raise InputError(f"The graph's edges have no {asked!r}, only {list(of_edges)}. Check weight_column.")
    name = asked or next((name for name in WEIGHT_NAMES if name in of_edges), None)
    if name:
        log.info(f"The edges' weights are {name}.")
    if unused := [other for other in of_edges if other != name]:
        log.warning(f"The edges' {', '.join(unused)} is not used. For weights, give weight_column={unused[0]!r}.")
    return of_edges[name] if name else None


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


def _from_pyg(graph: Any, asked: str | None) -> dict[str, Any]:
    attributes = graph.to_dict()
    of_edges = {name: attributes[name] for name in graph.edge_attrs() if name != "edge_index"}
    if "edge_index" in attributes:
        return _from_attributes(attributes, attributes["edge_index"], _weights(of_edges, asked))
    transposed = attributes["adj_t"]
    if hasattr(transposed, "coo"):  # torch_sparse's
        targets, sources, values = transposed.coo()
    else:
        entries = transposed.to_sparse_coo().coalesce()
        (targets, sources), values = entries.indices(), entries.values()
    weights = None if values is None or (values == 1).all() else values
    return _from_attributes(attributes, np.stack([_array(sources), _array(targets)]), weights)


def _unpack(graph: Any, asked: str | None) -> dict[str, Any]:
    if isinstance(graph, Mapping):
        if unknown := set(graph) - set(KEYS):
            raise InputError(f"A graph as a dict has the keys {', '.join(KEYS)}, not {min(unknown)!r}.")
        return {**graph, "weights": _weights({}, asked) or graph.get("weights")}
    if hasattr(graph, "ndata") and graph.is_homogeneous:
        edges = np.stack([_array(ends) for ends in graph.edges()])
        of_edges = {name: values for name, values in graph.edata.items() if not name.startswith("_")}
        return _from_attributes(dict(graph.ndata), edges, _weights(of_edges, asked))
    if hasattr(graph, "get_idx_split"):
        item = graph[0]
        inner, labels = item if isinstance(item, tuple) else (item, item.y)
        plain = _from_attributes(inner, inner["edge_index"]) if isinstance(inner, Mapping) else _unpack(inner, asked)
        return {**plain, "labels": labels, **graph.get_idx_split()}
    if hasattr(graph, "edge_attrs") and {"edge_index", "adj_t"} & set(graph.to_dict()):
        return _from_pyg(graph, asked)
    raise InputError(
        f"Cannot read a {type(graph).__name__}. Give a path, a DGL graph or a PyG Data with an edge_index and one type "
        "of node and edge, an OGB dataset, or a dict of arrays. Data frames go in `nodes` and `edges`."
    )


def _describe(value: Any) -> Any:
    if hasattr(value, "indptr"):
        return [value.shape, *map(_describe, (value.data, value.indices, value.indptr))]
    if value.dtype.hasobject:
        return fingerprint([repr(item) for item in value.ravel()])
    return [value.shape, value.dtype.str, checksum(np.ascontiguousarray(value).view(np.uint8))]


def _aligned(value: Any, features: Any) -> Any:
    """A pandas column whose index is the features' in another order meets them by that index."""
    if not (hasattr(value, "iloc") and hasattr(features, "iloc")) or value.index.equals(features.index):
        return value
    is_reordered = value.index.is_unique and len(value) == len(features) and features.index.isin(value.index).all()
    return value.reindex(features.index) if is_reordered else value


class GraphObject:
    """A graph's arrays, and its features as a table where they came with names."""

    def __init__(self, graph: Any, options: Tables) -> None:
        self.graph, self.options, self.table = graph, options, None
        given = {key: value for key, value in _unpack(graph, options.weight_column).items() if value is not None}
        for key in ("features", "edges"):
            if key not in given:
                raise InputError(f"The graph has no {key}. Set `x` (PyG), `ndata['feat']` (DGL) or the key {key!r}.")
        features = given["features"]
        given |= {key: _aligned(given[key], features) for key in ("labels", "ids", *SPLITS) if key in given}
        names = getattr(features, "column_names", None) or getattr(features, "columns", ())
        if any(isinstance(name, str) for name in names):
            from .tables.typed import frame_table

            frame = given.pop("features")
            self.table = frame_table(frame.reset_index(drop=True) if hasattr(frame, "iloc") else frame, "The features")
        usable = {*OPTIONS, *(FRAME_OPTIONS if self.table else ())}
        options.refuse(options.changed().keys() - usable, "to this graph, which is not made of tables")
        self.arrays = {key: _array(value) for key, value in given.items()}
        self.nodes = len(self.table.data) if self.table else self.arrays["features"].shape[0]
        self.is_benchmark = hasattr(graph, "get_idx_split")
        self.setting = "transductive" if self.is_benchmark else "inductive"

    def identity(self) -> Any:
        arrays = {key: _describe(value) for key, value in self.arrays.items()}
        return [arrays, self.table and self.table.checksum(), self.is_benchmark]

    def _split(self, split_index: int) -> np.ndarray | None:
        members, nodes = {}, self.nodes
        for key, code in SPLITS.items():
            if (given := self.arrays.get(key)) is None:
                continue
            if given.dtype == bool or (given.shape[:1] == (nodes,) and nodes > 2 and np.isin(given, (0, 1)).all()):
                if given.ndim == 2 and split_index >= given.shape[1]:
                    raise InputError(f"The graph has {given.shape[1]} splits. split_index counts them from 0.")
                mask = given[:, split_index] if given.ndim == 2 else given
                given = np.flatnonzero(from_masks(nodes, {code: mask}, "The graph") == code)
            members[code] = given
        return from_members(nodes, members, "The graph") if members else None

    def _classes(self, values: np.ndarray, split: np.ndarray | None, is_kept: bool) -> Labels:
        """Negative numbers are no label, unless they may be classes: then the user is asked."""
        missing = self.options.missing_label
        if values.dtype.kind in "OUS":
            values = (values.astype(str) if values.dtype.kind == "S" else values).astype(object)
            values[np.isin(values.astype(str), missing)] = None
            return labels_from_array(values, "The labels")
        markers = [float(marker) for marker in missing if marker.lstrip("-").replace(".", "", 1).isdigit()]
        values = np.where(np.isin(values, markers), np.nan, values) if markers else values
        found = np.unique(values[values == values])
        outside_splits = split is not None and len(split) == len(values) and (split[values < 0] == NO_SPLIT).all()
        is_symmetric = len(found) > 1 and found[0] < 0 and found[0] == -found[-1]
        if is_symmetric and not (is_kept or outside_splits):
            question_markers([f"{found[0]:.0f}"], "The labels", "label")
        return labels_from_array(values, "The labels", negatives_are_classes=is_kept)

    def _labels(self, split: np.ndarray | None) -> Labels:
        if (values := self.arrays.get("labels")) is None:
            return Labels.none(self.nodes)
        values = values.toarray() if hasattr(values, "toarray") else values
        is_kept = bool({"label", "labels"} & set(self.options.keep))
        if values.ndim == 2 and values.shape[1] > 1:
            labels = labels_from_array(values, "The labels")
            zeros_are_missing = "0" in self.options.missing_label
            return labels if is_kept else without_one_hot(labels, "The labels", "label", zeros_are_missing)
        labels = self._classes(values.ravel(), split, is_kept)
        if not (is_kept or self.is_benchmark):
            question_classes([str(name) for name in labels.classes], int(labels.known.sum()), "The labels", "label")
        return labels

    def _edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        edges, weights = self.arrays["edges"], self.arrays.get("weights")
        if hasattr(edges, "tocoo"):
            if weights is not None:
                raise InputError("The edges are a matrix, whose values are the weights. Leave `weights` out.")
            entries = edges.tocoo()
            kept = entries.data != 0
            edges = np.stack([entries.row[kept], entries.col[kept]])
            weights = None if (entries.data[kept] == 1).all() else entries.data[kept]
        if edges.ndim != 2 or 2 not in edges.shape or (edges.size and edges.dtype.kind not in "iu"):
            raise InputError(
                f"The edges have shape {edges.shape} and type {edges.dtype}. Give (2, E) integers or a sparse matrix."
            )
        sources, targets = edges if edges.shape[0] == 2 else edges.T
        if weights is not None and weights.shape not in (sources.shape, (*sources.shape, 1)):
            raise InputError(f"There are {len(sources):,} edges, but the weights have shape {weights.shape}.")
        return sources, targets, None if weights is None else weights.ravel()

    def _with_table(self, source: Source, settings: Preprocessing, runner: Runner) -> Source:
        from .columns.blocks import check_named
        from .columns.features import Features

        assert self.table is not None
        check_named(self.options, [self.table])
        split = complete(source.ids, source.labels, source.split, settings.seed, settings.labels_per_class)
        features = Features(self.options, source.labels, [], Features.visible_in(split, settings.setting), runner)
        features.add_tables([self.table], [self.nodes], np.arange(self.nodes), [], own_file=False)
        return replace(source, blocks=features.blocks, features=features.parts, split=split, split_is_final=True)

    def read(self, settings: Preprocessing, runner: Runner) -> Source:
        sources, targets, weights = self._edges()
        ids = pa.array(self.arrays.get("ids", np.arange(self.nodes)))
        if len(ids) != self.nodes or ids.null_count or ("ids" in self.arrays and IdIndex(ids).repeat):
            raise InputError(f"The graph needs {self.nodes:,} distinct ids, one for each row of its features.")
        split = self._split(settings.split_index)
        source = matrix_source(
            getattr(self.graph, "name", "OGB dataset") if self.is_benchmark else "arrays",
            self.arrays.get("features", np.empty((self.nodes, 1))),
            "The features",
            held_part("The edges", sources, targets, weights),
            self._labels(split),
            split,
            ids=ids,
            weighted=weights is not None,
            setting=self.setting,
            metric="accuracy" if self.is_benchmark else None,
            has_several_splits=any(self.arrays[key].ndim == 2 for key in SPLITS if key in self.arrays),
        )
        return self._with_table(source, settings, runner) if self.table else source
