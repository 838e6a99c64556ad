"""Splits in tables: a column of names, masks, times or groups, or files that list nodes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....storage.errors import InputError
from ....storage.labels import NO_SPLIT
from ... import splits
from ...hashing import IdIndex, uniform
from ...options import SplitTable
from ...runner import Runner
from . import cells
from .header import fold
from .opening import id_column, open_tables
from .scanning import join, scan
from .table import Chunk, Table, expand

MASKS = {"train_mask": "train", "val_mask": "valid", "valid_mask": "valid", "test_mask": "test"}


def split_columns(table: Table, options: SplitTable) -> list[str]:
    named = [name for name in (options.split_column, options.split_by_time, options.split_by_group) if name]
    if len(named) + bool(options.split_files) > 1:
        raise InputError("Give only one of --split-column, --split-files, --split-by-time and --split-by-group.")
    usual = [column for name in ("split", *MASKS) if (column := table.find(name))]
    return [column for name in named if (column := table.find(name))] + usual


def _time_shares(chunk: Chunk, column: str, labelled: np.ndarray) -> np.ndarray:
    """Each labelled node's share of those that are older. Nodes of one moment stay together."""
    values = cells.trimmed(chunk[column]) if cells.is_text(chunk[column]) else chunk[column]
    if cells.is_text(values):
        for kind in (pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            try:
                values = values.cast(kind)
                break
            except pa.ArrowInvalid:
                continue
        else:
            raise InputError(f"{chunk.table}, column {column}: times must all be numbers or ISO dates like 2024-01-31.")
    values = cells.without_nan(values).filter(labelled)
    if values.null_count:
        raise chunk.error(
            np.flatnonzero(labelled)[cells.first_true(values.is_null()) or 0], column, "the time is missing."
        )
    shares = np.zeros(len(labelled))
    shares[labelled] = (pc.rank(values, tiebreaker="min").to_numpy() - 1) / max(len(values), 1)
    return shares


def parse_split(
    chunk: Chunk, columns: Sequence[str], options: SplitTable, labelled: np.ndarray, seed: int
) -> np.ndarray:
    """Split codes for a chunk's rows. `columns` are those of `split_columns`, of which the first decides."""
    column = columns[0]
    if options.split_by_time:
        return splits.from_shares(_time_shares(chunk, column, labelled), labelled)
    if options.split_by_group:
        groups = cells.words(chunk, column)
        if (row := cells.first_true(pc.and_(groups.is_null(), labelled))) is not None:
            raise chunk.error(row, column, "the group is missing.")
        return splits.from_shares(uniform(groups.fill_null(""), seed), labelled)
    if fold(column) in MASKS:
        masks = cells.numbers(chunk, columns).T
        return splits.from_masks(
            len(chunk), {splits.CODES[MASKS[fold(c)]]: m for c, m in zip(columns, masks)}, chunk.table
        )
    coded = cells.words(chunk, column).dictionary_encode()
    places = coded.indices.fill_null(len(coded.dictionary)).to_numpy()
    spellings = {**splits.SPELLINGS, **dict.fromkeys((*cells.MISSING.to_pylist(), "unlabeled", "unlabelled"), NO_SPLIT)}
    codes = np.array(
        [*(spellings.get(cells.loosely(word), -1) for word in coded.dictionary.to_pylist()), NO_SPLIT], np.int8
    )
    for row in np.flatnonzero(codes[places] < 0)[:1]:
        raise chunk.error(
            row, column, f"{coded[int(row)].as_py()!r} is no split. Use train, valid or test, or leave it empty."
        )
    return codes[places]


def split_files(options: SplitTable) -> dict[int, str]:
    named = [entry.partition("=") for entry in options.split_files]
    if any(fold(name) not in splits.SPELLINGS or not path for name, _, path in named):
        raise InputError("Write --split-files like train=a.txt,valid=b.txt,test=c.txt.")
    return {splits.SPELLINGS[fold(name)]: path for name, _, path in named}


def split_from_files(options: SplitTable, index: IdIndex, runner: Runner) -> np.ndarray:
    members = {}
    for code, path in split_files(options).items():
        tables = open_tables(expand(path), "splits", options)
        column = id_column(tables[0], options, "splits") or tables[0].columns[0]
        if options.positions:
            members[code] = cells.positions(scan(tables, None, [column], runner).chunk, column)
        elif not tables[0].positional and index.find(pa.array([column]))[0] >= 0:
            raise InputError(f"{tables[0]} starts with the id {column}, not a column name. Give --no-header splits.")
        else:
            members[code] = join(scan(tables, column, [], runner), index, len(index))
    return splits.from_members(len(index), members, "--split-files")
