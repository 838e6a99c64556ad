"""`add`: one more feature set, or new labels, for a finished store. What is there is not rewritten."""

from dataclasses import replace
from typing import Unpack

from ...storage.checksums import file_checksum, fingerprint
from ...storage.errors import InputError
from ...storage.location import PathLike
from ...storage.manifest import Table
from ...storage.records import StoreSummary
from ...storage.store import FeatureStore
from ...storage.transaction import Transaction, writing
from ..keywords import AddOptions
from ..neighbours.names import has_neighbours
from ..options import Adding, Relabelling, Resources, refuse_unknown
from ..preprocessing.added_neighbours import add_neighbours, with_neighbours
from ..preprocessing.added_sets import add_sets, is_due, write_added_labels
from ..preprocessing.inputs import pinned_tables
from ..preprocessing.label_tables import label_details
from ..preprocessing.neighbour_sets import Labelling
from ..preprocessing.recipes import asked_recipes
from ..runtime.placement import open_runner
from ..runtime.resume import Ledger
from ..runtime.runner import Runner
from ..runtime.watching import Watch

# Each kind, and the options of `Adding` that apply to it.
KINDS = {
    "hops": ("k", "dtype"),
    "aug": ("name", "k", "dtype", "hop_weights", "pagerank"),
    "ppr": ("name", "k", "dtype", "pagerank"),
    "gpca": ("name", "k", "dtype", "alpha", "beta", "components"),
    "neighbours": (),
    "labels": ("name",),
}


def _add_labels(
    transaction: Transaction, runner: Runner, name: str, options: Relabelling, resources: Resources
) -> None:
    from ..sources.columns.relabelling import relabel

    store = transaction.store()
    if store.setting != "transductive":
        raise InputError(f"{store.root} is {store.setting}: its split decided what was diffused. Preprocess again.")
    pinned = pinned_tables(options)
    watch = Watch(pinned.files)
    checksums = [file_checksum(file) for file in pinned.files]
    stamp = fingerprint(store.manifest.fingerprint, name, pinned.identity, checksums)
    work = transaction.work_folder(stamp)
    existing = store.manifest.tables.get(name)
    is_same = existing is not None and existing.details.get("fingerprint") == stamp
    if not is_due(store, name, is_same, resources.overwrite):
        return
    with watch.guarding():
        labels, split, found, rule = relabel(store, pinned.options, runner)
    details = label_details(labels, found["metric"], found["columns"])
    details["fingerprint"] = stamp
    details["split_rule"] = rule
    details["note"] = "The scaler and K were fitted with the store's own split."
    ledger = Ledger(runner, work, store.root)
    shards = write_added_labels(store, ledger, name, stamp, labels, split)
    tables = dict(store.manifest.tables)
    if has_neighbours(store.manifest):  # in the same commit, so that they never hold other labels
        tables = with_neighbours(store, ledger, {name: Labelling(labels, split, stamp)}, resources)
    tables[name] = Table(kind="labels", shards=shards, details=details)
    transaction.commit(replace(store.manifest, tables=tables), work, None if is_same else f"add labels {name}")


def add(store: PathLike, kind: str, **options: Unpack[AddOptions]) -> StoreSummary:
    """Add hops, aug, ppr, gpca, neighbours or labels to a store, from its own graph. Returns its summary."""
    if kind not in KINDS:
        raise InputError(f"Add one of {', '.join(KINDS)}, not {kind!r}.")
    settings = Adding.take(options)
    relabelling = Relabelling.take(options)
    resources = Resources.take(options)
    refuse_unknown(options, Adding, Relabelling, Resources)
    settings.refuse(settings.changed().keys() - KINDS[kind], f"to {kind}")
    if kind != "labels":
        relabelling.refuse(relabelling.changed(), f"to {kind}")
    root = FeatureStore(store, hold=False).root
    label_set = (settings.name or "labels") if kind == "labels" else None
    with open_runner(resources) as runner, writing(root) as transaction:
        runner.check_visible([], transaction.scratch)
        if label_set:
            _add_labels(transaction, runner, label_set, relabelling, resources)
        elif kind == "neighbours":
            add_neighbours(transaction, runner, resources)
        else:
            add_sets(transaction, runner, resources, asked_recipes(transaction.store().manifest, kind, settings))
        transaction.tidy()
        return transaction.store().view(label_set).summary()
