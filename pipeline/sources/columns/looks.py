"""What a column seems to hold, judged by its first rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..tables import cells, lists, numeric
from ..tables.arrow_types import is_list, is_text
from ..tables.table import Chunk, fold

OPENS_A_LIST = r"^((tensor|array)\()?[\[({]"  # [1, 2], (1, 2), {1,2} or tensor([1, 2])
OPENS_A_NUMBER = r"^[-+.\d]"  # a sign, a point or a digit


def present_sample(values: pa.Array) -> pa.Array:
    """The first cells that are no gaps."""
    return values.filter(~cells.is_missing(values))[: cells.SAMPLE_CELLS]


def is_plain_number(values: pa.Array) -> bool:
    """A quick look at the first cell, since there may be thousands of columns."""
    if not is_text(values):
        return not pa.types.is_nested(values.type) and not pa.types.is_temporal(values.type)
    first = values[0].as_py()
    return first is not None and first.lstrip("-").replace(".", "", 1).isdigit()


def is_one_word(values: pa.Array) -> bool:
    """Whether some rows all hold the same text, such as a remark, and that is no number or truth value."""
    if not is_text(values) or len(values) < 2:
        return False
    if len(pc.unique(values)) > 1 or cells.is_missing(values[:1])[0]:
        return False
    word = values[0].as_py()
    return word.strip()[0].isalpha() and fold(word) not in numeric.BOOLEANS.to_pylist()


def _all_match(text: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, pattern)).as_py())


def _are_printed_lists(text: pa.Array, split: pa.Array) -> bool:
    """Lists have brackets; or else one length throughout, and are not just numbers like 1,234."""
    if _all_match(text, OPENS_A_LIST):
        return True
    lengths = pc.unique(pc.list_value_length(split)).to_pylist()
    if len(lengths) != 1 or lengths == [1] or not _all_match(text, OPENS_A_NUMBER):
        return False
    any_notation = "|".join(numeric.NOTATIONS.values())
    return not _all_match(pc.utf8_lower(text), any_notation)


def vector_width(chunk: Chunk, column: str, decimal: str | None) -> int | None:
    """The length of the lists in a column, if it holds lists."""
    if is_plain_number(chunk[column]):
        return None
    sample = present_sample(chunk[column])
    if is_text(sample) and len(sample):
        text = cells.trimmed(sample)
        sample = lists.split(text, decimal)
        if not _are_printed_lists(text, sample):
            return None
    if not is_list(sample):
        return None
    return next((length for length in pc.list_value_length(sample).to_pylist() if length), 1)


def holds_positions(chunk: Chunk, column: str) -> bool:
    """Whether a JSON file's lists name a node's ones. An embedding, or zeros and ones, has one length throughout."""
    lengths, values = lists.numbers(chunk, column, None, np.nan)
    could_be_positions = (values == np.abs(np.floor(values))).all()
    lengths_vary = np.ptp(lengths) > 0
    return bool(could_be_positions and (lengths_vary or values.max(initial=0) >= lengths[0]))
