"""Reading a few small columns whole, and joining other files to the nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from ....storage.errors import InputError
from ...hashing import IdIndex
from ...progress import log
from ...runner import Runner
from . import cells
from .table import ArrowTable, Chunk, Table

TOTALS = {"total", "totals", "sum", "grand total"}


def _read_columns(table: Table, key: str | None, columns: Sequence[str]) -> pa.Table:
    own = [table.need([name], "Every file needs the same columns.") for name in ([key] if key else []) + list(columns)]
    parts = [
        pa.table(
            [cells.ids(chunk, name) if key and not place else chunk[name] for place, name in enumerate(own)],
            names=[*map(str, range(len(own)))],
        )
        for chunk in table.chunks(own or table.columns[:1])
    ]
    return pa.concat_tables(parts) if parts else pa.table({})


@dataclass(frozen=True)
class Scanned:
    """Some columns of a set of files, whole. `rows` counts each file's."""

    tables: Sequence[Table]
    rows: list[int]
    ids: pa.Array | None
    chunk: Chunk

    @property
    def name(self) -> str:
        return str(self.chunk.table)


def scan(tables: Sequence[Table], key: str | None, columns: Sequence[str], runner: Runner) -> Scanned:
    columns = list(dict.fromkeys(columns)) or ([] if key else tables[0].columns[:1])
    parts = runner.map("Reading ids and labels", [partial(_read_columns, table, key, columns) for table in tables])
    name = str(tables[0]) + (f" and {len(tables) - 1} more files" if len(tables) > 1 else "")
    if not any(len(part) for part in parts):
        raise InputError(f"{name} has no rows below its header.")
    try:
        data = pa.concat_tables([part for part in parts if len(part)], promote_options="permissive").combine_chunks()
    except pa.ArrowException as error:
        raise InputError(f"{name}: the files disagree on a column's type ({error}). Save them alike.") from error
    rest = data.select(range(bool(key), data.num_columns)).rename_columns(columns)
    batch = rest.to_batches()[0] if columns else pa.record_batch({})
    whole = ArrowTable(name, rest)
    whole.holds_features = False
    return Scanned(
        tables,
        [len(part) for part in parts],
        data[0].chunk(0) if key else None,
        Chunk(whole, 0, batch),
    )


def index_of(ids: pa.Array, origin: object) -> IdIndex:
    if cells.loosely(str(ids[-1])) in TOTALS:
        raise InputError(f"{origin}: the last row, {ids[-1]}, looks like a row of totals. Remove it.")
    index = IdIndex(ids)
    if index.repeat:
        first, again = index.repeat
        raise InputError(
            f"{origin}: the id {ids[first].as_py()!r} is in data rows {first + 1:,} and {again + 1:,}. Keep one."
        )
    return index


def join(side: Scanned, index: IdIndex | None, nodes: int) -> np.ndarray:
    """The node of each row of another file: by id if both have ids, and else by position."""
    if side.ids is None or index is None:
        if sum(side.rows) != nodes:
            raise InputError(
                f"{side.name} has {sum(side.rows):,} rows for {nodes:,} nodes. "
                "Give it an id column, or one row for each node."
            )
        log.warning(f"{side.name} has no id column, so its rows are joined to the nodes by position.")
        return np.arange(nodes, dtype=np.int32)
    index_of(side.ids, side.name)
    positions = index.find(side.ids)
    if len(unknown := np.flatnonzero(positions < 0)):
        raise InputError(
            f"{side.name} has {len(unknown):,} ids that are not among the nodes, "
            f"such as {side.ids[unknown[0]].as_py()!r} "
            f"in data row {unknown[0] + 1:,}. Remove those rows or add the nodes."
        )
    return positions
