"""Which column holds the ids, and how the rows of another table meet the nodes."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....storage.errors import InputError
from ...nodes.ids import IdIndex
from ...options import TableFormat
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..tables import cells
from ..tables.arrow_types import is_text
from ..tables.opening import ID_NAMES
from ..tables.scanning import Scanned, scan
from ..tables.table import Table

ID_LIKE = re.compile(r"(?i:(^|[_\s.])(id|uuid|guid|index|idx)$|^column_\d+$|^unnamed|^__index)|[a-z](Id|ID)$")
UNNAMED = re.compile(r"column_\d+$|unnamed|__index", re.IGNORECASE)
FLOAT_FORM = r"^-?\d+(\.\d*)?([eE]\+?\d+)?$"
SAMPLE_ROWS = 200
MOST_CANDIDATES = 8


def index_of(ids: pa.Array, origin: object) -> IdIndex:
    index = IdIndex(ids)
    if index.repeat:
        first, again = index.repeat
        raise InputError(
            f"{origin}: the id {ids[first].as_py()!r} is in data rows {first + 1:,} and {again + 1:,}. Keep one."
        )
    return index


def find_nodes(index: IdIndex, ids: pa.Array) -> np.ndarray:
    """Each id's node, or -1. pandas and R write whole numbers as 15.0 or 1e+05 once a column has been a float."""
    positions = index.find(ids)
    if len(lost := np.flatnonzero(positions < 0)):
        text = ids.take(lost).cast(pa.string())
        as_float = pc.and_(pc.match_substring_regex(text, FLOAT_FORM), pc.match_substring_regex(text, "[.eE]"))
        values = pc.if_else(as_float, text, "nan").cast(pa.float64()).to_numpy()
        whole = (values == np.floor(values)) & (np.abs(values) < 2**53)
        positions[lost] = index.find(pc.binary_join_element_wise(text, ".0", ""))
        positions[lost[whole]] = index.find(pa.array(values[whole].astype(np.int64)))
    return positions


def could_be_ids(values: pa.Array) -> bool:
    """Whether some rows of a column are all different, and none is a gap or a fraction."""
    if pa.types.is_nested(values.type) or values.null_count or len(pc.unique(values)) < len(values):
        return False
    if not (is_text(values) or pa.types.is_floating(values.type)):
        return pa.types.is_integer(values.type) or pa.types.is_decimal(values.type)
    return not pc.any(
        pc.match_substring_regex(values.cast(pa.string()), r"^\s*(-?\d*[.,]\d*[1-9]\d*|nan)?\s*$")
    ).as_py()


def node_key(table: Table, options: TableFormat, named_elsewhere: bool = False) -> str | None:
    """The nodes' own id column. A file with no header has it first. --id-column may name another table's instead."""
    usual = table.find(*ID_NAMES, "0" if table.positional else None)
    if options.id_column and not (named_elsewhere and usual):
        return table.need([options.id_column], "Check --id-column.")
    return table.find(options.id_column) or usual


def _columns_of_ids(
    tables: Sequence[Table], columns: Sequence[str], index: IdIndex, runner: Runner
) -> dict[str, np.ndarray]:
    """Of `columns`, those whose values are mostly the nodes' ids, each with the node of each row."""
    head = next(filter(None, (table.head(columns) for table in tables if set(columns) <= set(table.columns))), None)
    sample = head and head.slice(0, SAMPLE_ROWS)
    candidates = [column for column in columns if sample and could_be_ids(sample[column])][:MOST_CANDIDATES]
    if not candidates:
        return {}
    chunk, found = scan(tables, None, candidates, runner).chunk, {}
    for column in candidates:
        positions = find_nodes(index, cells.words(chunk, column).fill_null(""))
        if 2 * len(np.unique(positions[positions >= 0])) > min(len(positions), len(index)):
            found[column] = positions
    return found


def side_key(
    tables: Sequence[Table],
    options: TableFormat,
    nodes_key: str | None,
    index: IdIndex,
    reserved: Collection[str],
    runner: Runner,
) -> str | None:
    """The id column of labels or features in a table of their own, whatever it is called. `reserved` are no ids."""
    table = tables[0]
    named = table.find(options.id_column)
    if named is None:
        by_name = table.find(None if nodes_key == "0" else nodes_key, *ID_NAMES)
        columns = [c for c in table.columns if c not in reserved and (not by_name or c == by_name or ID_LIKE.search(c))]
        found = {} if columns == [by_name] else _columns_of_ids(tables, columns, index, runner)
        # A column with no name that counts the rows is a data frame's index, and matches ids 0 to N by chance.
        found = {
            column: positions
            for column, positions in found.items()
            if not UNNAMED.match(column) or not np.array_equal(positions, index.find(pa.array(range(len(positions)))))
        }
        if len({positions.tobytes() for positions in found.values()}) > 1:
            raise InputError(f"{table}: {' and '.join(found)} each hold the nodes' ids. Name one with --id-column.")
        named = next(iter(found), by_name)
    if named and table.is_text and not table.positional and not table.find(*ID_NAMES, nodes_key):
        refuse_id_as_header(table, named, index, "labels or features")
    return named


def refuse_id_as_header(table: Table, column: str, index: IdIndex, role: str) -> None:
    if index.find(pa.array([column]))[0] >= 0:
        raise InputError(f"{table} starts with the id {column}, not a column name. Give --no-header {role}.")


def check_positional(table: Table, options: TableFormat, is_bare: bool) -> None:
    """Rows meet by position only on the user's word, or where a file is a bare array: no names, and only values."""
    if not (options.by_position or (table.positional and is_bare)):
        raise InputError(
            f"{table} has no column of the nodes' ids; its columns are {', '.join(table.columns[:8])[:200]}. "
            "Add the ids or name them with --id-column, or give --by-position if its rows are in the nodes' order."
        )
    log.info(f"{table} is joined to the nodes by position.")


def join(side: Scanned, index: IdIndex) -> np.ndarray:
    """The node of each row of another table: by id if it has ids, and else by position."""
    if side.ids is None:
        if sum(side.rows) != len(index):
            raise InputError(
                f"{side.name} has {sum(side.rows):,} rows for {len(index):,} nodes. "
                "Give it an id column, or one row for each node."
            )
        return np.arange(len(index), dtype=np.int32)
    index_of(side.ids, side.name)
    positions = find_nodes(index, side.ids)
    if len(unknown := np.flatnonzero(positions < 0)):
        raise InputError(
            f"{side.name} has {len(unknown):,} ids that are not among the nodes, "
            f"such as {side.ids[unknown[0]].as_py()!r} "
            f"in data row {unknown[0] + 1:,}. Remove those rows or add the nodes."
        )
    if (rows_of_node := np.bincount(positions)).max() > 1:
        first, again = np.flatnonzero(positions == rows_of_node.argmax())[:2]
        raise InputError(f"{side.name}: data rows {first + 1:,} and {again + 1:,} name the same node. Keep one.")
    return positions
