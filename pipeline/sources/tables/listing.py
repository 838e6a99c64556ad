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


@dataclass(frozen=True)
class Part:
    file: Location
    partition: dict[str, str | None] = field(default_factory=dict)


def suffix(file: Location) -> str:
    """Its extension, without a compression's."""
    name = file.name.lower()
    return "." + next((name.removesuffix(codec) for codec in CODECS if name.endswith(codec)), name).rpartition(".")[2]


def _refuse_logged_tables(folders: set[Location]) -> None:
    for folder in sorted(folders):
        for name, kind in TABLE_LOGS.items():
            entries = (folder / name).files() if (folder / name).is_dir() else []
            if any(name != "metadata" or entry.name.endswith(".metadata.json") for entry in entries):
                raise InputError(
                    f"{folder} is {kind} (see its {name}), so its files may hold rows that the table does not. "
                    "Write its rows out as plain Parquet, or give them to preprocess() as an Arrow table."
                )


def _partition(path: str) -> dict[str, str | None]:
    """Values stay text, as in any text file: 007 is not 7."""
    if not (names := re.findall(r"([^/=]+)=[^/]*/", path)):
        return {}
    from pyarrow import dataset

    partitioning = dataset.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    return dict.fromkeys(names) | dataset.get_partition_keys(partitioning.parse(path))


def _matches(pattern: Location) -> list[Location]:
    from fsspec.implementations.arrow import ArrowFSWrapper

    scheme = pattern.uri.removesuffix(pattern.path)
    found = [Location(scheme + path) for path in ArrowFSWrapper(pattern.filesystem).glob(pattern.path)]
    return [file for match in found for file in (match.files() if match.is_dir() else [match])]


def expand(given: str) -> list[Part]:
    """Numbers in the files' names are in numeric order. Names that start with . or _ are a writer's own notes."""
    base = location = Location.of(given)
    if location.is_file():
        return [Part(location)]
    while not base.is_dir() and re.search(r"[*?\[]", base.uri):
        base = base.parent
    listed = base.files() if base == location else _matches(location)
    files = {file for file in listed if not re.search(r"(^|/)[._][^/=]*(/|$)", file.relative_to(base))}
    for file in sorted(set(listed) - files):
        if suffix(file) in (".csv", ".tsv", ".parquet") and file.name.startswith("_") and file.parent == base:
            log.warning(f"{file} is not read, since its name starts with _. Rename it if it is data.")
    if not files:
        raise InputError(f"{given} does not exist or matches no file.")
    partitioned = Location(re.sub(r"(/[^/=]+=[^/]*)*$", "", base.uri))
    iceberg = [partitioned.parent] if partitioned.name == "data" else []
    _refuse_logged_tables({base, partitioned, *iceberg, *(f.parent for f in files if "=" not in f.parent.name)})
    ordered = sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.uri) + file.uri)
    return [Part(file, _partition(file.relative_to(base))) for file in ordered]
