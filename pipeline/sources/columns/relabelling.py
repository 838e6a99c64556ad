"""New labels or a new split for the nodes of a finished store."""

import numpy as np

from ....storage.errors import InputError
from ....storage.labels import Labels
from ....storage.manifest import Json
from ....storage.records import SplitRule
from ....storage.store import FeatureStore
from ...nodes.ids import IdIndex
from ...nodes.splits import complete, rule_for
from ...options import Relabelling
from ...runtime.runner import Runner
from ..tables.opening import open_tables
from ..tables.table import fold
from .roles import Joined, join_labels, read_labels, read_split


def _refuse_leak(store: FeatureStore, joined: Joined, options: Relabelling) -> None:
    features = {fold(column) for block in store.manifest.transforms for column in block["columns"]}
    named = [] if joined.roles.tables[0].positional else joined.roles.labels
    for column in named:
        if fold(column) in features - set(map(fold, options.keep)):
            raise InputError(
                f"{column} is a feature of {store.root}, so as labels it would be a leak. "
                f"Preprocess again with --label-column {column}, or give --keep {column} if the two only share a name."
            )


def _joined_labels(store: FeatureStore, options: Relabelling, index: IdIndex, runner: Runner) -> Joined:
    tables = open_tables(options.labels, "labels", options, runner, [options.label_column])
    joined = join_labels(tables, options, store.label_details["columns"].get("id_column"), index, runner)
    if joined.roles.key is None:
        raise InputError(f"{tables[0]} has no ids, and a store's rows are shuffled. Add a column of the nodes' ids.")
    _refuse_leak(store, joined, options)
    return joined


def relabel(store: FeatureStore, options: Relabelling, runner: Runner) -> tuple[Labels, np.ndarray, Json, SplitRule]:
    """Labels and split codes in store order. New labels with no split of their own get a generated one."""
    options.refuse(["positions", "by_position"], "to a store, whose rows are shuffled")
    if not (options.labels or options.split_files or options.seed is not None or options.labels_per_class):
        raise InputError("Give --labels, --split-files, --seed or --labels-per-class.")
    if not options.labels:
        options.refuse(["task", "label_column", "label_separator", "missing_label"], "without --labels")
    seed = 0 if options.seed is None else options.seed
    index = IdIndex(store.ids)
    joined = [_joined_labels(store, options, index, runner)] if options.labels else []
    new = read_labels(joined[0], options, len(store)) if joined else None
    labels = store.labels if new is None else new
    split, cuts = read_split(joined, options, labels.known, index, seed, runner)
    keeps_split = new is None and split is None and options.seed is None
    if keeps_split:
        split = store.split_codes
    rule = rule_for(split, seed, options.labels_per_class, cuts)
    if keeps_split:
        rule["by"] = "store"
    details = store.label_details if new is None else {"classes": new.classes, "metric": None, "columns": {}}
    split = complete(store.ids, labels, split, seed, options.labels_per_class, is_derived=cuts is not None)
    return labels, split, dict(details), rule
