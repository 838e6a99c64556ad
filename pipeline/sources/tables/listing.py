"""The files behind a path, a folder or a glob, with the partition columns that their folders' names hold."""

import re
from dataclasses import dataclass, field

import pyarrow as pa

from ....storage.errors import InputError
from ....storage.location import CODECS, Location
from ...runtime.progress import log

# Beside one of these, the data files are not the table: they hold deleted or unfinished rows too.
TABLE_LOGS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "metadata": "an Iceberg table",
    "_temporary": "the output of a Spark job that has not finished",
}


WILDCARD = re.compile(r"[*?\[]")  # makes a path a glob
PARTITION_NAME = re.compile(r"([^/=]+)=[^/]*/")  # the year of year=2024/
LAST_PARTITIONS = re.compile(r"(/[^/=]+=[^/]*)*$")  # such folders at the end of a path
WRITERS_NOTE = re.compile(r"(^|/)[._][^/=]*(/|$)")  # _SUCCESS or .part.crc, but not the partition _year=2024


@dataclass(frozen=True)
class Part:
    """One file of a table, and the columns whose values are in its folders' names."""

    file: Location
    partition: dict[str, str | None] = field(default_factory=dict)


def suffix(file: Location) -> str:
    """Its extension, without a compression's."""
    name = file.name.lower()
    codec = next((codec for codec in CODECS if name.endswith(codec)), "")
    return "." + name.removesuffix(codec).rpartition(".")[2]


def _refuse_logged_tables(base: Location, files: set[Location]) -> None:
    root = Location(LAST_PARTITIONS.sub("", base.uri))
    folders = {base, root, *(file.parent for file in files if "=" not in file.parent.name)}
    if root.name == "data":  # Iceberg's, whose log is beside it
        folders.add(root.parent)
    for folder in sorted(folders):
        for name, kind in TABLE_LOGS.items():
            entries = (folder / name).files() if (folder / name).is_dir() else []
            if name == "metadata":  # any folder may have that name
                entries = [entry for entry in entries if entry.name.endswith(".metadata.json")]
            if entries:
                raise InputError(
                    f"{folder} is {kind} (see its {name}), so its files may hold rows that the table does not. "
                    "Write its rows out as plain Parquet, or give them to preprocess() as an Arrow table."
                )


def _partition(path: str) -> dict[str, str | None]:
    """Values stay text, as in any text file: 007 is not 7."""
    names = PARTITION_NAME.findall(path)
    if not names:
        return {}
    from pyarrow import dataset

    partitioning = dataset.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    return dict.fromkeys(names) | dataset.get_partition_keys(partitioning.parse(path))


def _matches(pattern: Location) -> list[Location]:
    from fsspec.implementations.arrow import ArrowFSWrapper

    scheme = pattern.uri.removesuffix(pattern.path)
    found = [Location(scheme + path) for path in ArrowFSWrapper(pattern.filesystem).glob(pattern.path)]
    return [file for match in found for file in (match.files() if match.is_dir() else [match])]


def _numeric_order(file: Location) -> str:
    """A key that puts part-2 before part-10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), file.uri) + file.uri


def expand(given: str) -> list[Part]:
    """The files of a path, a folder or a glob, in order. Names that start with . or _ are a writer's own notes."""
    location = Location.of(given)
    if location.is_file():
        return [Part(location)]
    base = location
    while not base.is_dir() and WILDCARD.search(base.uri):
        base = base.parent
    listed = base.files() if base == location else _matches(location)
    files = {file for file in listed if not WRITERS_NOTE.search(file.relative_to(base))}
    for file in sorted(set(listed) - files):
        if suffix(file) in (".csv", ".tsv", ".parquet") and file.name.startswith("_") and file.parent == base:
            log.warning(f"{file} is not read, since its name starts with _. Rename it if it is data.")
    if not files:
        raise InputError(f"{given} does not exist or matches no file.")
    _refuse_logged_tables(base, files)
    return [Part(file, _partition(file.relative_to(base))) for file in sorted(files, key=_numeric_order)]
