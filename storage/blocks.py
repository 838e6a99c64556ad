"""The index in a feature shard's footer: where each small block of rows lies, and its checksum.

It lets a reader fetch and check one row without its whole row group. It is sealed with the manifest's checksums, so a
damaged index, or another shard's, is refused.
"""

import base64
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from .checksums import checksum
from .pages import Page

KEY = b"infomlp.blocks"
BLOCK_BYTES = 64 << 10  # read and checked in some microseconds
# `start` and `stop` are places in the file. They bound the values themselves, or a compressed page that ends with them.
BLOCK = np.dtype([("row", "<u4"), ("start", "<u8"), ("stop", "<u8"), ("unpacked_bytes", "<u4"), ("checksum", "<u8")])
Block = tuple[int, int, int, int, int]


def block_rows(row_bytes: int, compressed: bool = False) -> int:
    """A compressed block is smaller, since unpacking takes several times as long as reading."""
    return max(1, BLOCK_BYTES // (2 if compressed else 1) // row_bytes)


def block_checksum(values: np.ndarray) -> int:
    return int(checksum(values), 16)


def of_page(page: Page, values: np.ndarray, row: int) -> Iterator[Block]:
    """The blocks of a page, from its place in the file and its `values`, which begin at `row`."""
    if page.unpacked_bytes:
        yield row, page.start, page.stop, page.unpacked_bytes, block_checksum(values)
        return
    row_bytes = values[0].nbytes
    for first in range(0, len(values), block_rows(row_bytes)):
        block = values[first : first + block_rows(row_bytes)]
        start = page.stop - values.nbytes + first * row_bytes
        yield row + first, start, start + block.nbytes, 0, block_checksum(block)


def _seal(index: bytes, groups: Sequence[str]) -> bytes:
    return checksum(index + "".join(groups).encode()).encode()


def to_metadata(blocks: Sequence[Block], groups: Sequence[str]) -> dict[bytes, bytes]:
    index = base64.b64encode(np.array(blocks, BLOCK).tobytes())
    return {KEY: _seal(index, groups) + b":" + index}


def from_metadata(metadata: Mapping[bytes, bytes], groups: Sequence[str]) -> np.ndarray | None:
    """None for a shard that has no index."""
    if KEY not in metadata:
        return None
    seal, _, index = metadata[KEY].partition(b":")
    if seal != _seal(index, groups):
        raise ValueError("its footer's checksum differs")
    return np.frombuffer(base64.b64decode(index), BLOCK)
