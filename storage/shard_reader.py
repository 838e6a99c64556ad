"""Reading a feature shard's values by byte range, straight into arrays. All that is read is checked, every time."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from . import blocks
from .checksums import checksum
from .location import Location
from .manifest import Shard
from .pages import TRAILER_BYTES, chunks, copy_values, pages
from .shards import open_shard, reading

ReadInto = Callable[[int, np.ndarray], None]  # fills an array of bytes from a place in the file
VALUES_COLUMN = 1  # after the ids
LEVELS_ROOM = 1024  # beside its values, a page has levels: under a byte for each value, and their lengths


class Run(NamedTuple):
    """Adjacent rows of one row group, which are read together, and the bytes of the file that hold them."""

    first_row: int
    stop_row: int
    start: int
    stop: int
    blocks: range


@dataclass(frozen=True)
class Layout:
    """The blocks of one shard. In a shard that has no index, each row group is one block."""

    row_bounds: np.ndarray
    blocks: np.ndarray
    is_indexed: bool
    is_compressed: bool

    def run(self, first: int, last: int) -> Run:
        rows = int(self.row_bounds[first]), int(self.row_bounds[last + 1])
        return Run(*rows, int(self.blocks["start"][first]), int(self.blocks["stop"][last]), range(first, last + 1))


def _layout(file: pa.NativeFile, shard: Shard, group_rows: int) -> Layout:
    footer = pq.read_metadata(file)
    index = blocks.from_metadata(footer.metadata or {}, shard.groups)
    if index is not None:
        return Layout(np.append(index["row"], shard.rows), index, True, bool(index["unpacked_bytes"].any()))
    footer_start = shard.bytes - TRAILER_BYTES - footer.serialized_size
    found = list(chunks(file.read_at(footer.serialized_size, footer_start), VALUES_COLUMN, len(shard.groups)))
    if any(chunk.stop > footer_start for chunk in found):
        raise ValueError("its footer is wrong")
    index = np.array([(group * group_rows, *chunk[:2], 0, 0) for group, chunk in enumerate(found)], blocks.BLOCK)
    return Layout(np.append(index["row"], shard.rows), index, False, found[0].compressed)


def _from_file(file: pa.NativeFile) -> ReadInto:
    def read_into(start: int, out: np.ndarray) -> None:
        # A stream of its own has a position of its own, so threads can share the file.
        if file.get_stream(start, len(out)).readinto(out) != len(out):
            raise ValueError("it ends early")

    return read_into


def fetched(read_into: ReadInto, start: int, stop: int) -> ReadInto:
    """Make one request now, and answer reads within it from memory."""
    data = np.empty(stop - start, np.uint8)
    read_into(start, data)
    return lambda place, out: np.copyto(out, data[place - start : place - start + len(out)])


class ShardReader:
    """Threads may share it. It keeps no local file open, so a store may have any number of shards."""

    def __init__(self, root: Location, shard: Shard, group_rows: int) -> None:
        self.root = root
        self.shard = shard
        self.group_rows = group_rows
        self._layout: Layout | None = None
        self._remote: dict[int, pa.NativeFile] = {}  # by process. Opening an object costs a request.

    def _open(self) -> pa.NativeFile:
        file = open_shard(self.root, self.shard)
        if file.size() != self.shard.bytes:
            raise ValueError("its size differs")
        return file

    def _use(self, action: Callable[[pa.NativeFile], None]) -> None:
        with reading(self.root, self.shard):
            if self.root.is_local:
                with self._open() as file:
                    return action(file)
            if (known := self._remote.get(os.getpid())) is not None:
                try:
                    return action(known)
                except OSError:
                    pass  # a commit may have moved it since
            file = self._remote[os.getpid()] = self._open()
            action(file)

    def _read_footer(self, file: pa.NativeFile) -> None:
        self._layout = _layout(file, self.shard, self.group_rows)

    @property
    def has_layout(self) -> bool:
        return self._layout is not None

    def layout(self) -> Layout:
        while (layout := self._layout) is None:
            self._use(self._read_footer)
        return layout

    def opened(self, action: Callable[[ReadInto], None]) -> None:
        """Call `action` with a way to read the file. Any failure in it becomes an error that names the shard."""
        try:
            self._use(lambda file: action(_from_file(file)))
        except Exception:
            self._layout = None  # the file may be repaired
            raise

    def read(self, read_into: ReadInto, layout: Layout, run: Run, out: np.ndarray) -> None:
        """Fill `out` with a run's rows, and check them."""
        as_bytes = out.view(np.uint8)
        if layout.is_indexed and not layout.is_compressed and run.stop - run.start == out.nbytes:
            read_into(run.start, as_bytes.reshape(-1))
        else:
            stored = np.empty(run.stop - run.start, np.uint8)
            read_into(run.start, stored)
            if layout.is_indexed:
                _unpack_blocks(stored, layout, run, as_bytes)
            else:
                _unpack_pages(stored, layout.is_compressed, out)
        if not self._is_right(layout, run, out):
            raise ValueError("its checksum differs")

    def _is_right(self, layout: Layout, run: Run, values: np.ndarray) -> bool:
        group, within = divmod(run.first_row, self.group_rows)
        if within == 0 and run.stop_row == min(run.first_row + self.group_rows, self.shard.rows):
            return checksum(values) == self.shard.groups[group]
        expected = layout.blocks["checksum"][run.blocks.start : run.blocks.stop].tolist()
        return [blocks.block_checksum(block) for block in _by_block(values, layout, run)] == expected


def _by_block(values: np.ndarray, layout: Layout, run: Run) -> list[np.ndarray]:
    if len(run.blocks) == 1:
        return [values]
    bounds = (layout.row_bounds[run.blocks.start : run.blocks.stop + 1] - run.first_row).tolist()
    return [values[start:stop] for start, stop in pairwise(bounds)]


def _unpack_blocks(stored: np.ndarray, layout: Layout, run: Run, out: np.ndarray) -> None:
    entries = layout.blocks[run.blocks.start : run.blocks.stop].tolist()
    for (_, start, stop, unpacked_bytes, _), rows in zip(entries, _by_block(out, layout, run)):
        copy_values(stored[start - run.start : stop - run.start], unpacked_bytes, rows.reshape(-1))


def _unpack_pages(stored: np.ndarray, is_compressed: bool, out: np.ndarray) -> None:
    values = out.reshape(-1)
    done = 0
    for page in pages(stored.data, is_compressed):
        if not 0 <= page.unpacked_bytes <= out.nbytes + out.size + LEVELS_ROOM:
            raise ValueError("a page's header is wrong")
        part = values[done : done + page.values]
        copy_values(stored[page.start : page.stop], page.unpacked_bytes, part.view(np.uint8))
        done += page.values
    if done != len(values):
        raise ValueError("its pages hold too few or too many values")
