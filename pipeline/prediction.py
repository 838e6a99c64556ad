"""`predict` and `evaluate`: a saved model on a store, a node table or an array file. Neither needs a graph."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ..storage.errors import InputError
from ..storage.labels import Labels
from ..storage.location import Location, PathLike
from ..storage.manifest import FILE_NAME, Json
from ..storage.store import FeatureStore
from ..storage.transaction import LOCK_FILE
from .models.metrics import ClassMap, Outcome
from .models.model import Model, load_model
from .models.scoring import describe, hidden_rows, store_outcome
from .options import NodeTable, Resources, Training, refuse_unknown
from .outputs import new_file
from .prediction_files import write_predictions
from .runner import Runner

Chunks = Iterator[tuple[pa.Array, np.ndarray]]


def _is_store(given: PathLike) -> bool:
    return any((Location.of(given) / name).is_file() for name in (FILE_NAME, LOCK_FILE) if Location.of(given).is_dir())


def _new_nodes(model: Model, given: PathLike, options: dict[str, Any]) -> Any:
    from .sources.tables.new_nodes import NewNodes

    model.require_raw_input()
    table = NodeTable.take(options)
    refuse_unknown(options, NodeTable)
    return NewNodes(os.fspath(given), model.transforms.blocks, table, model.description["columns"], Runner(Resources()))


def _hidden(model: Model, nodes: Any) -> Chunks:
    done = 0
    for ids, raw in nodes:
        yield ids, model.hidden([model.scaled(raw, nodes.files[0], done)])
        done += len(ids)
    if not done:
        raise InputError(f"{nodes.files[0]} has no rows to classify.")


def _refuse_table_options(options: dict[str, Any]) -> None:
    if NodeTable.take(options) != NodeTable():
        raise InputError("The input is a store, which takes no options for reading tables.")
    refuse_unknown(options, NodeTable)


def predict(
    model: PathLike | Model,
    input: PathLike,
    out: PathLike,
    *,
    probabilities: bool = False,
    embeddings: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Json:
    """Classify every node of a store, a node table, a .npy or a sparse .npz, into a .parquet or .csv file."""
    loaded, file = load_model(model), new_file(out, overwrite, ".parquet", ".csv")
    if _is_store(input):
        _refuse_table_options(options)
        store = FeatureStore(input)
        chunks: Chunks = ((store.ids.take(rows), hidden) for rows, hidden in hidden_rows(loaded, store, store.rows()))
    else:
        nodes = _new_nodes(loaded, input, options)
        if file in nodes.files:
            raise InputError(f"--out {out} is the input. Give another file.")
        chunks = _hidden(loaded, nodes)
    rows = write_predictions(file, (loaded.table(ids, hidden, probabilities, embeddings) for ids, hidden in chunks))
    return {"out": str(file), "nodes": rows}


def _check_labels(model: Model, labels: Labels | None, rows: np.ndarray, origin: object) -> None:
    if labels is None or not len(rows):
        raise InputError(f"{origin} has no labelled node to score. See --label-column, --labels and --split.")
    if labels.multilabel != model.decider.multilabel:
        raise InputError(
            f"{origin} and the model disagree on whether a node has one label or several. See --label-separator."
        )
    if not {str(name) for name in labels.classes} & {str(name) for name in model.classes}:
        raise InputError(f"{origin} has none of the model's classes ({', '.join(map(str, model.classes[:5]))}, ...).")


def _score_nodes(model: Model, nodes: Any, metric: str) -> Json:
    from .sources.tables.roles import labels_and_split
    from .sources.tables.scanning import index_of

    roles = nodes.roles()
    scanned = roles and roles.scan(nodes.runner)
    count = sum(scanned.rows) if roles else nodes.matrix.shape[0]
    ids = scanned.ids if roles else pa.array(np.arange(count))
    index = index_of(ids, nodes.files[0]) if ids is not None and nodes.options.labels else None
    labels = labels_and_split(roles and (roles, scanned), nodes.options, index, count, 0, nodes.runner)[
        0
    ] or Labels.none(count)
    _check_labels(model, labels, np.flatnonzero(labels.known), nodes.files[0])
    classes, parts, done = ClassMap(model.classes, labels.classes), [], 0
    for _, hidden in _hidden(model, nodes):
        known = np.flatnonzero(labels.known[done : done + len(hidden)])
        truth = classes.truth(labels, done + known)
        parts.append(Outcome.of(truth, model.probabilities(hidden[known]), len(classes.names), model.decider, metric))
        done += len(hidden)
    return describe(model, Outcome.join(parts), classes, metric)


def evaluate(
    model: PathLike | Model, input: PathLike, *, metric: str | None = None, split: str | None = None, **options: Any
) -> Json:
    """Score a model on a store's split (by default its test nodes), or on every labelled row of a table."""
    loaded = load_model(model)
    trained = loaded.description["options"]
    chosen = Training.take({"metric": metric}).metric or trained["metric"]
    if not _is_store(input):
        if split is not None:
            raise InputError("--split chooses among a store's nodes. Every labelled row of a table is scored.")
        return {"metric": chosen, **_score_nodes(loaded, _new_nodes(loaded, input, options), chosen)}
    _refuse_table_options(options)
    store = FeatureStore(input)
    if trained["label_set"] in store.manifest.tables:
        store = FeatureStore(input, trained["label_set"])
    rows = store.labelled_rows(None if split == "all" else split or "test")
    _check_labels(loaded, store.labels, rows, store.root)
    report = describe(
        loaded, *store_outcome(loaded, store, rows, chosen), chosen, store.column("degree").to_numpy()[rows]
    )
    return {"metric": chosen, "setting": store.setting, "split": split or "test", **report}
