"""Graphs in one .npz file: gnn-benchmark's (Photo, Computers, CS, Physics) and the heterophilous ones (Tolokers)."""

from ....storage.errors import InputError
from ....storage.labels import TEST, TRAIN, VALID
from ....storage.location import Location
from ....storage.sparse_rows import dense
from ...nodes.splits import from_masks
from ...options import Preprocessing
from ...runtime.runner import Runner
from ..arrays import adjacency_parts, matrix_source, pairs_parts
from ..layout import Layout
from ..npy import StoredArray, members
from ..source import Source, labels_from_array
from ..sparse import StoredSparse

MASKS = {TRAIN: "train_masks", VALID: "val_masks", TEST: "test_masks"}  # each has a row for each of several splits


def read(file: Location, options: Preprocessing, runner: Runner) -> Source:
    keys = members(file)
    name = file.name.removesuffix(".npz")
    if "node_features" in keys:
        return _heterophilous(file, name, options.split_index)
    if "adj_indptr" in keys:
        return _gnn_benchmark(file, name, keys)
    raise InputError(f"{file} is in no known layout (its arrays are {', '.join(sorted(keys))}). See docs/sources.md.")


def _gnn_benchmark(file: Location, name: str, keys: set[str]) -> Source:
    features = StoredSparse.open(file, "attr_") if "attr_indptr" in keys else StoredArray(file, "attr_matrix")
    stored = StoredSparse.open(file, "labels_") if "labels_indptr" in keys else StoredArray(file, "labels")
    labels = dense(stored.load())
    edges = adjacency_parts(file, "adj_")
    return matrix_source(f"{name} (gnn-benchmark layout)", features, file, edges, labels_from_array(labels, file), None)


def _heterophilous(file: Location, name: str, split_index: int) -> Source:
    features = StoredArray(file, "node_features")
    masks = {code: StoredArray(file, member).load() for code, member in MASKS.items()}
    if split_index >= len(masks[TRAIN]):
        raise InputError(f"{file} has {len(masks[TRAIN])} splits, so --split-index is at most {len(masks[TRAIN]) - 1}.")
    labels = labels_from_array(StoredArray(file, "node_labels").load(), file)
    return matrix_source(
        f"{name} (heterophilous-graphs layout)",
        features,
        features,
        pairs_parts(StoredArray(file, "edges"), axis=1),
        labels,
        from_masks(features.shape[0], {code: mask[split_index] for code, mask in masks.items()}, file),
        metric="roc-auc" if len(labels.classes) == 2 else "accuracy",
        has_several_splits=True,
    )


# Tried last, since other layouts have .npz files too.
LAYOUT = Layout(markers=("*.npz",), read=read, priority=-10)
