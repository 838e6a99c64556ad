"""Finding where the rows of large text files end, with a task for each stretch of a file.

A quoted cell may hold line breaks, so a task cannot know where its first row starts. It guesses, and its guess stands
only if the stretch before ends just there. Otherwise it runs again, from that end.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from ....storage.errors import InputError
from ...runtime.runner import Runner
from ..parsing import parsing
from ..ranges import cuts, range_stream
from .records import Cutter
from .text_file import TextFile

WINDOWS_IN_A_BLOCK = 16  # a guess looks at a window on either side of the stretch's start


class Stretch(NamedTuple):
    """Blocks of whole rows from the byte `start`. `sizes` is None if the rows from there are not sound."""

    start: int
    sizes: list[int] | None
    notes: list[object]


def _read_stretch(table: TextFile, cutter: Cutter, low: int, high: int, is_last: bool, start: int | None) -> Stretch:
    """The rows that end after the byte `low` and by the byte `high`."""
    with parsing(table.file), table.file.open() as opened:
        if start is None:
            window = table.block_bytes // WINDOWS_IN_A_BLOCK
            begin = max(low - window, table.top_bytes)
            start = begin + cutter.likely_start(opened.read_at(low - begin + window, begin), low - begin)
        stream = range_stream(table.file, opened, start, high - start)
        sizes = []
        notes = []
        try:
            for block in cutter.blocks(stream, table.block_bytes, begun=stream.read(low - start), ends_file=is_last):
                sizes.append(len(block))
                notes.append(table.note(block))
        except InputError:
            return Stretch(start, None, [])
    return Stretch(start, sizes, notes)


class _Survey:
    """Tries one file's ways of quoting in turn. If none fits, the file stays whole, and reading it gives the error."""

    def __init__(self, table: TextFile) -> None:
        self.table = table
        self.bounds = cuts(table.top_bytes, table.file.size(), table.block_bytes * table.section_blocks)
        self.cutters = table.cutters()
        self.found: dict[int, Stretch] = {}

    def _to_read(self) -> dict[int, int | None] | None:
        """The stretches that are still to be read, with their starts where known. None if this quoting fails."""
        wanted: dict[int, int | None] = {}
        start: int | None = self.bounds[0]
        for place in range(len(self.bounds) - 1):
            stretch = self.found.get(place)
            if stretch is None or start not in (None, stretch.start):
                wanted[place] = start
            elif stretch.sizes is None and not wanted:
                return None
            start = None if stretch is None or stretch.sizes is None else stretch.start + sum(stretch.sizes)
        return wanted

    def next_calls(self) -> dict[int, partial[Stretch]]:
        """By stretch. When there are none left, the table has been told the result."""
        while self.cutters and self._to_read() is None:
            self.cutters.pop(0)
            self.found.clear()
        if not self.cutters:
            return {}
        cutter = self.cutters[0]
        wanted = self._to_read()
        if not wanted:
            stretches = [self.found[place] for place in sorted(self.found)]
            sizes = [size for stretch in stretches for size in stretch.sizes or ()]
            self.table.adopt(cutter, sizes, [note for stretch in stretches for note in stretch.notes])
            self.cutters.clear()
            return {}
        spans = list(pairwise(self.bounds))
        return {
            place: partial(_read_stretch, self.table, cutter, *spans[place], place == len(spans) - 1, start)
            for place, start in wanted.items()
        }


def survey(tables: Sequence[TextFile], runner: Runner) -> None:
    """Let each of these tables that is large and can be cut know its blocks."""
    surveys = [_Survey(table) for table in tables if table.is_worth_cutting]
    while wanted := [(own, place, call) for own in surveys for place, call in own.next_calls().items()]:
        stretches = runner.map("Finding the rows", [call for _, _, call in wanted])
        for (own, place, _), stretch in zip(wanted, stretches):
            own.found[place] = stretch
