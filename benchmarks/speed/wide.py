"""Wide, sparse features: real titles against release 0.1.0, and a million generated ones within a budget."""

import io
import subprocess
import tarfile
from functools import partial

import graphs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from caching import BENCHMARKS
from pyarrow import csv
from records import print_table

from infomlp.pipeline import info

from .timing import INFOMLP, figure, gib, in_turn, process, ratio

RELEASE = "6f9a8bc"
FOLDER = graphs.WORK / "wide"
CLASSES, VOCABULARY, WORDS, EDGES_EACH = 20, 50_000, 10, 5


def _release():
    """A folder from which Python imports that commit as infomlp."""
    folder = graphs.WORK / RELEASE
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=BENCHMARKS.parent)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder / "infomlp", filter="data")
    return {"PYTHONPATH": str(folder)}


def _bytes_in(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _to_model(tables, training, environment=None):
    """The seconds of each command, the store's bytes and the validation score."""
    run = partial(process, *INFOMLP, environment=environment)
    store, model = FOLDER / "store", FOLDER / "model"
    preprocessing = run("preprocess", *tables, "--out", store, fresh=store)[0]
    seconds = run("train", store, *training, "--device", "cpu", "--out", model, "--overwrite")[0]
    return preprocessing, seconds, _bytes_in(store), info(model)["valid"]


def _titles(repeats):
    """The release takes minutes, so it runs once. A small run first has each side compile its kernels."""
    data, example = graphs.DATA / "arxiv-2023", BENCHMARKS.parent / "docs" / "example"
    tables = "--nodes", data / "nodes.csv", "--edges", data / "edges.csv", "--text", "title", "--ignore", "year"
    small = "--nodes", example / "nodes.csv", "--edges", example / "edges.csv", "--text", "about", "--ignore", "region"
    for given, environment in ((small, _release()), (tables, None)):
        process(
            *INFOMLP, "preprocess", *given, "--out", FOLDER / "store", fresh=FOLDER / "store", environment=environment
        )
    ours = {
        "infomlp": partial(_to_model, tables, ("--method", "infomlp")),
        "distill": partial(_to_model, tables, ("--method", "distill")),
        "the default": partial(_to_model, tables, ()),
    }
    return np.array([_to_model(tables, ("--method", "infomlp"), _release())]), in_turn(ours, repeats)


def _seconds(runs):
    return runs[:, 0] + runs[:, 1]


def headline_titles(repeats):
    old, new = _titles(repeats)
    rows = [
        (f"`arxiv-2023`, from CSV to a model, with {method}", "release 0.1.0, infomlp", _seconds(old) / _seconds(runs))
        for method, runs in new.items()
    ]
    return [*rows, ("`arxiv-2023`, the store's disk", "release 0.1.0", old[:, 2] / new["infomlp"][:, 2])]


def titles(repeats, names):
    old, new = _titles(repeats)
    rows = [
        [
            name,
            *map(figure, (runs[:, 0], runs[:, 1], runs[:, 2] / 2**20, runs[:, 3])),
            ratio(_seconds(old), _seconds(runs)),
        ]
        for name, runs in {"release 0.1.0, infomlp": old, **new}.items()
    ]
    print_table(["`arxiv-2023`", "preprocess, s", "train, s", "store, MiB", "validation accuracy", "speed"], rows)


def _write_texts(folder, nodes):
    """Words follow Zipf's law, and a third of them in an order of the class's own. Most edges stay in a class."""
    rng = np.random.default_rng(graphs.SEED)
    labels = np.arange(nodes) % CLASSES
    words = (VOCABULARY ** rng.random((nodes, WORDS))).astype(int)
    words += (rng.random(words.shape) < 1 / 3) * 50 * labels[:, None]
    spelt = pa.array([f"w{word}" for word in range(words.max() + 1)])
    text = pc.binary_join(pa.ListArray.from_arrays(np.arange(0, words.size + 1, WORDS), spelt.take(words.ravel())), " ")
    sources, steps = rng.integers(nodes, size=(2, EDGES_EACH * nodes))
    steps = np.where(rng.random(len(steps)) < 0.7, steps - steps % CLASSES, steps)
    folder.mkdir(parents=True, exist_ok=True)
    csv.write_csv(pa.table({"source": sources, "target": (sources + steps) % nodes}), folder / "edges.csv")
    csv.write_csv(pa.table({"id": np.arange(nodes), "text": text, "label": labels}), folder / "nodes.csv")


def million(repeats, names):
    """With the default sets and method. Each network trains for one epoch, since more take no more memory."""
    data, store = graphs.WORK / "graphs" / "million-texts", FOLDER / "store"
    if not (data / "nodes.csv").exists():
        _write_texts(data, 1_000_000)
    run = partial(process, *INFOMLP, watch=FOLDER, every=0.5)
    tables = "--nodes", data / "nodes.csv", "--edges", data / "edges.csv", "--text", "text"
    budget = "--memory", "4GiB"
    runs = {"preprocess": run("preprocess", *tables, *budget, "--out", store, fresh=store)}
    runs["train"] = run(
        "train", store, *budget, "--epochs", 1, "--device", "cpu", "--out", FOLDER / "model", "--overwrite"
    )
    rows = [[name, figure(took), gib(memory), gib(disk)] for name, (took, memory, disk) in runs.items()]
    print_table(["A million nodes with text", "s", "peak PSS, GiB", "peak disk, GiB"], rows)
