"""Where a column's values lie in a Parquet file. Arrow does not tell, so the pages' headers are read here.

A plainly encoded page with no nulls ends with its values, laid out just as NumPy lays them out.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .thrift import Thrift

CODEC = "zstd"
TRAILER_BYTES = 8  # after the footer: its length, and PAR1
# The numbers of the fields of Parquet's `PageHeader`, and of the header in it for each version of a data page.
UNPACKED_SIZE, STORED_SIZE, VERSION_1, VERSION_2 = 2, 3, 5, 8
VALUE_COUNT, DEFINITION_BYTES, REPETITION_BYTES, IS_COMPRESSED = 1, 5, 6, 7
# The same for the footer: `FileMetaData`, `RowGroup`, `ColumnChunk`, and then three of `ColumnMetaData`.
ROW_GROUPS, COLUMNS, COLUMN_DETAILS = 4, 1, 3
CHUNK_CODEC, CHUNK_SIZE, FIRST_PAGE = 4, 7, 9


class Page(NamedTuple):
    """The bytes at a page's end that hold its values."""

    start: int
    stop: int
    unpacked_bytes: int  # 0 if they are not compressed
    values: int


class Chunk(NamedTuple):
    """The pages of one column in one row group."""

    start: int
    stop: int
    compressed: bool


def chunks(footer: bytes, column: int, groups: int) -> Iterator[Chunk]:
    """Arrow's objects for a column chunk would tell this too, but they abort the process if the footer is damaged."""
    fields = Thrift(footer).struct()
    for group in range(groups):
        path = (ROW_GROUPS, group, COLUMNS, column, COLUMN_DETAILS)
        start = fields[(*path, FIRST_PAGE)]
        yield Chunk(start, start + fields[(*path, CHUNK_SIZE)], fields[(*path, CHUNK_CODEC)] != 0)


def pages(data: memoryview, compressed: bool) -> Iterator[Page]:
    """The data pages that fill `data`."""
    thrift = Thrift(data)
    while thrift.position < len(data):
        header = thrift.struct()
        start = thrift.position
        thrift.position += header[(STORED_SIZE,)]
        version = VERSION_1 if (VERSION_1, VALUE_COUNT) in header else VERSION_2
        # Version 2 compresses the values alone, and only where that pays.
        levels = header.get((VERSION_2, DEFINITION_BYTES), 0) + header.get((VERSION_2, REPETITION_BYTES), 0)
        is_packed = compressed and header.get((VERSION_2, IS_COMPRESSED), True)
        unpacked_bytes = header[(UNPACKED_SIZE,)] - levels if is_packed else 0
        yield Page(start + levels, thrift.position, unpacked_bytes, header[version, VALUE_COUNT])


def copy_values(stored: np.ndarray, unpacked_bytes: int, out: np.ndarray) -> None:
    """Fill `out` from the end of a page. Both are arrays of bytes."""
    if unpacked_bytes:
        stored = np.frombuffer(pa.decompress(stored, unpacked_bytes, CODEC), np.uint8)
    if len(stored) < len(out):
        raise ValueError("a page is too short")
    out[:] = stored[len(stored) - len(out) :]
