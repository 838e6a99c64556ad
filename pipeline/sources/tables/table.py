"""A table in one file or in memory, read in batches. A text file's cells are all text: no type is ever guessed."""

import fnmatch
import io
import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from ....storage.errors import InputError
from ....storage.location import CODECS, Location
from ..arrays import parsing
from .header import fold, read_header

BATCH_VALUES = 1 << 20


def expand(given: str) -> list[Location]:
    """The files of a path, a folder or a glob, with numbers in their names in numeric order."""
    location = Location.of(given)
    if location.is_file():
        return [location]
    base = location
    while not base.is_dir() and re.search(r"[*?\[]", base.uri):
        base = base.parent
    pattern = location.relative_to(base).split("/") if base != location else None
    found = []
    for file in base.files(recursive=pattern is None or len(pattern) > 1) if base.is_dir() else []:
        parts = file.relative_to(base).split("/")
        matches = pattern is None or (len(parts) == len(pattern) and all(map(fnmatch.fnmatch, parts, pattern)))
        if matches and not any(part.startswith((".", "_")) for part in parts):
            found.append(file)
    if not found:
        raise InputError(f"{given} does not exist or matches no file.")
    return sorted(
        found, key=lambda file: [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", file.uri)]
    )


def suffix(file: Location) -> str:
    """Its extension, without a compression's."""
    name = file.name.lower()
    return "." + next((name.removesuffix(codec) for codec in CODECS if name.endswith(codec)), name).rpartition(".")[2]


@dataclass(frozen=True)
class Chunk:
    table: "Table"
    first: int
    batch: pa.RecordBatch

    def __len__(self) -> int:
        return len(self.batch)

    def __getitem__(self, column: str) -> pa.Array:
        values = self.batch[column]
        return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values

    def error(self, row: int, column: str, problem: str, feature_remedy: str = "") -> InputError:
        """`feature_remedy` is a second way out, through a flag that applies only to features."""
        if feature_remedy and self.table.holds_features:
            problem = f"{problem.removesuffix('.')}, or {feature_remedy}."
        return InputError(f"{self.table}, data row {self.first + int(row) + 1:,}, column {column}: {problem}")


class Table:
    """`positional` tables can have their columns named by number too."""

    name: str
    columns: list[str]
    positional = False
    is_text = False
    holds_features = True
    title_lines = 0

    def __str__(self) -> str:
        return self.name

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        first = 0
        for batch in self._batches(list(dict.fromkeys(columns))):
            if len(batch):
                yield Chunk(self, first, batch)
                first += len(batch)

    def estimated_rows(self) -> int:
        return sum(len(chunk) for chunk in self.chunks(self.columns[:1]))

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for column in self.columns:
            names.setdefault(fold(column), []).append(column)
        return names

    def find(self, *names: str) -> str | None:
        """The first of `names` that is a column, in any letter case."""
        for name in names:
            matches = self._folded.get(fold(name), [])
            if len(matches) > 1 and matches.count(name) != 1:
                raise InputError(f"{self} has {len(matches)} columns named {name}. Rename all but one.")
            if matches:
                return name if name in matches else matches[0]
            if self.positional and re.fullmatch(r"-?\d+", name) and -len(self.columns) <= int(name) < len(self.columns):
                return self.columns[int(name)]
        return None

    def need(self, names: Sequence[str], remedy: str) -> str:
        if (column := self.find(*names)) is None:
            listed = ", ".join(self.columns[:12]) + (", ..." if len(self.columns) > 12 else "")
            raise InputError(f"{self} has no column {' or '.join(names)}; its columns are {listed[:300]}. {remedy}")
        return column


class ArrowTable(Table):
    def __init__(self, name: str, data: pa.Table) -> None:
        self.name, self.data, self.columns = name, data, data.column_names

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        yield from self.data.select(columns).to_batches(max(BATCH_VALUES // max(len(columns), 64), 256))


class ParquetTable(Table):
    def __init__(self, file: Location) -> None:
        self.name, self.file = str(file), file
        with parsing(file), file.open() as stream:
            opened = pq.ParquetFile(stream)
            self.columns, self.rows = opened.schema_arrow.names, opened.metadata.num_rows
            self.nested = {field.name for field in opened.schema_arrow if pa.types.is_nested(field.type)}

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        step = (
            2048
            if self.nested & set(columns)
            else max(BATCH_VALUES // len(columns), min(4096, 16 * BATCH_VALUES // len(columns)))
        )
        with parsing(self.file), self.file.open() as stream:
            opened = pq.ParquetFile(stream, page_checksum_verification=True, pre_buffer=False, buffer_size=1 << 16)
            yield from opened.iter_batches(step, columns=columns)

    def estimated_rows(self) -> int:
        return self.rows


@contextmanager
def _decoding(file: Location, encoding: str) -> Iterator[None]:
    with parsing(file):
        try:
            yield
        except (UnicodeError, pa.ArrowInvalid) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise InputError(
                    f"{file} is not {encoding} text. Name its encoding, like --encoding cp1252."
                ) from error
            raise
        except LookupError as error:
            if type(error) is LookupError:
                raise InputError(f"--encoding {encoding} is unknown. Try utf-8, cp1252 or utf-16.") from error
            raise


@contextmanager
def _text(file: Location, encoding: str) -> Iterator[Any]:
    with _decoding(file, encoding), file.decompressed() as stream:
        yield io.TextIOWrapper(io.BufferedReader(stream), "utf-8-sig" if encoding == "utf-8" else encoding, newline="")


def _is_empty(cells: pa.Array) -> pa.Array:
    return pc.or_(pc.equal(pc.binary_length(cells), 0), pc.ascii_is_space(cells))


class DelimitedTable(Table):
    is_text = True

    def __init__(self, file: Location, encoding: str, has_header: bool, wanted: Collection[str]) -> None:
        self.name, self.file, self.encoding, self.positional = str(file), file, encoding, not has_header
        with _text(file, encoding) as stream:
            self.header = read_header(stream, file, has_header, {fold(name) for name in wanted})
        self.title_lines = self.header.title_lines
        self._all = [name or f"column_{place}" for place, name in enumerate(self.header.columns)]
        # A separator at the end of every line makes a last column with no name and no values.
        self._padding: list[str] = []
        self.columns = list(self._all)
        if len(self._all) > 1 and (not self.header.columns[-1] or not has_header):
            head = next(self._batches(self._all), None)
            while len(self.columns) > 1 and (not has_header or not self.header.columns[len(self.columns) - 1]):
                if head is not None and not pc.all(_is_empty(head[self.columns[-1]])).as_py():
                    break
                self._padding.append(self.columns.pop())

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        wrong: list[Any] = []

        def judge(row: Any) -> str:
            wrong.append(row)
            return "error" if row.text.strip(f" \t\x1a`{self.header.separator}") else "skip"

        with _decoding(self.file, self.encoding):
            try:
                for batch in csv.open_csv(
                    self.file.decompressed(),
                    csv.ReadOptions(
                        column_names=self._all,
                        skip_rows=self.header.skipped_lines,
                        encoding=self.encoding,
                        block_size=(16 if len(self._all) > 1000 else 4) << 20,
                        use_threads=False,
                    ),
                    csv.ParseOptions(
                        delimiter=self.header.separator, newlines_in_values=True, invalid_row_handler=judge
                    ),
                    csv.ConvertOptions(column_types=dict.fromkeys(self._all, pa.string())),
                ):
                    yield self._without_blanks(batch).select(columns)
            except pa.ArrowInvalid as error:
                if wrong and "columns, got" in str(error):
                    row = wrong[-1]
                    raise InputError(
                        f"{self}, row {row.number}: {row.actual_columns} cells where "
                        f"the table has {row.expected_columns} "
                        f"({row.text[:60]!r}). Mend the row, and quote values that hold the separator."
                    ) from error
                if "Empty CSV file" not in str(error):
                    raise

    def _without_blanks(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for column in self._padding:
            if len(batch) and not pc.all(_is_empty(batch[column])).as_py():
                raise InputError(f"{self} has values in {column}, which has no name. Name that column.")
        blank = None
        for cells in batch.columns:
            blank = _is_empty(cells) if blank is None else pc.and_(blank, _is_empty(cells))
            if not pc.any(blank).as_py():
                return batch
        return batch.filter(pc.invert(blank))

    def estimated_rows(self) -> int:
        with _decoding(self.file, self.encoding), self.file.decompressed() as stream:
            sample = stream.read(1 << 16)
        expansion = 4 if self.file.name.lower().endswith(tuple(CODECS)) else 1
        return expansion * self.file.size() * (sample.count(b"\n") + 1) // len(sample)


class LineTable(Table):
    """Each line is an id, then white space, then the rest: free text, or a node's neighbours."""

    positional = is_text = True

    def __init__(self, file: Location, encoding: str) -> None:
        self.name, self.file, self.encoding, self.columns = str(file), file, encoding, ["id", "text"]

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        with _text(self.file, self.encoding) as stream:
            while lines := stream.readlines(4 << 20):
                parts = pc.extract_regex(
                    pa.array(lines), r"^\s*(?P<id>[^\s#,:;][^\s,;]*?)(?:[\s,;]|:\s|:?$)\s*(?P<text>.*)"
                )
                yield pa.RecordBatch.from_struct_array(parts.drop_null()).select(columns)

    def estimated_rows(self) -> int:
        return self.file.size() // 6  # of an adjacency list: its edges


def json_table(file: Location, encoding: str) -> Table:
    """An object from each id to a list of numbers."""
    with _text(file, encoding) as stream:
        pairs = json.load(stream, object_pairs_hook=list)
        try:
            ids, lists = [key for key, _ in pairs], pa.array([value for _, value in pairs], pa.list_(pa.float64()))
        except (TypeError, ValueError):
            raise InputError(f'{file} must be one JSON object from ids to lists, like {{"n1": [4, 17]}}.') from None
        return ArrowTable(str(file), pa.table({"id": pa.array(ids, pa.string()), "indices": lists}))
