"""Chameleon, Squirrel, Texas, Cornell, Wisconsin and Actor, in Geom-GCN's layout."""

import fnmatch
import io

import numpy as np

from ....storage.errors import InputError
from ....storage.labels import TEST, TRAIN, VALID
from ....storage.location import Location
from ...nodes.splits import from_masks
from ..arrays import StoredArray, held_part, matrix_source, parsing
from ..source import Source, labels_from_array


def files(node_file: Location) -> list[Location]:
    folder = node_file.parent
    splits = [file for file in folder.files(recursive=False) if fnmatch.fnmatch(file.name, "*_split_*.npz")]
    if not splits and folder.parent.name == "new_data":  # as in the upstream repository
        upstream = (folder.parent.parent / "splits").files()
        splits = [file for file in upstream if file.name.startswith(f"{folder.name}_split_")]
    return [node_file, folder / "out1_graph_edges.txt", *splits]


def read(node_file: Location, split_index: int) -> Source:
    _, edge_file, *split_files = files(node_file)
    with parsing(node_file):
        header, *lines = node_file.read().decode().strip().splitlines()
        records = sorted((int(node), cell, int(label)) for node, cell, label in (line.split("\t") for line in lines))
        if [node for node, _, _ in records] != list(range(len(records))):
            raise ValueError("its ids are not 0 to N - 1")
        if "feature_amount" in header:  # Actor lists the positions of its ones, up to and including that amount
            features = np.zeros(
                (len(records), int(header.split("feature_amount:")[1].partition(")")[0]) + 1), np.float32
            )
            for node, cell, _ in records:
                features[node, [int(position) for position in cell.split(",") if position]] = 1
        else:
            features = np.loadtxt([cell for _, cell, _ in records], np.float32, delimiter=",", ndmin=2)
    with parsing(edge_file):
        sources, targets = np.loadtxt(io.BytesIO(edge_file.read()), np.int64, skiprows=1, ndmin=2).T
    split = None
    if split_files:
        if split_index >= len(split_files):
            raise InputError(f"{node_file.parent} has {len(split_files)} splits. --split-index counts them from 0.")
        chosen = split_files[split_index]
        masks = {
            code: StoredArray(chosen, f"{key}_mask").load()
            for code, key in ((TRAIN, "train"), (VALID, "val"), (TEST, "test"))
        }
        split = from_masks(len(records), masks, chosen)
    labels = labels_from_array([label for _, _, label in records], node_file)
    name = f"{node_file.parent.name} (Geom-GCN layout)"
    edges = held_part(edge_file, sources, targets)
    return matrix_source(name, features, node_file, edges, labels, split, has_several_splits=bool(split_files))
