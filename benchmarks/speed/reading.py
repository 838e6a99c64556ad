"""Reading a store: against `np.load`, against Ray Data, and one id at a time."""

import logging
import os
import shutil
import time
from dataclasses import replace
from functools import partial

import graphs
import numpy as np
from caching import package_fingerprint
from records import print_table

from infomlp.pipeline import preprocess
from infomlp.pipeline.sources.generator import SHAPES, generate
from infomlp.storage import FeatureStore

from .timing import figure, in_turn, ratio, seconds

# Reading does not depend on the edges, so these have few.
WIDE = replace(SHAPES["reddit"], edges=1_000_000)
MILLION = replace(SHAPES["arxiv"], nodes=1_000_000)
BATCH_ROWS = 4096
BUFFER_ROWS = 32_768
LOOKUPS = 2000


def _store(name, shape, text_ids=False, density=1.0):
    """Kept until the package's source changes."""
    versions = graphs.WORK / "stores" / f"reading-{name}"
    path = versions / package_fingerprint()
    if not (path / "manifest.json").exists():
        shutil.rmtree(versions, ignore_errors=True)
        graph = generate(shape, graphs.SEED)
        rng = np.random.default_rng(graphs.SEED)
        ids = rng.permutation(shape.nodes) * 7
        graph.features[rng.random(graph.features.shape, np.float32) >= density] = 0
        arrays = {"features": graph.features, "edges": graph.pairs, "labels": graph.labels}
        arrays |= {split: graph.split == code for code, split in enumerate(("train", "valid", "test"))}
        arrays["ids"] = [f"user-{number}" for number in ids] if text_ids else ids
        preprocess(
            arrays,
            path,
            k=1,
            max_k=1,
            neighbours=False,
            setting="transductive",
            scale="none" if density < 1 else "auto",
        )
    return path


def wide_store():
    return _store("wide", WIDE)


def write_again(path, *sets):
    """A file that was just written lies in the cache in larger pages than one that was evicted, and reads faster.

    So every contender's files are written just before they are timed.
    """
    for file in (file for name in sets for file in (path / name).iterdir()):
        draft = path / "draft"
        draft.write_bytes(file.read_bytes())
        draft.replace(file)
    os.sync()


def _clocks(function):
    """Seconds on the wall, and of this process's CPU time."""
    started = time.process_time()
    return seconds(function), time.process_time() - started


def _whole_set(path, repeats):
    array = graphs.WORK / "rows.npy"
    np.save(array, FeatureStore(path).to_numpy("x")["x"])
    write_again(path, "x")
    store = FeatureStore(path)
    contenders = {
        "read": partial(_clocks, partial(store.read, "x", store.rows())),
        "open and to_numpy": partial(_clocks, lambda: FeatureStore(path).to_numpy("x")),
        "np.load": partial(_clocks, partial(np.load, array)),
    }
    in_turn(contenders, 1)
    times = in_turn(contenders, 3 * repeats)
    plain = times.pop("np.load").T
    array.unlink()
    return [
        [f"{name}, {clock}; ours over np.load's", figure(mine), figure(theirs), ratio(mine, theirs)]
        for name, own in times.items()
        for clock, mine, theirs in zip(("s", "CPU s"), own.T, plain)
    ]


def _drain(batches, rows):
    assert sum(len(batch["x"]) for batch in batches()) == rows


def _shuffled(path):
    """An epoch of batches through a window of `BUFFER_ROWS`, and the bytes that it delivers."""
    write_again(path, "x")
    store = FeatureStore(path)
    row_bytes = 4 * store.sets["x"]
    dataset = store.dataset("x", None, batch_size=BATCH_ROWS, memory=3 * BUFFER_ROWS * row_bytes)
    return partial(_clocks, partial(_drain, lambda: dataset, len(store))), len(store) * row_bytes


def _batch_rate(path, repeats):
    """Beside a plain copy in memory. Shuffling moves each value twice: from the file cache, and to its batch."""
    epoch, size = _shuffled(path)
    source, target = np.ones((2, size), np.uint8)
    contenders = {"ours": epoch, "copy": partial(_clocks, partial(np.copyto, target, source))}
    in_turn(contenders, 1)
    own, copy = (size / 1e9 / times[:, 1] for times in in_turn(contenders, 3 * repeats).values())
    name = f"shuffled batches of {FeatureStore(path).sets['x']} features against a copy, GB a CPU second"
    return [name, figure(own), figure(copy), ratio(own, copy)]


def _against_ray(path, repeats):
    import ray

    ray.init("local", include_dashboard=False, logging_level=logging.ERROR)
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    ray.data.DataContext.get_current().enable_progress_bars = False
    theirs = ray.data.read_parquet(str(path / "x")).select_columns(["x"])
    batches = partial(theirs.iter_torch_batches, batch_size=BATCH_ROWS, local_shuffle_buffer_size=BUFFER_ROWS)
    epoch, _ = _shuffled(path)
    contenders = {"ours": lambda: epoch()[0], "Ray Data": partial(seconds, _drain, batches, len(FeatureStore(path)))}
    in_turn(contenders, 1)
    own, peer = in_turn(contenders, repeats).values()
    ray.shutdown()
    return ["an epoch of shuffled batches, s; Ray Data's over ours", figure(own), figure(peer), ratio(peer, own)]


def _lookups(path):
    """A round of lookups, which gives their median milliseconds. Each round draws other ids."""
    write_again(path, "x")
    store = FeatureStore(path)
    rng = np.random.default_rng(graphs.SEED)

    def median():
        ids = store.ids.take(rng.choice(len(store), LOOKUPS, replace=False)).to_pylist()
        return 1000 * np.median([seconds(store.lookup, [node], "x") for node in ids])

    return median


def _print(rows):
    print_table(["Reading, from the file cache", "ours", "against", "ratio"], rows)


def reading(repeats, names):
    wide = wide_store()
    narrow = _store("numbers", MILLION)
    _print([*_whole_set(wide, repeats), _batch_rate(wide, repeats), _batch_rate(narrow, repeats)])


def loader(repeats, names):
    _print([_against_ray(wide_store(), repeats)])


def lookup(repeats, names):
    kinds = {"numbers": {}, "text": {"text_ids": True}, "sparse": {"density": 0.05}}
    contenders = {name: _lookups(_store(name, MILLION, **options)) for name, options in kinds.items()}
    in_turn(contenders, 1)
    times = in_turn(contenders, 3 * repeats)
    rows = [[name, figure(own), f"{own.min():.3g}-{own.max():.3g}"] for name, own in times.items()]
    print_table(["Lookup of one id among a million", "ms", "range"], rows)
