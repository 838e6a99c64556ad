"""What a commit supersedes: kept aside while a version or a reader needs it, and then deleted.

Each commit leaves records in `_retired/`, which are manifests. Only a shard that such a record lists is ever deleted,
so users' own files are safe whatever their names.
"""

import os
import re
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from .checksums import checksum
from .location import Location
from .locks import is_leased
from .manifest import FILE_NAME
from .shards import RETIRED_FOLDER

# A record's suffix says how to tell when its shards may go.
KEPT = ".json"  # an earlier version, until `versions` removes it
LEASED = ".leased"  # an old manifest, on which each of its readers holds a lock
TIMED = ".timed"  # a copy, where there are no locks or links
PENDING = ".pending"  # a commit's new manifest, in case the commit is cut short
KEPT_SECONDS = 7 * 24 * 3600  # longer than a training job runs
S3_MOVES = 16  # at once: each is a copy, which waits on the server

# It stands in a folder while that holds parts of two versions. It is no Parquet, so other tools stop, and read no mix.
STOP_FILE = "a-commit-is-unfinished.parquet"
STOP_TEXT = b"infomlp is changing this folder. If it was killed, run the same command again.\n"

# Found in the text, so that a damaged manifest gives up its shards too.
SHARD_ENTRY = re.compile(rb'"file": "(\w+/part-\d{5,}(?:-[0-9a-f]{16})+\.parquet)"')
WHOLE_ENTRY = re.compile(SHARD_ENTRY.pattern + rb',\s*"rows": \d+,\s*"bytes": \d+,\s*"checksum": "([0-9a-f]+)"')
DRAFT = re.compile(r"\..+\.[0-9a-f]{8}\.tmp")


@dataclass(frozen=True)
class Patience:
    """How long a sweep spares what may be in use. Without locks, only a record's age can tell."""

    leases: bool = True
    reader_seconds: float = KEPT_SECONDS
    writer_seconds: float = KEPT_SECONDS


USUAL_PATIENCE = Patience()


def listed_shards(manifest: bytes) -> set[str]:
    return {name.decode() for name in SHARD_ENTRY.findall(manifest)}


def folders_of(shards: Iterable[str]) -> set[str]:
    return {name.partition("/")[0] for name in shards}


def for_each(root: Location, action: Callable[[str], None], names: Iterable[str]) -> None:
    with ThreadPoolExecutor(1 if root.is_local else S3_MOVES) as pool:
        list(pool.map(action, sorted(names)))


def records(root: Location, *suffixes: str) -> list[Location]:
    files = (root / RETIRED_FOLDER).files(recursive=False)
    return [file for file in files if file.name.endswith(suffixes or (KEPT, LEASED, TIMED, PENDING))]


def _new_record(root: Location, suffix: str) -> Location:
    return root / RETIRED_FOLDER / f"{uuid.uuid4().hex}{suffix}"


def record_pending(root: Location, manifest: bytes, replaced: bytes) -> Location:
    """Its name says which manifest it is to replace. Once that is gone, its commit has ended or is bound to fail."""
    record = _new_record(root, f"-{checksum(replaced)}{PENDING}")
    record.write(manifest, durable=True)
    return record


def record_abandoned(root: Location, manifest: bytes) -> None:
    """Have the next sweep take back what a failed commit moved in."""
    _new_record(root, PENDING).write(manifest)


def record_current(root: Location) -> None:
    """Call this before the manifest is replaced, and after `record_pending` has made the folder."""
    current = root / FILE_NAME
    if root.is_local:
        with suppress(OSError):
            os.link(current.path, _new_record(root, LEASED).path)
            return
    _new_record(root, TIMED).write(current.read())


def leave_to_readers(root: Location, record: Location) -> None:
    """From now on this record keeps its shards only while somebody may be reading them."""
    record.move(_new_record(root, LEASED if root.is_local else TIMED))


def known_files(root: Location) -> set[str]:
    """All that a commit may have left in the tables' folders, if it was cut short."""
    shards = {name for record in records(root) for name in listed_shards(record.read())}
    return shards | {f"{folder}/{STOP_FILE}" for folder in folders_of(shards)}


def is_unfinished(root: Location) -> bool:
    """Whether a commit is changing the tables' folders, or was killed as it did."""
    listed: set[str] = set()
    for record in records(root, PENDING, LEASED, TIMED):
        with suppress(FileNotFoundError):  # the caller need not be the writer
            listed |= listed_shards(record.read())
    return any((root / folder / STOP_FILE).is_file() for folder in folders_of(listed))


def taken_names(root: Location, current: bytes) -> dict[str, set[str]]:
    """For the name of each shard that somebody may read, the checksums that they expect."""
    expected: dict[str, set[str]] = {}
    for manifest in [current, *(record.read() for record in records(root, KEPT, LEASED, TIMED))]:
        for name, its_checksum in WHOLE_ENTRY.findall(manifest):
            expected.setdefault(name.decode(), set()).add(its_checksum.decode())
    return expected


def is_younger(file: Location, seconds: float) -> bool:
    return seconds > 0 and time.time() - file.modified() < seconds  # a server's clock may be ahead of ours


def _is_needed(record: Location, patience: Patience) -> bool:
    if record.name.endswith(KEPT):
        return True
    if record.name.endswith(LEASED) and record.is_local:
        return patience.leases and is_leased(record)
    return not record.name.endswith(PENDING) and is_younger(record, patience.reader_seconds)


def _may_be_running(record: Location, manifest: bytes, patience: Patience) -> bool:
    """With no lock, a pending commit may be that of another job."""
    if record.is_local or not record.name.endswith(f"-{checksum(manifest)}{PENDING}"):
        return False
    return is_younger(record, patience.writer_seconds)


def drop_drafts(root: Location) -> None:
    """Delete the records that a killed job had not finished writing."""
    for file in (root / RETIRED_FOLDER).files(recursive=False):
        if DRAFT.fullmatch(file.name):
            file.delete()


def copy_aside(root: Location, shards: Iterable[str]) -> None:
    """On S3 a move is a slow copy. With the copies made beforehand, a sweep has only to delete."""

    def copy(name: str) -> None:
        if (root / name).is_file():
            root.filesystem.copy_file((root / name).path, (root / RETIRED_FOLDER / name).path)

    for_each(root, copy, shards)


def _files_in(root: Location, folders: Iterable[str]) -> set[str]:
    found = set()
    for folder in folders:
        with suppress(NotADirectoryError):  # the name of a table that is gone is the user's again
            found |= {file.relative_to(root) for file in (root / folder).files(recursive=False)}
    return found


def sweep(root: Location, patience: Patience = USUAL_PATIENCE) -> None:
    """Take superseded shards out of the tables' folders, which other tools read whole. Delete what nobody needs."""
    aside = root / RETIRED_FOLDER
    listed = {record: listed_shards(record.read()) for record in records(root)}
    manifest = (root / FILE_NAME).read()
    current = listed_shards(manifest)
    running = [record for record in listed if _may_be_running(record, manifest, patience)]
    changing = {name for record in running for name in listed[record] ^ current}
    kept = [record for record in listed if _is_needed(record, patience)]
    needed = {name for record in kept for name in listed[record]} | changing
    known = {name for names in listed.values() for name in names}
    folders = folders_of(known | current)
    in_folders = _files_in(root, folders)
    set_aside = {file.relative_to(aside) for file in aside.files()}

    def take_out(name: str) -> None:
        if name in needed and name not in set_aside:
            (root / name).move(aside / name)
        else:
            (root / name).delete()

    for_each(root, take_out, (known & in_folders) - current - changing)
    stop_files = {f"{folder}/{STOP_FILE}" for folder in folders - folders_of(changing)}
    for_each(root, lambda name: (root / name).delete(), stop_files & in_folders)

    spare = (known - needed - current) | (current & in_folders) - changing
    for_each(root, lambda name: (aside / name).delete(), spare & set_aside)
    for folder in folders:
        (root / folder).delete_if_empty()
        (aside / folder).delete_if_empty()
    for record in listed.keys() - kept - set(running):
        record.delete()
    aside.delete_if_empty()
