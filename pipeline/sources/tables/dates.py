"""Dates and times, as seconds since 1970. One that names no time zone is taken as it stands."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import cells
from .arrow_types import is_text
from .table import Chunk, Notation

# 2024-01-31 or 31/1/24; 31 Jan 2024; January 31, 2024. A time may follow.
LOOKS_LIKE = r"^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ]\pL{3,9}[- ]\d{2,4}|\pL{3,9} \d\d?,? \d{4})([ T].*)?$"
ISO = r"^\d{4}-\d\d-\d\d"  # Arrow reads these by itself
MONTH = r"^([12]\d{3}-(?:0[1-9]|1[0-2]))$"  # 2024-01
ZONED = r":.*[-+Z]"  # an offset or Z, after the time
SAMPLE_DATES = 5000  # distinct ones, among which a day over 12 is all but sure
DAYS = (
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y"),
)
TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
YEAR_1000 = -30_610_224_000  # earlier than this, a year was written with two digits
REMEDY = "Write dates like 2024-01-31, or give their form, like --date-format %d/%m/%Y."


def _text(values: pa.Array) -> pa.Array:
    """A month, like 2024-01, is its first day."""
    text = pc.if_else(cells.is_missing(values), None, cells.trimmed(values))
    return pc.replace_substring_regex(text, MONTH, r"\1-01")


def holds_dates(values: pa.Array) -> bool:
    if not is_text(values):
        return pa.types.is_date(values.type) or pa.types.is_timestamp(values.type)
    # Most is enough: the cell that is no date is then named as that.
    looks = pc.match_substring_regex(_text(values).drop_null()[: cells.SAMPLE_CELLS], LOOKS_LIKE)
    return 2 * looks.true_count > len(looks)


def _seconds(moments: pa.Array) -> np.ndarray:
    zone = moments.type.tz if pa.types.is_timestamp(moments.type) else None
    micros = moments.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
    return micros.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / 1e6


def _cast(text: pa.Array, zone: str | None, chunk: Chunk, column: str) -> np.ndarray:
    kind = pa.timestamp("us", zone)
    try:
        return _seconds(text.cast(kind))
    except pa.ArrowInvalid:
        row = cells.first_failure(text, kind)
        raise chunk.error(row, column, f"{text[row].as_py()[:40]!r} is no date. {REMEDY}") from None


def _from_iso(text: pa.Array, chunk: Chunk, column: str) -> np.ndarray:
    """One cast takes cells with a time zone or cells without, so each kind has its own."""
    text = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1")  # nanoseconds, cut to microseconds
    text = pc.replace_substring_regex(text, " UTC$", "Z")  # as BigQuery writes it
    is_zoned = pc.match_substring_regex(text, ZONED)
    zoned = _cast(pc.if_else(is_zoned, text, None), "UTC", chunk, column)
    unzoned = _cast(pc.if_else(is_zoned, None, text), None, chunk, column)
    return np.fmax(zoned, unzoned)


def _from_form(text: pa.Array, day: str) -> np.ndarray:
    """NaN where a cell is not the form `day` with one of `TIMES`."""
    readings = [pc.strptime(text, day + time, "s", error_is_null=True) for time in TIMES]
    found = _seconds(pc.coalesce(*readings))
    return np.where(found >= YEAR_1000, found, np.nan)


def _form_of(text: pa.Array, chunk: Chunk, column: str) -> str:
    """The form that fits the most cells, unless another fits as many and reads them differently."""
    distinct = pc.unique(text)[:SAMPLE_DATES]
    readings = {day: _from_form(distinct, day) for day in DAYS}
    fitting = {day: np.isfinite(found).sum() for day, found in readings.items()}
    most = max(fitting.values())
    best, *tied = (day for day in DAYS if fitting[day] == most)
    if most and any(not np.array_equal(readings[day], readings[best], equal_nan=True) for day in tied):
        row = cells.first_true(text.is_valid())
        raise chunk.error(row, column, f"in {text[row].as_py()!r}, the day or the month may come first. {REMEDY}")
    return best


def seconds(chunk: Chunk, column: str, form: str | None) -> np.ndarray:
    """NaN where the date is missing. `form` is the user's --date-format."""
    values = chunk[column]
    if values.null_count == len(values):
        return np.full(len(values), np.nan)
    if not is_text(values):
        if not holds_dates(values):
            raise chunk.error(0, column, f"its type is {values.type}, where dates are needed. {REMEDY}")
        return _seconds(values)
    text = _text(values)
    if pc.all(pc.match_substring_regex(text, ISO), min_count=0).as_py():
        return _from_iso(text, chunk, column)
    if form is None:
        key = Notation("dates", (column,))
        chunk.table.recall(key, partial(seconds, column=column, form=None))
        form = chunk.table.notations.get(key) or _form_of(text, chunk, column)
        chunk.table.notations[key] = form
    found = _from_form(text, form)
    row = cells.first_marked(np.isnan(found) & text.is_valid().to_numpy(zero_copy_only=False))
    if row is not None:
        raise chunk.error(row, column, f"{text[row].as_py()[:40]!r} is no date of a known form. {REMEDY}")
    return found
