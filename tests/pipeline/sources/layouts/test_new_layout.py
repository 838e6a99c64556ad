"""A source is one file."""

import json
import subprocess
import sys

import numpy as np
import pytest

from infomlp.pipeline import preprocess
from infomlp.pipeline.graph.edges import store_edges
from infomlp.pipeline.sources import layouts
from infomlp.storage import FeatureStore

TOY = '''
"""A graph in one JSON file."""

import json

import numpy as np

from ....storage.location import Location
from ...options import Preprocessing
from ...runtime.runner import Runner
from ..arrays import held_part, matrix_source, parsing
from ..layout import Layout
from ..source import Source, labels_from_array


def read(file: Location, options: Preprocessing, runner: Runner) -> Source:
    with parsing(file):
        graph = json.loads(file.read())
        features = np.array(graph["features"], np.float32)
        sources, targets = np.array(graph["edges"]).T
        labels = labels_from_array(graph["labels"], file)
    return matrix_source("toy", features, file, held_part(file, sources, targets), labels, split=None)


LAYOUT = Layout(markers=("*.toy.json",), read=read)
'''


@pytest.fixture
def toy_layout(tmp_path, monkeypatch):
    folder = tmp_path / "layouts"
    folder.mkdir()
    (folder / "toy.py").write_text(TOY)
    monkeypatch.setattr(layouts, "__path__", [*layouts.__path__, str(folder)])
    yield
    sys.modules.pop(f"{layouts.__name__}.toy", None)
    vars(layouts).pop("toy", None)


def test_a_source_in_one_file_becomes_a_store(toy_layout, tmp_path):
    nodes = 40
    features = np.arange(2 * nodes).reshape(nodes, 2)
    path = [(node, node + 1) for node in range(nodes - 1)]
    labels = ["even", "odd"] * (nodes // 2)
    folder = tmp_path / "graph"
    folder.mkdir()
    (folder / "a.toy.json").write_text(json.dumps({"features": features.tolist(), "edges": path, "labels": labels}))
    np.savez(folder / "notes.npz", notes=[0])  # the marker of a layout of lower priority

    preprocess(folder, tmp_path / "store", k=1, scale="none")

    store = FeatureStore(tmp_path / "store")
    ids = store.ids.to_numpy()
    order = np.argsort(ids)
    assert np.array_equal(store.to_numpy()["x"][order], features)
    assert [store.classes[code] for code in store.labels.dense(order)] == labels
    edges = {tuple(sorted(ids[[a, b]])) for chunk in store_edges(store).chunks() for a, b in zip(*chunk[:2])}
    assert edges == set(path)


def test_listing_the_layouts_imports_no_slow_library():
    script = (
        "import sys; from infomlp.pipeline.sources import registry; before = set(sys.modules); "
        "registry.known_layouts(); print(*set(sys.modules) - before)"
    )
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert f"{layouts.__name__}.ogb" in imported
    assert not imported & {"torch", "scipy.sparse", "pandas", "yaml", "requests", "infomlp.pipeline.sources.tables"}
