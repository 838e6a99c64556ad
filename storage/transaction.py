"""Changing a store: one writer, unfinished work kept aside, and the manifest as the only commit."""

from __future__ import annotations

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from . import retiring
from .errors import InputError, ResourceError, StoreError
from .location import Location
from .locks import exclusive
from .manifest import FILE_NAME, FORMAT, Manifest
from .shards import RETIRED_FOLDER
from .store import FeatureStore

WORK_FOLDER = "_work"
LOCK_FILE = ".infomlp.lock"  # it stays, and so marks a folder as a store before it has a manifest
WORK_NAME = re.compile(r"[0-9a-f]{16}")
S3_MOVES = 16  # at once: each is a copy, which waits on the server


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

    def work_folder(self, fingerprint: str) -> Location:
        """Where a job keeps its finished steps."""
        work = self.scratch / fingerprint
        self._work.setdefault(work, not work.files())
        return work

    def commit(self, manifest: Manifest, work: Location) -> None:
        """Move the new shards in from `work`, replace the manifest, then retire what it supersedes."""
        self._check_unchanged()
        content = manifest.to_bytes()
        inherited = retiring.listed_shards(self._found or b"")

        def move_in(file: str) -> None:
            if (work / file).is_file():
                (work / file).move(self.root / file)
            elif not (self.root / file).is_file() and file not in inherited:
                raise StoreError(f"{file} vanished from {work}. Is another job writing here? Run again alone.")

        pending = retiring.record_pending(self.root, content)
        with ThreadPoolExecutor(1 if self.root.is_local else S3_MOVES) as pool:
            list(pool.map(move_in, [shard.file for shard in manifest.shards()]))
        for name in manifest.tables:
            if (self.root / name).is_dir():
                (self.root / name).sync()
        (work / FILE_NAME).write(content, durable=True)
        self._check_unchanged()
        if self.has_store:
            retiring.record_current(self.root)
        (work / FILE_NAME).move(self.root / FILE_NAME)
        self.root.sync()
        self._found = content
        pending.delete()
        self.tidy()

    def _check_unchanged(self) -> None:
        if self._manifest_bytes() != self._found:
            raise StoreError(f"Another job changed {self.root} meanwhile. Nothing was committed; run this one again.")

    def tidy(self) -> None:
        """Clear up once the store is as this job wants it. Other jobs' unfinished work stays."""
        retiring.sweep(self.root)
        for work in self._work:
            work.delete()

    def drop_all_work(self) -> None:
        """Delete what jobs of other input or settings left. On S3 it may belong to one that is still running."""
        if self.root.is_local:
            names = {file.relative_to(self.scratch).partition("/")[0] for file in self.scratch.files()}
            for name in filter(WORK_NAME.fullmatch, names):
                (self.scratch / name).delete()

    def _abandon(self, error: Exception) -> None:
        """Bad input leaves nothing to resume. What an earlier run finished always stays."""
        for work, is_new in self._work.items():
            if is_new and (isinstance(error, InputError) or not (work / "markers").files()):
                work.delete()


def is_store(folder: Location) -> bool:
    """Whether a folder is a store, finished or not."""
    manifest = folder / FILE_NAME
    return (folder / LOCK_FILE).is_file() or (manifest.is_file() and FORMAT.encode() in manifest.read())


def _own_names(store: Location) -> set[str]:
    manifest = store / FILE_NAME
    shards = retiring.listed_shards(manifest.read()) if manifest.is_file() else set()
    return {FILE_NAME, LOCK_FILE, WORK_FOLDER, RETIRED_FOLDER, *(name.partition("/")[0] for name in shards)}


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
