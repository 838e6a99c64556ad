"""Writing predictions as Parquet or CSV, a chunk at a time. The file appears only once it is whole."""

import json
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from ..storage.location import Location

GROUP_BYTES = 16 << 20
# What a spreadsheet would run as a formula. A plain negative number is none.
FORMULA = r"^\s*[=+@]|^[\t\r]|^\s*-.*[^\d.]"


def _for_csv(table: pa.Table) -> pa.Table:
    import pyarrow.compute as pc

    columns = []
    for column in table.columns:
        if pa.types.is_nested(column.type):
            column = pa.array([json.dumps(cell, ensure_ascii=False) for cell in column.to_pylist()], pa.string())
        elif pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            column = column.cast(pa.string())
            column = pc.if_else(
                pc.match_substring_regex(column, FORMULA), pc.binary_join_element_wise("'", column, ""), column
            )
        columns.append(column)
    return pa.table(columns, names=table.column_names)


def _grouped(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    pending, size = [], 0
    for table in tables:
        pending.append(table)
        if (size := size + table.nbytes) >= GROUP_BYTES:
            yield pa.concat_tables(pending, promote_options="permissive")
            pending, size = [], 0
    if pending:
        yield pa.concat_tables(pending, promote_options="permissive")


def write_predictions(file: Location, tables: Iterator[pa.Table]) -> int:
    """Returns the rows written."""
    as_csv, writer, rows = file.name.lower().endswith(".csv"), None, 0
    with file.create(durable=True) as stream:
        try:
            for table in _grouped(map(_for_csv, tables) if as_csv else tables):
                if writer is None:
                    from pyarrow import csv

                    schema = table.schema
                    writer = (
                        csv.CSVWriter(stream, schema)
                        if as_csv
                        else pq.ParquetWriter(stream, schema, use_dictionary=["prediction"])
                    )
                writer.write_table(table.cast(schema))
                rows += len(table)
        finally:
            if writer:
                writer.close()
    return rows
