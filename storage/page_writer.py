"""Writing a matrix as a Parquet column of lists, several times as fast as Arrow does.

Arrow works out two levels for every value. Here all rows are alike, so a page is a few repeated bytes and then the
matrix as it lies in memory. Arrow still writes the ids and the footer, for a stand-in with one value in each row.
"""

import base64
import ctypes
from collections.abc import Buffer, Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from . import blocks
from .checksums import checksum
from .pages import CHUNK_SIZE, CODEC, COLUMN_DETAILS, COLUMNS, FIRST_PAGE, ROW_GROUPS, TRAILER_BYTES, Page
from .thrift import Path, Thrift, small_struct, varint

MAGIC = b"PAR1"
DATA_PAGE, PLAIN, RUNS = 0, 0, 3  # a kind of page, and two encodings
PRESENT = 3  # the definition level of a value that is not null, in a list that is not null
# The numbers of more of the footer's fields: of `FileMetaData`, of `RowGroup` and of `ColumnMetaData`.
FIRST_METADATA = (5, 0, 2)
GROUP_UNPACKED_SIZE, GROUP_START, GROUP_SIZE = 2, 5, 6
CHUNK_VALUES, CHUNK_UNPACKED_SIZE = 5, 6
CHUNK_PAGES, CHUNK_LATER_VALUES, CHUNK_PRESENT_VALUES = (13, 0, 3), (16, 2, 1), (16, 3, PRESENT)


def _run(level: int, count: int) -> bytes:
    return varint(2 * count) + bytes([level]) if count else b""


def _levels(rows: int, width: int) -> bytes:
    """They say that a row starts at every `width` values, and that none is null."""
    repetition = (_run(0, 1) + _run(1, width - 1)) * rows
    definition = _run(PRESENT, rows * width)
    return b"".join(len(levels).to_bytes(4, "little") + levels for levels in (repetition, definition))


def _crc(pieces: Sequence[Buffer]) -> int:
    from isal.isal_zlib import crc32  # ten times as fast as zlib's. The light install only reads, and lacks it.

    crc = 0
    for piece in pieces:
        crc = crc32(piece, crc)
    return ctypes.c_int32(crc).value


def _stand_in(ids: pa.Array, column: pa.Field, group_rows: int, compressed: bool) -> bytes:
    zeros = np.zeros(len(ids), f"float{column.type.value_type.bit_width}")
    table = pa.table({"node_id": ids, column.name: pa.FixedSizeListArray.from_arrays(zeros, 1)})
    layout = {
        "compression": CODEC if compressed else "none",
        "data_page_version": "1.0",  # which every reader knows
        "max_rows_per_page": group_rows,
        "store_schema": False,
        "use_dictionary": False,
        "write_page_checksum": True,
        "write_page_index": False,
        "write_statistics": ["node_id"],
    }
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, table.schema, **layout) as writer:
        writer.write_table(table, group_rows)
        schema = base64.b64encode(table.schema.set(1, column).serialize())
        writer.add_key_value_metadata({blocks.KEY: b"", b"ARROW:schema": schema})
    return sink.getvalue().to_pybytes()


class PageWriter:
    """Writes a file of `node_id` and one `column`. Call `add_group` for each row group, and then `finish`."""

    def __init__(
        self, write: Callable[[Buffer], None], ids: pa.Array, column: pa.Field, group_rows: int, compressed: bool
    ) -> None:
        self._write = write
        self._compressed = compressed
        self._stand_in = _stand_in(ids, column, group_rows, compressed)
        footer_bytes = int.from_bytes(self._stand_in[-TRAILER_BYTES : -len(MAGIC)], "little")
        self._footer = Thrift(self._stand_in[-TRAILER_BYTES - footer_bytes : -TRAILER_BYTES])
        self._fields = self._footer.struct()
        self._changes: dict[Path, int | bytes] = {}
        self._index: list[blocks.Block] = []
        self._position = 0
        self._rows = 0
        self.groups: list[str] = []  # the checksum of each
        self._append(MAGIC)

    def _append(self, *pieces: Buffer) -> None:
        for piece in pieces:
            self._write(piece)
            self._position += memoryview(piece).nbytes

    def _add_page(self, rows: np.ndarray) -> int:
        """Returns the bytes that it would take with no compression."""
        body: list[Buffer] = [_levels(*rows.shape), rows.reshape(-1).view(np.uint8).data]
        unpacked_bytes = stored_bytes = sum(memoryview(piece).nbytes for piece in body)
        if self._compressed:
            packed = pa.compress(b"".join(body), CODEC, asbytes=True)
            body, stored_bytes = [packed], len(packed)
        details = small_struct(rows.size, PLAIN, RUNS, RUNS)
        header = small_struct(DATA_PAGE, unpacked_bytes, stored_bytes, _crc(body), details)
        self._append(header, *body)
        page = Page(self._position - stored_bytes, self._position, unpacked_bytes * self._compressed, rows.size)
        self._index += blocks.of_page(page, rows, self._rows)
        self._rows += len(rows)
        return len(header) + unpacked_bytes

    def _change(self, struct: Path, changes: Mapping[Path, int]) -> None:
        self._changes.update({(*struct, *field): value for field, value in changes.items()})

    def add_group(self, values: np.ndarray) -> None:
        """A row group is one plain page, to be read in one piece, or else a compressed page for each block."""
        group = (ROW_GROUPS, len(self.groups))
        of_ids, of_values = ((*group, COLUMNS, column, COLUMN_DETAILS) for column in (0, 1))
        start = self._position
        ids_at = self._fields[(*of_ids, FIRST_PAGE)]
        self._append(self._stand_in[ids_at : ids_at + self._fields[(*of_ids, CHUNK_SIZE)]])
        self._change(of_ids, {(FIRST_PAGE,): start})

        values_start = self._position
        step = blocks.block_rows(values[0].nbytes, compressed=True) if self._compressed else len(values)
        pages = [self._add_page(values[row : row + step]) for row in range(0, len(values), step)]
        chunk = {
            (FIRST_PAGE,): values_start,
            (CHUNK_SIZE,): self._position - values_start,
            (CHUNK_UNPACKED_SIZE,): sum(pages),
            (CHUNK_VALUES,): values.size,
            CHUNK_PAGES: len(pages),
            CHUNK_LATER_VALUES: values.size - len(values),
            CHUNK_PRESENT_VALUES: values.size,
        }
        self._change(of_values, chunk)
        unpacked_bytes = self._fields[(*of_ids, CHUNK_UNPACKED_SIZE)] + sum(pages)
        sizes: dict[Path, int] = {
            (GROUP_START,): start,
            (GROUP_SIZE,): self._position - start,
            (GROUP_UNPACKED_SIZE,): unpacked_bytes,
        }
        self._change(group, sizes)
        self.groups.append(checksum(values))

    def finish(self) -> None:
        self._changes[FIRST_METADATA] = blocks.to_metadata(self._index, self.groups)[blocks.KEY]
        footer = self._footer.rewritten(self._changes)
        self._append(footer, len(footer).to_bytes(4, "little"), MAGIC)
