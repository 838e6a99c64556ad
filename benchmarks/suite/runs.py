"""Training on the suite's cells, in several processes of one core each."""

import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path

from edges.problems import PROBLEMS
from edges.runs import run_ours
from graphs import labelled_store

from infomlp.pipeline import preprocess
from infomlp.pipeline.options import Training, TrainingResources
from infomlp.pipeline.training.resolving import resolve
from infomlp.pipeline.training.session import fit
from infomlp.pipeline.training.task import Task
from infomlp.storage import FeatureStore

from .cells import OWN, WITH_EDGES
from .datasets import READERS, dataset
from .splits import drawn_split

KEPT = ("metric", "valid", "test", "best_epoch", "epochs", "device")


def write_store(cell, seed, path):
    """Returns `preprocess`'s summary."""
    if cell.regime == OWN:
        return labelled_store(cell.graph, path, seed, setting=cell.setting)
    data = dataset(cell.graph)
    given = data.given(drawn_split(data, cell.regime, seed))
    return preprocess(out=path, seed=seed, setting=cell.setting, neighbours=False, **given)


def shared_task(store):
    """As in `infomlp compare`, the rows are read once, and so is a plain MLP trained."""
    return Task(FeatureStore(store), keeps_rows=True, compares_methods=True)


def trained_result(task, options, device, score_test=True):
    settings = resolve(Training.take(options), task)
    return fit(settings, task, TrainingResources(device=device), score_test=score_test).description["result"]


def _scores(column, task, seed, device):
    if column == "gcn":
        from peers.gcn import train_gcn

        return train_gcn(str(task.store.root), seed, device)
    result = trained_result(task, {"method": column, "seed": seed}, device)
    return {key: result[key] for key in KEPT} | {"fell_back": bool(result.get("notes"))}


def measure(cell, seed, columns, device):
    """A row for each column, with no option but the method, the seed and the device."""
    keys = {**cell._asdict(), "seed": seed}
    if cell.setting == WITH_EDGES:
        return [keys | {"column": "hybrid"} | run_ours(PROBLEMS[cell.graph](seed), "hybrid", seed, device)]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "store"
        depth = write_store(cell, seed, store)["k"]
        task = shared_task(store)
        for column in columns:
            started = time.process_time()
            scores = _scores(column, task, seed, device)
            rows.append(keys | {"column": column, "k": depth, **scores, "seconds": time.process_time() - started})
    return rows


def _take_core(cores):
    os.sched_setaffinity(0, {cores.get()})


def _read(graph):
    dataset(graph)


def results(calls, graphs, workers):
    """The result of each call, as it comes. One that fails is reported, and the others go on."""
    context = multiprocessing.get_context("spawn")
    cores = context.Queue()
    for core in sorted(os.sched_getaffinity(0)):
        cores.put(core)
    workers = min(workers, len(os.sched_getaffinity(0)))
    pinned = partial(_take_core, cores) if workers > 1 else None
    with ProcessPoolExecutor(workers, context, pinned) as pool:
        list(pool.map(_read, [graph for graph in READERS if graph in graphs]))  # so that no two write one store
        asked = {pool.submit(call): call for call in calls}
        for future in as_completed(asked):
            if error := future.exception():
                print(f"Failed: {asked[future].args}: {error!r}", file=sys.stderr, flush=True)
            else:
                yield future.result()
