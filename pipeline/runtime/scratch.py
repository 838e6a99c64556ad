"""Scratch files that hold raw arrays end to end, to be read back by byte range."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import DTypeLike

from ...storage.location import Location
from ...storage.prefetching import map_ahead
from .runner import Runner

REQUESTS = 8  # to S3 at once, from one task: each waits far longer than it works
LARGE_FOLDER = 256 << 20  # bytes, which a file system takes a noticeable time to free


class ArrayFile:
    """A scratch file that is being written. It records no shapes: the task's result has to."""

    def __init__(self, name: str, stream: pa.NativeFile) -> None:
        self.name = name
        self._stream = stream
        self._digest = xxhash.xxh3_64()

    def append(self, array: np.ndarray) -> int:
        """Write an array and return where it starts."""
        offset = self._stream.tell()
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        self._stream.write(data)
        self._digest.update(data.data)
        return offset

    @property
    def files(self) -> dict[str, str]:
        """Its name and checksum, as a task's result lists them."""
        return {self.name: self._digest.hexdigest()}


@contextmanager
def array_file(work: Location, name: str) -> Iterator[ArrayFile]:
    with (work / name).create() as stream:
        yield ArrayFile(name, stream)


def read_into(file: pa.NativeFile, offset: int, array: np.ndarray) -> None:
    """Fill a contiguous array."""
    if array.size == 0:
        return
    file.seek(int(offset))
    if file.readinto(array.reshape(-1).view(np.uint8)) != array.nbytes:
        raise OSError("A scratch file changed while the job ran. Run the same command again.")


def read_array(file: pa.NativeFile, offset: int, shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    array = np.empty(shape, dtype)
    read_into(file, offset, array)
    return array


def fetched[T](folder: Location, reads: Iterable[Callable[[], T]]) -> Iterator[T]:
    """The results of `reads` of files in `folder`, in order. From S3, several are on their way at once."""
    if folder.is_local:
        return (read() for read in reads)
    return map_ahead(operator.call, reads, REQUESTS)


def _delete(files: Sequence[Location]) -> None:
    for file in files:
        file.delete()


def discard(runner: Runner, folder: Location) -> None:
    """Delete a scratch folder. The machines share a large one out; S3 deletes a thousand files in one request."""
    if runner.machines > 1 and folder.is_local and folder.is_dir():
        files = folder.files()
        if sum(file.size() for file in files) >= LARGE_FOLDER:
            tasks = min(runner.machines, len(files))
            runner.map("Deleting scratch files", [partial(_delete, files[task::tasks]) for task in range(tasks)])
    folder.delete()
