"""Changing a store: one writer, unfinished work kept aside, and the manifest as the only commit."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from . import retiring, versions
from .checksums import fingerprint
from .errors import InputError, ResourceError, StoreError
from .location import Location
from .locks import exclusive
from .manifest import FILE_NAME, FORMAT, Commit, Manifest, Shard
from .shards import RETIRED_FOLDER, damaged_shards
from .store import FeatureStore

WORK_FOLDER = "_work"
LOCK_FILE = ".infomlp.lock"  # it stays, and so marks a folder as a store before it has a manifest
WORK_NAME = re.compile(r"[0-9a-f]{16}")
RUNNING_SECONDS = 3600  # on S3, a job that has written nothing for so long is taken for dead


class Transaction:
    """One writer's hold on a store. Get one from `writing`."""

    def __init__(self, root: Location) -> None:
        self.root = root
        self.scratch = root / WORK_FOLDER
        self.unpacked = self.scratch / "input"
        self._found = self._manifest_bytes()
        self._work: dict[Location, bool] = {}  # this job's work folders, and whether it started each

    def _manifest_bytes(self) -> bytes | None:
        file = self.root / FILE_NAME
        return file.read() if file.is_file() else None

    @property
    def has_store(self) -> bool:
        return self._found is not None

    def store(self) -> FeatureStore:
        """The store as it stands. The writer's own view must not keep what it is about to replace."""
        return FeatureStore(self.root, hold=False)

    def work_folder(self, name: str) -> Location:
        """Where a job keeps its finished steps. `name` is its fingerprint."""
        work = self.scratch / name
        self._work.setdefault(work, not work.files())
        return work

    def current(self) -> Manifest | None:
        """None where there is no store yet, or its manifest is damaged."""
        with suppress(StoreError):
            return versions.dated(self.root, Manifest.read(self.root))
        return None

    def commit(self, manifest: Manifest, work: Location, note: str | None) -> None:
        """Move the new shards in from `work`, replace the manifest, then retire what it supersedes.

        That makes a new version, and `note` says in a few words what it was. It is shown to users for as long as the
        version is kept, so it names no node. A repair has no note and makes no version, nor does an equal manifest.
        """
        self._check_unchanged()
        current = self.current()
        stamp = current.commit if current and (note is None or manifest == current) else self._next(current, note or "")
        self._publish(replace(manifest, commit=stamp), work, current)

    def restore(self, number: int) -> bool:
        """Commit the content of an earlier version as a new one. False if the store has that content already."""
        current = self.current()
        is_current = current is not None and current.commit.number == number
        if is_current or (earlier := versions.read_kept(self.root, number)) == current:
            self.tidy()
            return False
        if damaged := damaged_shards(self.root, earlier.shards()):
            raise StoreError(f"Version {number} of {self.root} cannot be restored: {damaged[0]} is missing or damaged.")
        self.commit(earlier, self.work_folder(fingerprint("restore", number)), f"restore version {number}")
        return True

    def prune(self, keep: int, force: bool, always: bool) -> list[int]:
        """Remove all but the newest `keep` versions, and all unfinished work. Returns the numbers of those removed.

        What a local reader holds stays, and on S3 so does the work of a job that may be running, unless by `force`.
        """
        current = versions.dated(self.root, Manifest.read(self.root))
        numbers = versions.kept_numbers(self.root)
        earlier = [number for number in numbers if number < current.commit.number]
        if earlier[keep - 1 :] and not force:
            self._require_whole(current)
        versions.remove(self.root, set(numbers) - set(earlier[: keep - 1]))
        if always:
            ruled = replace(current, commit=replace(current.commit, keep=keep))
            self._publish(ruled, self.work_folder(fingerprint("keep")), current)
        writer_seconds = 0 if force or self.root.is_local else RUNNING_SECONDS
        if not any(retiring.is_younger(file, writer_seconds) for file in self.scratch.files()):
            self.unpacked.delete()
            self._drop_work_folders()
        retiring.drop_drafts(self.root)
        retiring.sweep(self.root, retiring.Patience(leases=not force, reader_seconds=0, writer_seconds=writer_seconds))
        return sorted(earlier[keep - 1 :])

    def _require_whole(self, current: Manifest) -> None:
        """By the files' sizes alone, since reading a large store takes long."""
        sizes = {file: size for table in current.tables for file, size in (self.root / table).sizes().items()}
        for shard in current.shards():
            if sizes.get(self.root / shard.file) != shard.bytes:
                raise StoreError(
                    f"{self.root / shard.file} is missing or damaged, so an earlier version may be the only sound one. "
                    "Nothing was deleted. Repair or restore the store first, or add --force."
                )

    def _next(self, current: Manifest | None, note: str) -> Commit:
        now = versions.timestamp(time.time())
        if current:
            return replace(current.commit, number=current.commit.number + 1, time=now, note=note)
        kept = versions.kept_numbers(self.root)
        if not kept:
            return Commit(number=2 if self.has_store else 1, time=now, note=note)
        lost = versions.last_known(self.root, kept)
        return replace(lost, number=kept[0] + 2, time=now, note=note)  # the lost manifest came after those

    def _publish(self, manifest: Manifest, work: Location, current: Manifest | None) -> None:
        manifest = self._with_free_names(manifest, work)
        content = manifest.to_bytes()
        old = retiring.listed_shards(self._found or b"")
        new = {shard.file for shard in manifest.shards()}

        _sync_written(work, new)
        (work / FILE_NAME).write(content, durable=True)
        pending = retiring.record_pending(self.root, content, self._found or b"")
        if self.has_store:
            retiring.record_current(self.root)
        if current and current.commit.number != manifest.commit.number:
            versions.kept_file(self.root, current.commit.number).write(current.to_bytes(), durable=True)
        if not self.root.is_local:
            retiring.copy_aside(self.root, old - new)
        try:
            self._stop_other_readers(retiring.folders_of(old ^ new), work)
            retiring.for_each(self.root, partial(self._move_in, work, old), new)
            for folder in (*manifest.tables, RETIRED_FOLDER):
                if (self.root / folder).is_dir():
                    (self.root / folder).sync()
            self._check_unchanged()
            (work / FILE_NAME).move(self.root / FILE_NAME)
        except BaseException:
            self._take_back(content, pending)
            raise
        self.root.sync()
        self._found = content
        self.tidy()
        pending.delete()  # a sweep cannot tell that it has ended, if the manifest is as it was

    def _with_free_names(self, manifest: Manifest, work: Location) -> Manifest:
        """A new shard may have the name of one that an earlier version still needs. It then adds its checksum."""
        taken = retiring.taken_names(self.root, self._found or b"")

        def named(shard: Shard) -> Shard:
            if not taken.get(shard.file, set()) - {shard.checksum} or not (work / shard.file).is_file():
                return shard
            file = shard.file.replace(".parquet", f"-{shard.checksum}.parquet")
            (work / shard.file).move(work / file)
            return replace(shard, file=file)

        tables = {name: replace(table, shards=[*map(named, table.shards)]) for name, table in manifest.tables.items()}
        return replace(manifest, tables=tables)

    def _stop_other_readers(self, folders: set[str], work: Location) -> None:
        for folder in sorted(folders):
            (work / retiring.STOP_FILE).write(retiring.STOP_TEXT)  # here, so that no draft is left in the folder
            (work / retiring.STOP_FILE).move(self.root / folder / retiring.STOP_FILE)

    def _move_in(self, work: Location, inherited: set[str], file: str) -> None:
        retired = self.root / RETIRED_FOLDER / file
        if (work / file).is_file():
            (work / file).move(self.root / file)
        elif file in inherited or (self.root / file).is_file():
            return
        elif retired.is_file():
            retired.move(self.root / file)
        else:
            raise StoreError(f"{file} vanished from {work}. Is another job writing here? Run again alone.")

    def _take_back(self, content: bytes, pending: Location) -> None:
        """After a commit that failed, leave the tables' folders as the manifest has them."""
        with suppress(OSError):  # then the next write does it
            retiring.record_abandoned(self.root, content)
            pending.delete()
            retiring.sweep(self.root)

    def _check_unchanged(self) -> None:
        if self._manifest_bytes() != self._found:
            raise StoreError(f"Another job changed {self.root} meanwhile. Nothing was committed; run this one again.")

    def tidy(self) -> None:
        """Clear up once the store is as this job wants it. Other jobs' unfinished work stays."""
        if self.root.is_local:  # on S3 there is no lock, and a file is never a draft
            retiring.drop_drafts(self.root)
        retiring.sweep(self.root)  # before the slow deletions, since other tools wait for it
        if (current := self.current()) and (outdated := versions.beyond_the_rule(self.root, current)):
            versions.remove(self.root, outdated)
            retiring.sweep(self.root)
        for work in self._work:
            work.delete()

    def drop_all_work(self) -> None:
        """Delete what jobs of other input or settings left. On S3 it may belong to one that is still running."""
        if self.root.is_local:
            self._drop_work_folders()

    def _drop_work_folders(self) -> None:
        names = retiring.folders_of(file.relative_to(self.scratch) for file in self.scratch.files())
        for name in filter(WORK_NAME.fullmatch, names):
            (self.scratch / name).delete()

    def _abandon(self, error: Exception) -> None:
        """Bad input leaves nothing to resume. What an earlier run finished always stays."""
        for work, is_new in self._work.items():
            if is_new and (isinstance(error, InputError) or not (work / "markers").files()):
                work.delete()


def _sync_written(work: Location, files: set[str]) -> None:
    """Until a commit, a shard need not survive a power cut: a resumed job checks it, and writes it again."""
    if work.is_local:
        for file in files:
            if (work / file).is_file():
                (work / file).sync()


def is_store(folder: Location) -> bool:
    """Whether a folder is a store, finished or not."""
    manifest = folder / FILE_NAME
    return (folder / LOCK_FILE).is_file() or (manifest.is_file() and FORMAT.encode() in manifest.read())


def _own_names(store: Location) -> set[str]:
    manifest = store / FILE_NAME
    shards = retiring.listed_shards(manifest.read()) if manifest.is_file() else set()
    return {FILE_NAME, LOCK_FILE, WORK_FOLDER, RETIRED_FOLDER, *retiring.folders_of(shards)}


def store_of(file: Location) -> Location | None:
    """The store that this file is a part of, or would be: as its manifest, or in one of its own folders."""
    with suppress(OSError):  # a user's rights may end at any folder above
        while "/" in file.parent.path.rstrip("/"):
            if is_store(file.parent) and file.name in _own_names(file.parent):
                return file.parent
            file = file.parent
    return None


def _refuse_foreign(root: Location) -> None:
    if root.is_file():
        raise StoreError(f"{root} is a file. Give a new or empty folder for the store.")
    if not is_store(root) and root.files():
        raise StoreError(f"{root} holds files that are not a store, and they are never replaced. Give a new folder.")


@contextmanager
def writing(root: Location) -> Iterator[Transaction]:
    """Open a store, or a new or empty folder, for one writer."""
    _refuse_foreign(root)
    existed = root.is_dir()
    lock = root / LOCK_FILE
    with exclusive(lock, root):
        transaction = Transaction(root)
        try:
            yield transaction
        except (InputError, ResourceError) as error:
            transaction._abandon(error)
            transaction.unpacked.delete()
            if root.files() == [lock]:
                made_here = lock if existed else root
                made_here.delete()
            raise
        else:
            transaction.unpacked.delete()
        finally:
            if not transaction.scratch.files():
                transaction.scratch.delete()
