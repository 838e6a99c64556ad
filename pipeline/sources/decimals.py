"""Lines of plain decimals between commas, parsed many times as fast as by a reader that expects any CSV."""

import numpy as np

from ..runtime.compiling import kernel

COMMA, NEWLINE, POINT, MINUS, ZERO, EXPONENT = b",\n.-0e"
LOWER_CASE = 0x20  # the bit that tells e from E
FULL = 10**17  # further digits are far below float32's precision, and would overflow
POWERS = 10.0 ** np.arange(23)  # those that float64 holds exactly
ONE = np.uint64(1)  # an unsigned index spares Numba's test for a negative one


@kernel
def _parse(text: np.ndarray, values: np.ndarray) -> bool:
    """`text` has a line for each row of `values`, so every loop stops at its last byte."""
    at = np.uint64(0)
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            is_negative = text[at] == MINUS
            at += np.uint64(is_negative)
            start = at
            number = 0
            while np.uint8(text[at] - ZERO) < 10 and number < FULL:
                number = number * 10 + (text[at] - ZERO)
                at += ONE
            if at == start:
                return False
            decimals = 0
            if text[at] == POINT:
                at += ONE
                while np.uint8(text[at] - ZERO) < 10:
                    if number < FULL:
                        number = number * 10 + (text[at] - ZERO)
                        decimals += 1
                    at += ONE
            if text[at] | LOWER_CASE == EXPONENT:  # only as in 1e-05
                if text[at + ONE] != MINUS:
                    return False
                at += ONE + ONE
                start = at
                exponent = 0
                while np.uint8(text[at] - ZERO) < 10 and exponent < len(POWERS):
                    exponent = exponent * 10 + (text[at] - ZERO)
                    at += ONE
                decimals += exponent if at > start else len(POWERS)
            if decimals >= len(POWERS) or text[at] != (COMMA if column + 1 < values.shape[1] else NEWLINE):
                return False
            at += ONE
            values[row, column] = number / POWERS[decimals] * (1 - 2 * is_negative)
    return True


def plain_decimals(lines: bytes, width: int) -> np.ndarray | None:
    """Rows of float32, or None if the lines hold anything else, such as a gap, a quote or another number of values."""
    text = np.frombuffer(lines, np.uint8)
    rows = np.count_nonzero(text == NEWLINE)
    if not lines.endswith(b"\n") or 2 * rows * width > len(lines):
        return None
    values = np.empty((rows, width), np.float32)
    return values if _parse(text, values) else None
