"""Tables in JSON files. Large JSON Lines are streamed; any other is held in memory."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from ....storage.errors import InputError, ResourceError
from ....storage.location import Location
from ..parsing import parsing
from ..source import is_frame
from .numeric import LARGEST_EXACT_INTEGER
from .records import Cutter
from .table import Table
from .text_file import TextFile, utf8
from .typed import frame_table

BLOCK_BYTES = 4 << 20  # parsed at a time
JSON_GROWTH = 12  # bytes of Python objects for a byte of JSON
LINE_BETWEEN_RECORDS = re.compile(r"}\s*[\r\n]\s*{")  # in JSON Lines
RECORD_AT_LINE_START = re.compile(r"}\s*[\r\n]{")  # which no indented JSON has
RECORD_KEYS = {"id", "node_id", "src", "source"}  # an object with one of these is a table, and no map from ids


def _is_json_lines(file: Location, text: str) -> bool:
    return text.startswith("{") and ("jsonl" in file.name.lower() or bool(RECORD_AT_LINE_START.search(text)))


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
            raise ResourceError(
                f"{file} is too large to hold in memory. Save it as Parquet, as CSV, or as uncompressed JSON Lines "
                "with one type in each column and null for a missing value."
            )
        text = data.decode("utf-8-sig").strip()
        if _is_json_lines(file, text):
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


class _Contents(NamedTuple):
    """What one block holds. `large` are the columns with a number that a float may have rounded."""

    rows: int
    schema: pa.Schema
    large: set[str]


def _parse(block: bytes, schema: pa.Schema | None = None) -> pa.Table:
    """With a `schema`, only its columns."""
    block = block.removeprefix(codecs.BOM_UTF8)
    if not block or block.isspace():
        return pa.table({})
    return arrow_json.read_json(
        pa.BufferReader(block),
        arrow_json.ReadOptions(use_threads=False, block_size=len(block) + 1),
        arrow_json.ParseOptions(schema, unexpected_field_behavior="infer" if schema is None else "ignore"),
    )


def _as_written(kind: pa.DataType) -> pa.DataType:
    """Arrow takes text that looks like a date for a timestamp."""
    if pa.types.is_list(kind):
        return pa.list_(_as_written(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_as_written(field.type)) for field in kind])
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _holds_large_numbers(values: pa.ChunkedArray) -> bool:
    while pa.types.is_list(values.type):
        values = pc.list_flatten(values)
    if values.type not in (pa.int64(), pa.float64()):
        return False
    return any(abs(end or 0) >= LARGEST_EXACT_INTEGER for end in pc.min_max(values).as_py().values())


def _is_float(kind: pa.DataType) -> bool:
    return _is_float(kind.value_type) if pa.types.is_list(kind) else pa.types.is_floating(kind)


def _common_schema(blocks: Sequence[_Contents]) -> pa.Schema | None:
    """None if some column mixes types, or may have whole numbers that neither an int64 nor a float holds."""
    try:
        schema = pa.unify_schemas([block.schema for block in blocks], promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None
    may_round = any(_is_float(schema.field(column).type) for block in blocks for column in block.large)
    return None if may_round or not schema.names else schema


class JsonFile(TextFile):
    """It is streamed only where Arrow reads it just as `json_table` would."""

    _schema: pa.Schema
    _rows: list[int]  # in each block

    def __init__(self, file: Location, encoding: str) -> None:
        super().__init__(file, [], encoding, BLOCK_BYTES)

    @property
    def is_worth_cutting(self) -> bool:
        if not super().is_worth_cutting:
            return False
        with utf8(self.file, self.encoding) as stream:
            return _is_json_lines(self.file, stream.read(self.block_bytes).decode("utf-8-sig", "replace").lstrip())

    def note(self, block: bytes) -> _Contents | None:
        try:
            if not block.isascii():
                block.decode()
            rows = _parse(block)
        except (pa.ArrowException, UnicodeError):
            return None
        large = {name for name in rows.column_names if _holds_large_numbers(rows[name])}
        schema = pa.schema([field.with_type(_as_written(field.type)) for field in rows.schema])
        return _Contents(len(rows), schema, large)

    def adopt(self, cutter: Cutter, sizes: Sequence[int], notes: Sequence) -> None:
        schema = None if None in notes else _common_schema(notes)
        if schema is not None:
            super().adopt(cutter, sizes, notes)
            self._schema = schema
            self._rows = [note.rows for note in notes]
            self.columns = schema.names

    def ready(self, memory: int) -> Table:
        return self if self.units else json_table(self.file, self.encoding, memory)

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        schema = pa.schema([self._schema.field(column) for column in columns])
        with parsing(self.file):
            for block in self._surveyed_blocks():
                yield from _parse(block, schema).combine_chunks().to_batches()

    def _count_rows(self) -> int:
        return sum(self._rows[self.units.start : self.units.stop])
