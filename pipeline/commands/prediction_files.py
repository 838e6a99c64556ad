"""Writing predictions as Parquet or CSV, a chunk at a time. The file appears only once it is whole."""

import json
from collections import Counter
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from ...storage.location import Location
from ..runtime.progress import log

GROUP_BYTES = 16 << 20
# What a spreadsheet would run as a formula. A plain number with a sign is none.
FORMULA = r"^\s*[-=+@]|^[\t\r]"
PLAIN_NUMBER = r"^[-+]\d*\.?\d*([eE][-+]?\d+)?$"


def _for_csv(table: pa.Table, marked: Counter[str]) -> pa.Table:
    """`marked` counts the cells of each column that were given an apostrophe."""
    import pyarrow.compute as pc

    columns = []
    for name, column in zip(table.column_names, table.columns):
        if pa.types.is_nested(column.type):
            column = pa.array([json.dumps(cell, ensure_ascii=False) for cell in column.to_pylist()], pa.string())
        elif pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = column.cast(pa.string())
            risky = pc.match_substring_regex(column, FORMULA)
            if pc.any(risky).as_py():
                risky = pc.and_not(risky, pc.match_substring_regex(column, PLAIN_NUMBER))
                marked[name] += pc.sum(risky).as_py()
                column = pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)
        columns.append(column)
    return pa.table(columns, names=table.column_names)


def _grouped(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Joined into tables of about `GROUP_BYTES`, since each becomes a row group."""
    pending: list[pa.Table] = []
    size = 0
    for table in tables:
        pending.append(table)
        size += table.nbytes
        if size >= GROUP_BYTES:
            yield pa.concat_tables(pending, promote_options="permissive")
            pending = []
            size = 0
    if pending:
        yield pa.concat_tables(pending, promote_options="permissive")


def _open_writer(stream: object, schema: pa.Schema, as_csv: bool) -> "pa.csv.CSVWriter | pq.ParquetWriter":
    if as_csv:
        from pyarrow import csv

        return csv.CSVWriter(stream, schema)
    return pq.ParquetWriter(stream, schema, use_dictionary=["prediction"])


def write_predictions(file: Location, tables: Iterator[pa.Table]) -> tuple[int, list[str]]:
    """Returns the rows written, and a note for each column whose text had to be changed."""
    marked: Counter[str] = Counter()
    as_csv = file.name.lower().endswith(".csv")
    if as_csv:
        tables = (_for_csv(table, marked) for table in tables)
    writer = None
    rows = 0
    with file.create(durable=True) as stream:
        try:
            for table in _grouped(tables):
                if writer is None:
                    schema = table.schema
                    writer = _open_writer(stream, schema, as_csv)
                writer.write_table(table.cast(schema))
                rows += len(table)
        finally:
            if writer:
                writer.close()
    notes = [
        f"column {name}: {count:,} cells have an apostrophe put before them, or a spreadsheet would run them as "
        "formulas. To join on them, write a .parquet file, which keeps them as they are."
        for name, count in marked.items()
        if count
    ]
    for note in notes:
        log.warning(f"{file}, {note}")
    return rows, notes
