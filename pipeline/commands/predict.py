"""`predict`: a saved model on a store, a node table or an array file. It needs no graph."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pyarrow as pa

from ...storage.errors import InputError
from ...storage.location import Location, PathLike
from ...storage.store import FeatureStore
from ...storage.transaction import is_store
from ..keywords import PredictOptions
from ..models.model import Model, load_model
from ..models.scoring import hidden_rows
from ..options import LABEL_OPTIONS, NodeTable, TableInput, refuse_unknown
from ..results import PredictionResult
from ..runtime.progress import log
from ..runtime.watching import Watch
from .outputs import claimed, new_file
from .prediction_files import write_predictions

if TYPE_CHECKING:
    from ..sources.columns.new_nodes import NewNodes

Chunks = Iterator[tuple[pa.Array, np.ndarray]]


def open_nodes(model: Model, given: object, options: Mapping[str, object]) -> "FeatureStore | NewNodes":
    table = NodeTable.take(options)
    refuse_unknown(options, NodeTable)
    if isinstance(given, str | os.PathLike) and Location.of(given).is_dir() and is_store(Location.of(given)):
        table.refuse(table.changed(), "to a store, which is read as it is")
        return FeatureStore(given)
    return model.new_nodes(given, table)


def hidden_chunks(model: Model, nodes: "NewNodes") -> Chunks:
    """Ids and hidden layers. It ends with an error if there was no row, or if a file changed meanwhile."""
    done = 0
    with Watch(nodes.files).guarding():
        for ids, parts in nodes:
            start = 0
            for hidden in model.hidden_of_raw(parts, nodes.drift):
                yield ids.slice(start, len(hidden)), hidden
                start += len(hidden)
            done += len(ids)
    if not done:
        raise InputError(f"{nodes.name} has no rows to classify.")


def predict(
    model: PathLike | Model,
    input: TableInput | Sequence[TableInput],
    out: PathLike,
    *,
    probabilities: bool = False,
    embeddings: bool = False,
    overwrite: bool = False,
    **options: Unpack[PredictOptions],
) -> PredictionResult:
    """Answer for each node of a store, a node table, a data frame, a .npy or a sparse .npz, in a .parquet or .csv."""
    loaded = load_model(model)
    if probabilities:
        loaded.require_classes()
    NodeTable.take(options).refuse(LABEL_OPTIONS, "to predict, which reads no labels")
    nodes = open_nodes(loaded, input, options)
    chunks: Chunks
    if isinstance(nodes, FeatureStore):
        inputs = []
        ids = nodes.ids
        chunks = ((ids.take(rows), hidden) for rows, hidden in hidden_rows(loaded, nodes, nodes.rows()))
    else:
        inputs = nodes.files
        chunks = hidden_chunks(loaded, nodes)
        if nodes.tables and nodes.key is None:
            log.warning(f"{nodes.name} has no id column, so nodes are numbered from 0. --id-column names one.")
    file = new_file(out, overwrite, ".parquet", ".csv", inputs=[model, *inputs])
    with claimed(file, overwrite):
        tables = (loaded.table(ids, hidden, probabilities, embeddings) for ids, hidden in chunks)
        rows, notes = write_predictions(file, tables)
    if not isinstance(nodes, FeatureStore):
        notes += nodes.drift.report(nodes.name)
    return {"out": str(file), "nodes": rows, **loaded.threshold_record(), "notes": notes}
