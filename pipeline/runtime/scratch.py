"""Scratch files that hold raw arrays end to end, to be read back by byte range."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import DTypeLike

from ...storage.location import Location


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


def read_array(file: pa.NativeFile, offset: int, shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    array = np.empty(shape, dtype)
    if array.size == 0:
        return array
    file.seek(int(offset))
    if file.readinto(array.reshape(-1).view(np.uint8)) != array.nbytes:
        raise OSError("A scratch file changed while the job ran. Run the same command again.")
    return array
