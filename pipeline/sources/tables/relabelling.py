"""New labels or a new split for the nodes of a finished store."""

import numpy as np

from ....storage.errors import InputError
from ....storage.labels import Labels
from ....storage.location import Location
from ....storage.manifest import Json
from ....storage.store import FeatureStore
from ...hashing import IdIndex
from ...options import Relabelling
from ...runner import Runner
from ...splits import complete
from .roles import labels_and_split
from .split_columns import split_files
from .table import expand


def label_files(options: Relabelling) -> list[Location]:
    return [file for path in (options.labels, *split_files(options).values()) if path for file in expand(path)]


def relabel(store: FeatureStore, options: Relabelling, runner: Runner) -> tuple[Labels, np.ndarray, Json]:
    """Labels and split codes in store order. New labels with no split of their own get a generated one."""
    if options.positions:
        raise InputError("A store's rows are shuffled, so name its nodes by id. Leave --positions out.")
    if not (label_files(options) or options.seed is not None or options.labels_per_class):
        raise InputError("Give --labels, --split-files, --seed or --labels-per-class.")
    seed = options.seed or 0
    labels, split = labels_and_split(None, options, IdIndex(store.ids), len(store), seed, runner)
    if labels is None and split is None and options.seed is None:
        split = store.split_codes
    details = store.label_details if labels is None else {"classes": labels.classes, "metric": None, "columns": {}}
    labels = labels or store.labels
    return labels, complete(store.ids, labels, split, seed, options.labels_per_class), dict(details)
