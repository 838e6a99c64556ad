"""Finding out what a SOURCE is: a name, an address, a zip or a folder, and then which layout it has."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import PurePosixPath

from ...storage.errors import InputError
from ...storage.location import Location
from . import download, layouts
from .layout import Layout

# Folders that PyG and macOS leave beside a dataset's own files.
CLUTTER_FOLDERS = ("processed", "__MACOSX")


@dataclass(frozen=True)
class Recognised:
    """A dataset's layout, the file that gave it away, and all the files that will be read."""

    layout: Layout
    marker: Location
    files: list[Location]


def known_layouts() -> list[Layout]:
    """The `LAYOUT` of every module in `layouts/`, in the order in which they are tried."""
    names = [module.name for module in pkgutil.iter_modules(layouts.__path__)]
    found = [import_module(f"{layouts.__name__}.{name}").LAYOUT for name in names]
    return sorted(found, key=lambda layout: layout.priority, reverse=True)


def downloader(source: str) -> Callable[[], Location] | None:
    """For an address or a dataset's name, the call that downloads it. For a path, None."""
    if source.startswith(("http://", "https://")):
        return partial(download.by_address, source)
    location = Location.of(source)
    if location.is_file() or location.is_dir():
        return None
    if source.lower() in download.URLS:
        return partial(download.by_name, source.lower())
    raise InputError(f"{source} is neither a path that exists nor one of the datasets {', '.join(download.URLS)}.")


def is_zip(location: Location) -> bool:
    return location.name.lower().endswith(".zip") and location.is_file()


def _is_clutter(path: str) -> bool:
    return any(part.startswith(".") or part in CLUTTER_FOLDERS for part in path.split("/"))


def _candidates(location: Location) -> list[Location]:
    if location.is_file():
        return [location]
    return [file for file in location.files() if not _is_clutter(file.relative_to(location))]


def _find_marker(layout: Layout, candidates: list[Location], location: Location) -> Location | None:
    for pattern in layout.markers:
        found = [file for file in candidates if PurePosixPath(file.path).match(pattern)]
        if len(found) > 1:
            raise InputError(f"{location} holds several graphs, such as {found[0]} and {found[1]}. Give one of them.")
        if found:
            return found[0]
    return None


def recognise(location: Location) -> Recognised:
    """Find the layout of a file or a folder, and check that none of its files is missing."""
    candidates = _candidates(location)
    for layout in known_layouts():
        marker = _find_marker(layout, candidates, location)
        if marker is None:
            continue
        files = layout.files(marker)
        missing = [file for file in files if not file.is_file()]
        if missing:
            needed = ", ".join(file.name for file in files[:8])
            raise InputError(f"{missing[0]} is missing. This layout needs {needed}.")
        return Recognised(layout, marker, files)
    raise InputError(
        f"{location} is in no known layout (docs/sources.md). For your own tables, use --nodes and --edges."
    )
