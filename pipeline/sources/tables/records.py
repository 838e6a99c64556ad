"""Cutting text into blocks of whole rows. Arrow lets an unmatched quote swallow rows, so quotes are checked here."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ....storage.errors import InputError

MAX_LINE = 16 << 20  # bytes. Without a limit, one open quote would draw the whole file into memory.
ESCAPES = {"backslash": (rb"\\", rb"|\\.")}  # for patterns: the escaping character, and a choice of what it escapes
QUOTE, NEW_LINE, RETURN = b'"\n\r'
GUESSED_LINES = 200  # that are tried as a row's start


class QuoteError(InputError):
    """The file does not quote its cells in the way that was tried."""


def count_lines(text: bytes) -> int:
    codes = np.frombuffer(text, np.uint8)
    return int(np.count_nonzero(codes == NEW_LINE) or np.count_nonzero(codes == RETURN))


def lines_before(row: str, block: bytes) -> int:
    """As an editor counts them. Arrow's own number leaves out empty lines and the line breaks within cells."""
    found = re.search(rb"(?<![^\r\n])%b(?![^\r\n])" % re.escape(row.encode()), block)
    return count_lines(block[: found.start()]) if found else 0


def _quoted_text(quoting: str, may_span_lines: bool) -> bytes:
    """What may stand between a cell's two quotes."""
    escape, or_escaped = ESCAPES.get(quoting, (b"", b""))
    line_breaks = b"" if may_span_lines else rb"\r\n"
    return rb'(?:[^"%b%b]++|""%b)*+' % (escape, line_breaks, or_escaped)


def _row_pattern(separator: str, quoting: str, may_span_lines: bool) -> bytes:
    """One row with its line break, in which every quote that opens a cell also closes it."""
    mark = re.escape(separator).encode()
    escape, or_escaped = ESCAPES.get(quoting, (b"", b""))
    inside = _quoted_text(quoting, may_span_lines)
    quoted_cell = rb'(?<![^%b\r\n])"%b"(?= *[%b\r\n])' % (mark, inside, mark)
    unquoted_text = rb'[^"%b\r\n]++%b' % (escape, or_escaped)
    quote_within_a_cell = rb'(?<=[^%b\r\n])"' % mark  # as in 5" nails
    return rb"(?:%b|%b|%b)*+[\r\n]" % (quoted_cell, unquoted_text, quote_within_a_cell)


def _last_line_end(text: bytes, stop: int) -> int:
    return max(text.rfind(b"\n", 0, stop), text.rfind(b"\r", 0, stop)) + 1


class Cutter:
    """`quoting` is double (a quote in a cell is doubled), backslash, or none (a quote is a character like any)."""

    def __init__(
        self, file: object, separator: str = ",", width: int = 1, quoting: str = "none", is_named: bool = False
    ) -> None:
        """Where the quoting `is_named` by the user, a cell of many lines is never taken for stray quotes."""
        self.file = file
        self.is_named = is_named
        self.width = width
        self.quoting = quoting
        self._one_line_rows = re.compile(rb"(?:%b)++" % _row_pattern(separator, quoting, False), re.DOTALL)
        self._any_row = re.compile(_row_pattern(separator, quoting, True), re.DOTALL)
        self._may_touch_quote = np.isin(np.arange(256), [*separator.encode(), QUOTE, NEW_LINE, RETURN])
        # A comma with a space after it is prose, and no separator.
        mark = re.escape(separator).encode()
        self._separator = re.compile(mark if separator == "\t" else mark + b"(?! )")
        cell = rb'(?: *"%b" *|[^"%b\r\n]*+)' % (_quoted_text(quoting, True), mark)
        self._two_full_rows = rb"(?s)(?:[\r\n]*+%b(?:%b%b){%d}[\r\n]){2}" % (cell, mark, cell, width - 1)

    def likely_start(self, text: bytes, at: int) -> int:
        """A guess at where the row around `at` starts, from some text on either side."""
        last = start = _last_line_end(text, at)
        if self.quoting != "none" and b'"' in text:
            for _ in range(GUESSED_LINES):
                if re.compile(self._two_full_rows).match(text, start):
                    return start
                start = _last_line_end(text, max(start - 1, 0))
        return last

    def _is_swallowed_rows(self, row: bytes) -> bool:
        """Two stray quotes look like one cell of many lines, but each of those lines is a whole row."""
        return all(len(self._separator.findall(line)) == self.width - 1 for line in row.splitlines() if line)

    def _has_tidy_quotes(self, text: bytes, end: int) -> bool:
        """Whether, in the lines up to `end`, quotes only enclose whole cells on one line, or are doubled in those.

        This is the commonest case, and is many times as fast to see as the patterns are to match.
        """
        codes = np.frombuffer(text, np.uint8, end)
        quotes = np.flatnonzero(codes == QUOTE)
        if len(quotes) % 2 or b"\\" in text:
            return False
        # Before the text's first byte comes its last, which is a line break.
        outside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
        breaks = np.flatnonzero((codes == NEW_LINE) | (codes == RETURN) if b"\r" in text else codes == NEW_LINE)
        return bool(self._may_touch_quote[outside].all()) and not (np.searchsorted(quotes, breaks) % 2).any()

    def _whole_rows(self, text: bytes) -> int:
        """Where the run of sound rows at the start of `text` ends."""
        end = _last_line_end(text, len(text))
        if self.quoting == "none" or b'"' not in text:
            return end
        if self._has_tidy_quotes(text, end):
            return end
        end = 0
        while True:
            if run := self._one_line_rows.match(text, end):
                end = run.end()
            row = self._any_row.match(text, end)
            if row is None or (not self.is_named and self._is_swallowed_rows(row[0])):
                return end
            end = row.end()

    def blocks(
        self, stream: pa.NativeFile, size: int, lines_above: int = 0, begun: bytes = b"", ends_file: bool = True
    ) -> Iterator[bytes]:
        """Blocks of about `size` bytes, each ending where a row does.

        A stretch of a file starts with a row that was `begun` before it. Unless it `ends_file`, it may end in one.
        """
        rest = begun
        done = lines_above
        at_end = False
        while not at_end:
            more = stream.read(size)
            at_end = not more
            if at_end and not ends_file:
                return
            text = rest + (b"\n" if at_end else more)  # the last row may have no line break
            end = self._whole_rows(text)
            if end:
                yield text[:end]
            rest = text[end:]
            if self.quoting != "none":  # only an error about quotes names a row
                done += count_lines(text[:end])
            if rest and (at_end or len(rest) > MAX_LINE):
                if not count_lines(rest[:MAX_LINE]):
                    raise InputError(f"{self.file} has a line of over 16 MB. Is it a table? Save wide ones as Parquet.")
                raise QuoteError(
                    f"{self.file}, row {done + 1:,}: a quote opens a cell and is not closed where that cell ends "
                    f"({rest[:60].splitlines()[0].decode(errors='replace')!r}). Mend the row, or give --quoting none "
                    "if quotes are plain text here, or --quoting double if the cell does span lines."
                )
