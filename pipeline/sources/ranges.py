"""Reading a file by ranges: where to cut it, and how to ask S3 for a range."""

import pyarrow as pa

from ...storage.location import Location

REMOTE_READ_BYTES = 32 << 20  # a request costs as much as several megabytes do


def cuts(start: int, stop: int, step: int) -> list[int]:
    """The bounds of runs of `step`, the last of which may be shorter."""
    return [*range(start, stop, step), stop]


def read_size(file: Location, wanted: int, local: int) -> int:
    """How much to read at once, of `wanted` bytes in all."""
    return local if file.is_local else max(min(wanted, REMOTE_READ_BYTES), local)


def range_stream(file: Location, opened: pa.NativeFile, start: int, size: int) -> pa.NativeFile:
    """`size` bytes from `start`. However they are then read, S3 gets few requests."""
    stream = opened.get_stream(start, size)
    return stream if file.is_local else pa.BufferedInputStream(stream, read_size(file, size, 1))
