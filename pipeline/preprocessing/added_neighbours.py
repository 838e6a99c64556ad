"""The neighbour sets of a finished store: adding them, repairing them, and following labels that are replaced."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from ...storage.checksums import fingerprint
from ...storage.errors import StoreError
from ...storage.manifest import Table
from ...storage.store import FeatureStore
from ...storage.transaction import Transaction
from ..graph.edges import store_edges
from ..neighbours.names import COMPONENTS, SetNames, is_neighbour_table
from ..options import Resources
from ..runtime.progress import log
from ..runtime.resume import Ledger
from ..runtime.runner import Runner
from .added_sets import refuse_foreign_files
from .job import neighbour_dtype
from .neighbour_passes import Ground
from .neighbour_sets import Labelling, make_neighbour_sets
from .rows import RowLayout


def _names(store: FeatureStore, label_sets: Iterable[str]) -> set[str]:
    every = [SetNames.of(store.setting, name, everything) for name in label_sets for everything in (False, True)]
    return {COMPONENTS, *(names.features for names in every), *(names.labels for names in every)}


def with_neighbours(
    store: FeatureStore, ledger: Ledger, labellings: Mapping[str, Labelling], resources: Resources
) -> dict[str, Table]:
    """All the store's tables, with the neighbour sets of the features and of these labels made right."""
    tables = store.manifest.tables
    names = _names(store, labellings)
    for name in sorted(names):
        if name not in tables:
            refuse_foreign_files(store, name)
        elif not is_neighbour_table(tables[name]) and not resources.overwrite:
            raise StoreError(f"{store.root} has a different {name}. Give --overwrite to replace it.")
    x = store.feature_table("x")
    ground = Ground(
        fingerprint=store.manifest.fingerprint,
        rows=RowLayout.of_store(store),
        x=[(store.root, shard) for shard in x.shards],
        features=x.width,
        edges=store_edges(store),
        dtype=neighbour_dtype(store.manifest.config, x.is_sparse),
        gpu=resources.device == "cuda",
    )
    existing = {name: table for name, table in tables.items() if is_neighbour_table(table)}
    made = make_neighbour_sets(ground, ledger, labellings, existing)
    return {name: table for name, table in tables.items() if name not in names} | made


def _labelling(store: FeatureStore) -> Labelling:
    return Labelling(store.labels, store.split_codes, store.label_details.get("fingerprint", ""))


def _details(tables: Mapping[str, Table]) -> dict[str, object]:
    return {name: table.details for name, table in tables.items()}


def add_neighbours(transaction: Transaction, runner: Runner, resources: Resources) -> None:
    """For the store's own labels, and for every set of them from `add`."""
    store = transaction.store()
    label_sets = [name for name, table in store.manifest.tables.items() if table.kind == "labels"]
    labellings = {name: _labelling(store.view(name)) for name in label_sets}
    work = transaction.work_folder(fingerprint(store.manifest.fingerprint, COMPONENTS))
    tables = with_neighbours(store, Ledger(runner, work, store.root), labellings, resources)
    if tables == store.manifest.tables and not work.files():
        log.info(f"{store.root} has that already.")
    else:
        is_repair = _details(tables) == _details(store.manifest.tables)
        transaction.commit(replace(store.manifest, tables=tables), work, None if is_repair else "add neighbours")
