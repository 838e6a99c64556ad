"""Dates and times, as seconds since 1970. One that names no time zone is taken as it stands."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import cells
from .arrow_types import is_text
from .table import Chunk

LOOKS_LIKE = r"^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ]\pL{3,9}[- ]\d{2,4}|\pL{3,9} \d\d?,? \d{4})([ T].*)?$"
ISO = r"^\d{4}-\d\d-\d\d"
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
    return pc.replace_substring_regex(text, r"^([12]\d{3}-(?:0[1-9]|1[0-2]))$", r"\1-01")


def holds_dates(values: pa.Array) -> bool:
    if not is_text(values):
        return pa.types.is_date(values.type) or pa.types.is_timestamp(values.type)
    # Most is enough: the cell that is no date is then named as that.
    looks = pc.match_substring_regex(_text(values).drop_null()[:100], LOOKS_LIKE)
    return 2 * looks.true_count > len(looks)


def _seconds(moments: pa.Array) -> np.ndarray:
    zone = getattr(moments.type, "tz", None)
    micros = moments.cast(pa.timestamp("us", zone), safe=False).cast(pa.int64())
    return micros.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) / 1e6


def _from_iso(text: pa.Array, chunk: Chunk, column: str) -> np.ndarray:
    text = pc.replace_substring_regex(pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1"), " UTC$", "Z")
    zoned = pc.match_substring_regex(text, r":.*[-+Z]")
    found = []
    for part, zone in ((pc.if_else(zoned, text, None), "UTC"), (pc.if_else(zoned, None, text), None)):
        try:
            found.append(_seconds(part.cast(pa.timestamp("us", zone))))
        except pa.ArrowInvalid:
            row = cells.first_failure(part, pa.timestamp("us", zone))
            raise chunk.error(row, column, f"{text[row].as_py()[:40]!r} is no date. {REMEDY}") from None
    return np.fmax(*found)


def _from_form(text: pa.Array, day: str) -> np.ndarray:
    found = _seconds(pc.coalesce(*(pc.strptime(text, day + time, "s", error_is_null=True) for time in TIMES)))
    return np.where(found >= YEAR_1000, found, np.nan)


def _form_of(text: pa.Array, chunk: Chunk, column: str) -> str:
    """The form that fits the most cells, unless another fits as many and reads them differently."""
    distinct = pc.unique(text)[:5000]
    readings = {day: _from_form(distinct, day) for day in DAYS}
    fitting = {day: np.isfinite(found).sum() for day, found in readings.items()}
    best, *others = (day for day in DAYS if fitting[day] == max(fitting.values()))
    if fitting[best] and any(not np.array_equal(readings[day], readings[best], equal_nan=True) for day in others):
        row = cells.first_true(text.is_valid()) or 0
        raise chunk.error(row, column, f"in {text[row].as_py()!r}, the day or the month may come first. {REMEDY}")
    return best


def seconds(chunk: Chunk, column: str, form: str | None) -> np.ndarray:
    """NaN where the date is missing."""
    values, notations = chunk[column], chunk.table.notations
    if values.null_count == len(values):
        return np.full(len(values), np.nan)
    if not is_text(values):
        if not holds_dates(values):
            raise chunk.error(0, column, f"its type is {values.type}, where dates are needed. {REMEDY}")
        return _seconds(values)
    text = _text(values)
    if pc.all(pc.match_substring_regex(text, ISO), min_count=0).as_py():
        return _from_iso(text, chunk, column)
    if ("date", column) not in notations:
        notations["date", column] = form or _form_of(text, chunk, column)
    found = _from_form(text, notations["date", column])
    for row in np.flatnonzero(np.isnan(found) & text.is_valid().to_numpy(zero_copy_only=False))[:1]:
        raise chunk.error(row, column, f"{text[int(row)].as_py()[:40]!r} is no date of a known form. {REMEDY}")
    return found
