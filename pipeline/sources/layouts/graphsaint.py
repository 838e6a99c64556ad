"""Yelp, Flickr and Reddit2, in GraphSAINT's layout."""

import json

import numpy as np

from ....storage.labels import TEST, TRAIN, VALID
from ....storage.location import Location
from ...nodes.splits import from_members
from ...options import Preprocessing
from ...runtime.runner import Runner
from ..arrays import adjacency_parts, matrix_source
from ..layout import Layout
from ..npy import StoredArray
from ..parsing import parsing
from ..source import Source

ROLES = {TRAIN: "tr", VALID: "va", TEST: "te"}  # the keys of role.json


def files(adjacency: Location) -> list[Location]:
    return [adjacency, *(adjacency.parent / name for name in ("feats.npy", "class_map.json", "role.json"))]


def read(adjacency: Location, options: Preprocessing, runner: Runner) -> Source:
    from ..class_map import read_class_map  # it loads Numba

    _, feature_file, class_map, role_file = files(adjacency)
    features = StoredArray(feature_file)
    with parsing(role_file):
        roles = json.loads(role_file.read())
        members = {code: np.array(roles.pop(key), np.int64) for code, key in ROLES.items()}
    return matrix_source(
        f"{adjacency.parent.name} (GraphSAINT layout)",
        features,
        features,
        adjacency_parts(adjacency),
        read_class_map(class_map, features.shape[0]),
        from_members(features.shape[0], members, role_file),
    )


LAYOUT = Layout(markers=("adj_full.npz",), files=files, read=read, priority=40)
