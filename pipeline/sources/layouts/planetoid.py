"""Cora, Citeseer and Pubmed, in Planetoid's layout."""

import collections
import io
import pickle
from typing import Any

import numpy as np

from ....storage.labels import TEST, TRAIN, VALID
from ....storage.location import Location
from ...nodes.splits import from_members
from ...options import Preprocessing
from ...runtime.runner import Runner
from ..arrays import held_part, matrix_source
from ..layout import Layout
from ..parsing import parsing
from ..source import Source, labels_from_array

VALIDATION_NODES = 500  # in the published split, those that follow the training nodes
# The neighbours; features and labels outside the test set, and in it; the training labels; the test nodes.
PARTS = ("graph", "allx", "ally", "tx", "ty", "y", "test.index")


class _ArraysOnly(pickle.Unpickler):
    """The files are pickles. This loads arrays, CSR matrices and dicts of lists, and runs nothing else."""

    def find_class(self, module: str, name: str) -> object:
        import scipy.sparse as sp

        allowed = {
            ("numpy", "dtype"): np.dtype,
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("scipy", "csr_matrix"): sp.csr_matrix,
            ("collections", "defaultdict"): collections.defaultdict,
            ("__builtin__", "list"): list,
            ("builtins", "list"): list,
            ("_codecs", "encode"): str.encode,
        }
        return allowed[module.partition(".")[0], name]


def _load(file: Location) -> Any:
    with parsing(file):
        try:
            return _ArraysOnly(io.BytesIO(file.read()), encoding="latin1").load()
        except pickle.UnpicklingError as error:
            raise ValueError(error) from error


def files(graph: Location) -> list[Location]:
    return [graph.parent / (graph.name.removesuffix("graph") + part) for part in PARTS]


def read(graph: Location, options: Preprocessing, runner: Runner) -> Source:
    import scipy.sparse as sp

    *pickles, index_file = files(graph)
    feature_file, label_file = pickles[1:3]
    neighbours, known_x, known_y, test_x, test_y, train_y = map(_load, pickles)
    with parsing(index_file):
        test = np.array(index_file.read().split(), np.int64)
        # Row j of tx belongs to the node on line j. Citeseer leaves gaps: nodes with no features and no label.
        positions = np.concatenate([np.arange(known_x.shape[0]), test])
        nodes = max(positions.max(), *neighbours) + 1
        stacked = sp.vstack([known_x, test_x]).tocoo()
        features = sp.csr_matrix((stacked.data, (positions[stacked.row], stacked.col)), (nodes, stacked.shape[1]))
        classes = np.full(nodes, -1)
        one_hot = np.concatenate([known_y, test_y])
        classes[positions] = np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), -1)
    sources = np.repeat(list(neighbours), [len(targets) for targets in neighbours.values()])
    targets = np.array([target for listed in neighbours.values() for target in listed], np.int64)
    train = np.arange(len(train_y))
    valid = np.arange(len(train), min(len(train) + VALIDATION_NODES, known_x.shape[0]))
    return matrix_source(
        f"{graph.name.split('.')[1]} (Planetoid layout)",
        features,
        feature_file,
        held_part(graph, sources, targets),
        labels_from_array(classes, label_file),
        from_members(nodes, {TRAIN: train, VALID: valid, TEST: test}, index_file),
    )


LAYOUT = Layout(markers=("ind.*.graph",), files=files, read=read, priority=20)
