"""Cells as text and as ids, and which are gaps. A cell that does not convert is named by file, row and column."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...nodes.ids import composed
from .arrow_types import is_text
from .table import Chunk

# How pandas, R, Excel, databases and people write a gap, in lower case.
MISSING = pa.array(["", "na", "n/a", "nan", "nat", "null", "none", "#n/a", "<na>", "\\n", "?", "-", "--"])
SAMPLE_CELLS = 100  # enough to tell how a column is written
INT64_DIGITS = 18  # any number of this many fits


def first_marked(mask: np.ndarray) -> int | None:
    return int(mask.argmax()) if mask.any() else None


def first_true(mask: pa.Array) -> int:
    """Of a mask that has one."""
    return pc.index(mask, True).as_py()


def matches_any(text: pa.Array, pattern: str) -> bool:
    return pc.match_substring_regex(text, pattern).true_count > 0


def trimmed(values: pa.Array) -> pa.Array:
    """Text with no space around it, and null where that leaves nothing."""
    values = pc.utf8_trim_whitespace(values.cast(pa.string()))
    empty = pc.equal(pc.binary_length(values), 0)
    return pc.if_else(empty, None, values) if pc.any(empty).as_py() else values


def without_nan(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_nan(values), None, values) if pa.types.is_floating(values.type) else values


def single_values(chunk: Chunk, column: str) -> pa.Array:
    if pa.types.is_nested(chunk[column].type):
        raise chunk.error(0, column, f"its type is {chunk[column].type}, where single values are needed.")
    return chunk[column]


def words(chunk: Chunk, column: str) -> pa.Array:
    return as_words(single_values(chunk, column))


def as_words(values: pa.Array) -> pa.Array:
    """Trimmed, composed text. The float 3.0 is "3"."""
    values = trimmed(without_nan(values))
    return values if pc.all(pc.string_is_ascii(values), min_count=0).as_py() else composed(values)


def whole_floats_as_integers(text: pa.Array) -> pa.Array:
    """3.0 is the category 3, once a gap has made its column a float."""
    return pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")


def ids(chunk: Chunk, column: str) -> pa.Array:
    """Integers stay integers and text stays text. Whole numbers of another type become integers."""
    values = without_nan(chunk[column])
    if is_text(values):
        values = trimmed(values) if chunk.table.is_text else values.cast(pa.string())
    elif pa.types.is_decimal(values.type) and values.type.scale == 0:
        values = values.cast(pa.string())
        if pc.all(pc.less_equal(pc.binary_length(values), INT64_DIGITS)).as_py():
            values = values.cast(pa.int64())
    elif pa.types.is_floating(values.type):
        floats = values.fill_null(0).to_numpy()
        may_be_rounded = np.spacing(np.abs(floats)) > 1
        row = first_marked((floats != np.floor(floats)) | may_be_rounded)
        if row is not None:
            raise chunk.error(row, column, f"{floats[row]} is no exact id. Save the ids as integers or text.")
        values = values.cast(pa.int64())
    elif not pa.types.is_integer(values.type):
        raise chunk.error(0, column, f"ids are integers or text, not {values.type}. Convert the column.")
    if values.null_count:
        raise chunk.error(first_true(values.is_null()), column, "the id is missing. Fill it in or remove the row.")
    return values


def first_failure(values: pa.Array, kind: pa.DataType) -> int:
    """The place of the first value that cannot be cast, found by halving, since Arrow's error does not say."""
    low, high = 0, len(values)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            values[low:middle].cast(kind)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low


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
    _, offset_buffer, text_buffer = values.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[values.offset : values.offset + len(values) + 1]
    if (offsets[1:] == offsets[:-1]).any():
        return True
    last = np.frombuffer(text_buffer, np.uint8)[offsets[1:] - 1]
    return bool(last.min() < ord("0") or last.max() > ord("9"))
