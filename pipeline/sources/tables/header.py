"""The top of a delimited text file: its separator, the lines above its header, and its columns."""

import csv
import io
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from ....storage.errors import InputError

SEPARATORS = "\t;,|"
SAMPLE_LINES = 60
MAX_LINE = 16 << 20


@dataclass(frozen=True)
class Header:
    separator: str
    columns: list[str]  # as written; empty where the file gives no name
    skipped_lines: int  # before the first row of data
    title_lines: int


def fold(name: str) -> str:
    return name.strip().casefold()


def _is_blank(row: list[str]) -> bool:
    return not any(cell.strip() for cell in row)


def _is_remark(line: str) -> bool:
    return line.startswith(("#", "%", "```"))


def _rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """Each row that is not blank, with the count of lines up to its end."""
    csv.field_size_limit(max(csv.field_size_limit(), SAMPLE_LINES * MAX_LINE))
    reader = csv.reader(lines, delimiter=separator)
    return [(reader.line_num, row) for row in reader if not _is_blank(row)]


def _usual_width(rows: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """The commonest number of cells (the last to appear, in a tie), and the rows that have it."""
    return Counter(len(row) for _, row in reversed(rows)).most_common(1)[0] if rows else (0, 0)


def _separator(lines: list[str], wanted: Collection[str]) -> str:
    if lines[0].lower().strip('"').startswith("sep=") and len(hint := lines[0].rstrip("\r\n").strip('"')[4:]) == 1:
        return hint
    lines = [line for line in lines if not _is_remark(line)] or lines
    best, best_rank = ",", (False, 0.5)
    for separator in SEPARATORS + " ":
        rows = _rows(lines, separator)
        width, agreeing = _usual_width(rows)
        named = any(len(row) == width and any(fold(cell) in wanted for cell in row) for _, row in rows)
        # Spaces are common inside values, so they separate only where every row agrees and nothing else does.
        if width > 1 and (separator != " " or (agreeing == len(rows) and best_rank == (False, 0.5))):
            best, best_rank = max(
                (best, best_rank), (separator, (named, agreeing / len(rows))), key=lambda item: item[1]
            )
    return best


def read_header(stream: io.TextIOBase, file: object, has_header: bool, wanted: Collection[str]) -> Header:
    """`wanted` are names that the caller will look for. A row with one of them is the header, whatever is above it."""
    lines = [line for _ in range(SAMPLE_LINES) if (line := stream.readline(MAX_LINE))]
    if any(len(line) == MAX_LINE for line in lines):
        raise InputError(f"{file} has a line of over {MAX_LINE >> 20} MB. Is it a table? Save wide ones as Parquet.")
    if not any(line.strip() for line in lines):
        raise InputError(f"{file} is empty. Export it again.")
    if "\0" in lines[0]:
        raise InputError(
            f"{file} is not plain text in the expected encoding. Give --encoding utf-16, or save it as CSV."
        )
    separator = _separator(lines, wanted)
    rows = [(end, row) for end, row in _rows(lines, separator) if not row[0].lower().startswith("sep=")]
    width, _ = _usual_width([(end, row) for end, row in rows if not _is_remark(row[0])] or rows)
    if not has_header:
        above = next(
            (n for n, line in enumerate(lines) if line.strip() and not _is_remark(line) and line[:4] != "sep="), 0
        )
        return Header(separator, [str(column) for column in range(width)], above, 0)

    def is_title(row: list[str]) -> bool:
        return (_is_remark(row[0]) and len(row) != width) or (width > 1 and _is_blank(row[1:]))

    named = (n for n, (_, row) in enumerate(rows) if len(row) == width and any(fold(cell) in wanted for cell in row))
    first = next((n for n, (_, row) in enumerate(rows) if not is_title(row)), 0)
    place = next(named, first)
    end, columns = rows[place] if rows else (0, [""])
    return Header(separator, [column.strip() for column in columns], end, place)
