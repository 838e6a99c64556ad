"""Small graphs, a dense float64 oracle, and ways to run and compare things."""

import json
import os
from pathlib import Path

import forking
import numpy as np
import pytest

from infomlp.pipeline import load_model
from infomlp.pipeline.sources.generator import Shape, generate
from infomlp.storage import FeatureStore

ROOT = Path(__file__).parent.parent
COMMAND = "from infomlp.jobs.cli import main; main()"
SMALL = Shape(layout="graphsaint", nodes=600, edges=3000, features=20, classes=3, communities=6, split=(0.5, 0.25))
QUICK = {"epochs": 4, "hidden": 16, "device": "cpu"}
VARIANTS = [
    {"method": "distill", "ensemble": 2},
    {"method": "infomlp", "information": "infonce"},
    {"method": "infomlp", "information": "mine"},
]
NODES = "id,age,score,label,split\na,31,0.5,cat,train\nb,45,12.25,dog,test\nc,22,-2.5,cat,val\nd,22,3.5,dog,train\n"
EDGES = "src,dst\na,b\nb,c\na,d\n"


def real(name):
    """A real graph under INFOMLP_DATA. CI has them all; elsewhere a test that needs a missing one is skipped."""
    folder = Path(os.environ["INFOMLP_DATA"]) / name
    if not folder.is_dir():
        pytest.skip(f"{name} is not in INFOMLP_DATA")
    return folder


def arrays(shape=SMALL, seed=0):
    graph = generate(shape, seed)
    masks = {name: graph.split == code for code, name in enumerate(("train", "valid", "test"))}
    return {"features": graph.features, "edges": graph.pairs, "labels": graph.labels, **masks}


def dense_operator(nodes, edges, weights=None, loops=True, operator="symmetric", directed=False):
    matrix = np.zeros((nodes, nodes))
    np.maximum.at(matrix, (edges[1], edges[0]), 1 if weights is None else weights)
    matrix = matrix if directed else np.maximum(matrix, matrix.T)
    np.fill_diagonal(matrix, float(loops))
    inward, outward = (np.where(total > 0, total, 1) for total in (matrix.sum(1), matrix.sum(0)))
    return matrix / inward[:, None] if operator == "row" else matrix / np.sqrt(inward[:, None] * outward)


def dense_sum(operator, x, gains):
    """The sum of gains[k] P^k x."""
    hop, total = np.asarray(x, np.float64), 0
    for gain in gains:
        total, hop = total + gain * hop, operator @ hop
    return total


def by_id(store, name):
    data = FeatureStore(store).to_numpy(name)
    return data[name][np.argsort(data["node_id"])]


def assert_close(found, expected, tolerance=1e-5):
    """To a share of the largest value."""
    assert found.shape == expected.shape
    assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max()


def contents(store):
    """The bytes of every file, by name. Equal stores may differ in their source's name, and in their history."""
    files = [file for file in Path(store).rglob("*") if file.is_file() and not file.match("version-*.json")]
    found = {str(file.relative_to(store)): file.read_bytes() for file in files}
    manifest = json.loads(found["manifest.json"])
    compared = manifest.keys() - {"source", "commit", "checksum"}
    return {**found, "manifest.json": {key: manifest[key] for key in compared}}


def weights(model):
    return {name: array.tobytes() for name, array in load_model(model).weights.items()}


def cli(*words, fails=False, **options):
    done = forking.python("-c", COMMAND, *words, **options)
    assert bool(done.returncode) == fails, done.stderr
    assert "Traceback" not in done.stderr
    return done


def write_tables(folder, graph=None):
    """A graph as nodes.csv and edges.csv, with text ids and class names."""
    graph = graph or arrays()
    folder.mkdir(parents=True, exist_ok=True)
    lines = [",".join(["id", *(f"f{n}" for n in range(graph["features"].shape[1])), "label"])]
    lines += [
        f"n{n},{','.join(map(str, row))},c{label}"
        for n, (row, label) in enumerate(zip(graph["features"], graph["labels"]))
    ]
    (folder / "nodes.csv").write_text("\n".join(lines) + "\n")
    (folder / "edges.csv").write_text("src,dst\n" + "".join(f"n{a},n{b}\n" for a, b in graph["edges"].T))
    return {"nodes": folder / "nodes.csv", "edges": folder / "edges.csv"}
