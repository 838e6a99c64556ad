"""Chameleon, Squirrel, Texas, Cornell, Wisconsin and Actor, in Geom-GCN's layout."""

import fnmatch
import io

import numpy as np

from ....storage.errors import InputError
from ....storage.labels import TEST, TRAIN, VALID
from ....storage.location import Location
from ...nodes.splits import from_masks
from ...options import Preprocessing
from ...runtime.runner import Runner
from ..arrays import held_part, matrix_source
from ..layout import Layout
from ..npy import StoredArray
from ..parsing import parsing
from ..source import Source, labels_from_array

MASKS = {TRAIN: "train_mask", VALID: "val_mask", TEST: "test_mask"}


def files(node_file: Location) -> list[Location]:
    folder = node_file.parent
    splits = [file for file in folder.files(recursive=False) if fnmatch.fnmatch(file.name, "*_split_*.npz")]
    if not splits and folder.parent.name == "new_data":  # as in the upstream repository
        upstream = (folder.parent.parent / "splits").files()
        splits = [file for file in upstream if file.name.startswith(f"{folder.name}_split_")]
    return [node_file, folder / "out1_graph_edges.txt", *splits]


def _positions_of_ones(header: str, feature_cells: list[str]) -> np.ndarray:
    """Actor lists the positions of its ones, up to and including the amount that its header names."""
    last_position = int(header.split("feature_amount:")[1].partition(")")[0])
    features = np.zeros((len(feature_cells), last_position + 1), np.float32)
    for node, cell in enumerate(feature_cells):
        features[node, [int(position) for position in cell.split(",") if position]] = 1
    return features


def _read_nodes(node_file: Location) -> tuple[np.ndarray, list[int]]:
    """The features and the classes, in the order of the ids."""
    with parsing(node_file):
        header, *lines = node_file.read().decode().strip().splitlines()
        rows = (line.split("\t") for line in lines)
        records = sorted((int(node), cell, int(label)) for node, cell, label in rows)
        if [node for node, _, _ in records] != list(range(len(records))):
            raise ValueError("its ids are not 0 to N - 1")
        feature_cells = [cell for _, cell, _ in records]
        if "feature_amount" in header:
            features = _positions_of_ones(header, feature_cells)
        else:
            features = np.loadtxt(feature_cells, np.float32, delimiter=",", ndmin=2)
    return features, [label for _, _, label in records]


def _read_split(file: Location, nodes: int) -> np.ndarray:
    masks = {code: StoredArray(file, member).load() for code, member in MASKS.items()}
    return from_masks(nodes, masks, file)


def read(node_file: Location, options: Preprocessing, runner: Runner) -> Source:
    _, edge_file, *split_files = files(node_file)
    features, classes = _read_nodes(node_file)
    with parsing(edge_file):
        sources, targets = np.loadtxt(io.BytesIO(edge_file.read()), np.int64, skiprows=1, ndmin=2).T
    split = None
    if split_files:
        if options.split_index >= len(split_files):
            raise InputError(f"{node_file.parent} has {len(split_files)} splits. --split-index counts them from 0.")
        split = _read_split(split_files[options.split_index], len(features))
    return matrix_source(
        f"{node_file.parent.name} (Geom-GCN layout)",
        features,
        node_file,
        held_part(edge_file, sources, targets),
        labels_from_array(classes, node_file),
        split,
        has_several_splits=bool(split_files),
    )


LAYOUT = Layout(markers=("out1_node_feature_label.txt",), files=files, read=read, priority=10)
