"""What `preprocess` was given: the fingerprint of its content, and how to read it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

from ...storage.checksums import fingerprint, range_checksum
from ...storage.errors import InputError
from ...storage.location import Location
from ..options import TABLE_ROLES, Preprocessing, Resources, SplitTable, Tables, flag
from ..runtime.runner import Runner
from ..sources import registry
from ..sources.archives import Archive
from ..sources.source import Source
from . import delivery

# Raise this with any change, of code or of a default, that gives another store for the same input and options.
ALGORITHM = 4
# Lists whose order changes nothing, and so must not change the fingerprint.
UNORDERED = ("keep", "no_header", "missing_label", "categorical", "text", "index_lists", "ignore")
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


def checksum_of(files: list[Location], identity: object, runner: Runner) -> str:
    """Of some input, and of the code that will read it."""
    return fingerprint(ALGORITHM, _checksums(files, runner), identity)


@dataclass(frozen=True)
class Input:
    """`read(runner, scratch folder)` gives the source. With no folder, as in a dry run, it writes nothing.

    `identity` is whatever, beside the files' bytes, decides the source.
    """

    files: list[Location]
    identity: object
    read: Callable[[Runner, Location | None], Source]
    default_setting: str
    scratch_bytes: int = 0  # of disk, which a real run takes for an unpacked zip or a copy

    def fetched(self, runner: Runner, resources: Resources, scratch: Location | None) -> "Input":
        return self

    def fingerprint(self, runner: Runner, options: Preprocessing) -> str:
        settings = {**options.changed(), "setting": options.setting or self.default_setting}
        return checksum_of(self.files, [self.identity, settings], runner)


@dataclass(frozen=True)
class Download:
    """An input that is still a name or an address. It is fetched last, once the cluster and the output have passed."""

    run: Callable[[], Location]
    options: Preprocessing
    files: Sequence[Location] = ()

    def fetched(self, runner: Runner, resources: Resources, scratch: Location | None) -> Input:
        if scratch:
            runner.check_visible([], scratch.parent)
        location = self.run()
        if delivery.is_within_reach(location, runner, resources):
            return _dataset_input(location, self.options)
        if scratch:
            return _dataset_input(delivery.shared_copy(location, scratch), self.options)
        given = _dataset_input(location, self.options)
        return replace(
            given,
            read=lambda *_: given.read(Runner(resources), None),  # a dry run copies nothing, and so reads here
            scratch_bytes=given.scratch_bytes + sum(file.size() for file in given.files),
        )


@dataclass(frozen=True)
class PinnedTables[TableOptions: SplitTable]:
    """Options whose folders and globs were listed once and for all, so that every pass reads the same files."""

    options: TableOptions
    files: list[Location]
    identity: object  # whatever, beside the files' bytes, decides the result


def pinned_tables[TableOptions: SplitTable](options: TableOptions) -> PinnedTables[TableOptions]:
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


def _read_archive(archive: Archive, options: Preprocessing, runner: Runner, scratch: Location | None) -> Source:
    marker = archive.prepare(runner, scratch) if scratch else archive.dataset.marker
    return archive.dataset.layout.read(marker, options, runner)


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


def _dataset_input(location: Location, options: Preprocessing) -> Input:
    if registry.is_zip(location):
        archive = Archive(location)
        read = partial(_read_archive, archive, options)
        return Input([location], None, read, archive.dataset.layout.default_setting, archive.unpacked_bytes)
    dataset = registry.recognise(location)
    layout = dataset.layout
    return Input(
        dataset.files, None, lambda runner, _: layout.read(dataset.marker, options, runner), layout.default_setting
    )


def open_input(source: object, tables: Tables, options: Preprocessing) -> Input | Download:
    """`source` is None for the user's own tables, a name or a path for a dataset, or else a graph in memory."""
    if source is None:
        return _table_input(tables, options)
    if isinstance(source, str | os.PathLike):
        if tables.changed():
            first = next(iter(tables.changed()))
            raise InputError(
                f"{flag(first)} describes your own tables. Give --nodes and --edges, or a SOURCE, not both."
            )
        download = registry.downloader(os.fspath(source))
        return Download(download, options) if download else _dataset_input(Location.of(source), options)
    from ..sources.objects import GraphObject

    graph = GraphObject(source, tables)
    return Input([], [graph.identity(), tables.changed()], lambda runner, _: graph.read(options, runner), graph.setting)
