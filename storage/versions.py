"""A store's earlier versions. Each is its manifest, kept in `_retired/` beside the shards that only it needs."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from . import retiring
from .errors import InputError, StoreError
from .location import Location
from .manifest import FILE_NAME, Commit, Manifest
from .records import VersionSummary
from .shards import RETIRED_FOLDER

KEPT_VERSIONS = 3  # with the current one. A bad update can then be undone after the next one too.
KEPT_NAME = re.compile(rf"version-(\d+){re.escape(retiring.KEPT)}")


def kept_file(root: Location, number: int) -> Location:
    return root / RETIRED_FOLDER / f"version-{number}{retiring.KEPT}"


def kept_numbers(root: Location) -> list[int]:
    """Newest first. After a commit that was cut short, the current version is among them."""
    matches = [KEPT_NAME.fullmatch(record.name) for record in retiring.records(root, retiring.KEPT)]
    return sorted((int(match[1]) for match in matches if match), reverse=True)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def dated(root: Location, current: Manifest) -> Manifest:
    """A store from before versions were numbered takes the time of its manifest's file."""
    if current.commit.time:
        return current
    return replace(current, commit=replace(current.commit, time=timestamp((root / FILE_NAME).modified())))


def read_kept(root: Location, number: int) -> Manifest:
    if not kept_file(root, number).is_file():
        numbers = set(kept_numbers(root))
        with suppress(StoreError):
            numbers.add(Manifest.read(root).commit.number)
        if not numbers:
            Manifest.read(root)  # says why this is no store
        raise InputError(f"{root} has no version {number!r}. It keeps {', '.join(map(str, sorted(numbers)))}.")
    return Manifest.of_file(kept_file(root, number), "Choose another version.")


def last_known(root: Location, numbers: list[int]) -> Commit:
    """The commit of the first of these versions that can be read."""
    for number in numbers:
        with suppress(StoreError):
            return read_kept(root, number).commit
    return Commit()


def _manifests(root: Location, newest: Manifest) -> list[Manifest]:
    """`newest`, and then the versions before it."""
    manifests = [dated(root, newest)]
    for number in kept_numbers(root):
        if number < newest.commit.number:
            with suppress(InputError, StoreError, FileNotFoundError):  # damaged, or removed since it was listed
                manifests.append(read_kept(root, number))
    return manifests


def held_bytes(root: Location, newest: Manifest) -> int:
    """The size of the shards that no version has any more, but that are still on the disk."""
    aside = root / RETIRED_FOLDER
    listed = {aside / shard.file for manifest in _manifests(root, newest) for shard in manifest.shards()}
    return sum(size for file, size in aside.sizes().items() if file.parent != aside and file not in listed)


def summaries(root: Location, newest: Manifest) -> list[VersionSummary]:
    """`newest` and the versions before it, oldest first."""
    manifests = _manifests(root, newest)
    holders = Counter(shard.file for manifest in manifests for shard in manifest.shards())
    return [
        {
            "version": manifest.commit.number,
            "time": manifest.commit.time,
            "note": manifest.commit.note,
            "nodes": manifest.nodes,
            "edges": manifest.edges,
            "own_bytes": sum(shard.bytes for shard in manifest.shards() if holders[shard.file] == 1),
        }
        for manifest in reversed(manifests)
    ]


def beyond_the_rule(root: Location, current: Manifest) -> list[int]:
    """The versions that have had their time. One whose every shard a later version has is free, and is not counted."""
    earlier = [number for number in kept_numbers(root) if number < current.commit.number]
    room = rule(current.commit) - 1
    held = {shard.file for shard in current.shards()}
    for place, number in enumerate(earlier):
        shards = retiring.listed_shards(kept_file(root, number).read())
        if not shards <= held:
            if room == 0:
                return earlier[place:]
            room -= 1
            held |= shards
    return []


def rule(commit: Commit) -> int:
    """How many versions the store keeps."""
    return commit.keep or KEPT_VERSIONS


def remove(root: Location, numbers: Iterable[int]) -> None:
    """The next sweep deletes their shards, but for those that a reader holds."""
    for number in sorted(numbers):
        retiring.leave_to_readers(root, kept_file(root, number))
