"""What a commit supersedes: kept aside while a reader may need it, and then deleted.

Each commit leaves a record in `_retired/`, which is the manifest that it replaced. Only a shard that such a
record lists is ever deleted, so users' own files are safe whatever their names.
"""

import os
import re
import time
import uuid
from contextlib import suppress

from .location import Location
from .locks import is_leased
from .manifest import FILE_NAME
from .shards import RETIRED_FOLDER

# A record's suffix says how to tell when its shards may go.
LEASED = ".leased"  # a hard link to the old manifest, on which each of its readers holds a lock
TIMED = ".timed"  # a copy, where there are no locks or links
PENDING = ".pending"  # a commit's new manifest, in case the commit is cut short
KEPT_SECONDS = 7 * 24 * 3600  # longer than a training job runs
# Found in the text, so that a damaged manifest gives up its shards too.
SHARD_ENTRY = re.compile(rb'"file": "(\w+/part-\d{5,}-[0-9a-f]{16}\.parquet)"')


def listed_shards(manifest: bytes) -> set[str]:
    return {name.decode() for name in SHARD_ENTRY.findall(manifest)}


def _new_record(root: Location, suffix: str) -> Location:
    return root / RETIRED_FOLDER / f"{uuid.uuid4().hex}{suffix}"


def record_pending(root: Location, manifest: bytes) -> Location:
    record = _new_record(root, PENDING)
    record.write(manifest)
    return record


def record_current(root: Location) -> None:
    """Call this before the manifest is replaced, and after `record_pending` has made the folder."""
    current = root / FILE_NAME
    if root.is_local:
        with suppress(OSError):
            os.link(current.path, _new_record(root, LEASED).path)
            return
    _new_record(root, TIMED).write(current.read())


def _is_needed(record: Location) -> bool:
    if record.name.endswith(LEASED) and record.is_local:
        return is_leased(record)
    return time.time() - record.modified() < KEPT_SECONDS


def _records(root: Location) -> list[Location]:
    files = (root / RETIRED_FOLDER).files(recursive=False)
    if root.is_local:
        return [file for file in files if file.name.endswith((LEASED, TIMED, PENDING))]
    # With no lock, a pending commit may be that of a job that is still running.
    return [file for file in files if file.name.endswith(TIMED) or not _is_needed(file)]


def known_shards(root: Location) -> set[str]:
    """Those that any record lists, such as the shards of a commit that was cut short."""
    return {name for record in (root / RETIRED_FOLDER).files(recursive=False) for name in listed_shards(record.read())}


def sweep(root: Location) -> None:
    """Take superseded shards out of the tables' folders, which other tools read whole. Delete what nobody needs."""
    aside = root / RETIRED_FOLDER
    listed = {record: listed_shards(record.read()) for record in _records(root)}
    kept = [record for record in listed if not record.name.endswith(PENDING) and _is_needed(record)]
    needed = {name for record in kept for name in listed[record]}
    current = listed_shards((root / FILE_NAME).read())
    known = {name for names in listed.values() for name in names}

    for name in sorted(known - current):
        if name not in needed:
            (root / name).delete()
        elif (root / name).is_file():
            (root / name).move(aside / name)
    for name in sorted(known - needed):
        (aside / name).delete()
    for folder in {name.partition("/")[0] for name in known}:
        (root / folder).delete_if_empty()
        (aside / folder).delete_if_empty()
    for record in listed.keys() - kept:
        record.delete()
    aside.delete_if_empty()
