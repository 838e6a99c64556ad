"""Reading a store: against `np.load`, against Ray Data, while training, and one id at a time."""

import logging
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
from .training import TIGHT, last_epoch, ours

# Reading does not depend on the edges, so these have few.
WIDE = replace(SHAPES["reddit"], edges=1_000_000)
MILLION = replace(SHAPES["arxiv"], nodes=1_000_000)
BATCH_ROWS = 4096
BUFFER_ROWS = 32_768
LOOKUPS = 2000
LOOKUP_TARGET = 0.2  # ms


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
        preprocess(arrays, path, k=1, max_k=1, setting="transductive", scale="none" if density < 1 else "auto")
    return path


def _clocks(function):
    """Seconds on the wall, and of this process's CPU time."""
    started = time.process_time()
    return seconds(function), time.process_time() - started


def _whole_set(path, repeats):
    array = graphs.WORK / "rows.npy"
    np.save(array, FeatureStore(path).to_numpy("x")["x"])
    contenders = {
        "ours": partial(_clocks, lambda: FeatureStore(path).to_numpy("x")),
        "np.load": partial(_clocks, partial(np.load, array)),
    }
    in_turn(contenders, 1)
    own, plain = (times.T for times in in_turn(contenders, 3 * repeats).values())
    array.unlink()
    return [
        [f"open and to_numpy, {clock}", figure(own[index]), figure(plain[index]), ratio(own[index], plain[index])]
        for index, clock in enumerate(("s", "CPU s"))
    ]


def _drain(batches, rows):
    assert sum(len(batch["x"]) for batch in batches()) == rows


def _shuffled(path):
    """An epoch of batches through a window of `BUFFER_ROWS`, and the bytes that it delivers."""
    store = FeatureStore(path)
    row_bytes = 4 * store.sets["x"]
    dataset = store.dataset("x", None, batch_size=BATCH_ROWS, memory=3 * BUFFER_ROWS * row_bytes)
    return partial(_clocks, partial(_drain, lambda: dataset, len(store))), len(store) * row_bytes


def _batch_rate(path, repeats):
    epoch, size = _shuffled(path)
    times = np.array([epoch() for _ in range(1 + 3 * repeats)])[1:]
    rates = size / 1e9 / times[:, 1]
    width = FeatureStore(path).sets["x"]
    return [f"shuffled batches of {width} features, GB a CPU second", figure(rates), "a target of 5", ratio(rates, 5)]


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


def _streamed_training(path, repeats):
    contenders = {
        "streamed": lambda: last_epoch(ours(path, 2, memory=TIGHT)[1]),
        "in memory": lambda: last_epoch(ours(path, 2)[1]),
    }
    streamed, held = (len(FeatureStore(path)) / times for times in in_turn(contenders, repeats).values())
    rates = (f"{np.median(rate):,.0f}" for rate in (streamed, held))
    return ["streamed training against in memory, rows/s", *rates, ratio(streamed, held)]


def _lookup(name, path):
    """The median over ids that were not asked for before, once each shard has been used."""
    store = FeatureStore(path)
    rows = np.random.default_rng(graphs.SEED).choice(len(store), 2 * LOOKUPS, replace=False)
    times = [1000 * seconds(store.lookup, [node], "x") for node in store.ids.take(rows).to_pylist()][LOOKUPS:]
    median = np.median(times)
    return [f"lookup of one id, {name}, ms", figure(times), f"a limit of {LOOKUP_TARGET}", ratio(median, LOOKUP_TARGET)]


def loader(repeats, names):
    wide = _store("wide", WIDE)
    millions = {
        "whole numbers": _store("numbers", MILLION),
        "text": _store("text", MILLION, text_ids=True),
        "mostly zeros": _store("sparse", MILLION, density=0.05),
    }
    rows = [
        *_whole_set(wide, repeats),
        *(_batch_rate(path, repeats) for path in (wide, millions["whole numbers"])),
        _streamed_training(wide, repeats),
        *(_lookup(name, path) for name, path in millions.items()),
        _against_ray(wide, repeats),
    ]
    print_table(["Reading, from the file cache", "ours", "against", "ratio"], rows)
