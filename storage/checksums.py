"""XXH3 checksums of bytes, files and settings. They detect accidents, not forgery."""

import json
from typing import Any

import xxhash

from .location import Location

READ_BYTES = 4 << 20  # large enough that a read from S3 is worth its request


def checksum(data: Any) -> str:
    """The checksum of any contiguous buffer."""
    return xxhash.xxh3_64_hexdigest(data)


def fingerprint(*values: object) -> str:
    """The checksum of values that JSON can hold, whatever the order of their keys."""
    return checksum(json.dumps(values, sort_keys=True).encode())


def file_checksum(file: Location) -> str | None:
    """The checksum of a file's content, or None if it is missing."""
    if not file.is_file():
        return None
    digest = xxhash.xxh3_64()
    with file.open() as stream:
        while block := stream.read_buffer(READ_BYTES):
            digest.update(block)
    return digest.hexdigest()
