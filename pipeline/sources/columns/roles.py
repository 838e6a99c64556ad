"""The columns that are no features: ids, labels and splits. They are small, so the driver holds them whole."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....storage.errors import InputError
from ....storage.labels import Labels
from ...nodes.ids import IdIndex
from ...options import SplitTable, TableFormat
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..tables.scanning import Scanned, scan
from ..tables.table import Table
from .blocks import is_one_word
from .ids import check_positional, join, side_key
from .labels import LabelReader, named_labels, scatter
from .splits import named_split, parse_split, split_columns, split_from_files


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
        labels = next(filter(None, (named_labels(table, options) for table in tables)), []) if has_labels else []
        if has_labels and options.label_column and not labels:
            tables[0].need([options.label_column], "Check --label-column.")
        splits = (split_columns(table, options) for table in tables) if isinstance(options, SplitTable) else ()
        return cls(tables, key, labels, next(filter(None, splits), []))

    @property
    def taken(self) -> list[str]:
        return [*filter(None, [self.key]), *self.labels, *self.split]

    def scan(self, runner: Runner) -> Scanned:
        parts = {"id": [self.key] if self.key else [], "label": self.labels, "split": self.split}
        said = [f"{role} = {c[0] if len(c) == 1 else f'{c[0]}..{c[-1]}'}" for role, c in parts.items() if c]
        if said:
            log.info(f"{self.tables[0]}: {'; '.join(said)}.")
        return scan(self.tables, self.key, [*self.labels, *self.split], runner)


@dataclass(frozen=True)
class Joined:
    """A table's ids, labels and splits, and the node of each of its rows."""

    roles: Roles
    scanned: Scanned
    positions: np.ndarray


def join_labels(
    tables: Sequence[Table], options: TableFormat, nodes_key: str | None, index: IdIndex, runner: Runner
) -> Joined:
    """Labels in a table of their own. With no name given, they are its one column that has no other part."""
    first, roles = tables[0], Roles.find(tables, options, None, has_labels=True)
    key = None if options.by_position else side_key(tables, options, nodes_key, index, roles.taken, runner)
    unused = [column for column in first.columns if column not in (key, *roles.taken)]
    labels = roles.labels
    if key is None:
        if not any(table.head(table.columns[:1]) for table in tables):
            raise InputError(f"{first} has no rows below its header.")
        check_positional(first, options, is_bare=len(unused) == (0 if labels else 1))
    if not labels:
        head = first.head(unused)
        varied = [column for column in unused if len(unused) == 1 or (head and not is_one_word(head[column]))]
        labels = varied if len(varied) == 1 else [first.need(["label"], "Name the labels with --label-column.")]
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
    tables: Sequence[Joined], options: SplitTable, labelled: np.ndarray, index: IdIndex, seed: int, runner: Runner
) -> np.ndarray | None:
    """The split that the files give, if they give one. The last table that has it decides."""
    named = named_split(options)
    if options.split_files:
        return split_from_files(options, index, runner)
    having = [one for one in tables if one.roles.split and (not named or one.scanned.chunk.table.find(named))]
    if named and not having:
        raise InputError(f"Neither the nodes nor the labels have the column {named}.")
    if not having:
        return None
    # The nodes' own times and groups cover the unlabelled nodes too.
    chosen = having[0] if options.split_by_time or options.split_by_group else having[-1]
    return parse_split(chosen.scanned.chunk, chosen.roles.split, options, chosen.positions, labelled, seed)
