"""A graph in memory as a source: its arrays are checked, fingerprinted, and read as edges, labels and a split."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from ...storage.checksums import checksum, fingerprint
from ...storage.errors import InputError
from ...storage.labels import NO_SPLIT, Labels
from ...storage.records import Reading
from ...storage.sparse_rows import dense
from ..nodes.ids import IdIndex
from ..nodes.splits import CODES, complete, from_masks, from_members, rule_for
from ..options import Preprocessing, Tables
from ..runtime.runner import Runner
from .arrays import held_parts, matrix_source
from .classes import question_classes, question_markers, without_one_hot
from .edge_types import EdgeTypes
from .number_labels import number_labels, refuse_several
from .source import EdgeChunk, Matrix, Source, is_pandas, is_sparse, labels_from_array
from .unpacking import as_matrix, is_ogb_dataset, unpack

if TYPE_CHECKING:
    from .tables.table import ArrowTable

# The options for tables that apply to an object too, and those that apply where its features are a data frame.
OPTIONS = ("weight_column", "type_column", "task", "missing_label", "keep")
FRAME_OPTIONS = ("categorical", "text", "index_lists", "ignore", "vocabulary", "text_model", "fill_missing")


def _describe(value: Matrix) -> str | list[object]:
    """An array's shape, type and checksum, for the fingerprint."""
    if not isinstance(value, np.ndarray):
        return [value.shape, *map(_describe, (value.data, value.indices, value.indptr))]
    if value.dtype.hasobject:
        return fingerprint([repr(item) for item in value.ravel()])
    return [value.shape, value.dtype.str, checksum(np.ascontiguousarray(value).view(np.uint8))]


def _aligned(value: object, features: object) -> object:
    """A pandas column whose index is the features' in another order meets them by that index."""
    if not is_pandas(value) or not is_pandas(features) or value.index.equals(features.index):
        return value
    is_reordered = value.index.is_unique and len(value) == len(features) and features.index.isin(value.index).all()
    return value.reindex(features.index) if is_reordered else value


def _named_features(features: object) -> "ArrowTable | None":
    """The features as a table, if they are a data frame whose columns have names."""
    names = getattr(features, "column_names", None) or getattr(features, "columns", ())
    if not any(isinstance(name, str) for name in names):
        return None
    from .tables.typed import frame_table

    if is_pandas(features):
        features = features.reset_index(drop=True)  # a named index would become a feature
    return frame_table(features, "The features")


def _is_number(text: str) -> bool:
    return text.lstrip("-").replace(".", "", 1).isdigit()


class GraphObject:
    """A graph's arrays, and its features as a table where they came with names."""

    def __init__(self, graph: object, options: Tables) -> None:
        self.options = options
        self.is_benchmark = is_ogb_dataset(graph)
        self.name = getattr(graph, "name", "OGB dataset") if self.is_benchmark else "arrays"
        self.setting = "transductive" if self.is_benchmark else "inductive"

        given = {key: value for key, value in unpack(graph, options).items() if value is not None}
        for key in ("features", "edges"):
            if key not in given:
                raise InputError(f"The graph has no {key}. Set `x` (PyG), `ndata['feat']` (DGL) or the key {key!r}.")
        for key in given.keys() & {"labels", "ids", *CODES}:
            given[key] = _aligned(given[key], given["features"])

        usable = set(OPTIONS)
        self.table = _named_features(given["features"])
        if self.table:
            del given["features"]
            usable.update(FRAME_OPTIONS)
        options.refuse(options.changed().keys() - usable, "to this graph, which is not made of tables")
        self.arrays = {key: as_matrix(value) for key, value in given.items()}
        self.nodes = len(self.table.data) if self.table else self.arrays["features"].shape[0]

    def identity(self) -> list[object]:
        """What decides the store, in the place of a file's bytes."""
        arrays = {key: _describe(value) for key, value in self.arrays.items()}
        table = self.table.checksum() if self.table else None
        return [arrays, table, self.is_benchmark]

    def _is_mask(self, given: np.ndarray) -> bool:
        """A split is a mask or a list of positions. With over two nodes, a position for each cannot all be 0 or 1."""
        if given.dtype == bool:
            return True
        return given.shape[:1] == (self.nodes,) and self.nodes > 2 and bool(np.isin(given, (0, 1)).all())

    def _members(self, mask: np.ndarray, code: int, split_index: int) -> np.ndarray:
        """The nodes that a mask marks. A matrix has a column for each of several splits."""
        if mask.ndim == 2:
            if split_index >= mask.shape[1]:
                raise InputError(f"The graph has {mask.shape[1]} splits. split_index counts them from 0.")
            mask = mask[:, split_index]
        return np.flatnonzero(from_masks(self.nodes, {code: mask}, "The graph") == code)

    def _split(self, split_index: int) -> np.ndarray | None:
        members = {}
        for key, code in CODES.items():
            given = self.arrays.get(key)
            if given is not None:
                members[code] = self._members(given, code, split_index) if self._is_mask(given) else given
        return from_members(self.nodes, members, "The graph") if members else None

    def _without_markers(self, values: np.ndarray) -> np.ndarray:
        """Objects, with None for each that missing_label names."""
        if values.dtype.kind == "S":
            values = values.astype(str)
        values = values.astype(object)
        values[np.isin(values.astype(str), self.options.missing_label)] = None
        return values

    def _number_classes(self, values: np.ndarray, split: np.ndarray | None, is_kept: bool) -> Labels:
        """Negative numbers are no label, unless they may be classes, as -1 is beside 1: then the user is asked."""
        markers = [float(marker) for marker in self.options.missing_label if _is_number(marker)]
        if markers:
            values = np.where(np.isin(values, markers), np.nan, values)
        found = np.unique(values[~np.isnan(values)])
        is_symmetric = len(found) > 1 and found[0] < 0 and found[0] == -found[-1]
        outside_splits = split is not None and len(split) == len(values) and (split[values < 0] == NO_SPLIT).all()
        if is_symmetric and not (is_kept or outside_splits):
            question_markers([f"{found[0]:.0f}"], "The labels", "label")
        return labels_from_array(values, "The labels", negatives_are_classes=is_kept)

    def _numbers(self, values: np.ndarray, is_kept: bool) -> Labels:
        refuse_several(math.prod(values.shape[1:]), "The labels")
        values = values.ravel()
        if values.dtype.kind not in "biuf":  # numbers beside None, or as text
            try:
                cells = self._without_markers(values)
                values = pa.array(cells, from_pandas=True).cast(pa.float64()).to_numpy(zero_copy_only=False)
            except pa.ArrowException as error:
                raise InputError(
                    f"The labels are not all numbers ({error}). missing_label names what stands for no label."
                ) from None
        return number_labels(values, self.options.missing_label, is_kept, "The labels", "label")

    def _labels(self, split: np.ndarray | None) -> Labels:
        if "labels" not in self.arrays:
            self.options.refuse(["task"], "where there are no labels")
            return Labels.none(self.nodes)
        values = dense(self.arrays["labels"])
        is_kept = "label" in self.options.keep or "labels" in self.options.keep
        if self.options.task == "regression":
            return self._numbers(values, is_kept)
        if values.ndim == 2 and values.shape[1] > 1:
            labels = labels_from_array(values, "The labels")
            zeros_are_missing = "0" in self.options.missing_label
            return labels if is_kept else without_one_hot(labels, "The labels", "label", zeros_are_missing)
        if values.dtype.kind in "OUS":
            labels = labels_from_array(self._without_markers(values.ravel()), "The labels")
        else:
            labels = self._number_classes(values.ravel(), split, is_kept)
        if not (is_kept or self.is_benchmark):
            question_classes([str(name) for name in labels.classes], int(labels.known.sum()), "The labels", "label")
        return labels

    def _edges(self) -> EdgeChunk:
        edges = self.arrays["edges"]
        weights = self.arrays.get("weights")
        if is_sparse(edges):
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
        if weights is None:
            return sources, targets, None
        if weights.shape not in (sources.shape, (*sources.shape, 1)):
            raise InputError(f"There are {len(sources):,} edges, but the weights have shape {weights.shape}.")
        return sources, targets, weights.ravel()

    def _types(self, edges: int) -> EdgeTypes | None:
        types = self.arrays.get("types")
        if types is None:
            return None
        if is_sparse(self.arrays["edges"]):
            raise InputError("A matrix has no order for the types of its edges. Give the edges as (2, E) integers.")
        if types.shape not in ((edges,), (edges, 1)):
            raise InputError(f"There are {edges:,} edges, but the types have shape {types.shape}. Give one for each.")
        from .columns.edges import read_types
        from .tables.typed import column_of

        return read_types(column_of(types.ravel()), "The graph")

    def _ids(self) -> pa.Array:
        if "ids" not in self.arrays:
            return pa.array(np.arange(self.nodes))
        ids = pa.array(self.arrays["ids"])
        if len(ids) != self.nodes or ids.null_count or IdIndex(ids).repeat:
            raise InputError(f"The graph needs {self.nodes:,} distinct ids, one for each row of its features.")
        return ids

    def _with_table(self, source: Source, table: "ArrowTable", settings: Preprocessing, runner: Runner) -> Source:
        """Take the features from a table. Vocabularies are fitted on the training nodes, so the split comes first."""
        from .columns.blocks import check_named
        from .columns.feature_tables import FeatureTables
        from .columns.features import Features

        check_named(self.options, [table])
        split = complete(source.ids, source.labels, source.split, settings.seed, settings.labels_per_class)
        features = Features(self.options, source.labels, [], split, settings.setting, runner)
        given = FeatureTables.of({table: [self.nodes]}, np.arange(self.nodes), [], [], self.options)
        features.add_tables(given, own_file=False)
        return replace(
            source,
            blocks=features.blocks,
            features=features.parts,
            node_tables=given.sections(given.rows),
            split=split,
            split_rule=rule_for(source.split, settings.seed, settings.labels_per_class),
        )

    def read(self, settings: Preprocessing, runner: Runner) -> Source:
        sources, targets, weights = self._edges()
        types = self._types(len(sources))
        ids = self._ids()
        split = self._split(settings.split_index)
        # A table's features are not encoded yet, so one column stands in for them.
        matrix = np.empty((self.nodes, 1)) if self.table else self.arrays["features"]
        edges = held_parts("The edges", (sources, targets, weights, types))
        source = replace(
            matrix_source(self.name, matrix, "The features", edges, self._labels(split), split),
            ids=ids,
            weighted=weights is not None,
            typed=types is not None,
            reading=Reading(flags=self.options.remembered()),
            setting=self.setting,
            metric="accuracy" if self.is_benchmark else None,
            has_several_splits=any(self.arrays[key].ndim == 2 for key in CODES if key in self.arrays),
        )
        return self._with_table(source, self.table, settings, runner) if self.table else source
