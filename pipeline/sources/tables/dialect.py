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
SNIFFED_CHARACTERS = 20_000
# "#python" may be an id. A mark with a space, another mark or nothing after it starts a comment.
COMMENT = re.compile(r"\s*$|[#%]([\s#%]|$)|```|\"?sep=")
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    separator: str
    is_aligned: bool
    names: list[str] | None  # as written, if there is a header
    width: int
    top_lines: int  # before the first row of data
    title_lines: int  # those of them that are neither blank nor the header


class _Row(NamedTuple):
    start: int  # its lines
    stop: int
    cells: list[str]


def _separator(lines: list[str], wanted: Collection[str]) -> str:
    if hint := re.match(r'"?sep=(.)', lines[0], re.IGNORECASE):
        return hint[1]
    lines = [line for line in lines if not COMMENT.match(line)] or lines

    def finds_a_name(mark: str) -> bool:
        return any(mark in line and fold(cell).strip('"') in wanted for line in lines for cell in line.split(mark))

    marks = list(filter(finds_a_name, SEPARATORS)) if wanted else []
    marks = marks or [mark for mark in SEPARATORS if 2 * sum(mark in line for line in lines) > len(lines)]
    marks = marks or [mark for mark in SEPARATORS if mark in lines[0] and " " not in lines[-1].strip()]
    if len(marks) > 1:
        import clevercsv

        sniffed = clevercsv.Detector().detect("".join(lines)[:SNIFFED_CHARACTERS].replace("\0", ""), delimiters=marks)
        return (sniffed and sniffed.delimiter) or marks[0]
    # Spaces are common inside values, so they separate only where nothing else does.
    return marks[0] if marks else " " if all(" " in line.strip() for line in lines[1:] or lines) else ","


def squeezed(text: str) -> str:
    """Columns that are lined up with spaces, with one space between them."""
    return re.sub(r"(?m)^ +| +(?=[ \r\n])", "", text)


def _rows(lines: list[str], separator: str, wanted: Collection[str]) -> list[_Row]:
    """Those that are neither blank nor comments. NumPy writes a header as a comment, which counts as a row."""
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    reader, rows, start = csv.reader(lines, delimiter=separator), [], 0
    for written in reader:
        cells = [cell.strip() for cell in written]
        if cells and fold(cells[0].lstrip("#% ")) in wanted and cells[0].lstrip("#% ") != cells[0] and len(cells) > 1:
            rows.append(_Row(start, reader.line_num, [cells[0].lstrip("#% "), *cells[1:]]))
        elif any(cells) and not COMMENT.match(lines[start]):
            rows.append(_Row(start, reader.line_num, cells))
        start = reader.line_num
    return rows


def _header(rows: list[_Row], first: _Row, width: int, wanted: Collection[str]) -> _Row:
    """The first row that names a wanted column. Below a full row it needs two, since a cell of data may be "id"."""
    needed = 1
    for row in (row for row in rows if len(row.cells) == width):
        if sum(fold(cell) in wanted for cell in row.cells) >= needed:
            return row
        needed = 2 if all(row.cells) else needed
    if len(first.cells) == width - 1 and len(rows) > 2:  # R's write.table gives the row names no heading
        return first._replace(cells=["" if "id" in map(fold, first.cells) else "id", *first.cells])
    return first


def read_dialect(
    lines: list[str], file: object, has_header: bool, wanted: Collection[str], separator: str | None
) -> Dialect:
    """`wanted` are names that the caller will look for."""
    if not any(line.strip() for line in lines):
        raise InputError(f"{file} is empty. Export it again.")
    wanted = wanted if has_header else ()
    if separator is None or not any(separator in line for line in lines):
        separator = _separator(lines, wanted)
    if lines[0].count(separator) > MAX_FEATURES + 100:
        raise InputError(f"{file} has over {MAX_FEATURES:,} columns, which is the limit. Leave some out.")
    is_aligned = separator == " " and any(re.search(r"^ +\S|\S  +\S", line) for line in lines[1:])
    rows = _rows([squeezed(line) for line in lines] if is_aligned else lines, separator, wanted)
    if not rows:
        raise InputError(f"{file} has no rows. Export it again.")
    width = mode(len(row.cells) for row in reversed(rows))

    def is_title(cells: list[str]) -> bool:
        is_remark = cells[0].startswith(("#", "%")) and len(cells) != width
        return is_remark or (has_header and width > 1 and not any(cells[1:]))

    first = next((row for row in rows if not is_title(row.cells)), rows[0])
    # word2vec and node2vec start with the number of rows and of features, and have no header.
    if len(rows) > 1 and width > 2 and rows[0].cells[0].isdigit() and rows[0].cells[1:] == [str(width - 1)]:
        first, has_header = rows[1], False
    top = _header(rows, first, width, wanted) if has_header else first
    titles = sum(bool(line.strip(f"{separator} \r\n")) for line in lines[: top.start])
    if has_header:
        return Dialect(separator, is_aligned, top.cells, len(top.cells), top.stop, titles)
    return Dialect(separator, is_aligned, None, width, top.start, titles)
