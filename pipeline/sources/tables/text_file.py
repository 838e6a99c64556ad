"""What tables in text files share: their encoding, and blocks of whole rows by which a large one is cut."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise

import pyarrow as pa

from ....storage.errors import InputError
from ....storage.location import CODECS, Location
from ..parsing import parsing
from ..ranges import cuts, range_stream
from .records import Cutter
from .table import Table

SECTION_BYTES = 32 << 20  # of text for one task. Parsing it takes about as long as reading a part of an array.


def is_compressed(file: Location) -> bool:
    return file.name.lower().endswith(tuple(CODECS))


def _true_encoding(file: Location, encoding: str) -> str:
    """UTF-16 is known by its byte-order mark, so it can stand beside others."""
    with parsing(file), file.decompressed() as stream:
        start = stream.read(3)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8" if start == codecs.BOM_UTF8 or encoding in ("utf-16", "utf-8-sig") else encoding


@contextmanager
def utf8(file: Location, encoding: str) -> Iterator[pa.NativeFile]:
    """A file's text as a stream of UTF-8."""
    encoding = _true_encoding(file, encoding)
    with parsing(file):
        try:
            with file.decompressed() as stream:
                yield pa.transcoding_input_stream(stream, encoding, "utf-8")
        except (UnicodeError, pa.ArrowInvalid) as error:
            if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
                raise InputError(
                    f"{file} is not {encoding} text. Name its encoding, like --encoding cp1252."
                ) from error
            raise


class TextFile(Table):
    """Its rows start at the byte `top_bytes`. Once `survey` has found its blocks, those are its units."""

    def __init__(
        self, file: Location, columns: Sequence[str], encoding: str, block_bytes: int, top_bytes: int = 0
    ) -> None:
        super().__init__(file, columns)
        self.file = file
        self.encoding = encoding
        self.block_bytes = block_bytes
        self.top_bytes = top_bytes
        self.section_blocks = max(SECTION_BYTES // block_bytes, 1)
        self._offsets: list[int] = []  # where each block starts, and where the last one ends

    @property
    def is_worth_cutting(self) -> bool:
        """A stream that is decompressed or decoded as it is read cannot be entered in the middle."""
        if is_compressed(self.file) or self.file.size() <= self.top_bytes + self.section_blocks * self.block_bytes:
            return False
        return codecs.lookup(_true_encoding(self.file, self.encoding)).name == "utf-8"

    def cutters(self) -> list[Cutter]:
        """The ways in which rows may end, the likeliest first."""
        return [Cutter(self.file)]

    def note(self, block: bytes) -> object:
        """What `adopt` needs to know of each block."""
        return None

    def adopt(self, cutter: Cutter, sizes: Sequence[int], notes: Sequence) -> None:
        """Take the result of a survey."""
        self._offsets = list(accumulate(sizes, initial=self.top_bytes))
        self.units = range(len(sizes))

    def ready(self, memory: int) -> Table:
        """The table to read. Opening ends here, after any survey."""
        return self

    def _section_bounds(self) -> list[int]:
        """The last block or two may be tiny, and get no task of their own."""
        return [*cuts(0, len(self.units) - 2, self.section_blocks)[:-1], len(self.units)]

    @property
    def _own_bytes(self) -> int:
        return self._offsets[self.units.stop] - self._offsets[self.units.start] if self.units else self.file.size()

    def _surveyed_blocks(self) -> Iterator[bytes]:
        offsets = self._offsets[self.units.start : self.units.stop + 1]
        with self.file.open() as opened:
            stream = range_stream(self.file, opened, offsets[0], offsets[-1] - offsets[0])
            for start, stop in pairwise(offsets):
                yield stream.read(stop - start)
