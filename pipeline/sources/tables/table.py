"""A table in one file or in memory, read in batches. A text file's cells are all text: no type is ever guessed."""

import re
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from ....storage.checksums import checksum, fingerprint
from ....storage.errors import InputError
from .arrow_types import plain, without_views

BATCH_VALUES = 1 << 20  # cells in a batch: a few MB of numbers
COLUMN_NUMBER = re.compile(r"-?\d+")  # a negative one counts from the end


def fold(name: str) -> str:
    """The form in which names are compared."""
    return name.strip().casefold()


class Notation(NamedTuple):
    """How the numbers or the dates of some columns are written. The first rows that show it decide for the file."""

    kind: str
    columns: tuple[str, ...]


@dataclass(frozen=True)
class Chunk:
    """Adjacent rows of a table or a section, from its data row `first` (counted from 0)."""

    table: "Table"
    first: int
    batch: pa.RecordBatch

    def __len__(self) -> int:
        return len(self.batch)

    def __getitem__(self, column: str) -> pa.Array:
        return plain(self.batch[column])

    def arrays(self, columns: Sequence[str]) -> list[pa.Array]:
        """In the types that they came in."""
        return self.batch.select(columns).columns

    # Python records that are tidy as they stand skip Arrow, whose every call takes longer than reading one record.
    def tidy_numbers(self, columns: Sequence[str]) -> np.ndarray | None:
        """The columns end to end, with NaN for a gap."""
        return None

    def tidy_lists(self, column: str) -> tuple[np.ndarray, np.ndarray] | None:
        """Each row's length, and the numbers of all the rows."""
        return None

    def tidy_texts(self, column: str) -> list[str] | None:
        return None

    def slice(self, start: int, rows: int) -> "Chunk":
        return Chunk(self.table, self.first + start, self.batch.slice(start, rows))

    def error(self, row: int, column: str, problem: str, feature_remedy: str = "") -> InputError:
        """`feature_remedy` is a second way out, through a flag that applies only to features."""
        if feature_remedy and self.table.holds_features:
            problem = f"{problem.removesuffix('.')}, or {feature_remedy}."
        number = self.table.rows_above + self.first + int(row) + 1
        return InputError(f"{self.table}, data row {number:,}, column {column}: {problem}")


class Table:
    """What every format offers. A subclass gives `_batches`.

    A large file is made of units, such as row groups. A section is a copy of its table that reads only some of them.
    """

    units = range(0)
    _whole: Self | None = None

    positional = False  # it has no header, and its columns are named by number
    is_text = False
    holds_features = True
    has_blank_rows = False  # known once it has been read
    skipped_lines = 0  # of titles and comments

    def __init__(self, name: object, columns: Sequence[str]) -> None:
        self.name = str(name)
        self.columns = list(columns)
        # Columns that the file does not hold itself: a partition's value, or a pandas index that is a range.
        self._implied: dict[str, str | range | None] = {}
        self.notations: dict[Notation, str | None] = {}
        self._first_notations: dict[Notation, dict[Notation, str | None]] = {}  # shared by the sections

    def __str__(self) -> str:
        return self.name

    def imply(self, column: str, values: str | range | None) -> None:
        if column not in self.columns:
            self.columns.append(column)
            self._implied[column] = values

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError

    def _section_bounds(self) -> list[int]:
        """The unit at which each section starts, and the number of units."""
        return []

    def _section(self, start: int, stop: int) -> Self:
        section = copy(self.whole)
        section._whole = self.whole
        section.units = range(start, stop)
        section.notations = dict(section.notations)
        vars(section).pop("rows_above", None)
        return section

    def sections(self) -> list["Table"]:
        """Runs of its rows, one for each task. They depend on the file alone."""
        bounds = self._section_bounds()
        return [self._section(start, stop) for start, stop in pairwise(bounds)] if len(bounds) > 2 else [self]

    @property
    def whole(self) -> Self:
        return self._whole or self

    @cached_property
    def rows_above(self) -> int:
        """In a text file they have to be read, so only an error asks, unless they were counted before."""
        return self._section(0, self.units.start)._count_rows() if self.units.start else 0

    def recall(self, notation: Notation, read: Callable[[Chunk], object], is_first_batch_enough: bool = False) -> None:
        """Let a section learn what the rows above it decided, by giving them to `read` until they do decide."""
        if notation in self.notations or not self.units.start:
            return
        if notation not in self._first_notations:
            above = self._section(0, self.units.start)
            head = above.head(notation.columns)
            if head is not None:
                read(head)
                self._first_notations[notation] = above.notations
        self.notations |= self._first_notations.get(notation, {})
        if notation in self.notations or is_first_batch_enough:
            return
        above = self._section(0, self.units.start)
        for chunk in above.chunks(notation.columns):
            read(chunk)
            if notation in above.notations:
                self.notations |= above.notations
                return

    def _implied_cells(self, column: str, first: int, rows: int) -> pa.Array:
        values = self._implied[column]
        if isinstance(values, range):
            return pa.array(values.start + values.step * (self.rows_above + np.arange(first, first + rows)))
        return pa.repeat(pa.scalar(values, pa.string()), rows)

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        held = [column for column in dict.fromkeys(columns) if column not in self._implied]
        first = 0
        for batch in self._batches(held or self.columns[:1]):
            for column in self._implied.keys() & columns:
                batch = batch.append_column(column, self._implied_cells(column, first, len(batch)))
            if len(batch):
                yield Chunk(self, first, without_views(batch))
                first += len(batch)

    def head(self, columns: Sequence[str]) -> Chunk | None:
        return next(self.chunks(columns), None)

    def checksum(self) -> str:
        """Of its names and cells, however they are cut into batches."""
        sums = []
        for column in self.columns:
            pieces = [chunk[column] for chunk in self.chunks([column])]
            values = pa.chunked_array(pieces).combine_chunks() if pieces else pa.nulls(0)
            sums.append([column, str(values.type), checksum(pa.record_batch([values], ["values"]).serialize())])
        return fingerprint(sums)

    def _count_rows(self) -> int:
        return sum(len(chunk) for chunk in self.chunks(self.columns[:1]))

    def estimated_rows(self) -> int:
        return self._count_rows()

    @cached_property
    def _folded(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for column in self.columns:
            names.setdefault(fold(column), []).append(column)
        return names

    def find(self, *names: str | None) -> str | None:
        """The first of `names` that is a column, in any letter case."""
        for name in filter(None, names):
            matches = self._folded.get(fold(name), [])
            if len(matches) > 1 and matches.count(name) != 1:
                raise InputError(f"{self} has {len(matches)} columns named {name}. Rename all but one.")
            if matches:
                return name if name in matches else matches[0]
            held = len(self.columns) - len(self._implied)
            if self.positional and COLUMN_NUMBER.fullmatch(name) and -held <= int(name) < held:
                return self.columns[int(name) % held]
        return None

    def need(self, names: Sequence[str], remedy: str) -> str:
        """As `find`, but a lack is an error that ends with `remedy`."""
        column = self.find(*names)
        if column is None:
            listed = ", ".join(self.columns[:12]) + (", ..." if len(self.columns) > 12 else "")
            raise InputError(f"{self} has no column {' or '.join(names[:2])}; its columns are {listed[:300]}. {remedy}")
        return column

    def need_ids(self, key: str) -> str:
        """`key` names the id column, or with commas those of several files, of which the first that is here counts."""
        remedy = "Check --id-column. Where the files name their ids differently, list the names with commas."
        return self.find(key) or self.need(key.split(","), remedy)


def sections_of(tables: Sequence[Table], rows: Sequence[int] = ()) -> list[Table]:
    """Those of all the tables, in order. `rows` counts each section's, if that is known."""
    sections = [section for table in tables for section in table.sections()]
    above = 0
    for section, count in zip(sections, rows):
        section.rows_above = above = above if section.units.start else 0
        above += count
    return sections


def rows_by_table(tables: Sequence[Table], rows: Sequence[int]) -> dict[Table, list[int]]:
    """`rows` counts each section's, for all the tables in order."""
    counts = iter(rows)
    return {table: [next(counts) for _ in table.sections()] for table in tables}


class ArrowTable(Table):
    def __init__(self, name: object, data: pa.Table) -> None:
        super().__init__(name, data.column_names)
        self.data = data

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        width = max(len(columns), 64)  # one column may hold lists
        rows = max(BATCH_VALUES // width, 256)  # each batch has a cost for each column
        yield from self.data.select(columns).to_batches(rows)
