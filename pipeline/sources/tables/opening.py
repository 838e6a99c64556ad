"""Opening what plays one part (nodes, edges, features, labels or splits) as tables."""

import os
from collections import Counter
from collections.abc import Sequence

from ....storage.errors import InputError
from ....storage.location import Location
from ...options import NodeTable, TableFormat, Tables, flag
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..parsing import parsing
from ..source import is_frame
from .dialect import NUMBER
from .json_files import JsonFile
from .listing import Part, expand, suffix
from .survey import survey
from .table import Table, fold
from .text import DelimitedTable, LineTable
from .text_file import TextFile
from .typed import FeatherTable, ParquetTable, frame_table

# The usual names of columns. Those with a colon are Neo4j's.
ID_NAMES = ("id", "node_id", ":id")
SOURCE_NAMES = ("src", "source", "src_id", "source_id", "from", "from_id", ":start_id")
TARGET_NAMES = ("dst", "target", "dst_id", "target_id", "to", "to_id", ":end_id")
OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".zip", ".xz", ".pkl", ".pt", ".npy", ".npz", ".orc", ".avro", ".h5")
LINE_OPTIONS = {"nodes": "text_lines", "edges": "adjacency_list"}  # by which a file is read as a LineTable
Entry = Part | Table


def entries(given: Sequence[object], role: str) -> list[Entry]:
    """The files that some paths stand for, and the tables that data frames hold."""
    found: list[Entry] = []
    for place, item in enumerate(given, 1):
        if isinstance(item, str | os.PathLike):
            found += expand(os.fspath(item))
        elif isinstance(item, Table | Part):
            found.append(item)
        elif is_frame(item):
            number = f" {place}" if len(given) > 1 else ""
            found.append(frame_table(item, f"The {role}' data frame{number}"))
        else:
            raise InputError(f"{flag(role)} takes paths or data frames, not a {type(item).__name__}.")
    return found


def _is_read_by_line(role: str, options: TableFormat) -> bool:
    if role == "nodes":
        return isinstance(options, NodeTable) and options.text_lines
    return role == "edges" and isinstance(options, Tables) and options.adjacency_list


def _open(file: Location, role: str, options: TableFormat, wanted: set[str]) -> Table:
    kind = suffix(file)
    if kind in OTHER_FORMATS:
        raise InputError(f"{file} is a {kind} file. Give the {role} as CSV, TSV, Parquet, Feather or JSON Lines.")
    with parsing(file), file.decompressed() as stream:
        start = stream.read(16)
    if start.startswith(b"%%MatrixMarket"):
        raise InputError(
            f"{file} is a Matrix Market file, which counts rows from 1 and holds no ids. Read it with scipy.io.mmread "
            "and give the matrix to preprocess() as a graph's `edges`, or save the edges as two columns of ids."
        )
    if start.startswith(b"PAR1") or kind == ".parquet":
        return ParquetTable(file)
    if start.startswith(b"ARROW1"):
        return FeatherTable(file)
    if kind in (".json", ".jsonl", ".ndjson") or start.startswith(b'{"'):
        return JsonFile(file, options.encoding)
    if _is_read_by_line(role, options):
        return LineTable(file, options.encoding)
    return DelimitedTable(file, options, role not in options.no_header, wanted)


def _ready(table: Table, part: Entry, memory: int) -> Table:
    if isinstance(part, Table):
        return table
    if isinstance(table, TextFile):
        table = table.ready(memory)
    for column, value in part.partition.items():
        table.imply(column, value)
    return table


def _check_header(table: Table, role: str) -> None:
    # pandas heads the columns of an array 0, 1, 2 and so on.
    counting = table.columns == [str(place) for place in range(len(table.columns))] and len(table.columns) > 2
    if table.is_text and not table.positional and not counting and all(map(NUMBER.fullmatch, table.columns)):
        raise InputError(
            f"{table} starts with numbers, not column names. If it has no header, give --no-header {role}."
        )
    repeated = [column for column, count in Counter(table.columns).items() if count > 1]
    if repeated:
        raise InputError(
            f"{table} has two columns named {repeated[0]}. Rename one, or if that row is data give --no-header {role}."
        )


def open_tables(
    given: Sequence[object], role: str, options: TableFormat, runner: Runner, wanted: Sequence[str | None] = ()
) -> list[Table]:
    """`wanted` are columns that the caller will look for, beside the usual ones. They tell a header from a title."""
    usual: tuple[str, ...] = (*SOURCE_NAMES, *TARGET_NAMES) if role == "edges" else (*ID_NAMES, "label", "split")
    if role != "edges" and options.id_column:
        usual += (options.id_column, *options.id_column.split(","))
    names = {fold(name) for name in (*usual, *wanted) if name and not NUMBER.fullmatch(name)}
    found = entries(given, role)
    # Spark writes an empty file for an empty partition. If all are empty, the first is opened for its error.
    filled = [entry for entry in found if isinstance(entry, Table) or entry.file.size()]
    found = filled if filled else found[:1]
    opened = [entry if isinstance(entry, Table) else _open(entry.file, role, options, names) for entry in found]
    survey([table for table in opened if isinstance(table, TextFile)], runner)
    tables = [_ready(table, entry, runner.memory) for table, entry in zip(opened, found)]
    for table in tables:
        table.holds_features = role in ("nodes", "features")
        if table.skipped_lines:
            log.warning(f"{table}: skipped {table.skipped_lines:,} line(s) of titles or comments.")
        if role in LINE_OPTIONS and not isinstance(table, LineTable):
            options.refuse([LINE_OPTIONS[role]], f"to {table}, which is not plain text")
        _check_header(table, role)
    return tables
