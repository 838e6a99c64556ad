"""Splits in tables: a column of names, masks, times or groups, or files that list nodes."""

from collections.abc import Sequence

import numpy as np

from ....storage.errors import InputError
from ....storage.labels import NO_SPLIT
from ...nodes import splits
from ...nodes.ids import IdIndex
from ...options import SplitTable
from ...runtime.runner import Runner
from ..classes import loosely
from ..tables import cells, dates, numeric
from ..tables.opening import ID_NAMES, open_tables
from ..tables.scanning import scan
from ..tables.table import Chunk, Table, fold
from .ids import join, refuse_id_as_header, side_key

MASKS = {"train_mask": "train", "val_mask": "valid", "valid_mask": "valid", "test_mask": "test"}


def named_split(options: SplitTable) -> str | None:
    named = [name for name in (options.split_column, options.split_by_time, options.split_by_group) if name]
    if len(named) + bool(options.split_files) > 1:
        raise InputError("Give only one of --split-column, --split-files, --split-by-time and --split-by-group.")
    return next(iter(named), None)


def split_columns(table: Table, options: SplitTable) -> list[str]:
    """Those that could give the split, of which the first decides. None of them is a feature."""
    found = (table.find(name) for name in (named_split(options), "split", *MASKS))
    return list(dict.fromkeys(filter(None, found)))


def _times(chunk: Chunk, column: str, options: SplitTable) -> np.ndarray:
    if dates.holds_dates(chunk[column]):
        return dates.seconds(chunk, column, options.date_format)
    return numeric.numbers(chunk, [column], fill=np.nan)[:, 0]


def _from_names(chunk: Chunk, column: str) -> np.ndarray:
    coded = cells.words(chunk, column).dictionary_encode()
    places = coded.indices.fill_null(len(coded.dictionary)).to_numpy()
    spellings = {**splits.SPELLINGS, **dict.fromkeys((*cells.MISSING.to_pylist(), "unlabeled", "unlabelled"), NO_SPLIT)}
    codes = np.array([*(spellings.get(loosely(word), -1) for word in coded.dictionary.to_pylist()), NO_SPLIT], np.int8)
    for row in np.flatnonzero(codes[places] < 0)[:1]:
        raise chunk.error(
            row, column, f"{coded[int(row)].as_py()!r} is no split. Use train, valid or test, or leave it empty."
        )
    return codes[places]


def parse_split(
    chunk: Chunk, columns: Sequence[str], options: SplitTable, positions: np.ndarray, labelled: np.ndarray, seed: int
) -> np.ndarray:
    """Split codes for all the nodes, from a table whose rows are the nodes at `positions`."""
    column, place = columns[0], f"{chunk.table}, column {columns[0]}"
    if options.split_by_time:
        times = np.full(len(labelled), np.nan)
        times[positions] = _times(chunk, column, options)
        for row in np.flatnonzero((np.isnan(times) & labelled)[positions])[:1]:
            raise chunk.error(row, column, "the time is missing. Fill it in, or remove the node's label.")
        return splits.by_time(times, labelled, place)
    if options.split_by_group:
        coded = cells.words(chunk, column).dictionary_encode()
        groups = np.full(len(labelled), -1)
        groups[positions] = coded.indices.fill_null(-1).to_numpy()
        for row in np.flatnonzero(((groups < 0) & labelled)[positions])[:1]:
            raise chunk.error(row, column, "the group is missing. Fill it in, or remove the node's label.")
        return splits.by_group(coded.dictionary, groups, labelled, seed, place)
    split = np.full(len(labelled), NO_SPLIT, np.int8)
    if fold(column) in MASKS:
        masks = {splits.CODES[MASKS[fold(c)]]: numeric.numbers(chunk, [c], fill=0)[:, 0] for c in columns}
        split[positions] = splits.from_masks(len(chunk), masks, chunk.table)
    else:
        split[positions] = _from_names(chunk, column)
    return split


def split_files(options: SplitTable) -> dict[int, list[str]]:
    paths: dict[int, list[str]] = {}
    for name, _, path in (entry.partition("=") for entry in options.split_files):
        if fold(name) not in splits.SPELLINGS or not path:
            raise InputError("Write --split-files like train=a.txt,valid=b.txt,test=c.txt.")
        paths.setdefault(splits.SPELLINGS[fold(name)], []).append(path)
    return paths


def _members(tables: Sequence[Table], options: SplitTable, index: IdIndex, runner: Runner) -> np.ndarray:
    first = tables[0]
    if options.positions:
        column = first.find(options.id_column, *ID_NAMES) or first.columns[0]
        return numeric.positions(scan(tables, None, [column], runner).chunk, column)
    key = side_key(tables, options, None, index, (), runner) if len(first.columns) > 1 else None
    key = key or first.columns[0]
    if not first.positional:
        refuse_id_as_header(first, key, index, "splits")
    return join(scan(tables, key, [], runner), index)


def split_from_files(options: SplitTable, index: IdIndex, runner: Runner) -> np.ndarray:
    members = {
        code: _members(open_tables(paths, "splits", options, runner.memory), options, index, runner)
        for code, paths in split_files(options).items()
    }
    return splits.from_members(len(index), members, "--split-files")
