"""What `preprocess` was given: the fingerprint of its content, and how to read it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..storage.checksums import file_checksum, fingerprint
from ..storage.errors import InputError
from ..storage.location import Location
from .options import Preprocessing, Tables, flag
from .runner import Runner
from .sources import layouts
from .sources.source import Source

PATH_OPTIONS = ("nodes", "edges", "features", "labels", "split_files")


@dataclass(frozen=True)
class Input:
    """`read(runner, scratch folder)` gives the source. `identity` is whatever, beside the files' bytes, decides it."""

    files: list[Location]
    identity: Any
    read: Callable[[Runner, Location], Source]

    def fingerprint(self, runner: Runner, options: Preprocessing) -> str:
        checksums = runner.map("Checking the input", [partial(file_checksum, file) for file in self.files])
        return fingerprint(checksums, self.identity, options.as_dict())


def _read_layout(location: Location, options: Preprocessing, runner: Runner, scratch: Location) -> Source:
    reader, marker, _ = layouts.recognise(layouts.unpack(location, scratch) if layouts.is_zip(location) else location)
    if hasattr(reader, "as_tables"):
        from .sources.tables import graph

        return graph.read(reader.as_tables(marker), options, runner)
    return reader.read(marker, options.split_index)


def open_input(source: Any, tables: Tables, options: Preprocessing) -> Input:
    if source is None:
        if not (tables.nodes and tables.edges):
            raise InputError("Give a SOURCE (a dataset's name, folder or zip), or both --nodes and --edges.")
        from .sources.tables import graph

        roles = graph.files(tables)
        settings = {name: value for name, value in tables.as_dict().items() if name not in PATH_OPTIONS}
        identity = [settings, {role: len(files) for role, files in roles.items()}]
        files = [file for listed in roles.values() for file in listed]
        return Input(files, identity, lambda runner, scratch: graph.read(tables, options, runner))
    if given := [name for name, value in tables.as_dict().items() if value != getattr(Tables(), name)]:
        raise InputError(
            f"{flag(given[0])} describes your own tables. Give --nodes and --edges, or a SOURCE, not both."
        )
    if isinstance(source, str | os.PathLike):
        location = layouts.locate(os.fspath(source))
        files = [location] if layouts.is_zip(location) else layouts.recognise(location)[2]
        return Input(files, None, partial(_read_layout, location, options))
    from .sources import objects

    arrays, content = objects.as_arrays(source)
    return Input([], content, lambda runner, scratch: objects.read(source, arrays, options.split_index))
