"""What `preprocess` was given: the fingerprint of its content, and how to read it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Generic, TypeVar

from ...storage.checksums import fingerprint, range_checksum
from ...storage.errors import InputError
from ...storage.location import Location
from ..options import Preprocessing, SplitTable, Tables, flag
from ..runtime.runner import Runner
from ..sources import registry
from ..sources.source import Source

# Raise this with any change, of code or of a default, that gives another store for the same input and options.
ALGORITHM = 2
TABLE_ROLES = ("nodes", "edges", "features", "labels")
# Lists whose order changes nothing, and so must not change the fingerprint.
UNORDERED = ("keep", "no_header", "missing_label", "categorical", "text", "index_lists", "ignore")
TableOptions = TypeVar("TableOptions", bound=SplitTable)
# Checksummed by one task. It is fixed, since a fingerprint must not depend on the cluster.
RANGE_BYTES = 128 << 20


def _range_tasks(file: Location) -> list[partial[str]]:
    starts = range(0, max(file.size(), 1), RANGE_BYTES)
    return [partial(range_checksum, file, start, start + RANGE_BYTES) for start in starts]


def _checksums(files: list[Location], runner: Runner) -> list[str]:
    """For each file, the checksums of its ranges, end to end."""
    tasks = [_range_tasks(file) for file in files]
    results = iter(runner.map("Checking the input", list(chain.from_iterable(tasks))))
    return ["".join(islice(results, len(of_file))) for of_file in tasks]


@dataclass(frozen=True)
class Input:
    """`read(runner, scratch folder)` gives the source. `identity` is whatever, beside the files' bytes, decides it."""

    files: list[Location]
    identity: object
    read: Callable[[Runner, Location], Source]
    default_setting: str

    def fingerprint(self, runner: Runner, options: Preprocessing) -> str:
        checksums = _checksums(self.files, runner)
        settings = {**options.changed(), "setting": options.setting or self.default_setting}
        return fingerprint(ALGORITHM, checksums, self.identity, settings)


@dataclass(frozen=True)
class PinnedTables(Generic[TableOptions]):
    """Options whose folders and globs were listed once and for all, so that every pass reads the same files."""

    options: TableOptions
    files: list[Location]
    identity: object  # whatever, beside the files' bytes, decides the result


def pinned_tables(options: TableOptions) -> PinnedTables[TableOptions]:
    from ..sources.columns.splits import split_files
    from ..sources.tables.listing import Part
    from ..sources.tables.opening import entries

    given = options.changed()
    tables = {role: entries(given[role], role) for role in TABLE_ROLES if role in given}
    splits = {f"split {code}": entries(paths, "split_files") for code, paths in sorted(split_files(options).items())}
    files = []
    contents: list[tuple[str, object]] = []
    for role, listed in (tables | splits).items():
        for entry in listed:
            if isinstance(entry, Part):
                files.append(entry.file)
                contents.append((role, entry.partition))
            else:  # a data frame
                contents.append((role, entry.checksum()))
    settings = {
        name: sorted(value) if name in UNORDERED else value
        for name, value in given.items()
        if name not in (*TABLE_ROLES, "split_files")
    }
    given.update(tables)
    return PinnedTables(replace(options, **given), files, [settings, contents])


def _read_layout(location: Location, options: Preprocessing, runner: Runner, scratch: Location) -> Source:
    if registry.is_zip(location):
        location = registry.unpack(location, scratch)
    dataset = registry.recognise(location)
    return dataset.layout.read(dataset.marker, options, runner)


def _table_input(tables: Tables, options: Preprocessing) -> Input:
    if not (tables.nodes and tables.edges):
        raise InputError("Give a SOURCE (a dataset's name, folder or zip), or both --nodes and --edges.")
    for role in set(tables.no_header) - {"nodes", "edges"}:
        if not getattr(tables, "split_files" if role == "splits" else role):
            raise InputError(f"--no-header names {role}, but no such file is given. Leave it out.")
    from ..sources.columns import graph

    pinned = pinned_tables(tables)
    files = list(pinned.files)
    if tables.text_model and os.path.isdir(tables.text_model):
        files += Location.of(tables.text_model).files()
    return Input(files, pinned.identity, lambda runner, _: graph.read(pinned.options, options, runner), "inductive")


def _dataset_input(name_or_path: str, options: Preprocessing) -> Input:
    location = registry.locate(name_or_path)
    read = partial(_read_layout, location, options)
    if registry.is_zip(location):  # its layout is not known until it is unpacked
        return Input([location], None, read, "the layout's")
    dataset = registry.recognise(location)
    return Input(dataset.files, None, read, dataset.layout.default_setting)


def open_input(source: object, tables: Tables, options: Preprocessing) -> Input:
    """`source` is None for the user's own tables, a name or a path for a dataset, or else a graph in memory."""
    if source is None:
        return _table_input(tables, options)
    if isinstance(source, str | os.PathLike):
        if tables.changed():
            first = next(iter(tables.changed()))
            raise InputError(
                f"{flag(first)} describes your own tables. Give --nodes and --edges, or a SOURCE, not both."
            )
        return _dataset_input(os.fspath(source), options)
    from ..sources.objects import GraphObject

    graph = GraphObject(source, tables)
    return Input([], [graph.identity(), tables.changed()], lambda runner, _: graph.read(options, runner), graph.setting)
