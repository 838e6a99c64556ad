"""Python records as a table. A column becomes an Arrow array only when it is asked for as one."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from types import NoneType

import numpy as np
import pyarrow as pa

from ....storage.errors import InputError
from .arrow_types import plain
from .table import Chunk, Table
from .typed import column_of

Record = Mapping[str, object]
NUMBER_TYPES = frozenset({float, int, bool, NoneType})


class CellError(InputError):
    """It keeps the place and the problem apart, for a caller that has its own way to name a place."""

    def __init__(self, message: str, row: int = 0, column: str = "", problem: str = "") -> None:
        super().__init__(message)
        self.row = row
        self.column = column
        self.problem = problem


def _as_floats(values: Sequence[object]) -> np.ndarray | None:
    """None unless each is a number or None."""
    types = set(map(type, values))
    if types <= NUMBER_TYPES:
        with suppress(OverflowError, struct.error):
            if NoneType in types:
                return np.array(values, np.float64)
            return np.frombuffer(struct.pack(f"{len(values)}d", *values))  # a third of the time of `np.array`
    return None


class RecordChunk(Chunk):
    table: "RecordTable"
    records: Sequence[Record]

    def __init__(self, table: "RecordTable", first: int, records: Sequence[Record]) -> None:
        vars(self).update(table=table, first=first, records=records)  # a chunk is frozen

    def __len__(self) -> int:
        return len(self.records)

    def cells(self, column: str) -> list[object]:
        return [record.get(column) for record in self.records]

    def __getitem__(self, column: str) -> pa.Array:
        return plain(self.table.array(self, column))

    def arrays(self, columns: Sequence[str]) -> list[pa.Array]:
        return [self.table.array(self, column) for column in columns]

    def tidy_numbers(self, columns: Sequence[str]) -> np.ndarray | None:
        by_row = _as_floats([*chain.from_iterable(map(record.get, columns) for record in self.records)])
        return None if by_row is None else by_row.reshape(len(self), -1).T.ravel()

    def tidy_lists(self, column: str) -> tuple[np.ndarray, np.ndarray] | None:
        lists = [cell for cell in self.cells(column) if isinstance(cell, list)]
        if len(lists) < len(self):
            return None
        flat = _as_floats(lists[0] if len(lists) == 1 else [*chain.from_iterable(lists)])
        return None if flat is None else (np.array([len(cell) for cell in lists]), flat)

    def tidy_texts(self, column: str) -> list[str] | None:
        texts = [cell for cell in self.cells(column) if isinstance(cell, str)]
        return texts if len(texts) == len(self) else None

    def slice(self, start: int, rows: int) -> "RecordChunk":
        return RecordChunk(self.table, self.first + start, self.records[start : start + rows])

    def error(self, row: int, column: str, problem: str, feature_remedy: str = "") -> CellError:
        message = str(super().error(row, column, problem, feature_remedy))
        return CellError(message, self.first + int(row), column, problem)


class RecordTable(Table):
    """A key that only some records have is a gap in the others."""

    def __init__(self, name: object, records: Sequence[Record]) -> None:
        keys = records[0] if len(records) == 1 else dict.fromkeys(chain.from_iterable(records))
        super().__init__(name, list(keys))
        self.records = records

    def array(self, chunk: RecordChunk, column: str) -> pa.Array:
        return column_of(chunk.cells(column))

    def chunks(self, columns: Sequence[str]) -> Iterator[Chunk]:
        yield RecordChunk(self, 0, self.records)
