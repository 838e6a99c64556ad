"""OGB's node property datasets, from their raw CSV or binary files. Nothing is written, cached or asked."""

import io
import re
from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ....storage.errors import InputError
from ....storage.labels import Labels
from ....storage.location import Location
from ....storage.prefetching import prefetch
from ...nodes.ids import IdIndex
from ...nodes.splits import CODES, from_members
from ...nodes.transforms import Block
from ...options import Preprocessing
from ...runtime.runner import Runner
from ..arrays import matrix_source, pairs_parts
from ..layout import Layout
from ..npy import StoredArray
from ..parsing import parsing
from ..ranges import read_size
from ..source import EdgeChunk, EdgePart, FeaturePart, Source, labels_from_array

CSV_NAMES = ("num-node-list", "num-edge-list", "edge", "node-feat", "node-label")
CLASS_NAMES_PREFIX = "labelidx2"  # as in mapping/labelidx2arxivcategeory.csv.gz
PRODUCTS_SPLIT = "sales_ranking"
CSV_BLOCK_BYTES = 4 << 20  # unpacked at a time, while the block before it is parsed


def _split_files(top: Location) -> list[Location]:
    """One torch file, or a CSV file for each split, or none."""
    found = [file for file in (top / "split").files() if file.name in ("train.csv.gz", "split_dict.pt")]
    if not found:
        return []
    saved = found[0].parent / "split_dict.pt"
    return [saved] if saved.is_file() else [found[0].parent / f"{name}.csv.gz" for name in CODES]


def _class_name_files(top: Location) -> list[Location]:
    return [file for file in (top / "mapping").files() if file.name.startswith(CLASS_NAMES_PREFIX)]


def files(marker: Location) -> list[Location]:
    raw = marker.parent
    top = raw.parent
    if marker.name == "triplet-type-list.csv.gz":
        raise InputError(f"{top} is a heterogeneous graph, like ogbn-mag. Only one type of node and edge is supported.")
    if (raw / "node_species.csv.gz").is_file():
        raise InputError(f"{top} has no node features (it is ogbn-proteins). Make some, and use --nodes and --edges.")
    names = ["data.npz", "node-label.npz"] if marker.name == "data.npz" else [f"{name}.csv.gz" for name in CSV_NAMES]
    return [*(raw / name for name in names), *_split_files(top), *_class_name_files(top)]


def _width(file: Location) -> int:
    with parsing(file), file.decompressed() as stream:
        line = io.BufferedReader(stream).readline()
    return line.count(b",") + 1 if line.strip() else 0


def _blocks_of_lines(file: Location) -> Iterator[bytes]:
    from isal import igzip, isal_zlib  # about twice as fast as zlib

    with parsing(file), file.open() as packed:
        buffered = io.BufferedReader(packed, read_size(file, packed.size(), local=CSV_BLOCK_BYTES))
        try:
            with igzip.open(buffered) as stream:
                while block := stream.read(CSV_BLOCK_BYTES):
                    yield block + stream.readline()
        except isal_zlib.error as error:  # type: ignore[misc]
            raise ValueError(error) from error


def _parsed(lines: bytes, names: list[str], kind: pa.DataType, rows_before: int) -> list[np.ndarray]:
    reading = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(lines) + 1)
    types = csv.ConvertOptions(column_types=dict.fromkeys(names, kind))
    try:
        batches = csv.read_csv(pa.BufferReader(lines), reading, convert_options=types).to_batches()
    except pa.ArrowInvalid as error:  # Arrow counts the rows of this block alone
        raise ValueError(re.sub(r"(?<=Row #)\d+", lambda row: str(int(row[0]) + rows_before), str(error))) from error
    return [batch.to_tensor(null_to_nan=pa.types.is_floating(kind)).to_numpy() for batch in batches]


def _matrices(file: Location, kind: pa.DataType) -> Iterator[np.ndarray]:
    """The rows of a CSV file of numbers with no header, a block at a time."""
    from ..decimals import plain_decimals  # it loads Numba

    names = [str(column) for column in range(_width(file))]
    if not names:
        return
    done = 0
    for lines in prefetch(_blocks_of_lines(file)):
        values = plain_decimals(lines, len(names)) if kind == pa.float32() else None
        with parsing(file):
            matrices = _parsed(lines, names, kind, done) if values is None else [values]
        done += sum(map(len, matrices))
        yield from matrices


def _whole(file: Location, kind: pa.DataType) -> np.ndarray:
    blocks = list(_matrices(file, kind))
    return np.concatenate(blocks) if blocks else np.zeros((0, 1), np.int64)


def _counted(file: Location, kind: pa.DataType, expected: int) -> Iterator[tuple[int, np.ndarray]]:
    """Each block with the number of its first row, from a file that must have `expected` rows."""
    done = 0
    for values in _matrices(file, kind):
        if done + len(values) <= expected:
            yield done, values
        done += len(values)
    if done != expected:
        raise InputError(f"{file} has {done:,} lines, but the dataset lists {expected:,}. Fetch it again.")


def _features(file: Location, nodes: int, index: IdIndex | None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for first, values in _counted(file, pa.float32(), nodes):
        yield np.arange(first, first + len(values)), values


def _edges(file: Location, count: int, both_ways: bool, index: IdIndex | None) -> Iterator[EdgeChunk]:
    for _, values in _counted(file, pa.int64(), count):
        yield values[:, 0], values[:, 1], None
        if both_ways:
            yield values[:, 1], values[:, 0], None


def _is_undirected(top: Location) -> bool:
    """Products lists each edge once, and OGB's loader adds the reverse. Only its split's name tells it from Arxiv."""
    return any(file.parent.name == PRODUCTS_SPLIT for file in _split_files(top))


def _torch_split(file: Location) -> list[np.ndarray]:
    """The file is a pickle, of which only tensors and arrays of integers are loaded."""
    import pickle

    import torch

    rebuild_array = np.empty(0).__reduce__()[0]
    safe: list = [np.ndarray, np.dtype, rebuild_array, np.dtypes.Int64DType, np.dtypes.Int32DType]
    safe.append((rebuild_array, "numpy.core.multiarray._reconstruct"))  # its name under NumPy 1
    with parsing(file), file.open() as stream, torch.serialization.safe_globals(safe):
        try:
            saved = torch.load(stream, weights_only=True)
        except (pickle.UnpicklingError, RuntimeError) as error:
            raise ValueError("it holds more than arrays") from error
        return [np.asarray(saved[name]) for name in CODES]


def _split(top: Location, nodes: int) -> np.ndarray | None:
    found = _split_files(top)
    if not found:
        return None
    members = _torch_split(found[0]) if len(found) == 1 else [_whole(file, pa.int64()) for file in found]
    return from_members(nodes, dict(zip(CODES.values(), members)), found[0].parent)


def _named(labels: Labels, top: Location) -> Labels:
    """Use the class names in mapping/, if they are distinct and cover the classes."""
    for file in _class_name_files(top):
        with parsing(file), file.decompressed() as stream:
            table = csv.read_csv(stream)
        known = dict(zip(table[0].to_pylist(), table[1].to_pylist()))
        names = [known.get(label) for label in labels.classes]
        if all(names) and len(set(names)) == len(names):
            return Labels(labels.values, names)
    return labels


def _read_binary(name: str, data: Location, top: Location) -> Source:
    features = StoredArray(data, "node_feat")
    label_file = data.parent / "node-label.npz"
    labels = labels_from_array(StoredArray(label_file, "node_label").load(), label_file)
    edges = pairs_parts(StoredArray(data, "edge_index"), axis=0)
    return matrix_source(name, features, features, edges, _named(labels, top), _split(top, features.shape[0]))


def _count_in(file: Location) -> int:
    counts = _whole(file, pa.int64())
    if counts.size != 1:
        raise InputError(f"{file} lists {counts.size} graphs. Give a dataset with one graph.")
    return counts.item()


def _read_csv(name: str, raw: Location, top: Location, directed: bool) -> Source:
    nodes = _count_in(raw / "num-node-list.csv.gz")
    edges = _count_in(raw / "num-edge-list.csv.gz")
    edge_file = raw / "edge.csv.gz"
    feature_file = raw / "node-feat.csv.gz"
    label_file = raw / "node-label.csv.gz"
    width = _width(feature_file)
    both_ways = directed and _is_undirected(top)
    return Source(
        name=name,
        ids=pa.array(np.arange(nodes)),
        blocks=[Block(kind="matrix", width=width)],
        features=[FeaturePart(str(feature_file), partial(_features, feature_file, nodes), [width])],
        edges=[
            EdgePart(str(edge_file), partial(_edges, edge_file, edges, both_ways), 2 * edges if both_ways else edges)
        ],
        labels=_named(labels_from_array(_whole(label_file, pa.float64()), label_file), top),
        split=_split(top, nodes),
        metric="accuracy",
    )


def read(marker: Location, options: Preprocessing, runner: Runner) -> Source:
    top = marker.parent.parent
    name = f"{top.name} (OGB layout)"
    if marker.name == "data.npz":
        return _read_binary(name, marker, top)
    return _read_csv(name, marker.parent, top, options.directed)


# The first marker is a heterogeneous graph's, which `files` refuses by name.
LAYOUT = Layout(
    markers=("triplet-type-list.csv.gz", "num-node-list.csv.gz", "raw/data.npz"), files=files, read=read, priority=30
)
