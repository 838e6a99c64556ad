"""Strict conversions of a chunk's cells. A cell that does not convert is named by file, row and column."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...nodes.ids import composed
from .arrow_types import is_list, is_text, plain
from .table import Chunk

MISSING = pa.array(["", "na", "n/a", "nan", "nat", "null", "none", "#n/a", "<na>", "\\n", "?", "-", "--"])
BOOLEANS = pa.array(["false", "true", "no", "yes", "f", "t", "n", "y"])
LIST_GAP = r"[\s,;|]+"
LIST_WRAPPING = r"^\s*(tensor|array)\(|,\s*(dtype|device|grad_fn)=.*$|np\.\w+\("
# The two ways to write a number, by decimal mark: with its thousands in groups, or with none.
SPACES = " '\u00a0\u202f\u2019"
NOTATIONS = {
    ".": rf"^[-+]?([1-9]\d{{0,2}}([,{SPACES}]\d{{3}})+|\d*)(\.\d*)?(e[-+]?\d+)?$",
    ",": rf"^[-+]?([1-9]\d{{0,2}}([.{SPACES}]\d{{3}})+|\d*)(,\d*)?(e[-+]?\d+)?$",
}
FLOAT32_MAX = float(np.finfo(np.float32).max)
# From a cell's place, its problem and a remedy for features, to the error.
Failure = Callable[[int, str, str], Exception]


def first_true(mask: pa.Array) -> int | None:
    return None if (place := pc.index(mask, True).as_py()) < 0 else place


def trimmed(values: pa.Array) -> pa.Array:
    """Text with no space around it, and null where that leaves nothing."""
    values = pc.utf8_trim_whitespace(values.cast(pa.string()))
    empty = pc.equal(pc.binary_length(values), 0)
    return pc.if_else(empty, None, values) if pc.any(empty).as_py() else values


def without_nan(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_nan(values), None, values) if pa.types.is_floating(values.type) else values


def words(chunk: Chunk, column: str) -> pa.Array:
    """Any simple column as trimmed, composed text. The float 3.0 is "3"."""
    if pa.types.is_nested(chunk[column].type):
        raise chunk.error(0, column, f"its type is {chunk[column].type}, where single values are needed.")
    values = trimmed(without_nan(chunk[column]))
    return values if pc.all(pc.string_is_ascii(values), min_count=0).as_py() else composed(values)


def ids(chunk: Chunk, column: str) -> pa.Array:
    """Integers stay integers and text stays text. Whole numbers of another type become integers."""
    values = without_nan(chunk[column])
    if is_text(values):
        values = trimmed(values) if chunk.table.is_text else values.cast(pa.string())
    elif pa.types.is_decimal(values.type) and values.type.scale == 0:
        values = values.cast(pa.string())
        if pc.all(pc.less(pc.binary_length(values), 19)).as_py():
            values = values.cast(pa.int64())
    elif pa.types.is_floating(values.type):
        floats = values.fill_null(0).to_numpy()
        for row in np.flatnonzero((floats != np.floor(floats)) | (np.spacing(np.abs(floats)) > 1))[:1]:
            raise chunk.error(row, column, f"{floats[row]} is no exact id. Save the ids as integers or text.")
        values = values.cast(pa.int64())
    elif not pa.types.is_integer(values.type):
        raise chunk.error(0, column, f"ids are integers or text, not {values.type}. Convert the column.")
    if values.null_count:
        raise chunk.error(first_true(values.is_null()) or 0, column, "the id is missing. Fill it in or remove the row.")
    return values


def first_failure(values: pa.Array, kind: pa.DataType) -> int:
    """The first value that cannot be cast."""
    low, high = 0, len(values)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            values[low:middle].cast(kind)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low


def _evident_mark(text: pa.Array) -> str | None:
    """The decimal mark, if some cells fit only it and none fits only the other. 1,234 fits both."""
    point, comma = (pc.match_substring_regex(text, NOTATIONS[mark]) for mark in ".,")
    evident = [
        mark for mark, only in ((".", pc.and_not(point, comma)), (",", pc.and_not(comma, point))) if only.true_count
    ]
    return evident[0] if len(evident) == 1 else None


def _parse(values: pa.Array, chunk: Chunk, key: tuple[str, ...], decimal: str | None, fail: Failure) -> pa.Array:
    notations = chunk.table.notations
    if "," not in (decimal, notations.get(key)):
        try:
            return values.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(values.cast(pa.string()))), "\u2212", "-")
    truth = pc.bit_wise_and(pc.index_in(text, BOOLEANS), 1).cast(pa.string())
    text = pc.if_else(pc.is_in(text, MISSING), None, pc.coalesce(truth, text))
    if decimal == "," or pc.any(pc.match_substring_regex(text, f"[,{SPACES}]|\\..*\\.")).as_py() or notations.get(key):
        if key not in notations:
            evident = _evident_mark(text)
            notations[key] = None if evident == "," and chunk.first and not decimal else evident
        mark = decimal or notations[key]
        # A point is taken to group thousands only where the file itself shows that its decimal mark is a comma.
        grouping = SPACES + ("," if mark == "." else "." if mark == notations[key] == "," else "")
        if pc.any(pc.match_substring_regex(text, f"[{grouping}]")).as_py():
            ungrouped = pc.replace_substring_regex(text, f"[{grouping}]", "")
            text = pc.if_else(pc.match_substring_regex(text, NOTATIONS[mark or "."]), ungrouped, text)
        if mark == ",":
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        place = first_failure(text, pa.float64())
    cell = values[place].as_py()
    if cell.strip() == "...":
        raise fail(place, "the list was cut short with '...' when it was saved, so values are lost. Save it whole.", "")
    if re.fullmatch(r"[-+]?[\d.,]*\d", cell.strip()):
        problem = f"{cell[:40]!r} may have a decimal mark or thousands separators."
        raise fail(place, f"{problem} Name the decimal mark, --decimal ',' or '.', and write all numbers alike.", "")
    other_kind = "name the column in --categorical, --text or --ignore"
    raise fail(place, f"{cell[:40]!r} is not a number. Write it as a plain one, like -1234.5.", other_kind)


def _floats(values: pa.Array, fill: float | None, fail: Failure) -> np.ndarray:
    """float32 where that holds every value of the type, and else float64. `fill` may be NaN."""
    kind = values.type
    if (
        pa.types.is_temporal(kind)
        or pa.types.is_nested(kind)
        or pa.types.is_binary(kind)
        or pa.types.is_large_binary(kind)
    ):
        raise fail(0, f"its type, {kind}, is no number. Save it as numbers, or as one list of them.", "give --ignore")
    is_narrow = kind == pa.float32() or (pa.types.is_primitive(kind) and kind.bit_width <= 16)
    result = values.cast(pa.float32() if is_narrow else pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if len(result) and not max(result.max(), -result.min()) <= FLOAT32_MAX:
        for place in np.flatnonzero(np.abs(result) > FLOAT32_MAX)[:1]:
            raise fail(place, "the number is infinite or too large. Correct it.", "")
        if fill is None:
            problem = "the number is missing (empty or NaN). Fill it in."
            raise fail(int(np.isnan(result).argmax()), problem, "give --fill-missing VALUE")
        result = np.where(np.isnan(result), result.dtype.type(fill), result)
    return result


def numbers(chunk: Chunk, columns: Sequence[str], decimal: str | None = None, fill: float | None = None) -> np.ndarray:
    """(rows, columns). Columns of one type are converted at once: there may be thousands."""
    rows, arrays = len(chunk), chunk.batch.select(columns).columns
    by_type: dict[pa.DataType, list[int]] = {}
    for place, array in enumerate(arrays):
        by_type.setdefault(array.type, []).append(place)
    parts = []
    for places in by_type.values():

        def fail(at: int, problem: str, remedy: str, places: list[int] = places) -> Exception:
            return chunk.error(at % rows, columns[places[at // rows]], problem, remedy)

        is_coded = pa.types.is_dictionary(arrays[places[0]].type)
        joined = plain(pa.concat_arrays([plain(arrays[p]) if is_coded else arrays[p] for p in places]))
        if is_text(joined):
            joined = _parse(joined, chunk, tuple(columns), decimal, fail)
        parts.append(_floats(joined, fill, fail).reshape(-1, rows))
    if len(parts) == 1:
        return parts[0].T
    return np.concatenate(parts)[np.argsort([place for places in by_type.values() for place in places])].T


def is_missing(values: pa.Array) -> np.ndarray:
    """Which cells of a column of numbers, dates or lists are gaps."""
    if not is_text(values):
        return values.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    text = pc.utf8_lower(pc.utf8_trim_whitespace(values))
    return pc.is_in(text.fill_null(""), MISSING).to_numpy(zero_copy_only=False)


def may_have_gaps(values: pa.Array) -> bool:
    """A far quicker look than `is_missing`: text that ends in a digit is no gap."""
    if values.null_count or values.type != pa.string():
        return True
    offsets = np.frombuffer(values.buffers()[1], np.int32)[values.offset : values.offset + len(values) + 1]
    if (offsets[1:] == offsets[:-1]).any():
        return True
    last = np.frombuffer(values.buffers()[2], np.uint8)[offsets[1:] - 1]
    return bool(last.min() < ord("0") or last.max() > ord("9"))


def split_lists(values: pa.Array, decimal: str | None) -> pa.Array:
    """Text like "[1, 2]", as Python, NumPy, torch or a database prints it, as lists of text."""
    text = values.cast(pa.string())
    if pc.any(pc.match_substring(text, "(")).as_py():
        text = pc.replace_substring(pc.replace_substring_regex(text, LIST_WRAPPING, ""), ")", "")
    text = pc.if_else(is_missing(text), None, trimmed(pc.utf8_trim(text, "[](){} \t\r\n")))
    # Where something else stands between the numbers, a comma between two digits is a decimal mark.
    sample = text[:100]
    mixed = pc.and_(pc.match_substring_regex(sample, r"\d,\d"), pc.match_substring_regex(sample, r"\d,?[\s;|]+[-\d]"))
    return pc.split_pattern_regex(text, r",?\s+|\s*[;|]\s*" if decimal != "." and mixed.true_count else LIST_GAP)


def lists(chunk: Chunk, column: str, decimal: str | None, fill: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's length (-1 if it is missing) and all their numbers."""
    values = chunk[column]
    values = values if is_list(values) else split_lists(without_nan(values), decimal)
    lengths = pc.list_value_length(values).fill_null(-1).to_numpy()

    def fail(at: int, problem: str, remedy: str) -> Exception:
        return chunk.error(int(np.searchsorted(np.cumsum(lengths.clip(0)), at, side="right")), column, problem, remedy)

    flat = plain(values.flatten())
    return lengths, _floats(_parse(flat, chunk, (column,), None, fail) if is_text(flat) else flat, fill, fail)


def positions(chunk: Chunk, column: str) -> np.ndarray:
    """Row positions, which may be written as 12.0."""
    values = numbers(chunk, [column])[:, 0]
    for row in np.flatnonzero((values % 1 != 0) | (np.abs(values) > 2**53))[:1]:
        raise chunk.error(row, column, f"{values[row]} is not a row position.")
    return values.astype(np.int64)
