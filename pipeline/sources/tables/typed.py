"""Tables whose columns have types: Parquet, Feather, JSON, data frames and Python records."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ....storage.errors import InputError, ResourceError
from ....storage.location import Location
from ..arrays import parsing
from ..source import is_frame
from .table import BATCH_VALUES, ArrowTable, Table
from .text import utf8

JSON_GROWTH = 12  # bytes of Python objects for a byte of JSON


def _imply_range_index(table: Table, schema: pa.Schema) -> None:
    """pandas saves an index that counts evenly as a note in the metadata, and not as a column."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"]:
            table.imply(str(index["name"]), range(index["start"], index["stop"], index["step"]))


class ParquetTable(Table):
    def __init__(self, file: Location) -> None:
        with parsing(file), file.open() as stream:
            opened = pq.ParquetFile(stream)
            schema, self.rows = opened.schema_arrow, opened.metadata.num_rows
        super().__init__(file, schema.names)
        self.file = file
        self.simple = {field.name for field in schema if pa.types.is_primitive(field.type)}
        _imply_range_index(self, schema)

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        # A list or a text may be of any size. Ids are text too, so a few such columns go in longer steps.
        step = max(BATCH_VALUES // len(columns), min(4096, 16 * BATCH_VALUES // len(columns)))
        with parsing(self.file), self.file.open() as stream:
            opened = pq.ParquetFile(stream, page_checksum_verification=True, pre_buffer=False, buffer_size=1 << 16)
            if self.holds_features and not self.simple.issuperset(columns):
                step = min(step, 2048)
            yield from opened.iter_batches(step, columns=columns)

    def estimated_rows(self) -> int:
        return self.rows


class FeatherTable(Table):
    def __init__(self, file: Location) -> None:
        with parsing(file), file.open() as stream:
            schema = pa.ipc.open_file(stream).schema
        super().__init__(file, schema.names)
        self.file = file
        _imply_range_index(self, schema)

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        with parsing(self.file), self.file.open() as stream:
            opened = pa.ipc.open_file(stream)
            for place in range(opened.num_record_batches):
                yield from ArrowTable(self, pa.table(opened.get_batch(place)))._batches(columns)


def _column(values: Any) -> pa.Array:
    """A column of mixed types becomes text, as it would be in a CSV file."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        texts = [None if value is None else str(value) for value in values]
        return pa.array([None if text in ("nan", "<NA>") else text for text in texts], pa.string())


def frame_table(frame: Any, name: object) -> ArrowTable:
    if hasattr(frame, "iloc"):
        frame = frame.to_frame() if frame.ndim == 1 else frame
        levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
        named = [*((level, frame.index.get_level_values(level)) for level in levels), *frame.items()]
    elif isinstance(frame, Mapping) and all(isinstance(v, str) or not hasattr(v, "__len__") for v in frame.values()):
        return frame_table([frame], name)
    elif isinstance(frame, Mapping):
        named = list(frame.items())
    elif isinstance(frame, list | tuple):
        keys = dict.fromkeys(key for record in frame for key in record)
        named = [(key, [record.get(key) for record in frame]) for key in keys]
    else:
        return ArrowTable(name, pa.table(frame.collect() if hasattr(frame, "collect") else frame))
    if len({len(values) for _, values in named}) > 1:
        raise InputError(f"{name}: the columns differ in length. Give each one value for each row.")
    return ArrowTable(name, pa.table([_column(values) for _, values in named], [str(key) for key, _ in named]))


def json_table(file: Location, encoding: str, memory: int) -> Table:
    """JSON Lines, a list of records, or one object from each id to a value. It is held in memory."""
    with utf8(file, encoding) as stream:
        data = stream.read(memory // JSON_GROWTH + 1)
        if len(data) > memory // JSON_GROWTH:
            raise ResourceError(f"{file} is too large to hold in memory, as JSON is. Save it as Parquet or CSV.")
        text = data.decode("utf-8-sig").strip()

        def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
            if len(found := dict(pairs)) < len(pairs):
                raise InputError(f"{file} has an object with the same key twice. Keep one.")
            return found

        is_lines = text.startswith("{") and (re.search(r"}\s*[\r\n]{", text) or file.name.lower().count("jsonl"))
        text = "[" + re.sub(r"}\s*[\r\n]\s*{", "},{", text) + "]" if is_lines else text
        try:
            content = json.loads(text, object_pairs_hook=distinct)
        except json.JSONDecodeError as error:
            near = text[max(error.pos - 30, 0) : error.pos + 30]
            raise InputError(f"{file} is not JSON near {near!r}: {error.msg}. Mend or export it again.") from None
    if isinstance(content, dict) and not {"id", "node_id", "src", "source"} & set(map(str.lower, content)):
        if all(isinstance(value, dict) for value in content.values()):
            return frame_table([{"id": key, **record} for key, record in content.items()], file)
        column = "indices" if isinstance(next(iter(content.values())), list) else "value"
        return frame_table({"id": list(content), column: list(content.values())}, file)
    if not is_frame(content) or (isinstance(content, list) and not all(isinstance(row, dict) for row in content)):
        raise InputError(f'{file} must hold records, or one object from ids to lists like {{"n1": [4, 17]}}.')
    return frame_table(content, file)
