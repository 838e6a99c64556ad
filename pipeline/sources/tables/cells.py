"""Strict conversions of a chunk's cells. A cell that does not convert is named by file, row and column."""

import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...hashing import composed
from .table import Chunk

MISSING = pa.array(["", "na", "n/a", "nan", "null", "none", "#n/a"])
BOOLEANS = pa.array(["false", "true", "no", "yes"])
LIST_GAP = r"[\s,;|]+"
# From a cell's place, its problem and a remedy for features, to the error.
Failure = Callable[[int, str, str], Exception]


def is_text(values: pa.Array) -> bool:
    return (
        pa.types.is_string(values.type) or pa.types.is_large_string(values.type) or pa.types.is_string_view(values.type)
    )


def is_list(values: pa.Array) -> bool:
    return (
        pa.types.is_list(values.type) or pa.types.is_large_list(values.type) or pa.types.is_fixed_size_list(values.type)
    )


def first_true(mask: pa.Array) -> int | None:
    return None if (place := pc.index(mask, True).as_py()) < 0 else place


def loosely(text: str) -> str:
    """Text without the differences that are usually slips: letter case, width, and a full stop at the end."""
    return unicodedata.normalize("NFKC", text).casefold().strip().removesuffix(".")


def trimmed(values: pa.Array) -> pa.Array:
    """Text with no space around it, and null where that leaves nothing."""
    values = pc.utf8_trim_whitespace(values.cast(pa.string()))
    empty = pc.equal(pc.binary_length(values), 0)
    return pc.if_else(empty, None, values) if pc.any(empty).as_py() else values


def words(chunk: Chunk, column: str) -> pa.Array:
    """Any simple column as trimmed, composed text. The float 3.0 is "3"."""
    if pa.types.is_nested(chunk[column].type):
        raise chunk.error(0, column, f"its type is {chunk[column].type}, where single values are needed.")
    values = trimmed(without_nan(chunk[column]))
    return values if pc.all(pc.string_is_ascii(values), min_count=0).as_py() else composed(values)


def without_nan(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_nan(values), None, values) if pa.types.is_floating(values.type) else values


def ids(chunk: Chunk, column: str) -> pa.Array:
    """Integers stay integers and text stays text."""
    values = chunk[column]
    if is_text(values):
        values = trimmed(values) if chunk.table.is_text else values.cast(pa.string())
    elif not pa.types.is_integer(values.type):
        raise chunk.error(0, column, f"ids are integers or text, not {values.type}. Convert the column.")
    if values.null_count:
        raise chunk.error(first_true(values.is_null()) or 0, column, "the id is missing. Fill it in or remove the row.")
    return values


def _first_failure(values: pa.Array, kind: pa.DataType) -> int:
    low, high = 0, len(values)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            values[low:middle].cast(kind)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low


def _parse(values: pa.Array, decimal: str, kind: pa.DataType, fail: Failure) -> pa.Array:
    if decimal == ".":
        try:
            return values.cast(kind)
        except pa.ArrowInvalid:
            pass
    text = pc.utf8_lower(pc.utf8_trim_whitespace(values.cast(pa.string())))
    text = pc.replace_substring(text, "\u2212", "-")
    if decimal == ",":  # a point would then separate thousands, which is refused
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    truth = pc.bit_wise_and(pc.index_in(text, BOOLEANS), 1).cast(pa.string())
    text = pc.if_else(pc.is_in(text, MISSING), None, pc.coalesce(truth, text))
    try:
        return text.cast(kind)
    except pa.ArrowInvalid:
        cell = values[place := _first_failure(text, kind)].as_py()
    problem, other_kind = f"{cell[:40]!r} is not a number.", "name the column in --categorical, --text or --ignore"
    if "," in cell and decimal == "." and cell.strip()[-1].isdigit():
        raise fail(place, f"{problem} For a decimal comma give --decimal ',', and remove any thousands separators.", "")
    raise fail(place, f"{problem} Write it as a plain one, like -1234.5.", other_kind)


def _floats(values: pa.Array, decimal: str, fill: float | None, fail: Failure, kind: pa.DataType) -> np.ndarray:
    if is_text(values):
        values = _parse(values, decimal, kind, fail)
    elif pa.types.is_temporal(values.type) or pa.types.is_nested(values.type) or pa.types.is_binary(values.type):
        raise fail(0, f"its type, {values.type}, is no number. Convert the column.", "name it in --ignore")
    result = values.cast(kind, safe=False).to_numpy(zero_copy_only=False)
    if not np.isfinite(result).all():
        if fill is not None:
            result = np.where(np.isnan(result), result.dtype.type(fill), result)
        for place in np.flatnonzero(~np.isfinite(result))[:1]:
            if np.isnan(result[place]):
                raise fail(place, "the number is missing (empty or NaN). Fill it in.", "give --fill-missing VALUE")
            raise fail(place, "the number is infinite or too large. Correct it.", "")
    return result


def numbers(
    chunk: Chunk, columns: Sequence[str], decimal: str = ".", fill: float | None = None, wide: bool = False
) -> np.ndarray:
    """(rows, columns), float32 unless `wide`. Columns of one type are converted at once: there may be thousands."""
    kind, rows = pa.float64() if wide else pa.float32(), len(chunk)
    selected, by_type = chunk.batch.select(columns), dict[pa.DataType, list[int]]()
    for place, own in enumerate(selected.schema.types):
        by_type.setdefault(own, []).append(place)
    arrays, parts = selected.columns, []
    for own, places in by_type.items():

        def fail(at: int, problem: str, remedy: str, places: list[int] = places) -> Exception:
            return chunk.error(at % rows, columns[places[at // rows]], problem, remedy)

        joined = pa.concat_arrays([chunk[columns[p]] if pa.types.is_dictionary(own) else arrays[p] for p in places])
        parts.append(_floats(joined, decimal, fill, fail, kind).reshape(-1, rows))
    if len(parts) == 1:
        return parts[0].T
    return np.concatenate(parts)[np.argsort([place for places in by_type.values() for place in places])].T


def lists(chunk: Chunk, column: str, fill: float | None, wide: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each row's length (-1 if it is missing) and all their numbers, from a list column or text like "[1, 2]"."""
    values = chunk[column]
    if not is_list(values):
        text = trimmed(pc.utf8_trim(values.cast(pa.string()), "[]() \t\r\n"))
        values = pc.split_pattern_regex(text, LIST_GAP)
    lengths = pc.list_value_length(values).fill_null(-1).to_numpy()

    def fail(at: int, problem: str, remedy: str) -> Exception:
        return chunk.error(int(np.searchsorted(np.cumsum(lengths.clip(0)), at, side="right")), column, problem, remedy)

    return lengths, _floats(values.flatten(), ".", fill, fail, pa.float64() if wide else pa.float32())


def positions(chunk: Chunk, column: str) -> np.ndarray:
    """Row positions, which may be written as 12.0."""
    values = numbers(chunk, [column], wide=True)[:, 0]
    for row in np.flatnonzero((values % 1 != 0) | (np.abs(values) > 2**53))[:1]:
        raise chunk.error(row, column, f"{values[row]} is not a row position.")
    return values.astype(np.int64)
