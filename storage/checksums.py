"""XXH3 checksums of bytes, files and settings. They detect accidents, not forgery."""

import json
import sys
from typing import Any

import xxhash

from .location import Location

READ_BYTES = 4 << 20  # large enough that a read from S3 is worth its request


def checksum(data: Any) -> str:
    """The checksum of any contiguous buffer."""
    return xxhash.xxh3_64(data).hexdigest()  # before xxhash 4, the one-call form keeps other threads waiting


def fingerprint(*values: object) -> str:
    """The checksum of values that JSON can hold, whatever the order of their keys."""
    return checksum(json.dumps(values, sort_keys=True).encode())


def range_checksum(file: Location, start: int, stop: int) -> str:
    """The checksum of a file's bytes from `start` to `stop`, or to its end if that comes first."""
    digest = xxhash.xxh3_64()
    with file.open() as stream:
        stream.seek(min(start, stream.size()))
        while block := stream.read_buffer(min(READ_BYTES, stop - stream.tell())):
            digest.update(block)
    return digest.hexdigest()


def file_checksum(file: Location) -> str | None:
    """The checksum of a file's content, or None if it is missing."""
    return range_checksum(file, 0, sys.maxsize) if file.is_file() else None
