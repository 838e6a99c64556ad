"""The top of a delimited text file: its separator, the lines above its header, and its columns."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from statistics import mode
from typing import NamedTuple

from ....storage.errors import InputError
from ..source import MAX_FEATURES
from .table import fold

SEPARATORS = ",\t;|"
SNIFFED_CHARACTERS = 20_000  # CleverCSV is slow on more
MAX_COLUMNS = MAX_FEATURES + 100  # with room for ids, labels and splits
EXCEL_HINT = re.compile(r'"?sep=(.)', re.IGNORECASE)  # a first line that names the separator
PADDED = re.compile(r"^ +\S|\S  +\S")  # a line that starts with spaces, or has several between two cells
PADDING = re.compile(r"(?m)^ +| +(?=[ \r\n])")  # every space but one between two cells
# "#python" may be an id. A mark with a space, another mark or nothing after it starts a comment.
COMMENT = re.compile(r"\s*$|[#%]([\s#%]|$)|```|\"?sep=")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)  # which a column's name seldom is


@dataclass(frozen=True)
class Dialect:
    separator: str
    is_aligned: bool  # its columns are lined up with spaces
    names: list[str] | None  # as written, if there is a header
    width: int
    top_lines: int  # before the first row of data
    title_lines: int  # those of them that are neither blank nor the header


class _Row(NamedTuple):
    start: int  # its lines
    stop: int
    cells: list[str]


def _likely_separators(lines: list[str], wanted: Collection[str]) -> list[str]:
    """Those that set off a wanted name; or else are in most lines; or else are in the first."""

    def sets_off_a_name(mark: str) -> bool:
        return any(fold(cell).strip('"') in wanted for line in lines if mark in line for cell in line.split(mark))

    if wanted and (marks := [mark for mark in SEPARATORS if sets_off_a_name(mark)]):
        return marks
    if marks := [mark for mark in SEPARATORS if 2 * sum(mark in line for line in lines) > len(lines)]:
        return marks
    if " " in lines[-1].strip():  # the first line may be a title above rows with spaces
        return []
    return [mark for mark in SEPARATORS if mark in lines[0]]


def _separator(lines: list[str], wanted: Collection[str]) -> str:
    if hint := EXCEL_HINT.match(lines[0]):
        return hint[1]
    lines = [line for line in lines if not COMMENT.match(line)] or lines
    marks = _likely_separators(lines, wanted)
    if not marks:  # spaces are common inside values, so they separate only where nothing else does
        return " " if all(" " in line.strip() for line in lines[1:] or lines) else ","
    if len(marks) > 1:
        import clevercsv

        sample = "".join(lines)[:SNIFFED_CHARACTERS].replace("\0", "")
        sniffed = clevercsv.Detector().detect(sample, delimiters=marks)
        if sniffed and sniffed.delimiter:
            return sniffed.delimiter
    return marks[0]


def squeezed(text: str) -> str:
    """Columns that are lined up with spaces, with one space between them."""
    return PADDING.sub("", text)


def _rows(lines: list[str], separator: str, wanted: Collection[str]) -> list[_Row]:
    """Those that are neither blank nor comments. NumPy writes a header as a comment, which counts as a row."""
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    reader = csv.reader(lines, delimiter=separator)
    rows = []
    start = 0
    for written in reader:
        cells = [cell.strip() for cell in written]
        uncommented = cells[0].lstrip("#% ") if cells else ""
        if len(cells) > 1 and uncommented != cells[0] and fold(uncommented) in wanted:
            rows.append(_Row(start, reader.line_num, [uncommented, *cells[1:]]))
        elif any(cells) and not COMMENT.match(lines[start]):
            rows.append(_Row(start, reader.line_num, cells))
        start = reader.line_num
    return rows


def _is_title(row: _Row, width: int, has_header: bool) -> bool:
    is_remark = row.cells[0].startswith(("#", "%")) and len(row.cells) != width
    is_lone_cell = width > 1 and not any(row.cells[1:])
    return is_remark or (has_header and is_lone_cell)


def _starts_with_its_shape(rows: list[_Row], width: int) -> bool:
    """word2vec and node2vec start with the number of rows and of features, and have no header."""
    count, *rest = rows[0].cells
    return len(rows) > 1 and width > 2 and count.isdigit() and rest == [str(width - 1)]


def _header(rows: list[_Row], first: _Row, width: int, wanted: Collection[str]) -> _Row:
    """The first row that names a wanted column. Below a full row it needs two, since a cell of data may be "id"."""
    needed = 1
    for row in rows:
        if len(row.cells) != width:
            continue
        if sum(fold(cell) in wanted for cell in row.cells) >= needed:
            return row
        if all(row.cells):
            needed = 2
    if len(first.cells) == width - 1 and len(rows) > 2:  # R's write.table gives the row names no heading
        heading = "" if "id" in map(fold, first.cells) else "id"
        return first._replace(cells=[heading, *first.cells])
    return first


def read_dialect(
    lines: list[str], file: object, has_header: bool, wanted: Collection[str], separator: str | None
) -> Dialect:
    """From a file's first lines. `wanted` are names that the caller will look for."""
    if not any(line.strip() for line in lines):
        raise InputError(f"{file} is empty. Export it again.")
    if not has_header:
        wanted = ()
    if separator is None or not any(separator in line for line in lines):
        separator = _separator(lines, wanted)
    if lines[0].count(separator) > MAX_COLUMNS:
        raise InputError(f"{file} has over {MAX_FEATURES:,} columns, which is the limit. Leave some out.")
    is_aligned = separator == " " and any(PADDED.search(line) for line in lines[1:])
    rows = _rows([squeezed(line) for line in lines] if is_aligned else lines, separator, wanted)
    if not rows:
        raise InputError(f"{file} has no rows. Export it again.")
    width = mode(len(row.cells) for row in reversed(rows))  # a tie goes to the later rows, since titles come first

    if _starts_with_its_shape(rows, width):
        top = rows[1]
        has_header = False
    else:
        first = next((row for row in rows if not _is_title(row, width, has_header)), rows[0])
        top = _header(rows, first, width, wanted) if has_header else first
    titles = [line for line in lines[: top.start] if line.strip(f"{separator} \r\n")]
    if has_header:
        return Dialect(separator, is_aligned, top.cells, len(top.cells), top.stop, len(titles))
    return Dialect(separator, is_aligned, None, width, top.start, len(titles))
