"""Splits in tables: a column of names, masks, times or groups, or files that list nodes."""

from collections.abc import Sequence

import numpy as np

from ....storage.errors import InputError
from ....storage.labels import NO_SPLIT
from ...nodes import splits
from ...nodes.ids import IdIndex, uniform
from ...nodes.splits import Cuts
from ...options import SplitTable
from ...runtime.progress import log
from ...runtime.runner import Runner
from ..classes import loosely
from ..tables import cells, dates, numeric
from ..tables.opening import ID_NAMES, open_tables
from ..tables.scanning import scan
from ..tables.table import Chunk, Table, fold
from .ids import join, refuse_id_as_header, side_key

MASKS = {"train_mask": "train", "val_mask": "valid", "valid_mask": "valid", "test_mask": "test"}
UNLABELLED = ("unlabeled", "unlabelled")  # like a gap, these put a node in no split
UNKNOWN = -1  # in the place of a split's code


def named_split(options: SplitTable) -> str | None:
    named = [name for name in (options.split_column, options.split_by_time, options.split_by_group) if name]
    if len(named) > 1 or (named and options.split_files):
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
    spellings = dict.fromkeys([*cells.MISSING.to_pylist(), *UNLABELLED], NO_SPLIT) | splits.SPELLINGS
    coded = cells.words(chunk, column).fill_null("").dictionary_encode()
    code_of_name = np.array([spellings.get(loosely(name), UNKNOWN) for name in coded.dictionary.to_pylist()], np.int8)
    codes = code_of_name[coded.indices.to_numpy()]
    row = cells.first_marked(codes == UNKNOWN)
    if row is not None:
        problem = f"{coded[row].as_py()!r} is no split. Use train, valid or test, or leave it empty."
        raise chunk.error(row, column, problem)
    return codes


def _from_masks(chunk: Chunk, columns: Sequence[str]) -> np.ndarray:
    masks = {}
    for column in columns:
        code = splits.CODES[MASKS[fold(column)]]
        masks[code] = numeric.numbers(chunk, [column], fill=0)[:, 0]
    return splits.from_masks(len(chunk), masks, chunk.table)


def _refuse_gaps(is_gap: np.ndarray, chunk: Chunk, column: str, what: str) -> None:
    row = cells.first_marked(is_gap)
    if row is not None:
        raise chunk.error(row, column, f"the {what} is missing. Fill it in, or remove the node's label.")


def stated_split(chunk: Chunk, columns: Sequence[str]) -> np.ndarray:
    """Each row's code, from a column of names or from masks."""
    return _from_masks(chunk, columns) if fold(columns[0]) in MASKS else _from_names(chunk, columns[0])


def ordering_values(chunk: Chunk, column: str, options: SplitTable, seed: int) -> np.ndarray:
    """Each row's time, or the draw of its group. NaN where that is missing."""
    if options.split_by_time:
        return _times(chunk, column, options)
    coded = cells.words(chunk, column).dictionary_encode()
    return np.append(uniform(coded.dictionary, seed), np.nan)[coded.indices.fill_null(-1).to_numpy()]


def parse_split(
    chunk: Chunk,
    columns: Sequence[str],
    options: SplitTable,
    positions: np.ndarray,
    labelled: np.ndarray,
    seed: int,
    timeless: np.ndarray | None = None,
) -> tuple[np.ndarray, Cuts | None]:
    """Split codes for all the nodes, from a table whose rows are the nodes at `positions`.

    The `timeless` nodes are of a kind that has no time, as items may be beside users. They were always there.
    """
    if not (options.split_by_time or options.split_by_group):
        split = np.full(len(labelled), NO_SPLIT, np.int8)
        split[positions] = stated_split(chunk, columns)
        return split, None
    column = columns[0]
    place = f"{chunk.table}, column {column}"
    values = np.full(len(labelled), np.nan)
    values[positions] = ordering_values(chunk, column, options, seed)
    _refuse_gaps((np.isnan(values) & labelled)[positions], chunk, column, "time" if options.split_by_time else "group")
    if options.split_by_group:
        cuts = splits.group_cuts(values, labelled, place)
    else:
        if timeless is not None:
            values[timeless] = -np.inf
        cuts = splits.time_cuts(values, labelled, place)
        if unknown := np.count_nonzero(np.isnan(values)):
            log.warning(f"{place}: {unknown:,} unlabelled nodes have no time, so training does not see them.")
    return splits.by_cuts(cuts.by, cuts.ends, values, labelled), cuts


def split_files(options: SplitTable) -> dict[int, list[str]]:
    """The paths that --split-files gives for each split's code."""
    paths: dict[int, list[str]] = {}
    for entry in options.split_files:
        name, _, path = entry.partition("=")
        if fold(name) not in splits.SPELLINGS or not path:
            raise InputError("Write --split-files like train=a.txt,valid=b.txt,test=c.txt.")
        paths.setdefault(splits.SPELLINGS[fold(name)], []).append(path)
    return paths


def _members(tables: Sequence[Table], options: SplitTable, index: IdIndex, runner: Runner) -> np.ndarray:
    """The nodes that one split's files list."""
    first = tables[0]
    if options.positions:
        column = first.find(options.id_column, *ID_NAMES) or first.columns[0]
        return numeric.positions(scan(tables, None, [column], runner).chunk, column)
    key = side_key(tables, options, None, index, (), runner) if len(first.columns) > 1 else None
    if key is None:
        key = first.columns[0]
    if not first.positional:
        refuse_id_as_header(first, key, index, "splits")
    return join(scan(tables, key, [], runner), index)


def split_from_files(options: SplitTable, index: IdIndex, runner: Runner) -> np.ndarray:
    members = {
        code: _members(open_tables(paths, "splits", options, runner), options, index, runner)
        for code, paths in split_files(options).items()
    }
    return splits.from_members(len(index), members, "--split-files")
