"""Shards of a sparse set: each row has a `count`, and lists of that many `columns` and `values`.

A row group is small, and is one block of the footer's index. Its bytes are checked before any of them is decoded.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import xxhash

from . import blocks
from .checksums import checksum
from .location import Location
from .manifest import Shard
from .pages import CODEC, copy_values, pages
from .shard_reader import Layout, Run
from .shards import Recorder, read_table
from .sparse_rows import SparseRows, starts_of

GROUP_ENTRIES = 1 << 12  # a look-up of one row unpacks about so many
MOST_GROUP_ROWS = 4096


class _GroupRecorder(Recorder):
    """It also sums the bytes of the latest row group."""

    def __init__(self, stream: pa.NativeFile) -> None:
        super().__init__(stream)
        self.of_group = xxhash.xxh3_64()

    def write(self, data: bytes) -> None:
        super().write(data)
        self.of_group.update(data)


def _as_table(ids: pa.Array, rows: SparseRows) -> pa.Table:
    starts = rows.starts.astype(np.int32)
    lists = {name: pa.ListArray.from_arrays(starts, getattr(rows, name)) for name in ("columns", "values")}
    return pa.table({"node_id": ids, "count": rows.counts.astype(np.int32), **lists})


def write_sparse(root: Location, file: str, ids: pa.Array, rows: SparseRows) -> Shard:
    """Each column of a row group is one compressed page."""
    group_rows = int(np.clip(GROUP_ENTRIES * len(rows) // max(len(rows.values), 1), 1, MOST_GROUP_ROWS))
    table = _as_table(ids, rows)
    layout = {
        "compression": CODEC,
        "data_page_size": 1 << 30,
        "data_page_version": "1.0",
        "write_statistics": ["node_id"],
    }
    index: list[blocks.Block] = []
    with (root / file).create(durable=True) as stream:
        recorder = _GroupRecorder(stream)
        with recorder.writer(table.schema, **layout) as writer:
            for row in range(0, len(rows), group_rows):
                start = recorder.size
                recorder.of_group.reset()
                writer.write_table(table.slice(row, group_rows), group_rows)
                index.append((row, start, recorder.size, 0, recorder.of_group.intdigest()))
            seal = [checksum(np.array(index, blocks.BLOCK).tobytes())]
            writer.add_key_value_metadata(blocks.to_metadata(index, seal))
    return replace(recorder.shard(file, len(rows), seal), entries=len(rows.values))


def read_whole(root: Location, shard: Shard, width: int) -> SparseRows:
    table = read_table(root, shard, ["count", "columns", "values"])
    columns, values = (table[name].combine_chunks().flatten().to_numpy() for name in ("columns", "values"))
    return SparseRows(starts_of(table["count"].to_numpy()), columns, values, width)


def _group(stored: np.ndarray, rows: int, width: int, dtype: str) -> SparseRows:
    *_, of_counts, of_columns, of_values = pages(stored.data, compressed=True)
    counts = np.empty(rows, np.int32)
    copy_values(stored[of_counts.start : of_counts.stop], of_counts.unpacked_bytes, counts.view(np.uint8))
    starts = starts_of(counts)
    columns = np.empty(starts[-1], np.int32)
    values = np.empty(starts[-1], dtype)
    for page, out in ((of_columns, columns), (of_values, values)):
        copy_values(stored[page.start : page.stop], page.unpacked_bytes, out.view(np.uint8))
    return SparseRows(starts, columns, values, width)


def unpacked(stored: np.ndarray, layout: Layout, run: Run, width: int, dtype: str) -> Iterator[SparseRows]:
    """The row groups of a run, from its bytes."""
    entries = layout.blocks[run.blocks.start : run.blocks.stop].tolist()
    bounds = pairwise(layout.row_bounds[run.blocks.start : run.blocks.stop + 1].tolist())
    for (_, start, stop, _, expected), (first, last) in zip(entries, bounds):
        own = stored[start - run.start : stop - run.start]
        if blocks.block_checksum(own) != expected:
            raise ValueError("its checksum differs")
        yield _group(own, last - first, width, dtype)
