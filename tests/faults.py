"""Kill jobs and damage files at seeded places: python tests/faults.py [CHECK ...]. The tests run a few of each."""

import shutil
import signal
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import forking
import numpy as np
import pandas as pd
import scipy.sparse as sp
from changing import Graph, follow, random_case
from helpers import SMALL, arrays, contents, weights

from infomlp.pipeline import add, load_model, preprocess, prune, train, update
from infomlp.pipeline.sources.generator import write_graph
from infomlp.storage import FeatureStore, StoreError

# Runs a command, and sends itself a signal at its nth change to a file: just before the change, or just after.
DOOMED = """
import itertools, os, sys
from infomlp.jobs.cli import main
from infomlp.storage.location import Location

moment, number = int(sys.argv.pop(1)), int(sys.argv.pop(1))
clock = itertools.count()

def fatal(method):
    def tick():
        if next(clock) == moment:
            os.kill(os.getpid(), number)
    return lambda *arguments: (tick(), method(*arguments), tick())[1]

Location.move, Location.delete = fatal(Location.move), fatal(Location.delete)
try:
    main()
finally:
    print(next(clock))
"""
RANK = 12
TRAINING = {"epochs": 12, "hidden": 16, "checkpoint_seconds": 0, "method": "distill", "device": "cpu"}


def run_until(moment, *words, number=signal.SIGKILL):
    return forking.python("-c", DOOMED, moment, int(number), *words)


def moments(count, *words):
    """Run the command whole, and draw `count` of its moments, spread evenly from the first to the last."""
    total = int(run_until(-1, *words).stdout.split()[-1])
    return ((np.arange(count) + np.random.default_rng(count).random(count)) * total / count).astype(int)


def kill(moment, *words):
    assert run_until(moment, *words).returncode == -signal.SIGKILL


def readable(store):
    """What a reader gets, or None if it refuses."""
    try:
        opened = FeatureStore(store)
        columns = [opened.column(name).to_pylist() for name in ("node_id", "label", "degree")]
        others = opened.column("target", "edges").to_pylist(), opened.column("edges", "entropy").to_pylist()
        return (
            {name: opened.read(name, opened.rows()).tobytes() for name in opened.sets},
            columns,
            others,
            opened.manifest,
        )
    except StoreError:
        return None


def flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def write_words(folder):
    """A graph of wide, sparse features, for a store with a sparse x and a basis."""
    graph = arrays()
    matrices = {
        "adj": sp.csr_matrix((np.ones(SMALL.edges), graph["edges"]), (SMALL.nodes, SMALL.nodes)),
        "attr": sp.random(SMALL.nodes, 400, 0.02, "csr", rng=0),
    }
    keys = ("data", "indices", "indptr", "shape")
    parts = {f"{name}_{key}": getattr(matrix, key) for name, matrix in matrices.items() for key in keys}
    np.savez(folder / "words.npz", labels=graph["labels"], **parts)
    return folder / "words.npz"


def _kill_preprocess(folder, count, source, **options):
    """Every other run replaces an older store, which must stay whole until the new one is."""
    words = "preprocess", source, *flags(options), "--overwrite", "--out"
    preprocess(source, folder / "old", k=1)
    for turn, moment in enumerate(moments(count, *words, folder / "clean")):
        store = folder / f"store-{turn}"
        before = readable(shutil.copytree(folder / "old", store)) if turn % 2 else None
        kill(moment, *words, store)
        assert readable(store) in (before, readable(folder / "clean"))
        preprocess(source, store, overwrite=True, **options)
        prune(store)
        assert contents(store) == contents(folder / "clean")


def kill_preprocess(folder, count):
    _kill_preprocess(folder, count, write_graph(replace(SMALL, features=150), folder / "source"), setting="inductive")


def kill_narrow(folder, count):
    _kill_preprocess(folder, count, write_words(folder), setting="inductive", rank=RANK)
    assert FeatureStore(folder / "clean").sets["x_aug"] == RANK


def kill_add(folder, count):
    preprocess(write_graph(SMALL, folder / "source"), folder / "old")
    for turn, moment in enumerate(
        moments(count, "add", shutil.copytree(folder / "old", folder / "clean"), "hops", "--k", 2)
    ):
        store = shutil.copytree(folder / "old", folder / f"store-{turn}")
        kill(moment, "add", store, "hops", "--k", 2)
        assert readable(store) in (readable(folder / "old"), readable(folder / "clean"))
        add(store, "hops", k=2)
        assert contents(store) == contents(folder / "clean")


def kill_update(folder, count):
    graph = Graph(count, {"setting": "transductive"}, [("hops", {"k": 1})])
    graph.preprocess(folder / "old")
    files = {}
    for role, tables in graph.change().items():
        for place, table in enumerate(tables if isinstance(tables, list) else [tables]):
            pd.DataFrame(table).to_csv(file := folder / f"{role}-{place}.csv", index=False)
            files.setdefault(role, []).append(file)
    words = [f"--{role.replace('_', '-')}={file}" for role in files for file in files[role]]
    for turn, moment in enumerate(moments(count, "update", shutil.copytree(folder / "old", folder / "clean"), *words)):
        store = shutil.copytree(folder / "old", folder / f"store-{turn}")
        kill(moment, "update", store, *words)
        assert readable(store) in (readable(folder / "old"), readable(folder / "clean"))
        assert update(store, **files)["version"] == FeatureStore(folder / "clean").manifest.commit.number
        assert contents(store) == contents(folder / "clean")


def follow_changes(folder, count):
    """Three weeks of changes, under a random mixture of the settings."""
    for seed in range(count):
        follow(Graph(seed, *random_case(seed)), folder / str(seed), weeks=3)


def kill_train(folder, count):
    preprocess(write_graph(replace(SMALL, split=(0.1, 0.3)), folder / "source"), folder / "store")
    words = "train", folder / "store", *flags(TRAINING), "--out"
    for turn, moment in enumerate(moments(count, *words, folder / "clean")):
        kill(moment, *words, model := folder / f"model-{turn}")
        train(folder / "store", model, **TRAINING)
        assert weights(model) == weights(folder / "clean")


def _damaged(data, rng):
    # Half of the places are near an end, where headers and footers are.
    place = rng.choice([rng.integers(len(data)), rng.integers(-400, 100) % len(data)])
    flipped, noise = bytes([data[place] ^ 1 << rng.integers(8)]), rng.bytes(16)
    return [data[:place] + flipped + data[place + 1 :], data[:place] + noise + data[place + 16 :], data[:place]][
        rng.integers(3)
    ]


def _corrupt(folder, count, source, **options):
    """Returns how many were detected. The others changed nothing that is read."""
    preprocess(source, store := folder / "store", k=1, keep_hops=True, **options)
    train(store, model := folder / "model", **TRAINING)

    def read_model():
        try:
            return weights(model), load_model(model).description
        except StoreError:
            return None

    shards, rng, detected = sorted(store.rglob("*.parquet")), np.random.default_rng(count), 0
    for turn in range(count):
        file = [model, store / "manifest.json", *rng.choice(shards, 2)][turn % 4]
        read = read_model if file == model else lambda: readable(store)
        clean, data = read(), file.read_bytes()
        swap = turn % 8 == 7
        file.write_bytes(rng.choice([s for s in shards if s != file]).read_bytes() if swap else _damaged(data, rng))
        found = read()
        assert found in (None, clean)
        assert file not in shards or FeatureStore(store).verify() == [str(file.relative_to(store))]
        detected += found is None
        file.write_bytes(data)
    return detected


def corrupt(folder, count):
    return _corrupt(folder, count, write_graph(SMALL, folder / "source"))


def corrupt_narrow(folder, count):
    return _corrupt(folder, count, write_words(folder), rank=RANK)


if __name__ == "__main__":
    checks = {
        kill_preprocess: 50,
        kill_narrow: 30,
        kill_add: 20,
        kill_update: 40,
        follow_changes: 40,
        kill_train: 10,
        corrupt: 200,
        corrupt_narrow: 200,
    }
    for check, times in checks.items():
        if sys.argv[1:] and check.__name__ not in sys.argv[1:]:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            detected = check(Path(scratch), times)
        print(
            f"{check.__name__}: {times} passed"
            + (f", {detected} of them detected and the rest harmless" if detected else "")
        )
