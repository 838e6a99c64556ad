"""Running a model over a store's rows, and reporting its scores."""

from collections.abc import Iterator

import numpy as np

from ...storage.batches import BatchStream
from ...storage.errors import InputError
from ...storage.manifest import Json
from ...storage.store import FeatureStore
from ..sources.source import chunk_rows
from ..transforms import Transforms
from .metrics import ClassMap, Outcome
from .model import Model

STREAM_BYTES = 96 << 20


def diffusion_record(store: FeatureStore, sets: list[str]) -> Json:
    """What decides the meaning of diffused sets. A model that reads them needs the same in any other store."""
    if sets == ["x"]:
        return {}
    config, tables = store.manifest.config, [store.feature_table(name) for name in sets]
    record = {key: config[key] for key in ("operator", "self_loops", "directed", "hop_weights", "pagerank")}
    fitted_here = any(table.details["kind"] == "gpca" for table in tables)
    return {**record, "sets": [t.details for t in tables], "store": store.manifest.fingerprint if fitted_here else None}


def hidden_rows(model: Model, store: FeatureStore, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(rows, hidden layer) in chunks. A store that was scaled differently from the model's own is converted."""
    theirs, ours = Transforms.from_json(store.manifest.transforms), model.transforms
    if theirs.width != ours.width:
        raise InputError(f"{store.root} has {theirs.width} features, but the model takes {ours.width}.")
    same = theirs.blocks == ours.blocks
    if model.sets != ["x"] and not (same and diffusion_record(store, model.sets) == model.description["diffusion"]):
        raise InputError(
            f"{store.root} was scaled or diffused differently from the model's own store. Train on it instead."
        )
    if not same and [block.meaning() for block in theirs.blocks] != [block.meaning() for block in ours.blocks]:
        raise InputError(
            f"{store.root} has other columns or another vocabulary than the model. Give `predict` the node table."
        )
    norms = np.empty((len(store), 0), np.float32)
    if not same and theirs.normalised:
        norms = store.column("row_norms").flatten().to_numpy().reshape(len(store), -1)
    stream = BatchStream(store, model.sets, rows, batch_size=chunk_rows(ours.width), memory=STREAM_BYTES, seed=None)
    for chunk, values in stream.epoch(0):
        inputs = [values[name].astype(np.float32, copy=False) for name in model.sets]
        yield chunk, model.hidden(inputs if same else [ours.scale(theirs.unscale(inputs[0], norms[chunk]))])


def store_outcome(model: Model, store: FeatureStore, rows: np.ndarray, metric: str) -> tuple[Outcome, ClassMap]:
    """`rows` are labelled, and there is at least one."""
    classes = ClassMap(model.classes, store.classes)
    parts = [
        Outcome.of(
            classes.truth(store.labels, chunk), model.probabilities(hidden), len(classes.names), model.decider, metric
        )
        for chunk, hidden in hidden_rows(model, store, rows)
    ]
    return Outcome.join(parts), classes


def describe(model: Model, outcome: Outcome, classes: ClassMap, metric: str, degrees: np.ndarray | None = None) -> Json:
    """The score beside the baseline, by class, and for isolated and connected nodes apart."""
    report: Json = {
        "score": outcome.score(metric, model.decider),
        "baseline": outcome.baseline(metric, model.decider, np.array(model.description["priors"])),
        "nodes": len(outcome.truth),
        "by_class": outcome.by_class(model.decider, classes.names),
    }
    if degrees is not None:
        for name, chosen in (("isolated", degrees == 0), ("connected", degrees > 0)):
            report[name] = {"nodes": int(chosen.sum()), "score": outcome.subset(chosen).score(metric, model.decider)}
    return report
