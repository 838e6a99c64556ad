"""Opening the files that play one part (nodes, edges, features, labels or splits) as tables."""

from collections.abc import Sequence

from ....storage.errors import InputError
from ....storage.location import Location
from ...options import TableFormat
from ...progress import log
from .table import DelimitedTable, LineTable, ParquetTable, Table, json_table, suffix

ID_NAMES = ("id", "node_id")
SOURCE_NAMES = ("src", "source", "src_id", "source_id")
TARGET_NAMES = ("dst", "target", "dst_id", "target_id")
USUAL_NAMES = {"nodes": (*ID_NAMES, "label", "split"), "edges": (*SOURCE_NAMES, *TARGET_NAMES)}


def _open(file: Location, role: str, options: TableFormat, wanted: Sequence[str]) -> Table:
    kind = suffix(file)
    if kind in (".xlsx", ".xls", ".ods", ".zip", ".xz", ".pkl", ".pt", ".npy", ".npz"):
        raise InputError(
            f"{file} is a {kind} file. Give the {role} as CSV, TSV or Parquet, plain or as .gz, .bz2 or .zst."
        )
    with file.open() as stream:
        if stream.read(4) == b"PAR1" or kind == ".parquet":
            return ParquetTable(file)
    if kind == ".json":
        return json_table(file, options.encoding)
    if getattr(options, {"nodes": "text_lines", "edges": "adjacency_list"}.get(role, ""), False):
        return LineTable(file, options.encoding)
    return DelimitedTable(file, options.encoding, role not in options.no_header, wanted)


def _is_number(text: str) -> bool:
    return text.lstrip("-+").replace(".", "", 1).replace("e-", "", 1).replace("e+", "", 1).isdigit()


def open_tables(
    files: Sequence[Location], role: str, options: TableFormat, wanted: Sequence[str | None] = ()
) -> list[Table]:
    names = [
        *USUAL_NAMES.get(role, USUAL_NAMES["nodes"]),
        *(n for n in (options.id_column, *wanted) if n and not _is_number(n)),
    ]
    tables = [_open(file, role, options, names) for file in files]
    for table in tables:
        table.holds_features = role in ("nodes", "features")
        if table.title_lines:
            log.info(f"{table}: skipped {table.title_lines} row(s) above the header.")
        counting = table.columns == [str(place) for place in range(len(table.columns))] and len(table.columns) > 2
        if (
            isinstance(table, DelimitedTable)
            and not table.positional
            and not counting
            and all(map(_is_number, table.columns))
        ):
            raise InputError(
                f"{table} starts with numbers, not column names. If it has no header, give --no-header {role}."
            )
        if len(set(table.columns)) < len(table.columns):
            twice = next(column for column in table.columns if table.columns.count(column) > 1)
            raise InputError(
                f"{table} has two columns named {twice}. Rename one, or if that row is data give --no-header {role}."
            )
    return tables


def id_column(table: Table, options: TableFormat, role: str = "nodes") -> str | None:
    """A file with no header has its ids first if it lists the nodes. Any other has them only where --id-column says."""
    names = [options.id_column] if options.id_column else []
    if role == "nodes" and options.id_column:
        return table.need(names, "Check --id-column.")
    return table.find(*names, *ID_NAMES, *(["0"] if role == "nodes" and table.positional else []))
