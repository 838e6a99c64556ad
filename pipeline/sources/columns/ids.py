"""Which column holds the ids, and how the rows of another table meet the nodes."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....storage.errors import InputError
from ...nodes.ids import IdIndex
from ...options import TableFormat
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..tables import cells, numeric
from ..tables.arrow_types import is_text
from ..tables.opening import ID_NAMES
from ..tables.scanning import Scanned, scan
from ..tables.table import Chunk, Table

# Names of ids: user_id, row index, userId, and the columns that have no name.
ID_LIKE = re.compile(r"(?i:(^|[_\s.])(id|uuid|guid|index|idx)$|^column_\d+$|^unnamed|^__index)|[a-z](Id|ID)$")
# What a column with no name is called here, by pandas, and by Arrow.
UNNAMED = re.compile(r"column_\d+$|unnamed|__index", re.IGNORECASE)
FLOAT_FORM = r"^-?\d+(\.\d*)?([eE]\+?\d+)?$"  # 15.0 or 1e+05
FRACTION_OR_GAP = r"^\s*(-?\d*[.,]\d*[1-9]\d*|nan)?\s*$"  # 1.5, nan or nothing, but not 15.0
SAMPLE_ROWS = 200  # in which a column of classes would repeat itself
MOST_CANDIDATES = 8  # columns that are read whole, in the search for the ids


def index_of(ids: pa.Array, origin: object, kind: type[IdIndex] = IdIndex) -> IdIndex:
    """An index of ids that must be distinct."""
    index = kind(ids)
    if index.repeat:
        first, again = index.repeat
        raise InputError(
            f"{origin}: the id {ids[first].as_py()!r} is in data rows {first + 1:,} and {again + 1:,}. Keep one."
        )
    return index


def index_of_files(ids: pa.Array, rows: Mapping[Table, Sequence[int]]) -> IdIndex:
    """As `index_of`, but an id that two files share is named with both. `rows` counts those of their sections."""
    index = IdIndex(ids)
    if index.repeat is None:
        return index
    ends = np.cumsum([sum(counts) for counts in rows.values()])
    first, again = (list(rows)[place] for place in np.searchsorted(ends, index.repeat, "right"))
    if first is again:
        start = ends[list(rows).index(first)] - sum(rows[first])
        return index_of(ids[start : index.repeat[1] + 1], first)
    raise InputError(
        f"The id {ids[index.repeat[0]].as_py()!r} is in both {first} and {again}. Keep one. If they are different "
        "nodes, give each kind's ids a prefix, like u1 and i1, in the edges too."
    )


def find_nodes(index: IdIndex, ids: pa.Array) -> np.ndarray:
    """Each id's node, or -1. pandas and R write whole numbers as 15.0 or 1e+05 once a column has been a float."""
    positions = index.find(ids)
    lost = np.flatnonzero(positions < 0)
    if len(lost) == 0:
        return positions
    text = ids.take(lost).cast(pa.string())
    # The nodes may have 15.0 for this 15,
    positions[lost] = index.find(pc.binary_join_element_wise(text, ".0", ""))
    # or 15 for this 15.0. Digits alone are no float: 007 is not 7.
    is_float = pc.and_(pc.match_substring_regex(text, FLOAT_FORM), pc.match_substring_regex(text, "[.eE]"))
    values = pc.if_else(is_float, text, "nan").cast(pa.float64()).to_numpy()
    is_whole = (values == np.floor(values)) & (np.abs(values) < numeric.LARGEST_EXACT_INTEGER)
    positions[lost[is_whole]] = index.find(pa.array(values[is_whole].astype(np.int64)))
    return positions


def could_be_ids(values: pa.Array) -> bool:
    """Whether some rows of a column are all different, and none is a gap or a fraction."""
    if pa.types.is_nested(values.type) or values.null_count or len(pc.unique(values)) < len(values):
        return False
    if is_text(values) or pa.types.is_floating(values.type):
        return not cells.matches_any(values.cast(pa.string()), FRACTION_OR_GAP)
    return pa.types.is_integer(values.type) or pa.types.is_decimal(values.type)


def node_key(table: Table, options: TableFormat, named_elsewhere: bool = False) -> str | None:
    """The nodes' own id column. A file with no header has it first. --id-column may name another table's instead."""
    usual = table.find(*ID_NAMES, "0" if table.positional else None)
    if options.id_column and not (named_elsewhere and usual):
        own = table.need_ids(options.id_column)
        return options.id_column if "," in options.id_column else own
    return table.find(options.id_column) or usual


def _first_rows(tables: Sequence[Table], columns: Sequence[str]) -> Chunk | None:
    """From the first table that has these columns and any rows."""
    for table in tables:
        head = table.head(columns) if set(columns) <= set(table.columns) else None
        if head is not None:
            return head.slice(0, SAMPLE_ROWS)
    return None


def _is_row_counter(column: str, positions: np.ndarray, index: IdIndex) -> bool:
    """A column with no name that counts the rows is a data frame's index, and matches ids 0 to N by chance."""
    if not UNNAMED.match(column):
        return False
    return np.array_equal(positions, index.find(pa.array(range(len(positions)))))


def _column_of_ids(tables: Sequence[Table], columns: Sequence[str], index: IdIndex, runner: Runner) -> str | None:
    """The one of `columns` whose values are mostly the nodes' ids. Several are an error, unless they agree."""
    sample = _first_rows(tables, columns)
    if sample is None:
        return None
    candidates = [column for column in columns if could_be_ids(sample[column])][:MOST_CANDIDATES]
    if not candidates:
        return None
    whole = scan(tables, None, candidates, runner).chunk
    found = {}
    for column in candidates:
        positions = find_nodes(index, cells.words(whole, column).fill_null(""))
        matched = len(np.unique(positions[positions >= 0]))
        if 2 * matched > min(len(positions), len(index)) and not _is_row_counter(column, positions, index):
            found[column] = positions
    if len({positions.tobytes() for positions in found.values()}) > 1:
        raise InputError(f"{tables[0]}: {' and '.join(found)} each hold the nodes' ids. Name one with --id-column.")
    return next(iter(found), None)


def _search_for_key(
    tables: Sequence[Table], nodes_key: str | None, index: IdIndex, reserved: Collection[str], runner: Runner
) -> str | None:
    """A column's values count for more than its name: "id" may number the rows, beside a "user_id"."""
    table = tables[0]
    shared_name = None if nodes_key == "0" else nodes_key  # a column's number is no name
    by_name = table.find(shared_name, *ID_NAMES)
    columns = [column for column in table.columns if column not in reserved]
    if by_name:
        columns = [column for column in columns if column == by_name or ID_LIKE.search(column)]
    if columns == [by_name]:
        return by_name
    by_value = _column_of_ids(tables, columns, index, runner)
    return by_name if by_value is None else by_value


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
    key = table.find(options.id_column)
    if key is None:
        key = _search_for_key(tables, nodes_key, index, reserved, runner)
    has_text_header = table.is_text and not table.positional
    if key and has_text_header and not table.find(*ID_NAMES, nodes_key):
        refuse_id_as_header(table, key, index, "labels or features")
    return key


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
    unknown = np.flatnonzero(positions < 0)
    if len(unknown):
        raise InputError(
            f"{side.name} has {len(unknown):,} ids that are not among the nodes, "
            f"such as {side.ids[unknown[0]].as_py()!r} "
            f"in data row {unknown[0] + 1:,}. Remove those rows or add the nodes."
        )
    rows_of_node = np.bincount(positions)
    if rows_of_node.max() > 1:  # as with 15 and 15.0
        first, again = np.flatnonzero(positions == rows_of_node.argmax())[:2]
        raise InputError(f"{side.name}: data rows {first + 1:,} and {again + 1:,} name the same node. Keep one.")
    return positions
