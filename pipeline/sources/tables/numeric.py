"""Cells as numbers, however a spreadsheet or a locale wrote them. A cell that is no number is an error."""

import re
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrow_types import is_text, plain
from .cells import MISSING, first_failure, first_marked, matches_any
from .table import Chunk, Notation

BOOLEANS = pa.array(["false", "true", "no", "yes", "f", "t", "n", "y"])  # the place of each, modulo 2, is its value
SPACES = " '\u00a0\u202f\u2019"  # what groups thousands beside a point or a comma
# The two ways to write a number, by decimal mark: with its thousands in groups, or with none.
NOTATIONS = {
    ".": rf"^[-+]?([1-9]\d{{0,2}}([,{SPACES}]\d{{3}})+|\d*)(\.\d*)?(e[-+]?\d+)?$",
    ",": rf"^[-+]?([1-9]\d{{0,2}}([.{SPACES}]\d{{3}})+|\d*)(,\d*)?(e[-+]?\d+)?$",
}
LOCAL_MARKS = rf"[,{SPACES}]|\..*\."  # what no plain number has: a comma, a space, or a second point
DIGITS_AND_MARKS = re.compile(r"[-+]?[\d.,]*\d")  # a number in some notation, such as 1.234,5
FLOAT32_MAX = float(np.finfo(np.float32).max)
LARGEST_EXACT_INTEGER = 2**53  # in float64
# From a cell's place, its problem and a remedy for features, to the error.
Failure = Callable[[int, str, str], Exception]


def _evident_mark(text: pa.Array) -> str | None:
    """The decimal mark, if some cells fit only it and none fits only the other. 1,234 fits both."""
    fits_point = pc.match_substring_regex(text, NOTATIONS["."])
    fits_comma = pc.match_substring_regex(text, NOTATIONS[","])
    needs_point = pc.and_not(fits_point, fits_comma).true_count > 0
    needs_comma = pc.and_not(fits_comma, fits_point).true_count > 0
    if needs_point == needs_comma:
        return None
    return "." if needs_point else ","


def _tidied(values: pa.Array) -> pa.Array:
    """Trimmed and in lower case, with an ASCII minus, truth values as 0 and 1, and gaps as null."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(values.cast(pa.string())))
    text = pc.replace_substring(text, "\u2212", "-")
    truth = pc.bit_wise_and(pc.index_in(text, BOOLEANS), 1).cast(pa.string())
    return pc.if_else(pc.is_in(text, MISSING), None, pc.coalesce(truth, text))


def _in_plain_notation(text: pa.Array, given_mark: str | None, evident_mark: str | None) -> pa.Array:
    """With no groups of thousands, and a point as the decimal mark."""
    mark = given_mark or evident_mark
    grouping = SPACES
    if mark == ".":
        grouping += ","
    elif evident_mark == ",":  # a point groups thousands only where the file itself shows a decimal comma
        grouping += "."
    if matches_any(text, f"[{grouping}]"):
        ungrouped = pc.replace_substring_regex(text, f"[{grouping}]", "")
        text = pc.if_else(pc.match_substring_regex(text, NOTATIONS[mark or "."]), ungrouped, text)
    if mark == ",":
        text = pc.replace_substring(text, ".", "?")  # a point that is left must fail to convert
        text = pc.replace_substring(text, ",", ".")
    return text


def _not_a_number(cell: str, place: int, fail: Failure) -> Exception:
    if cell.strip() == "...":
        return fail(
            place, "the list was cut short with '...' when it was saved, so values are lost. Save it whole.", ""
        )
    if DIGITS_AND_MARKS.fullmatch(cell.strip()):
        problem = f"{cell[:40]!r} may have a decimal mark or thousands separators."
        return fail(place, f"{problem} Name the decimal mark, --decimal ',' or '.', and write all numbers alike.", "")
    other_kind = "name the column in --categorical, --text or --ignore when you preprocess"
    return fail(place, f"{cell[:40]!r} is not a number. Write it as a plain one, like -1234.5.", other_kind)


def parse(
    values: pa.Array,
    chunk: Chunk,
    columns: tuple[str, ...],
    decimal: str | None,
    fail: Failure,
    read: Callable[[Chunk], object],
) -> pa.Array:
    """Text from `columns` as float64, with null for a gap. `decimal` is the mark that the user named, if any.

    `read` does for another chunk what the caller is doing for this one.
    """
    table = chunk.table
    marks = table.notations
    key = Notation("numbers", columns)
    table.recall(key, read, is_first_batch_enough=True)  # no later one can decide for a comma
    if "," not in (decimal, marks.get(key)):
        try:
            return values.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    text = _tidied(values)
    if decimal == "," or marks.get(key) or matches_any(text, LOCAL_MARKS):
        table.recall(key, read)
        if key not in marks:
            evident = _evident_mark(text)
            has_earlier_rows = chunk.first > 0 or table.units.start > 0  # which were read with a point
            marks[key] = None if evident == "," and has_earlier_rows and not decimal else evident
        text = _in_plain_notation(text, decimal, marks[key])
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        place = first_failure(text, pa.float64())
    raise _not_a_number(values[place].as_py(), place, fail)


def floats(values: pa.Array, fill: float | None, fail: Failure) -> np.ndarray:
    """float32 where that holds every value of the type, and else float64. Gaps take `fill`, or with None fail."""
    kind = values.type
    is_binary = pa.types.is_binary(kind) or pa.types.is_large_binary(kind)
    if is_binary or pa.types.is_temporal(kind) or pa.types.is_nested(kind):
        raise fail(0, f"its type, {kind}, is no number. Save it as numbers, or as one list of them.", "give --ignore")
    is_narrow = kind == pa.float32() or (pa.types.is_primitive(kind) and kind.bit_width <= 16)
    result = values.cast(pa.float32() if is_narrow else pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return filled(result, fill, fail)


def filled(result: np.ndarray, fill: float | None, fail: Failure) -> np.ndarray:
    """With `fill` for NaN. What float32 cannot hold is an error."""
    if (
        len(result) == 0 or max(np.maximum.reduce(result), -np.minimum.reduce(result)) <= FLOAT32_MAX
    ):  # false for NaN too
        return result
    place = first_marked(np.abs(result) > FLOAT32_MAX)
    if place is not None:
        raise fail(place, "the number is infinite or too large. Correct it.", "")
    gaps = np.isnan(result)
    if fill is None:
        raise fail(int(gaps.argmax()), "the number is missing (empty or NaN). Fill it in.", "give --fill-missing VALUE")
    return np.where(gaps, result.dtype.type(fill), result)


def _failure(chunk: Chunk, columns: Sequence[str], at: int, problem: str, remedy: str) -> Exception:
    """For the cell at `at` in `columns` laid end to end."""
    column, row = divmod(at, len(chunk))
    return chunk.error(row, columns[column], problem, remedy)


def numbers(chunk: Chunk, columns: Sequence[str], decimal: str | None = None, fill: float | None = None) -> np.ndarray:
    """A matrix of (rows, columns). Columns of one type are converted at once: there may be thousands."""
    if (tidy := chunk.tidy_numbers(columns)) is not None:
        return filled(tidy, fill, partial(_failure, chunk, columns)).reshape(-1, len(chunk)).T
    arrays = chunk.arrays(columns)
    by_type: dict[pa.DataType, list[int]] = {}
    for place, array in enumerate(arrays):
        by_type.setdefault(array.type, []).append(place)
    parts = []
    for kind, places in by_type.items():
        fail = partial(_failure, chunk, [columns[place] for place in places])
        alike = [arrays[place] for place in places]
        if pa.types.is_dictionary(kind):  # each has its own dictionary
            alike = [plain(array) for array in alike]
        joined = plain(pa.concat_arrays(alike))
        if is_text(joined):
            read = partial(numbers, columns=columns, decimal=decimal, fill=fill)
            joined = parse(joined, chunk, tuple(columns), decimal, fail, read)
        parts.append(floats(joined, fill, fail).reshape(-1, len(chunk)))
    if len(parts) == 1:
        return parts[0].T
    converted_order = [place for places in by_type.values() for place in places]
    return np.concatenate(parts)[np.argsort(converted_order)].T


def positions(chunk: Chunk, column: str) -> np.ndarray:
    """Row positions, which may be written as 12.0."""
    values = numbers(chunk, [column])[:, 0]
    row = first_marked((values % 1 != 0) | (np.abs(values) > LARGEST_EXACT_INTEGER))
    if row is not None:
        raise chunk.error(row, column, f"{values[row]} is not a row position.")
    return values.astype(np.int64)
