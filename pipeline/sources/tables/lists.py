"""Cells that hold a list of numbers, as a typed list or as printed text."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import numeric
from .arrow_types import is_list, is_text, plain
from .cells import SAMPLE_CELLS, is_missing, matches_any, trimmed, without_nan
from .table import Chunk

GAP = r"[\s,;|]+"  # between the items of a list
GAP_BESIDE_DECIMAL_COMMAS = r",?\s+|\s*[;|]\s*"  # the same, but never a comma alone
# What NumPy and torch print around the numbers: tensor(...), a dtype, np.float32(...).
WRAPPING = r"^\s*(tensor|array)\(|,\s*(dtype|device|grad_fn)=.*$|np\.\w+\("


def _has_decimal_commas(text: pa.Array) -> bool:
    """Where something else stands between a list's numbers, a comma between two digits is a decimal mark."""
    sample = text[:SAMPLE_CELLS]
    with_inner_comma = sample.filter(pc.match_substring_regex(sample, r"\d,\d"))
    return matches_any(with_inner_comma, r"\d,?[\s;|]+[-\d]")


def split(values: pa.Array, decimal: str | None) -> pa.Array:
    """Text like "[1, 2]", as Python, NumPy, torch or a database prints it, as lists of text."""
    text = values.cast(pa.string())
    if pc.any(pc.match_substring(text, "(")).as_py():
        text = pc.replace_substring_regex(text, WRAPPING, "")
        text = pc.replace_substring(text, ")", "")
    text = pc.if_else(is_missing(text), None, trimmed(pc.utf8_trim(text, "[](){} \t\r\n")))
    if decimal != "." and _has_decimal_commas(text):
        return pc.split_pattern_regex(text, GAP_BESIDE_DECIMAL_COMMAS)
    return pc.split_pattern_regex(text, GAP)


def numbers(chunk: Chunk, column: str, decimal: str | None, fill: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's length (-1 if it is missing), and the numbers of all the rows, end to end."""

    def fail(at: int, problem: str, remedy: str) -> Exception:
        row = np.searchsorted(np.cumsum(lengths.clip(0)), at, side="right")
        return chunk.error(int(row), column, problem, remedy)

    if tidy := chunk.tidy_lists(column):
        lengths, flat = tidy
        return lengths, numeric.filled(flat, fill, fail)
    values = chunk[column]
    if not is_list(values):
        values = split(without_nan(values), decimal)
    lengths = pc.list_value_length(values).fill_null(-1).to_numpy()
    items = plain(values.flatten())
    if is_text(items):
        read = partial(numbers, column=column, decimal=decimal, fill=fill)
        items = numeric.parse(items, chunk, (column,), None, fail, read)
    return lengths, numeric.floats(items, fill, fail)
