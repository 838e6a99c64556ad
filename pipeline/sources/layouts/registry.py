"""Finding out what a SOURCE is: a name, an address, a zip or a folder, and then which layout it has."""

import fnmatch
import shutil
import zipfile
from importlib import import_module
from types import ModuleType

from ....storage.errors import InputError, ResourceError
from ....storage.location import Location
from ...options import show_size
from ..arrays import parsing
from . import download

# The file that gives each layout away. Its module has `files`, and either `read` or `as_tables`.
MARKERS = {
    "reddit_data.npz": "reddit",
    "adj_full.npz": "graphsaint",
    "triplet-type-list.csv.gz": "ogb",
    "num-node-list.csv.gz": "ogb",
    "data.npz": "ogb",
    "ind.*.graph": "planetoid",
    "out1_node_feature_label.txt": "geom_gcn",
    "meta.yaml": "dgl_csv",
    "*.npz": "npz",
}


def locate(source: str) -> Location:
    if source.startswith(("http://", "https://")):
        return download.by_address(source)
    location = Location.of(source)
    if location.is_file() or location.is_dir():
        return location
    if source.lower() in download.URLS:
        return download.by_name(source.lower())
    raise InputError(f"{source} is neither a path that exists nor one of the datasets {', '.join(download.URLS)}.")


def is_zip(location: Location) -> bool:
    return location.name.lower().endswith(".zip") and location.is_file()


def _is_clutter(name: str) -> bool:
    return any(part.startswith(".") or part in ("processed", "__MACOSX") for part in name.split("/"))


def unpack(archive: Location, scratch: Location) -> Location:
    """Extract a zip, since the arrays inside it are read by byte range."""
    scratch.delete()
    folder = scratch / archive.name[:-4]
    with parsing(archive), archive.open() as stream, zipfile.ZipFile(stream) as opened:
        wanted = [member for member in opened.infolist() if not member.is_dir() and not _is_clutter(member.filename)]
        if (size := sum(member.file_size for member in wanted)) > folder.free_bytes():
            raise ResourceError(f"Unpacking {archive} needs {show_size(size)} free in {scratch.parent}.")
        for member in wanted:
            with opened.open(member) as content, (folder / member.filename.lstrip("/")).create() as target:
                shutil.copyfileobj(content, target, 4 << 20)
    return folder


def recognise(location: Location) -> tuple[ModuleType, Location, list[Location]]:
    """A dataset's reader, the file to hand it, and all the files that it will read."""
    listed = (
        [location] if location.is_file() else [f for f in location.files() if not _is_clutter(f.relative_to(location))]
    )
    for pattern, name in MARKERS.items():
        found = [file for file in listed if fnmatch.fnmatch(file.name, pattern)]
        found = [file for file in found if pattern != "data.npz" or file.parent.name == "raw"]
        if len(found) > 1:
            raise InputError(f"{location} holds several graphs, such as {found[0]} and {found[1]}. Give one of them.")
        if found:
            reader = import_module(f".{name}", __package__)
            files = reader.files(found[0])
            if missing := [file for file in files if not file.is_file()]:
                raise InputError(
                    f"{missing[0]} is missing. This layout needs {', '.join(file.name for file in files[:8])}."
                )
            return reader, found[0], files
    raise InputError(
        f"{location} is in no known layout (docs/sources.md). For your own tables, use --nodes and --edges."
    )
