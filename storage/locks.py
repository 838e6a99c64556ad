"""Locks on local files. The system drops a lock when its process dies, so none is ever left stale."""

import fcntl
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from .errors import StoreError
from .location import Location


def _lock(descriptor: int, mode: int) -> bool:
    """False if another process has the lock. A file system that has no locks turns nobody away."""
    try:
        fcntl.flock(descriptor, mode)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def _is_at(descriptor: int, file: Location) -> bool:
    """Whether an open file still has that name."""
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(file.path))
    except FileNotFoundError:
        return False


@contextmanager
def exclusive(lock: Location, guarded: Location) -> Iterator[None]:
    """Be the only job that writes `guarded`, or fail at once. S3 has no lock: there the file is only created."""
    if not lock.is_local:
        lock.write(b"")
        yield
        return
    os.makedirs(lock.parent.path, exist_ok=True)
    descriptor = os.open(lock.path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        is_locked = _lock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not is_locked or not _is_at(descriptor, lock):
            raise StoreError(f"Another job is writing to {guarded}. Wait for it, or give another --out.")
        yield
    finally:
        os.close(descriptor)


class Lease:
    """A reader's shared lock on a file, held for as long as this object lives. A pickled copy holds nothing."""

    def __init__(self, file: Location | None = None) -> None:
        self._file = None
        if file and file.is_local and file.is_file():
            self._file = file
            self._descriptor = os.open(file.path, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor)
            _lock(self._descriptor, fcntl.LOCK_SH)

    def __reduce__(self) -> tuple[type["Lease"], tuple[()]]:
        return Lease, ()

    @property
    def is_outdated(self) -> bool:
        """Whether the file has been replaced since the lease was taken."""
        return self._file is not None and not _is_at(self._descriptor, self._file)


def is_leased(file: Location) -> bool:
    # NFS grants an exclusive lock only on a file that is open for writing.
    descriptor = os.open(file.path, os.O_RDWR if os.access(file.path, os.W_OK) else os.O_RDONLY)
    try:
        return not _lock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    finally:
        os.close(descriptor)
