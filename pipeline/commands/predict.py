"""`predict`: a saved model on a store, a node table or an array file."""

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from ...storage.errors import InputError
from ...storage.location import Location, PathLike
from ...storage.prefetching import map_ahead
from ...storage.store import FeatureStore
from ...storage.transaction import is_store
from ..keywords import PredictOptions
from ..models.intake import ScaledChunk
from ..models.loading import load_model
from ..models.model import NO_EDGES, Model, Store
from ..models.predictions import as_table
from ..models.scoring import hidden_rows
from ..options import LABEL_OPTIONS, EdgeTable, NodeTable, TableInput, Tables, refuse_unknown
from ..results import PredictionResult
from ..runtime import machine
from ..runtime.progress import log
from ..runtime.watching import Watch
from .outputs import claimed, new_file
from .prediction_files import write_predictions

if TYPE_CHECKING:
    from ..sources.columns.new_nodes import NewNodes

Chunks = Iterator[tuple[pa.Array, np.ndarray]]
MOST_THREADS = 8  # one reader keeps no more busy, and each holds a chunk


def with_edge_table(options: Mapping[str, object]) -> Mapping[str, object]:
    """In Python, `edges` may be pairs of ids."""
    if options.get("edges") is None:
        return options
    from ..sources.columns.edge_lists import as_edge_list

    return {**options, "edges": as_edge_list(options["edges"])}


def open_nodes(model: Model, given: object, store: Store, options: Mapping[str, object]) -> "FeatureStore | NewNodes":
    table = NodeTable.take(options)
    edges = EdgeTable.take(options)
    refuse_unknown(options, NodeTable, EdgeTable)
    if isinstance(given, list) and len(given) == 1 and isinstance(given[0], str | os.PathLike):
        (given,) = given
    if isinstance(given, str | os.PathLike) and Location.of(given).is_dir() and is_store(Location.of(given)):
        for group in (table, edges):
            group.refuse(group.changed(), "to a store, which is read as it is")
        if store is not None:
            raise InputError("--store does not apply where the input is a store itself. Leave it out.")
        return FeatureStore(given)
    if not edges.edges:
        edges.refuse(edges.changed(), "without --edges")
        if store is not None:
            raise InputError(NO_EDGES)
    model.require_raw_input()
    return model.intake.new_nodes(given, table)


def with_own_labels(model: Model, store: FeatureStore) -> FeatureStore:
    """The store with the label set that the model was trained on, if it has one of that name."""
    label_set = model.description["options"]["label_set"]
    return store.view(label_set) if label_set in store.manifest.tables else store


def _watched(model: Model, nodes: "NewNodes") -> Iterator[ScaledChunk]:
    """It ends with an error if there was no row, or if a file changed meanwhile."""
    done = 0
    with Watch(nodes.files).guarding():
        for ids, x in model.intake.scaled_nodes(nodes):
            yield ids, x
            done += len(x)
    if not done:
        raise InputError(f"{nodes.name} has no rows to classify.")


def _features_alone(model: Model, nodes: "NewNodes") -> Chunks:
    """Their ids, or else their numbers, and their scaled features."""
    if "edges" in model.description:
        log.info("The nodes are scored from their features alone. --edges and --store would use their edges.")
    done = 0
    for ids, x in _watched(model, nodes):
        yield pa.array(np.arange(done, done + len(x))) if ids is None else ids, x
        done += len(x)


def _tables_from_features(
    model: Model, nodes: "NewNodes", probabilities: bool, embeddings: bool
) -> Generator[pa.Table]:
    """Each core takes whole chunks. BLAS's own threads would share only the products, and spin during the rest."""

    def answer(chunk: tuple[pa.Array, np.ndarray]) -> pa.Table:
        ids, x = chunk
        return as_table(model, ids, model.hidden([x]), probabilities, embeddings)

    with threadpool_limits(1, "blas"):
        yield from map_ahead(answer, _features_alone(model, nodes), min(machine.cores(), MOST_THREADS))


def answering(model: Model, nodes: "NewNodes", store: Store, options: Mapping[str, object]) -> tuple[Model, Chunks]:
    """The model that answers for new nodes, with their edges if those are given; and their ids and hidden layers."""
    if not EdgeTable.take(options).edges:
        return model, ((ids, model.hidden([x])) for ids, x in _features_alone(model, nodes))
    arrivals = model.arrivals(store)
    return arrivals.model, arrivals.hidden(
        _watched(model, nodes), Tables.take(options), nodes.name, nodes.notes_on_edges
    )


def _unlabelled_rows(store: FeatureStore) -> np.ndarray:
    """Where only some kinds of node have labels, such as users and not items, the rows of those kinds."""
    from ..sources.columns.kinds import stored_kinds

    known = store.labels.known
    kinds = stored_kinds(store)
    is_labelled_kind = np.isin(kinds, kinds[known]) | (not known.any())
    if left_out := np.count_nonzero(~is_labelled_kind):
        log.info(f"Left out: {left_out:,} nodes of a kind that never has a label.")
    rows = np.flatnonzero(~known & is_labelled_kind)
    if not len(rows):
        but = ", but for a kind that never has one" if left_out else ""
        raise InputError(f"Every node of {store.root} has a label{but}. Leave out --unlabelled to score them all.")
    return rows


def _of_store(model: Model, store: FeatureStore, unlabelled: bool) -> tuple[Model, Chunks]:
    rows = _unlabelled_rows(with_own_labels(model, store)) if unlabelled else store.rows()
    model = model.on_store(store, everything=unlabelled)
    return model, ((store.ids.take(chunk), hidden) for chunk, hidden in hidden_rows(model, store, rows))


def predict(
    model: PathLike | Model,
    input: TableInput | Sequence[TableInput],
    out: PathLike,
    *,
    store: Store = None,
    unlabelled: bool = False,
    probabilities: bool = False,
    embeddings: bool = False,
    overwrite: bool = False,
    **options: Unpack[PredictOptions],
) -> PredictionResult:
    """Answer for each node of a store, a node table, a data frame, a .npy or a sparse .npz, in a .parquet or .csv.

    A hybrid model also takes new nodes' `edges`, to each other and to the nodes of its `store`.
    """
    loaded = load_model(model)
    if probabilities:
        loaded.require_classes()
    NodeTable.take(options).refuse(LABEL_OPTIONS, "to predict, which reads no labels")
    given = with_edge_table(options)
    nodes = open_nodes(loaded, input, store, given)
    edges = EdgeTable.take(given).edges

    def tables_of(answerer: Model, chunks: Chunks) -> Generator[pa.Table]:
        return (as_table(answerer, ids, hidden, probabilities, embeddings) for ids, hidden in chunks)

    if isinstance(nodes, FeatureStore):
        loaded, chunks = _of_store(loaded, nodes, unlabelled)
        tables = tables_of(loaded, chunks)
    elif unlabelled:
        raise InputError("--unlabelled picks among the nodes of a store. Give a store as the input.")
    elif edges:
        loaded, chunks = answering(loaded, nodes, store, given)
        tables = tables_of(loaded, chunks)
    else:
        if nodes.tables and nodes.key is None:
            log.warning(f"{nodes.name} has no id column, so nodes are numbered from 0. --id-column names one.")
        tables = _tables_from_features(loaded, nodes, probabilities, embeddings)
    inputs = [] if isinstance(nodes, FeatureStore) else nodes.files_with(edges)
    file = new_file(out, overwrite, ".parquet", ".csv", inputs=[model, *inputs])
    with claimed(file, overwrite), closing(tables):
        rows, notes = write_predictions(file, tables)
    if not isinstance(nodes, FeatureStore):
        notes += nodes.notes()
    return {"out": str(file), "nodes": rows, **loaded.threshold_record(), "notes": notes}
