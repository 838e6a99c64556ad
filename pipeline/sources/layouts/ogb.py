"""OGB's node property datasets, from their raw CSV or binary files. Nothing is written, cached or asked."""

import io
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ....storage.errors import InputError
from ....storage.labels import Labels
from ....storage.location import Location
from ....storage.prefetching import prefetch
from ...nodes.splits import CODES, from_members
from ...nodes.transforms import Block
from ...options import Preprocessing
from ...runtime.runner import Runner
from ..arrays import StoredArray, matrix_source, pairs_part, parsing
from ..layout import Layout
from ..source import EdgeChunk, EdgePart, FeaturePart, Source, labels_from_array


def _split_files(top: Location) -> list[Location]:
    found = [file for file in (top / "split").files() if file.name in ("train.csv.gz", "split_dict.pt")]
    if not found:
        return []
    saved = found[0].parent / "split_dict.pt"
    return [saved] if saved.is_file() else [found[0].parent / f"{name}.csv.gz" for name in CODES]


def files(marker: Location) -> list[Location]:
    raw, top = marker.parent, marker.parent.parent
    if marker.name == "triplet-type-list.csv.gz":
        raise InputError(f"{top} is a heterogeneous graph, like ogbn-mag. Only one type of node and edge is supported.")
    if (raw / "node_species.csv.gz").is_file():
        raise InputError(f"{top} has no node features (it is ogbn-proteins). Make some, and use --nodes and --edges.")
    csv_names = ("num-node-list", "num-edge-list", "edge", "node-feat", "node-label")
    names = ["data.npz", "node-label.npz"] if marker.name == "data.npz" else [f"{name}.csv.gz" for name in csv_names]
    class_names = [file for file in (top / "mapping").files() if file.name.startswith("labelidx2")]
    return [*(raw / name for name in names), *_split_files(top), *class_names]


def _width(file: Location) -> int:
    with parsing(file), file.decompressed() as stream:
        line = io.BufferedReader(stream).readline()
    return line.count(b",") + bool(line.strip())


def _matrices(file: Location, kind: pa.DataType) -> Iterator[np.ndarray]:
    if not (names := [str(column) for column in range(_width(file))]):
        return
    with parsing(file):
        reader = csv.open_csv(
            file.decompressed(),
            csv.ReadOptions(column_names=names, block_size=8 << 20),
            convert_options=csv.ConvertOptions(column_types=dict.fromkeys(names, kind)),
        )
        for batch in prefetch(reader):
            yield batch.to_tensor(null_to_nan=pa.types.is_floating(kind)).to_numpy()


def _whole(file: Location, kind: pa.DataType) -> np.ndarray:
    return np.concatenate([*_matrices(file, kind)] or [np.zeros((0, 1), np.int64)])


def _counted(file: Location, kind: pa.DataType, expected: int) -> Iterator[tuple[int, np.ndarray]]:
    done = 0
    for values in _matrices(file, kind):
        if done + len(values) <= expected:
            yield done, values
        done += len(values)
    if done != expected:
        raise InputError(f"{file} has {done:,} lines, but the dataset lists {expected:,}. Fetch it again.")


def _features(file: Location, nodes: int, index: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    return ((np.arange(first, first + len(values)), values) for first, values in _counted(file, pa.float32(), nodes))


def _edges(file: Location, count: int, index: Any) -> Iterator[EdgeChunk]:
    return ((values[:, 0], values[:, 1], None) for _, values in _counted(file, pa.int64(), count))


def _split(top: Location, nodes: int) -> np.ndarray | None:
    if not (found := _split_files(top)):
        return None
    if len(found) == 1:
        import pickle

        import torch

        safe = [np.ndarray, np.dtype, np._core.multiarray._reconstruct, np.dtypes.Int64DType, np.dtypes.Int32DType]  # type: ignore[attr-defined]
        with parsing(found[0]), found[0].open() as stream, torch.serialization.safe_globals(safe):
            try:
                saved = torch.load(stream, weights_only=True)
            except (pickle.UnpicklingError, RuntimeError) as error:
                raise ValueError("it holds more than arrays") from error
            members = [np.asarray(saved[name]) for name in CODES]
    else:
        members = [_whole(file, pa.int64()) for file in found]
    return from_members(nodes, dict(zip(CODES.values(), members)), found[0].parent)


def _named(labels: Labels, listed: list[Location]) -> Labels:
    """Use the class names in mapping/, if they are distinct and cover the classes."""
    for file in (file for file in listed if file.name.startswith("labelidx2")):
        with parsing(file), file.decompressed() as stream:
            table = csv.read_csv(stream)
        known = dict(zip(table[0].to_pylist(), table[1].to_pylist()))
        names = [known.get(label) for label in labels.classes]
        if all(names) and len(set(names)) == len(names):
            return Labels(labels.values, names)
    return labels


def read(marker: Location, options: Preprocessing, runner: Runner) -> Source:
    listed, top = files(marker), marker.parent.parent
    name = f"{top.name} (OGB layout)"
    if marker.name == "data.npz":
        features = StoredArray(marker, "node_feat")
        labels = _named(labels_from_array(StoredArray(listed[1], "node_label").load(), listed[1]), listed)
        edges = pairs_part(StoredArray(marker, "edge_index"), axis=0)
        return matrix_source(name, features, features, edges, labels, _split(top, features.shape[0]))
    edge_file, feature_file, label_file = listed[2:5]
    counts = [_whole(file, pa.int64()) for file in listed[:2]]
    if any(count.size != 1 for count in counts):
        raise InputError(f"{listed[0]} lists {counts[0].size} graphs. Give a dataset with one graph.")
    nodes, edge_count = (count.item() for count in counts)
    width = _width(feature_file)
    return Source(
        name=name,
        ids=pa.array(np.arange(nodes)),
        blocks=[Block(kind="matrix", width=width)],
        features=[FeaturePart(str(feature_file), partial(_features, feature_file, nodes), [width])],
        edges=[EdgePart(str(edge_file), partial(_edges, edge_file, edge_count), edge_count)],
        labels=_named(labels_from_array(_whole(label_file, pa.float64()), label_file), listed),
        split=_split(top, nodes),
        metric="accuracy",
    )


# The first marker is a heterogeneous graph's, which `files` refuses by name.
LAYOUT = Layout(
    markers=("triplet-type-list.csv.gz", "num-node-list.csv.gz", "raw/data.npz"), files=files, read=read, priority=30
)
