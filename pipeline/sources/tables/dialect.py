"""The top of a delimited text file: its separator, the lines above its header, and its columns."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from statistics import mode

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
    names: list[str] | None  # as written, if there is a header
    width: int
    top_lines: int  # before the first row of data
    title_lines: int  # those of them that are neither blank nor the header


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


def read_dialect(
    lines: list[str], file: object, has_header: bool, wanted: Collection[str], separator: str | None
) -> Dialect:
    """`wanted` are names that the caller will look for. The first row with one of them is the header."""
    if not any(line.strip() for line in lines):
        raise InputError(f"{file} is empty. Export it again.")
    if separator is None or not any(separator in line for line in lines):
        separator = _separator(lines, wanted if has_header else ())
    if lines[0].count(separator) > MAX_FEATURES + 100:
        raise InputError(f"{file} has over {MAX_FEATURES:,} columns, which is the limit. Leave some out.")
    csv.field_size_limit(max(csv.field_size_limit(), sum(map(len, lines))))
    reader, rows, start = csv.reader(lines, delimiter=separator), [], 0
    for cells in reader:
        if "".join(cells).strip() and not (COMMENT.match(lines[start]) and not set(map(fold, cells)) & set(wanted)):
            rows.append((start, reader.line_num, [cell.strip() for cell in cells]))
        start = reader.line_num
    if not rows:
        raise InputError(f"{file} has no rows. Export it again.")
    width = mode(len(cells) for _, _, cells in reversed(rows))

    def is_title(cells: list[str]) -> bool:
        is_remark = cells[0].startswith(("#", "%")) and len(cells) != width
        return is_remark or (has_header and width > 1 and not any(cells[1:]))

    full_rows = [start for start, _, cells in rows if len(cells) == width and all(cells)]

    def is_header(start: int, cells: list[str]) -> bool:
        """Below a full row, one name is not enough: a cell of data may well be "id"."""
        names = sum(fold(cell) in wanted for cell in cells)
        return has_header and len(cells) == width and names > (bool(full_rows) and full_rows[0] < start)

    first = next((row for row in rows if not is_title(row[2])), rows[0])
    # word2vec and node2vec start with the number of rows and of features, and have no header.
    if len(rows) > 1 and width > 2 and rows[0][2][0].isdigit() and rows[0][2][1:] == [str(width - 1)]:
        first, has_header = rows[1], False
    start, stop, cells = next((row for row in rows if is_header(row[0], row[2])), first)
    titles = sum(bool(line.strip(f"{separator} \r\n")) for line in lines[:start])
    return (
        Dialect(separator, cells, len(cells), stop, titles)
        if has_header
        else Dialect(separator, None, width, start, titles)
    )
