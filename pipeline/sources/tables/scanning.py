"""Reading a few small columns whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from ....storage.errors import InputError, ResourceError
from ...options import show_size
from ...runtime.machine import IMPORTS
from ...runtime.runner import Runner
from ..waves import in_waves
from . import cells
from .table import ArrowTable, Chunk, Table, sections_of

# What a job will hold for these columns: some copies of their bytes, and arrays with an entry for each row.
COPIES = 2
ROW_BYTES = 64
SMALLEST_ALLOWANCE = 64 << 20  # under a budget that is too small for anything, the plan names what the job needs
MAX_TEXT_BYTES = 2**31 - 1  # what one Arrow array of text holds
FIXED_ROW_BYTES = 12  # of a row's size, what may be no text: an integer and an offset
SECTION_COLUMNS_BYTES = 16 << 20  # more than the ids and labels of a usual section


@dataclass(frozen=True)
class Scanned:
    """Some columns of a set of files, whole. `rows` counts those of each of their sections."""

    rows: list[int]
    ids: pa.Array | None
    chunk: Chunk

    @property
    def name(self) -> str:
        return str(self.chunk.table)


def _check_size(origin: object, rows: int, size: int, memory: int) -> None:
    needed = COPIES * size + ROW_BYTES * rows
    if needed > max(memory - IMPORTS, SMALLEST_ALLOWANCE):
        raise ResourceError(
            f"{origin}: the ids and labels of its first {rows:,} rows already need {show_size(IMPORTS + needed)} "
            f"of memory, and the job has {show_size(memory)}. Raise --memory."
        )
    if size > MAX_TEXT_BYTES + FIXED_ROW_BYTES * rows:
        raise InputError(f"{origin} has over 2 GiB of ids and labels, which is the limit. Use shorter ids or integers.")


def _read_columns(table: Table, key: str | None, columns: Sequence[str], memory: int) -> pa.Table:
    """The columns are named by their place. One that this file lacks is left out, and so will be null."""
    if key:
        key = table.need_ids(key)
    own = {str(place): column for place, name in enumerate(columns) if (column := table.find(name))}
    parts = []
    rows = size = 0
    for chunk in table.chunks([key or table.columns[0], *own.values()]):
        ids = cells.ids(chunk, key) if key else pa.nulls(len(chunk))
        parts.append(pa.table({"id": ids, **{place: chunk[column] for place, column in own.items()}}))
        rows += len(chunk)
        size += parts[-1].nbytes
        _check_size(table, rows, size, memory)
    return pa.concat_tables(parts) if parts else pa.table({})


def _with_text(part: pa.Table, name: str) -> pa.Table:
    if name not in part.column_names:
        return part
    return part.drop_columns(name).append_column(name, part[name].cast(pa.string()))


def _united(parts: Sequence[pa.Table]) -> pa.Table:
    """Where files disagree on a column's type, it is read as text."""
    for name in {name for part in parts for name in part.column_names}:
        kinds = {part[name].type for part in parts if name in part.column_names}
        if len(kinds) > 1 and not any(map(pa.types.is_nested, kinds)):
            parts = [_with_text(part, name) for part in parts]
    return pa.concat_tables(parts, promote_options="permissive").combine_chunks()


def _read_sections(
    sections: Sequence[Table], name: str, key: str | None, columns: Sequence[str], runner: Runner
) -> list[pa.Table]:
    """In waves, so that too much is noticed before it has all reached this process."""
    calls = [partial(_read_columns, section, key, columns, runner.memory) for section in sections]
    parts = []
    rows = size = 0
    for part in in_waves(runner, "Reading ids and labels", calls, SECTION_COLUMNS_BYTES):
        parts.append(part)
        rows += len(part)
        size += part.nbytes
        _check_size(name, rows, size, runner.memory)
    return parts


def scan(tables: Sequence[Table], key: str | None, columns: Sequence[str], runner: Runner) -> Scanned:
    """Read the ids in `key`, and `columns`, from all of `tables`, a task for each section."""
    columns = list(dict.fromkeys(columns))
    name = str(tables[0]) + (f" and {len(tables) - 1} more files" if len(tables) > 1 else "")
    parts = _read_sections(sections_of(tables), name, key, columns, runner)
    rows = [len(part) for part in parts]
    if not sum(rows):
        raise InputError(f"{name} has no rows below its header.")
    try:
        data = _united([part for part in parts if len(part)])
    except pa.ArrowException as error:
        raise InputError(f"{name}: the files disagree on a column's type ({error}). Save them alike.") from error
    if any(column.num_chunks > 1 for column in data.columns):
        raise InputError(f"{name} has over 2 GiB of text in a column of ids or labels, which is the limit.")
    whole = {
        column: data[str(place)].chunk(0) if str(place) in data.column_names else pa.nulls(len(data), pa.string())
        for place, column in enumerate(columns)
    }
    table = ArrowTable(name, pa.table(whole))
    table.holds_features = False
    return Scanned(rows, data["id"].chunk(0) if key else None, Chunk(table, 0, pa.record_batch(whole)))
