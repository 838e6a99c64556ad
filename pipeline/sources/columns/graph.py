"""A graph from a table of nodes and a table of edges, with features and labels there or in tables of their own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ....storage.errors import InputError
from ....storage.labels import Labels
from ....storage.manifest import Json
from ....storage.records import Reading
from ...nodes.ids import IdIndex
from ...nodes.splits import complete, rule_for
from ...options import Preprocessing, Tables
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..classes import loosely
from ..source import Source
from ..tables.opening import open_tables
from ..tables.table import Table, fold, rows_by_table
from .blocks import check_named
from .edges import edge_columns, edge_parts
from .feature_tables import FeatureTables
from .features import Features, open_matrix
from .ids import check_positional, could_be_ids, index_of_files, join, node_key, side_key
from .kinds import question_several
from .labels import named_labels
from .roles import Joined, Roles, join_labels, read_labels, read_split

TOTALS = {"total", "totals", "sum", "grand total"}  # what a spreadsheet calls its last row
SAVED_OPTIONS = ("label_column", "label_separator", "missing_label", "date_format")  # new nodes are read with them too
EDGE_OPTIONS = ("source_column", "target_column", "weight_column", "type_column")


def find_key(nodes: Table, others: Sequence[Table], options: Tables) -> str | None:
    """None where edges name positions and the nodes have no ids."""
    if nodes.find("_start") and nodes.find("_end") and nodes.find("_id"):
        raise InputError(
            f"{nodes} holds both nodes and relationships, as APOC's export.csv.all writes them. "
            "Save the rows that have an _id as the nodes, and those that have a _start as the edges."
        )
    key = node_key(nodes, options, named_elsewhere=any(table.find(options.id_column) for table in others))
    if options.positions and key == "0" and not options.id_column:
        head = nodes.head([key])
        return key if head and could_be_ids(head[key]) else None
    if key is None and not options.positions:
        remedy = "Name the ids with --id-column. If they are a pandas index, give it a name or call reset_index."
        if nodes.is_text:
            remedy = "Name the ids with --id-column, or give --no-header nodes."
        nodes.need(["id", "node_id"], remedy)
    return key


def refuse_totals(nodes: Joined, labels: Labels, options: Tables) -> None:
    ids = nodes.scanned.ids
    is_kept = fold(nodes.roles.key or "") in map(fold, options.keep)
    if ids is not None and loosely(str(ids[-1])) in TOTALS and not (is_kept or labels.known[-1]):
        raise InputError(
            f"{nodes.scanned.name}: the last row, {ids[-1]}, looks like a row of totals. "
            f"Remove it, or give --keep {nodes.roles.key} if it is a node."
        )


def _add_own_tables(features: Features, tables: list[Table], key: str | None, ids: pa.Array, index: IdIndex) -> None:
    """Add the features that have tables of their own, which need a row for every node."""
    options = features.options
    runner = features.runner
    own_key = None if options.by_position else side_key(tables, options, key, index, (), runner)
    if own_key is None:
        check_positional(tables[0], options, is_bare=True)
    roles = Roles.find(tables, options, own_key, has_labels=False)
    scanned = replace(roles, split=[]).scan(runner)
    positions = join(scanned, index)
    if len(positions) < len(ids):
        lacking = ids[int(np.argmin(np.bincount(positions, minlength=len(ids))))].as_py()
        raise InputError(
            f"{scanned.name} lacks {len(ids) - len(positions):,} of the nodes, such as {lacking!r}. Add their rows."
        )
    if roles.split:
        log.info(f"{tables[0]}: not used: {', '.join(roles.split)}. A split is read from the nodes or the labels.")
    given = FeatureTables.of(rows_by_table(tables, scanned.rows), positions, roles.taken, features.label_names, options)
    features.add_tables(given, own_file=True)


def _saved_columns(options: Tables, key: str | None, label_names: Sequence[str]) -> Json:
    """How this table named its ids and labels, where that is not the usual way."""
    saved = {name: value for name, value in options.changed().items() if name in SAVED_OPTIONS}
    if options.id_column and key:
        saved["id_column"] = key
    if len(label_names) == 1 and fold(label_names[0]) != "label":
        saved["label_column"] = label_names[0]
    return saved


def read(options: Tables, settings: Preprocessing, runner: Runner) -> Source:
    """Read the ids, labels and split, and fit the features' vocabularies. Tasks stream the rest later."""
    node_tables = open_tables(options.nodes, "nodes", options, runner, [options.label_column])
    edge_tables = open_tables(options.edges, "edges", options, runner, [options.source_column, options.target_column])
    label_tables = open_tables(options.labels, "labels", options, runner, [options.label_column])
    matrix = open_matrix(options.features, "features")
    own_tables = [] if matrix else open_tables(options.features, "features", options, runner)
    edge_columns(edge_tables[0], options)  # fail on a wrong name before the long reading
    check_named(options, [*node_tables, *own_tables, *label_tables])

    key = find_key(node_tables[0], [*label_tables[:1], *own_tables[:1]], options)
    roles = Roles.find(node_tables, options, key, has_labels=not label_tables)
    scanned = roles.scan(runner)
    count = sum(scanned.rows)
    ids = pa.array(np.arange(count)) if scanned.ids is None else scanned.ids
    rows = rows_by_table(node_tables, scanned.rows)
    index = index_of_files(ids, rows)
    joined = [Joined(roles, scanned, np.arange(count, dtype=np.int32))]
    if label_tables:
        joined.append(join_labels(label_tables, options, key, index, runner))

    labels = read_labels(joined[-1], options, count)
    if labels is None:
        options.refuse(["task", "label_separator", "missing_label"], "where there are no labels")
        log.warning(f"{scanned.name} has no column named label, so the store has no labels. --label-column names one.")
        labels = Labels.none(count)
    refuse_totals(joined[0], labels, options)
    label_names = [] if joined[-1].roles.tables[0].positional else joined[-1].roles.labels
    of_nodes = FeatureTables.of(rows, joined[0].positions, roles.taken, label_names, options)
    question_several(of_nodes.kinds, options)

    timeless = None
    if options.split_by_time and any(table.find(options.split_by_time) for table in node_tables):
        timeless = of_nodes.of_kinds_without(options.split_by_time)
    given, cuts = read_split(joined, options, labels.known, index, settings.seed, runner, timeless)
    split = complete(ids, labels, given, settings.seed, settings.labels_per_class, is_derived=cuts is not None)

    features = Features(options, labels, label_names, split, settings.setting, runner)
    features.add_tables(of_nodes, own_file=False)
    if matrix:
        features.add_matrix(*matrix)
    elif own_tables:
        _add_own_tables(features, own_tables, key, ids, index)
    if not features.blocks:
        raise InputError(f"{scanned.name} has no feature columns. Add some, or give --features FILE.")

    return Source(
        name=node_tables[0].name.rpartition("/")[2],
        ids=ids,
        blocks=features.blocks,
        features=features.parts,
        node_tables=of_nodes.sections(of_nodes.rows),
        edges=edge_parts(edge_tables, options, index),
        labels=labels,
        split=split,
        split_rule=rule_for(given, settings.seed, settings.labels_per_class, cuts),
        index=index,
        setting="inductive",
        weighted=options.weight_column is not None,
        typed=options.type_column is not None,
        columns=_saved_columns(options, key, label_names),
        edge_columns={name: column for name, column in options.changed().items() if name in EDGE_OPTIONS},
        reading=Reading(
            flags=options.remembered(),
            has_ids=key is not None,
            has_unused_labels=bool(label_tables) and any(named_labels(table, options) for table in node_tables),
        ),
    )
