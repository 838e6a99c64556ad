"""Reddit, as DGL and PyG distribute it."""

import numpy as np

from ....storage.labels import TEST, TRAIN, VALID
from ....storage.location import Location
from ...nodes.splits import from_masks
from ...options import Preprocessing
from ...runtime.runner import Runner
from ..arrays import adjacency_parts, matrix_source
from ..layout import Layout
from ..npy import StoredArray
from ..source import Source, labels_from_array


def files(data: Location) -> list[Location]:
    looped = data.parent / "reddit_self_loop_graph.npz"
    return [data, looped if looped.is_file() else data.parent / "reddit_graph.npz"]


def read(data: Location, options: Preprocessing, runner: Runner) -> Source:
    features = StoredArray(data, "feature")
    roles = StoredArray(data, "node_types").load()  # the split, despite its name
    masks: dict[int, np.ndarray] = {TRAIN: roles == 1, VALID: roles == 2, TEST: roles == 3}
    return matrix_source(
        f"{data.parent.name} (DGL's Reddit layout)",
        features,
        features,
        adjacency_parts(files(data)[1]),
        labels_from_array(StoredArray(data, "label").load(), data),
        from_masks(features.shape[0], masks, data),
    )


LAYOUT = Layout(markers=("reddit_data.npz",), files=files, read=read, priority=50)
