"""Tables whose columns have types: Parquet, Feather, JSON, data frames and Python records."""

import json
import re
from collections.abc import Collection, Iterator, Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from ....storage.errors import InputError, ResourceError
from ....storage.location import Location
from ..parsing import parsing
from ..source import is_frame, is_pandas
from .table import BATCH_VALUES, ArrowTable, Table
from .text import utf8

JSON_GROWTH = 12  # bytes of Python objects for a byte of JSON
LINE_BETWEEN_RECORDS = re.compile(r"}\s*[\r\n]\s*{")  # in JSON Lines
RECORD_AT_LINE_START = re.compile(r"}\s*[\r\n]{")  # which no indented JSON has
RECORD_KEYS = {"id", "node_id", "src", "source"}  # an object with one of these is a table, and no map from ids


def _imply_range_index(table: Table, schema: pa.Schema) -> None:
    """pandas saves an index that counts evenly as a note in the metadata, and not as a column."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"]:
            table.imply(str(index["name"]), range(index["start"], index["stop"], index["step"]))


class ParquetTable(Table):
    def __init__(self, file: Location) -> None:
        with parsing(file), file.open() as stream:
            opened = pq.ParquetFile(stream)
            schema = opened.schema_arrow
            self.rows = opened.metadata.num_rows
        super().__init__(file, schema.names)
        self.file = file
        self.simple = {field.name for field in schema if pa.types.is_primitive(field.type)}
        _imply_range_index(self, schema)

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        usual = BATCH_VALUES // len(columns)
        if_wide = min(4096, 16 * BATCH_VALUES // len(columns))  # each batch has a cost for each column
        step = max(usual, if_wide)
        if self.holds_features and not self.simple.issuperset(columns):
            step = min(step, 2048)  # a list or a text may be of any size. An id is short.
        with parsing(self.file), self.file.open() as stream:
            opened = pq.ParquetFile(stream, page_checksum_verification=True, pre_buffer=False, buffer_size=1 << 16)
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


def _column(values: Collection[object]) -> pa.Array:
    """A column of mixed types becomes text, as it would be in a CSV file."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        texts = [None if value is None else str(value) for value in values]
        return pa.array([None if text in ("nan", "<NA>") else text for text in texts], pa.string())


def _is_one_record(frame: object) -> bool:
    return isinstance(frame, Mapping) and all(isinstance(v, str) or not hasattr(v, "__len__") for v in frame.values())


def frame_table(frame: object, name: object) -> ArrowTable:
    """A table from anything that `is_frame`. The named levels of a pandas index become columns."""
    if _is_one_record(frame):
        frame = [frame]
    if is_pandas(frame):
        data = frame.to_frame() if frame.ndim == 1 else frame
        levels = [level for level in data.index.names if level is not None and level not in data.columns]
        named = [*((level, data.index.get_level_values(level)) for level in levels), *data.items()]
    elif isinstance(frame, Mapping):
        named = list(frame.items())
    elif isinstance(frame, list | tuple):
        keys = dict.fromkeys(key for record in frame for key in record)
        named = [(key, [record.get(key) for record in frame]) for key in keys]
    else:  # Arrow or Polars, which may be lazy
        return ArrowTable(name, pa.table(frame.collect() if hasattr(frame, "collect") else frame))
    if len({len(values) for _, values in named}) > 1:
        raise InputError(f"{name}: the columns differ in length. Give each one value for each row.")
    return ArrowTable(name, pa.table([_column(values) for _, values in named], [str(key) for key, _ in named]))


def _load_json(file: Location, encoding: str, memory: int) -> object:
    """JSON Lines are loaded as one list."""

    def distinct(pairs: list[tuple[str, object]]) -> dict[str, object]:
        found = dict(pairs)
        if len(found) < len(pairs):
            raise InputError(f"{file} has an object with the same key twice. Keep one.")
        return found

    most_bytes = memory // JSON_GROWTH
    with utf8(file, encoding) as stream:
        data = stream.read(most_bytes + 1)
        if len(data) > most_bytes:
            raise ResourceError(f"{file} is too large to hold in memory, as JSON is. Save it as Parquet or CSV.")
        text = data.decode("utf-8-sig").strip()
        if text.startswith("{") and ("jsonl" in file.name.lower() or RECORD_AT_LINE_START.search(text)):
            text = "[" + LINE_BETWEEN_RECORDS.sub("},{", text) + "]"
        try:
            return json.loads(text, object_pairs_hook=distinct)
        except json.JSONDecodeError as error:
            near = text[max(error.pos - 30, 0) : error.pos + 30]
            raise InputError(f"{file} is not JSON near {near!r}: {error.msg}. Mend or export it again.") from None


def json_table(file: Location, encoding: str, memory: int) -> Table:
    """JSON Lines, a list of records, or one object from each id to a value. It is held in memory."""
    content = _load_json(file, encoding, memory)
    if isinstance(content, dict) and RECORD_KEYS.isdisjoint(map(str.lower, content)):
        values = list(content.values())
        if all(isinstance(value, dict) for value in values):
            return frame_table([{"id": key, **record} for key, record in content.items()], file)
        column = "indices" if isinstance(values[0], list) else "value"
        return frame_table({"id": list(content), column: values}, file)
    if not is_frame(content) or (isinstance(content, list) and not all(isinstance(row, dict) for row in content)):
        raise InputError(f'{file} must hold records, or one object from ids to lists like {{"n1": [4, 17]}}.')
    return frame_table(content, file)
