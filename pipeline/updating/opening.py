"""Opening the tables of a change, of which any may be empty, and reading the list of nodes to remove."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...storage.errors import InputError
from ..nodes.ids import IdIndex
from ..options import Tables, Updating
from ..runtime.progress import log
from ..runtime.runner import Runner
from ..sources.tables.opening import ID_NAMES, SOURCE_NAMES, entries, open_tables
from ..sources.tables.scanning import scan
from ..sources.tables.table import Table
from .nodes import find_stored


def _is_empty(table: Table, names: Sequence[str | None]) -> bool:
    """One line of text that has none of the usual `names` may be a row, so it must not be passed over in silence."""
    if table.columns and table.head(table.columns[:1]) is not None:
        return False
    return not table.is_text or table.positional or table.find(*names) is not None


def tables_with_rows(
    given: Sequence[object], role: str, options: Tables, runner: Runner, wanted: Sequence[str | None] = ()
) -> list[Table]:
    """A week may have nothing of one kind to report."""
    filled = [entry for entry in entries(given, role) if isinstance(entry, Table) or entry.file.size()]
    tables = open_tables(filled, role, options, runner, wanted) if filled else []
    names = [*ID_NAMES, *SOURCE_NAMES, *(options.id_column or "").split(","), *wanted]
    return [table for table in tables if not _is_empty(table, names)]


def named_key(table: Table, options: Tables) -> str | None:
    return table.find(options.id_column, *(options.id_column or "").split(","), *ID_NAMES)


def _ids_to_remove(entry: object, options: Updating, runner: Runner) -> tuple[list[Table], str]:
    """One file, and its column of ids. A list with no header must not lose its first id, so that is tried first."""
    named = replace(options, text_lines=False, no_header=())
    with suppress(InputError):  # a title may stand above a header
        bare = tables_with_rows([entry], "nodes", replace(named, no_header=("nodes",)), runner)
        if not bare:
            return [], ""
        head = bare[0].head(["0"]) if bare[0].positional else None
        is_list = len(bare[0].columns) == 1 or "nodes" in options.no_header
        headers = {name.casefold() for name in (*ID_NAMES, *(options.id_column or "").split(","))}
        headers = {name for name in headers if not name.isdigit()}  # a column's number is no name
        if head and is_list and head["0"][0].as_py().strip().casefold() not in headers:
            return bare, "0"
    tables = tables_with_rows([entry], "nodes", named, runner)
    if not tables:
        return [], ""
    table = tables[0]
    key = table.columns[0] if len(table.columns) == 1 else named_key(table, options)
    # It is never guessed from the values: a column such as merged_into holds ids too.
    return tables, key or table.need(["id"], "Name the ids with --id-column.")


def removed_rows(options: Updating, stored: IdIndex, runner: Runner) -> np.ndarray:
    """The store's rows that --remove-nodes names. One that is not there is no error, so a change can be repeated."""
    found = [np.empty(0, np.int32)]
    for entry in entries(options.remove_nodes, "remove_nodes"):
        tables, key = _ids_to_remove(entry, options, runner)
        if not tables:
            continue
        ids = scan(tables, key, [], runner).ids
        assert ids is not None
        rows = find_stored(stored, ids)
        if absent := np.count_nonzero(rows < 0):
            example = ids[int(rows.argmin())].as_py()
            log.warning(f"{tables[0]}: {absent:,} of the nodes to remove are not in the store, such as {example!r}.")
        found.append(rows[rows >= 0])
    return np.unique(np.concatenate(found))
