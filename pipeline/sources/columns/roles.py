"""The columns that are no features: ids, labels and splits. They are small, so the driver holds them whole."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ....storage.errors import InputError
from ....storage.labels import Labels
from ...nodes.ids import IdIndex
from ...nodes.splits import Cuts
from ...options import SplitTable, TableFormat
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..tables.scanning import Scanned, scan
from ..tables.table import Table
from .ids import check_positional, join, side_key
from .labels import LabelReader, named_labels, scatter
from .looks import is_one_word
from .splits import named_split, parse_split, split_columns, split_from_files


def _first_found(of_each_table: Iterable[list[str]]) -> list[str]:
    return next((columns for columns in of_each_table if columns), [])


def _span(columns: Sequence[str]) -> str:
    return columns[0] if len(columns) == 1 else f"{columns[0]}..{columns[-1]}"


@dataclass(frozen=True)
class Roles:
    """Which columns of one set of files hold ids, labels and splits."""

    tables: Sequence[Table]
    key: str | None
    labels: list[str]
    split: list[str]

    @classmethod
    def find(cls, tables: Sequence[Table], options: TableFormat, key: str | None, has_labels: bool) -> "Roles":
        """Labels and splits may be in only some of the files."""
        labels = []
        if has_labels:
            labels = _first_found(named_labels(table, options) for table in tables)
            if options.label_column and not labels:
                tables[0].need([options.label_column], "Check --label-column.")
        split = []
        if isinstance(options, SplitTable):
            split = _first_found(split_columns(table, options) for table in tables)
        return cls(tables, key, labels, split)

    @property
    def _keys(self) -> list[str]:
        return [self.key] if self.key else []

    @property
    def taken(self) -> list[str]:
        """The columns that are no features."""
        return [*self._keys, *self.labels, *self.split]

    def scan(self, runner: Runner) -> Scanned:
        """Say which columns these are, and read them."""
        roles = {"id": self._keys, "label": self.labels, "split": self.split}
        said = [f"{role} = {_span(columns)}" for role, columns in roles.items() if columns]
        if said:
            log.info(f"{self.tables[0]}: {'; '.join(said)}.")
        return scan(self.tables, self.key, [*self.labels, *self.split], runner)


@dataclass(frozen=True)
class Joined:
    """A table's ids, labels and splits, and the node of each of its rows."""

    roles: Roles
    scanned: Scanned
    positions: np.ndarray


def _only_varied_column(table: Table, columns: Sequence[str]) -> str:
    """The labels, where no column is named as them. A remark that every row repeats is passed over."""
    if len(columns) == 1:
        return columns[0]
    head = table.head(columns)
    varied = [column for column in columns if head and not is_one_word(head[column])]
    if len(varied) == 1:
        return varied[0]
    return table.need(["label"], "Name the labels with --label-column.")


def join_labels(
    tables: Sequence[Table], options: TableFormat, nodes_key: str | None, index: IdIndex, runner: Runner
) -> Joined:
    """Labels in a table of their own. With no name given, they are its one column that has no other part."""
    first = tables[0]
    roles = Roles.find(tables, options, None, has_labels=True)
    key = None if options.by_position else side_key(tables, options, nodes_key, index, roles.taken, runner)
    unused = [column for column in first.columns if column not in (key, *roles.taken)]
    labels = roles.labels
    if key is None:
        if not any(table.head(table.columns[:1]) for table in tables):
            raise InputError(f"{first} has no rows below its header.")
        has_only_labels = not unused if labels else len(unused) == 1
        check_positional(first, options, is_bare=has_only_labels)
    if not labels:
        labels = [_only_varied_column(first, unused)]
        unused.remove(labels[0])
    if unused:
        log.info(f"{first}: not used: {', '.join(unused)[:200]}.")
    roles = Roles(tables, key, labels, roles.split)
    scanned = roles.scan(runner)
    return Joined(roles, scanned, join(scanned, index))


def read_labels(joined: Joined, options: TableFormat, nodes: int, known: Labels | None = None) -> Labels | None:
    if not joined.roles.labels:
        return None
    labels = LabelReader(joined.scanned.chunk, joined.roles.labels, options, known).read()
    return scatter(labels, joined.positions, nodes)


def read_split(
    tables: Sequence[Joined],
    options: SplitTable,
    labelled: np.ndarray,
    index: IdIndex,
    seed: int,
    runner: Runner,
    timeless: np.ndarray | None = None,
) -> tuple[np.ndarray | None, Cuts | None]:
    """Any split that the files give, and any cuts that made it. The last table that has it decides."""
    named = named_split(options)
    if options.split_files:
        return split_from_files(options, index, runner), None
    having = [joined for joined in tables if joined.roles.split]
    if named:
        having = [joined for joined in having if joined.scanned.chunk.table.find(named)]
        if not having:
            raise InputError(f"Neither the nodes nor the labels have the column {named}.")
    if not having:
        return None, None
    # The nodes' own times and groups cover the unlabelled nodes too.
    chosen = having[0] if options.split_by_time or options.split_by_group else having[-1]
    return parse_split(chosen.scanned.chunk, chosen.roles.split, options, chosen.positions, labelled, seed, timeless)
