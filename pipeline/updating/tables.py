"""Reading a change, or a whole export, from the user's tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ...storage.errors import InputError
from ...storage.labels import NO_SPLIT, Labels
from ...storage.store import FeatureStore
from ..nodes.ids import IdIndex
from ..nodes.transforms import Block, Transforms
from ..options import Updating
from ..runtime.progress import log
from ..runtime.runner import Runner
from ..sources import arrays
from ..sources.classes import question_classes
from ..sources.columns.features import open_matrix
from ..sources.columns.graph import find_key, refuse_totals
from ..sources.columns.ids import check_positional, index_of_files, join, side_key
from ..sources.columns.labels import LabelReader, named_labels
from ..sources.columns.roles import Joined, Roles, join_labels
from ..sources.columns.splits import named_split, ordering_values, split_from_files, stated_split
from ..sources.tables.opening import open_tables
from ..sources.tables.scanning import Scanned, scan
from ..sources.tables.table import Table, rows_by_table, sections_of
from . import edges
from .change import Change
from .flags import reading_of
from .given_features import GivenPart, matrix_parts, table_parts
from .labels import has_kind, overlaid, taken
from .nodes import NOWHERE, MergedIndex, merge_nodes
from .opening import named_key, removed_rows, tables_with_rows
from .splits import Hints, rule_of


def _sections(tables: Sequence[Table], scanned: Scanned, positions: np.ndarray) -> dict[Table, np.ndarray]:
    """Those with any rows, and their nodes."""
    nodes = np.split(positions, np.cumsum(scanned.rows)[:-1])
    return {section: own for section, own in zip(sections_of(tables, scanned.rows), nodes) if len(own)}


def _rows_with(joined: Joined, column: str) -> np.ndarray:
    """The rows of the files that have this column. In the others it is not empty, but not given."""
    rows = rows_by_table(joined.roles.tables, joined.scanned.rows)
    return np.repeat([table.find(column) is not None for table in rows], [sum(counts) for counts in rows.values()])


@dataclass(frozen=True)
class TableReader:
    """`names_split` says that the options of this run, and not the store's, name a split."""

    store: FeatureStore
    options: Updating
    is_whole: bool
    names_split: bool
    runner: Runner

    @property
    def blocks(self) -> list[Block]:
        return Transforms.from_json(self.store.manifest.transforms).blocks

    def _open(self, given: Sequence[object], role: str) -> list[Table]:
        columns = [column for block in self.blocks for column in block.columns] if role != "labels" else []
        wanted = [self.options.label_column, *columns]
        opening = open_tables if self.is_whole else tables_with_rows
        return opening(given, role, self.options, self.runner, wanted) if given else []

    def _options_for(self, tables: Sequence[Table]) -> Updating:
        """The store's name for the labels applies only where a table has it."""
        saved = self.store.label_details["columns"].get("label_column")
        options = replace(self.options, label_column=self.options.label_column or saved)
        if any(named_labels(table, options) for table in tables):
            return options
        is_asked = options.label_column != saved and not (self.options.labels and tables[0].holds_features)
        return options if is_asked else replace(options, label_column=None)

    def _key(self, tables: Sequence[Table], others: Sequence[Table]) -> str | None:
        first = tables[0]
        if not self.is_whole and not first.positional and not named_key(first, self.options):
            first.need(["id", "node_id"], "A change names its nodes by id. Name that column with --id-column.")
        if self.options.id_column and not first.find(self.options.id_column, *self.options.id_column.split(",")):
            return find_key(first, others, replace(self.options, id_column=None))
        return find_key(first, others, self.options)

    def _nodes(self, tables: Sequence[Table], label_tables: Sequence[Table]) -> tuple[pa.Array, Joined]:
        is_unused = reading_of(self.store).get("has_unused_labels") or (self.is_whole and bool(label_tables))
        roles = Roles.find(tables, self._options_for(tables), self._key(tables, label_tables[:1]), not is_unused)
        scanned = roles.scan(self.runner)
        count = sum(scanned.rows)
        ids = pa.array(np.arange(count)) if scanned.ids is None else scanned.ids
        index_of_files(ids, rows_by_table(tables, scanned.rows))
        return ids, Joined(roles, scanned, np.arange(count, dtype=np.int32))

    def _join_labels(self, tables: Sequence[Table], key: str | None, index: MergedIndex) -> Joined:
        options = self._options_for(tables)
        joined = join_labels(tables, options, key, index, self.runner)
        if joined.roles.key is None and not self.is_whole:
            raise InputError(
                f"{tables[0]} has no ids, and a store's rows are shuffled. Add a column of the nodes' ids."
            )
        return joined

    def _with_labels(self, labels: Labels, joined: Joined) -> Labels:
        columns = joined.roles.labels
        reader = LabelReader(joined.scanned.chunk, columns, self.options, labels if has_kind(labels) else None)
        rows = np.flatnonzero(_rows_with(joined, columns[0]))
        merged = overlaid(labels, joined.positions[rows], reader.read().take(rows), joined.scanned.name)
        if labels.classes and len(merged.classes) > len(labels.classes) and not reader.is_kept:
            question_classes([*map(str, merged.classes)], int(merged.known.sum()), reader.place, reader.column)
        return merged

    def _labels(self, joined: Sequence[Joined], index: MergedIndex) -> Labels:
        store = self.store
        labels = taken(store.labels, np.full(len(index), NOWHERE) if self.is_whole else index.old_rows)
        having = [one for one in joined if one.roles.labels]
        if self.is_whole and not having and store.labels.known.any():
            raise InputError(f"{joined[0].scanned.name} has no labels, and {store.root} has. Give --labels FILE.")
        for one in having:
            labels = self._with_labels(labels, one)
        return labels

    def _hints(self, joined: Sequence[Joined], index: MergedIndex) -> Hints:
        options = self.options
        rule = rule_of(self.store)
        hints = replace(Hints.none(len(index)), is_own_split=self.names_split)
        if options.split_files:
            return replace(hints, stated=split_from_files(options, index, self.runner))
        named = named_split(options)
        having = [one for one in joined if one.roles.split and (not named or one.scanned.chunk.table.find(named))]
        if self.names_split and not having:
            raise InputError(f"Neither the nodes nor the labels have the column {named}.")
        if not (options.split_by_time or options.split_by_group):
            for one in having:
                stated = stated_split(one.scanned.chunk, one.roles.split)
                hints.stated[one.positions[stated != NO_SPLIT]] = stated[stated != NO_SPLIT]
            return hints
        for one in reversed(having):  # the nodes' own come first, as in `preprocess`
            rows = _rows_with(one, one.roles.split[0])
            values = ordering_values(one.scanned.chunk, one.roles.split[0], options, rule["seed"])
            hints.values[one.positions[rows]] = values[rows]
        return hints

    def _mark_timeless(self, nodes: Joined, labels: Labels, hints: Hints) -> None:
        if rule_of(self.store).get("has_gaps") and self.options.split_by_time:
            lacking = nodes.positions[~_rows_with(nodes, self.options.split_by_time)]
            hints.values[lacking[~labels.known[lacking]]] = -np.inf

    def _groups(self) -> list[range]:
        """The blocks that the nodes' tables give, and after them those that --features does."""
        blocks = self.blocks
        if not self.options.features:
            return [range(len(blocks))]
        near = sum(not (block.own_file or block.kind == "matrix") for block in blocks)
        if near == len(blocks):
            raise InputError(f"{self.store.root} has all its features from the nodes' table. Leave --features out.")
        return [range(near), range(near, len(blocks))]

    def _own_file(self, places: range, nodes: Joined | None, index: MergedIndex) -> list[GivenPart]:
        """By position, --features has a row for each row of --nodes."""
        options = self.options
        given = np.empty(0, np.int32) if nodes is None else nodes.positions
        if array := open_matrix(options.features, "features"):
            parts = arrays.matrix_parts(*array)
            _check_row_count(array.file, array.matrix.shape[0], len(given))
            log.warning(f"{array.file} is joined to the nodes by position.")
            return matrix_parts(parts, self.blocks, places, given) if parts else []
        tables = self._open(options.features, "features")
        if not tables:
            return []
        nodes_key = nodes.roles.key if nodes else None
        key = None if options.by_position else side_key(tables, options, nodes_key, index, (), self.runner)
        if key is None:
            check_positional(tables[0], options, is_bare=True)
        scanned = scan(tables, key, [], self.runner)
        if key is None:
            _check_row_count(scanned.name, sum(scanned.rows), len(given))
        sections = _sections(tables, scanned, given if key is None else join(scanned, index))
        roles = Roles.find(tables, options, key, has_labels=False)
        return table_parts(sections, self.blocks, places, roles.taken, options, is_own_file=True)

    def _features(self, joined: Sequence[Joined], nodes: Joined | None, index: MergedIndex) -> list[GivenPart]:
        near, *apart = self._groups()
        parts = []
        if nodes:
            reading = reading_of(self.store)["flags"]
            others = [reading.get(name) for name in ("split_column", "split_by_time", "split_by_group", "label_column")]
            labels = [column for one in joined if not one.roles.tables[0].positional for column in one.roles.labels]
            sections = _sections(nodes.roles.tables, nodes.scanned, nodes.positions)
            taken_columns = [*nodes.roles.taken, *labels, *filter(None, others)]
            parts += table_parts(sections, self.blocks, near, taken_columns, self.options)
        for places in apart:
            parts += self._own_file(places, nodes, index)
        return parts

    def read(self) -> Change:
        store, options = self.store, self.options
        if open_matrix(options.nodes, "nodes"):
            raise InputError("--nodes takes a table with the nodes' ids. Give the array as --features, in their order.")
        stored = IdIndex(store.ids)
        node_tables = self._open(options.nodes, "nodes")
        label_tables = self._open(options.labels, "labels")
        given, nodes = self._nodes(node_tables, label_tables) if node_tables else (store.ids[:0], None)
        name = nodes.scanned.name if nodes else str(store.root)
        removed = None if self.is_whole else removed_rows(options, stored, self.runner)
        ids, index = merge_nodes(store, stored, given, name, removed)

        joined = [nodes] if nodes else []
        if label_tables:
            key = nodes.roles.key if nodes else store.label_details["columns"].get("id_column")
            joined.append(self._join_labels(label_tables, key, index))
        labels = self._labels(joined, index)
        hints = self._hints(joined, index)
        if nodes:
            self._mark_timeless(nodes, labels, hints)
            if index.is_new[len(given) - 1]:
                refuse_totals(nodes, labels.take(nodes.positions), options)

        edge_parts = edges.listed_parts(store, options, index, self.runner)
        if not self.is_whole:
            edges.check_named_by_id(store, options, stored)
            edge_parts += edges.removed_parts(store, options, index, self.runner) + edges.stored_parts(store)
        return Change(
            name=name,
            is_whole=self.is_whole,
            ids=ids,
            index=index,
            labels=labels,
            hints=hints,
            groups=[group for group in self._groups() if group],
            features=self._features(joined, nodes, index),
            edges=edge_parts,
        )


def _check_row_count(origin: object, rows: int, nodes: int) -> None:
    if rows != nodes:
        raise InputError(
            f"{origin} has {rows:,} rows and no ids, so it needs one for each of the {nodes:,} of --nodes."
        )
