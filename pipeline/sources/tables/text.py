"""Tables in text files: delimited ones, and those with an id and then anything on each line."""

import codecs
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from statistics import fmean

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ....storage.errors import InputError
from ....storage.location import CODECS, Location
from ...options import TableFormat
from ..parsing import parsing
from .dialect import read_dialect, squeezed
from .records import Cutter, QuoteError, count_lines
from .table import Table

# The sample at the top of a file, from which its dialect is judged: enough lines to outnumber any titles.
SAMPLE_BYTES = 1 << 16
SAMPLE_LINES = 60
BLOCK_BYTES = 4 << 20  # parsed at a time
WIDE_COLUMNS = 1000  # each block has a cost for each column, so a wider table takes larger blocks
COMPRESSION_RATIO = 4  # usual for text tables. It serves only estimates.
PADDED_QUOTES = r'^ +"([^"]*)" *$'  # a quoted cell with spaces before it


@contextmanager
def utf8(file: Location, encoding: str) -> Iterator[pa.NativeFile]:
    """A file's text as a stream of UTF-8. UTF-16 is known by its byte-order mark, so it can stand beside others."""
    with parsing(file):
        with file.decompressed() as stream:
            start = stream.read(3)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            encoding = "utf-16"
        elif start == codecs.BOM_UTF8 or encoding in ("utf-16", "utf-8-sig"):
            encoding = "utf-8"
        try:
            with file.decompressed() as stream:
                yield pa.transcoding_input_stream(stream, encoding, "utf-8")
        except (UnicodeError, pa.ArrowInvalid) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise InputError(
                    f"{file} is not {encoding} text. Name its encoding, like --encoding cp1252."
                ) from error
            raise


def _is_empty(cells: pa.Array) -> pa.Array:
    return pc.or_(pc.equal(pc.binary_length(cells), 0), pc.ascii_is_space(cells))


def _rows_of_no_data(rows: pa.Table) -> pa.Array | None:
    """Those that are blank in these columns, or the header again, as where files were joined. None if there is none."""
    found = None
    for name, cells in zip(rows.column_names, rows.itercolumns()):
        is_void = _is_empty(cells)
        if not name.isdigit():  # a number may well be a value
            is_void = pc.or_(is_void, pc.equal(cells, name))
        found = is_void if found is None else pc.and_(found, is_void)
        if not pc.any(found).as_py():
            return None
    return found


def _unquoted(rows: pa.Table) -> pa.Table:
    """Arrow takes a quote for text where a space comes before it, as in: 7, "cat"."""
    cells = [pc.replace_substring_regex(column, PADDED_QUOTES, r"\1") for column in rows.itercolumns()]
    return pa.table(cells, rows.column_names)


def _first_lines(file: Location, encoding: str) -> list[str]:
    """With their line breaks and any byte-order mark, so that they add up to the file's first bytes."""
    lines: list[bytes] = []
    with utf8(file, encoding) as stream:
        for block in Cutter(file).blocks(stream, SAMPLE_BYTES):
            lines += block.splitlines(keepends=True)[: SAMPLE_LINES - len(lines)]
            is_long_enough = len(lines) > 2 and sum(map(len, lines)) > BLOCK_BYTES // 4
            if len(lines) == SAMPLE_LINES or is_long_enough:
                break
        return [line.decode() for line in lines]


class DelimitedTable(Table):
    """A CSV file or one of its kin. Arrow parses it, a block of whole rows at a time."""

    is_text = True

    def __init__(self, file: Location, options: TableFormat, has_header: bool, wanted: Collection[str]) -> None:
        self.file = file
        self.options = options
        lines = _first_lines(file, options.encoding)
        text = [line.removeprefix("\ufeff") for line in lines]
        if "\0" in text[0]:
            raise InputError(f"{file} is not plain text. Save it as CSV, or give its encoding: --encoding utf-16-le.")
        self.dialect = dialect = read_dialect(text, file, has_header, wanted, options.separator)
        self.positional = dialect.names is None
        self.skipped_lines = dialect.title_lines
        self._top = "".join(lines[: dialect.top_lines]).encode()
        self._line_bytes = fmean(len(line.encode()) for line in lines[-20:])  # of data, not of titles
        self._size = 4 * BLOCK_BYTES if dialect.width > WIDE_COLUMNS else BLOCK_BYTES
        self._has_padded_quotes = any(f'{dialect.separator} "' in line for line in text)
        self._quoting = "none"  # until a quote is met
        names = dialect.names or [str(place) for place in range(dialect.width)]
        self._all = [name.strip('"') or f"column_{place}" for place, name in enumerate(names)]
        super().__init__(file, self._all)
        # A separator at the end of every line makes a last column with no name and no values.
        self._padding: list[str] = []
        while len(self.columns) > 1 and self._ends_in_padding(names):
            self._padding.append(self.columns.pop())

    def _ends_in_padding(self, written_names: list[str]) -> bool:
        if not self.positional and written_names[len(self.columns) - 1]:
            return False
        head = self.head(self.columns[-1:])
        return head is None or pc.all(_is_empty(head[self.columns[-1]])).as_py()

    @contextmanager
    def _rows(self) -> Iterator[pa.NativeFile]:
        with utf8(self.file, self.options.encoding) as stream:
            stream.read(len(self._top))
            yield stream

    def _cut(self, quoting: str) -> Iterator[bytes]:
        width = 0 if self.options.quoting else self.dialect.width  # the user's word ends the search for stray quotes
        with self._rows() as stream:
            cutter = Cutter(self.file, self.dialect.separator, width, quoting)
            yield from cutter.blocks(stream, self._size, self.dialect.top_lines)

    @cached_property
    def _survey(self) -> tuple[str, list[int]]:
        """The first way of quoting that fits the whole file, and the sizes of its blocks under it."""
        tried = ["double", "backslash"]
        if self.options.quoting:
            tried = [self.options.quoting]
        elif self.dialect.separator == "\t" and b'"' not in self._top:  # TSV is often written with no quoting
            tried.append("none")
        failures = []
        for quoting in tried:
            try:
                return quoting, [len(block) for block in self._cut(quoting)]
            except QuoteError as error:
                failures.append(error)
        raise failures[0]

    def _blocks(self) -> Iterator[bytes]:
        """Up to the first quote every way of quoting reads alike, so a file with none is read only once."""
        done = 0
        for block in self._cut("none"):
            if b'"' in block:
                break
            yield block
            done += 1
        else:
            return
        self._quoting, sizes = self._survey
        with self._rows() as stream:
            for place, size in enumerate(sizes):
                block = stream.read(size)
                if place >= done:
                    yield block

    def _parse(self, block: bytes, columns: list[str], place: int) -> pa.Table:
        """`place` counts the blocks above this one, for the row number of an error."""
        wrong: list[csv.InvalidRow] = []

        def judge(row: csv.InvalidRow) -> str:
            """Skip a row with only separators, DOS's end-of-file mark or a Markdown fence."""
            wrong.append(row)
            return "error" if row.text.strip(f" \t\x1a`{self.dialect.separator}") else "skip"

        quoting = self._quoting if b'"' in block else "none"
        try:
            return csv.read_csv(
                pa.BufferReader(block or b"\n"),
                csv.ReadOptions(column_names=self._all, block_size=len(block) + 1, use_threads=False),
                csv.ParseOptions(
                    delimiter=self.dialect.separator,
                    quote_char=False if quoting == "none" else '"',
                    escape_char="\\" if quoting == "backslash" else False,
                    newlines_in_values=True,
                    invalid_row_handler=judge,
                ),
                csv.ConvertOptions(column_types=dict.fromkeys(columns, pa.string()), include_columns=columns),
            )
        except pa.ArrowInvalid as error:
            if not wrong or "columns, got" not in str(error):
                raise
            row = wrong[-1]
            above = sum(count_lines(earlier) for earlier in islice(self._blocks(), place))
            raise InputError(
                f"{self}, row {self.dialect.top_lines + above + row.number:,}: {row.actual_columns} cells where the "
                f"table has {row.expected_columns} ({row.text[:60]!r}). Mend the row, quote values that hold the "
                f"separator, or give --separator if it is not {self.dialect.separator!r}."
            ) from error

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        read = list(dict.fromkeys([self._all[0], *columns, *self._padding]))
        with utf8(self.file, self.options.encoding):  # for its wording of a decoding error
            for place, block in enumerate(self._blocks()):
                if not block.isascii():
                    block.decode()  # Arrow would check only the columns that it converts
                if self.dialect.is_aligned:
                    block = squeezed(block.decode()).encode()
                rows = self._parse(block, read, place)
                if _rows_of_no_data(rows) is not None:  # in these columns; the others are parsed only then
                    void = _rows_of_no_data(self._parse(block, self._all, place))
                    if void is not None:
                        rows = rows.filter(pc.invert(void))
                        self.has_blank_rows = True
                if self._has_padded_quotes:
                    rows = _unquoted(rows)
                for column in self._padding:
                    if len(rows) and not pc.all(_is_empty(rows[column])).as_py():
                        raise InputError(f"{self} has values in {column}, which has no name. Name that column.")
                yield from rows.select(columns).combine_chunks().to_batches()

    def estimated_rows(self) -> int:
        expansion = COMPRESSION_RATIO if self.file.name.lower().endswith(tuple(CODECS)) else 1
        return int(expansion * self.file.size() / self._line_bytes)


class LineTable(Table):
    """Each line is an id, then white space, then the rest: free text, or a node's neighbours."""

    positional = is_text = True
    # The id ends at a space, a comma, a semicolon, or a colon that has a space or nothing after it.
    LINE = r"^\s*(?P<id>[^\s,:;][^\s,;]*?)(?:[\s,;]|:\s|:?$)\s*(?P<text>.*)"
    # "#python" may be an id. NetworkX starts with the command that wrote the file, which has no space after its mark.
    COMMENT = r"^\s*#(\s|#|$)|^#(-[cm]\b|\S*(/|\.py\b))"

    def __init__(self, file: Location, encoding: str) -> None:
        super().__init__(file, ["id", "text"])
        self.file = file
        self.encoding = encoding
        self.skipped_lines = sum(comments for _, comments in self._lines())

    def _lines(self) -> Iterator[tuple[pa.Array, int]]:
        """A block's lines that hold a node, and its number of comments."""
        with utf8(self.file, self.encoding) as stream:
            for block in Cutter(self.file).blocks(stream, BLOCK_BYTES):
                lines = pa.array(block.removeprefix(codecs.BOM_UTF8).splitlines(), pa.binary()).cast(pa.string())
                is_comment = pc.match_substring_regex(lines, self.COMMENT)
                yield lines.filter(pc.invert(pc.or_(is_comment, _is_empty(lines)))), is_comment.true_count

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        for lines, _ in self._lines():
            parts = pc.extract_regex(lines, self.LINE)
            if parts.null_count:
                line = lines.filter(parts.is_null())[0].as_py()
                raise InputError(f"{self}: the line {line[:60]!r} does not start with an id. Mend or remove it.")
            yield pa.RecordBatch.from_struct_array(parts).select(columns)

    def estimated_rows(self) -> int:
        return self.file.size() // 6  # an adjacency list's edges, at five digits and a space for each
