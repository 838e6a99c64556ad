"""Changing a store: one writer, unfinished work kept aside, and the manifest as the only commit."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

from .errors import InputError, ResourceError, StoreError
from .location import Location
from .manifest import FILE_NAME, FORMAT, Manifest
from .shards import SHARD_NAME

WORK_FOLDER = "_work"
LOCK_FILE = ".infomlp.lock"


class Transaction:
    def __init__(self, root: Location) -> None:
        self.root = root
        self.scratch = root / WORK_FOLDER
        self._found = self._manifest_bytes()

    def _manifest_bytes(self) -> bytes | None:
        file = self.root / FILE_NAME
        return file.read() if file.is_file() else None

    @property
    def has_store(self) -> bool:
        return self._found is not None

    def work_folder(self, fingerprint: str) -> Location:
        """Where a job keeps its finished steps. What other inputs or settings left is dropped."""
        if self.root.is_local:  # S3 has no lock, so that work may belong to a job that is still running
            names = {file.relative_to(self.scratch).partition("/")[0] for file in self.scratch.files()}
            for name in names - {fingerprint, "input"}:
                (self.scratch / name).delete()
        return self.scratch / fingerprint

    def commit(self, manifest: Manifest, work: Location) -> None:
        """Move the new shards in from `work`, replace the manifest, then delete what it supersedes."""
        self._check_unchanged()

        def move_in(file: str) -> None:
            if (work / file).is_file():
                (work / file).move(self.root / file)
            elif not (self.root / file).is_file() and file.encode() not in (self._found or b""):
                raise StoreError(f"{file} vanished from {work}. Is another job writing here? Run again alone.")

        with ThreadPoolExecutor(1 if self.root.is_local else 16) as pool:  # on S3, each move is a copy
            list(pool.map(move_in, [shard.file for shard in manifest.shards()]))
        for name in manifest.tables:
            if (self.root / name).is_dir():
                (self.root / name).sync()
        (work / FILE_NAME).write(manifest.to_bytes(), durable=True)
        self._check_unchanged()
        (work / FILE_NAME).move(self.root / FILE_NAME)
        self.root.sync()
        self._found = manifest.to_bytes()
        self.tidy(manifest)

    def _check_unchanged(self) -> None:
        if self._manifest_bytes() != self._found:
            raise StoreError(f"Another job changed {self.root} meanwhile. Nothing was committed; run this one again.")

    def tidy(self, manifest: Manifest) -> None:
        """Delete unfinished work and the shards that the manifest does not list. Users' own files stay."""
        self.scratch.delete()
        listed = {shard.file for shard in manifest.shards()}
        for file in self.root.files():
            name = file.relative_to(self.root)
            if SHARD_NAME.fullmatch(name) and name not in listed:
                file.delete()
                if not file.parent.files():
                    file.parent.delete()


def _refuse_foreign(root: Location) -> None:
    if root.is_file():
        raise StoreError(f"{root} is a file. Give a new or empty folder for the store.")
    ours = (root / LOCK_FILE).is_file() or (
        (root / FILE_NAME).is_file() and FORMAT.encode() in (root / FILE_NAME).read()
    )
    if not ours and root.files():
        raise StoreError(f"{root} holds files that are not a store, and they are never replaced. Give a new folder.")


@contextmanager
def writing(root: Location) -> Iterator[Transaction]:
    """Open a store, or a new or empty folder, for one writer."""
    from filelock import FileLock, Timeout

    _refuse_foreign(root)
    existed = root.is_dir()
    lock = root / LOCK_FILE
    if not root.is_local:
        lock.write(b"")
    try:
        with FileLock(lock.path, blocking=False) if root.is_local else nullcontext():
            transaction = Transaction(root)
            try:
                yield transaction
            except (InputError, ResourceError) as error:
                # Bad input leaves nothing to resume. After any other failure the finished steps stay.
                if isinstance(error, InputError) or not any(f.name.endswith(".done") for f in root.files()):
                    transaction.scratch.delete()
                if root.files() == [lock]:
                    (lock if existed else root).delete()
                raise
    except Timeout:
        raise StoreError(f"Another job is writing to {root}. Wait for it, or give another folder.") from None
