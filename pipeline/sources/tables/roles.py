"""The columns that are no features: ids, labels and splits. They are small, so the driver holds them whole."""

from collections.abc import Sequence

import numpy as np

from ....storage.errors import InputError
from ....storage.labels import NO_SPLIT, Labels
from ...hashing import IdIndex
from ...options import SplitTable, TableFormat
from ...progress import log
from ...runner import Runner
from .label_columns import label_columns, parse_labels, scatter
from .opening import id_column, open_tables
from .scanning import Scanned, join, scan
from .split_columns import parse_split, split_columns, split_from_files
from .table import Table, expand


class Roles:
    """Which columns of one set of files hold ids, labels and splits."""

    def __init__(self, tables: Sequence[Table], options: TableFormat, role: str) -> None:
        first = tables[0]
        self.tables, self.options, self.key = tables, options, id_column(first, options, role)
        has_labels = role == "labels" or not options.labels
        self.labels = (
            label_columns(first, options, self.key, role == "labels") if has_labels and role != "features" else []
        )
        self.split = split_columns(first, options) if isinstance(options, SplitTable) else []

    @property
    def taken(self) -> list[str]:
        """The columns that never become features. A column named label is one, even when labels come from elsewhere."""
        first = self.tables[0]
        named = [] if first.positional else [first.find(name) for name in ("label", self.options.label_column) if name]
        return [column for column in (self.key, *self.labels, *self.split, *named) if column]

    def scan(self, runner: Runner) -> Scanned:
        parts = {"id": [self.key] if self.key else [], "label": self.labels, "split": self.split}
        said = [f"{role} = {c[0] if len(c) == 1 else f'{c[0]}..{c[-1]}'}" for role, c in parts.items() if c]
        if said:
            log.info(f"{self.tables[0]}: {'; '.join(said)}.")
        return scan(self.tables, self.key, [*self.labels, *self.split], runner)


def labels_and_split(
    nodes: tuple[Roles, Scanned] | None,
    options: TableFormat,
    index: IdIndex | None,
    count: int,
    seed: int,
    runner: Runner,
) -> tuple[Labels | None, np.ndarray | None]:
    """From the node table and the file of labels, each None if neither has any."""
    places = [(*nodes, np.arange(count))] if nodes else []
    if options.labels:
        roles = Roles(open_tables(expand(options.labels), "labels", options, [options.label_column]), options, "labels")
        scanned = roles.scan(runner)
        places.append((roles, scanned, join(scanned, index, count)))
    labels = split = None
    for roles, scanned, positions in places:
        if roles.labels:
            labels = scatter(parse_labels(scanned.chunk, roles.labels, options), positions, count)
    if not isinstance(options, SplitTable):
        return labels, None
    if options.split_files and index is not None:
        return labels, split_from_files(options, index, runner)
    named = options.split_column or options.split_by_time or options.split_by_group
    labelled = np.zeros(count, bool) if labels is None else labels.known
    for roles, scanned, positions in places:
        if roles.split and (not named or roles.tables[0].find(named)):
            split = np.full(count, NO_SPLIT, np.int8)
            split[positions] = parse_split(scanned.chunk, roles.split, options, labelled[positions], seed)
    if named and split is None:
        raise InputError(f"Neither the nodes nor the labels have the column {named}.")
    return labels, split
