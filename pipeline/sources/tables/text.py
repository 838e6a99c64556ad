"""Tables in text files: delimited ones, and those with an id and then anything on each line."""

import codecs
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from statistics import fmean

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ....storage.errors import InputError
from ....storage.location import Location
from ...options import TableFormat
from .dialect import read_dialect, squeezed
from .records import Cutter, QuoteError, count_lines, lines_before
from .table import Table
from .text_file import TextFile, is_compressed, utf8

# The sample at the top of a file, from which its dialect is judged: enough lines to outnumber any titles.
SAMPLE_BYTES = 1 << 16
SAMPLE_LINES = 60
BLOCK_BYTES = 4 << 20  # parsed at a time
WIDE_COLUMNS = 1000  # each block has a cost for each column, so a wider table takes larger blocks
COMPRESSION_RATIO = 4  # usual for text tables. It serves only estimates.
PADDED_QUOTES = r'^ +"([^"]*)" *$'  # a quoted cell with spaces before it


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


class DelimitedTable(TextFile):
    """A CSV file or one of its kin. Arrow parses it, a block of whole rows at a time."""

    is_text = True

    def __init__(self, file: Location, options: TableFormat, has_header: bool, wanted: Collection[str]) -> None:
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
        self._has_padded_quotes = any(f'{dialect.separator} "' in line for line in text)
        self._quoting = "none"  # until a quote is met
        names = dialect.names or [str(place) for place in range(dialect.width)]
        self._all = [name.strip('"') or f"column_{place}" for place, name in enumerate(names)]
        block_bytes = 4 * BLOCK_BYTES if dialect.width > WIDE_COLUMNS else BLOCK_BYTES
        super().__init__(file, self._all, options.encoding, block_bytes, len(self._top))
        self._padding: list[str] = []

    def ready(self, memory: int) -> Table:
        # A separator at the end of every line makes a last column with no name and no values.
        while len(self.columns) > 1 and self._ends_in_padding():
            self._padding.append(self.columns.pop())
        return self

    def _ends_in_padding(self) -> bool:
        if self.dialect.names and self.dialect.names[len(self.columns) - 1]:
            return False
        head = self.head(self.columns[-1:])
        return head is None or pc.all(_is_empty(head[self.columns[-1]])).as_py()

    @contextmanager
    def _rows(self) -> Iterator[pa.NativeFile]:
        with utf8(self.file, self.options.encoding) as stream:
            stream.read(len(self._top))
            yield stream

    def cutters(self) -> list[Cutter]:
        named = self.options.quoting
        tried = ["double", "backslash"]
        if named:
            tried = [named]
        elif self.dialect.separator == "\t" and b'"' not in self._top:  # TSV is often written with no quoting
            tried.append("none")
        return [Cutter(self.file, self.dialect.separator, self.dialect.width, way, bool(named)) for way in tried]

    def adopt(self, cutter: Cutter, sizes: Sequence[int], notes: Sequence) -> None:
        super().adopt(cutter, sizes, notes)
        self._quoting = cutter.quoting

    def _cut(self, cutter: Cutter) -> Iterator[bytes]:
        with self._rows() as stream:
            yield from cutter.blocks(stream, self.block_bytes, self.dialect.top_lines)

    @cached_property
    def _quoting_and_sizes(self) -> tuple[str, list[int]]:
        """For a file that is not cut: the first way of quoting that fits all of it, and its blocks' sizes under it."""
        failures = []
        for cutter in self.cutters():
            try:
                return cutter.quoting, [len(block) for block in self._cut(cutter)]
            except QuoteError as error:
                failures.append(error)
        raise failures[0]

    def _blocks(self) -> Iterator[bytes]:
        """Up to the first quote every way of quoting reads alike, so a file with none is read only once."""
        if self.units:
            yield from self._surveyed_blocks()
            return
        done = 0
        for block in self._cut(Cutter(self.file)):
            if b'"' in block:
                break
            yield block
            done += 1
        else:
            return
        self._quoting, sizes = self._quoting_and_sizes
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
                csv.ConvertOptions(
                    column_types=dict.fromkeys(columns, pa.string()), include_columns=columns, check_utf8=False
                ),
            )
        except pa.ArrowInvalid as error:
            if not wrong or "columns, got" not in str(error):
                raise
            row = wrong[-1]
            earlier = islice(self.whole._blocks(), self.units.start + place)
            above = self.dialect.top_lines + sum(map(count_lines, earlier)) + lines_before(row.text, block)
            raise InputError(
                f"{self}, row {above + 1:,}: {row.actual_columns} cells where the "
                f"table has {row.expected_columns} ({row.text[:60]!r}). Mend the row, quote values that hold the "
                f"separator, or give --separator if it is not {self.dialect.separator!r}."
            ) from error

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        read = list(dict.fromkeys([self._all[0], *columns, *self._padding]))
        with utf8(self.file, self.options.encoding):  # for its wording of a decoding error
            for place, block in enumerate(self._blocks()):
                if not block.isascii():
                    block.decode()  # Arrow would check only the columns that it converts, and more slowly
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
        expansion = COMPRESSION_RATIO if is_compressed(self.file) else 1
        return int(expansion * self._own_bytes / self._line_bytes)


def _lines_of(block: bytes) -> pa.Array:
    return pa.array(block.removeprefix(codecs.BOM_UTF8).splitlines(), pa.binary())


class LineTable(TextFile):
    """Each line is an id, then white space, then the rest: free text, or a node's neighbours."""

    positional = is_text = True
    # The id ends at a space, a comma, a semicolon, or a colon that has a space or nothing after it.
    LINE = r"^\s*(?P<id>[^\s,:;][^\s,;]*?)(?:[\s,;]|:\s|:?$)\s*(?P<text>.*)"
    # "#python" may be an id. NetworkX starts with the command that wrote the file, which has no space after its mark.
    COMMENT = r"^\s*#(\s|#|$)|^#(-[cm]\b|\S*(/|\.py\b))"

    def __init__(self, file: Location, encoding: str) -> None:
        super().__init__(file, ["id", "text"], encoding, BLOCK_BYTES)

    def note(self, block: bytes) -> int:
        """Its number of comments."""
        return pc.match_substring_regex(_lines_of(block), self.COMMENT).true_count

    def adopt(self, cutter: Cutter, sizes: Sequence[int], notes: Sequence) -> None:
        super().adopt(cutter, sizes, notes)
        self.skipped_lines = sum(notes)

    def ready(self, memory: int) -> Table:
        if not self.units:
            self.skipped_lines = sum(comments for _, comments in self._lines())
        return self

    def _lines(self) -> Iterator[tuple[pa.Array, int]]:
        """A block's lines that hold a node, and its number of comments."""
        with utf8(self.file, self.encoding) as stream:
            blocks = self._surveyed_blocks() if self.units else Cutter(self.file).blocks(stream, self.block_bytes)
            for block in blocks:
                lines = _lines_of(block).cast(pa.string())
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
        return self._own_bytes // 6  # an adjacency list's edges, at five digits and a space for each
