"""Sizing, writing and checked reading of Parquet shards."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from .checksums import checksum, file_checksum
from .errors import StoreError
from .location import Location
from .manifest import FILE_NAME, Shard
from .page_writer import PageWriter

GROUP_BYTES = 4 << 20  # a row group is the unit of reading and of shuffling: small, yet worth a request to S3
GROUP_ROWS = (16, 32_768)  # bounds for very wide and very narrow features
GROUPS_PER_SHARD = 8  # a task holds a whole shard as it writes it
SPARSITY_ROWS = 64  # rows are shuffled, so the first few tell whether compressing will pay
RETIRED_FOLDER = "_retired"


def plan_shards(split_rows: Sequence[int], width: int) -> tuple[list[int], int]:
    """The rows of each shard, and of a row group. No shard spans two splits.

    Groups are sized in bytes, which keeps them far below Parquet's 2^31 values in a list column.
    """
    group_rows = int(np.clip(GROUP_BYTES // (4 * width), *GROUP_ROWS))
    full = group_rows * GROUPS_PER_SHARD
    return [min(full, rows - start) for rows in split_rows for start in range(0, rows, full)], group_rows


def shard_name(table: str, index: int, fingerprint: str) -> str:
    return f"{table}/part-{index:05d}-{fingerprint}.parquet"


def vectors(values: np.ndarray) -> pa.FixedSizeListArray:
    return pa.FixedSizeListArray.from_arrays(pa.array(values.ravel()), values.shape[1])


class Recorder:
    """A file for Arrow to write to. It passes the bytes on, and sums them."""

    closed = False

    def __init__(self, stream: pa.NativeFile) -> None:
        self.stream = stream
        self.digest = xxhash.xxh3_64()
        self.size = 0

    def write(self, data: Any) -> None:
        self.stream.write(data)
        self.digest.update(data)
        self.size += len(data)

    def writer(self, schema: pa.Schema, **parquet: object) -> pq.ParquetWriter:
        parquet.setdefault("use_dictionary", False)
        return pq.ParquetWriter(pa.PythonFile(self, "w"), schema, write_page_checksum=True, **parquet)

    def shard(self, file: str, rows: int, groups: Sequence[str]) -> Shard:
        return Shard(file=file, rows=rows, bytes=self.size, checksum=self.digest.hexdigest(), groups=[*groups])


def write_table(root: Location, file: str, table: pa.Table, groups: Sequence[str] = (), **parquet: Any) -> Shard:
    """Write one shard. `groups` are its row groups' checksums, and `parquet` are options for Arrow."""
    group_rows = parquet.pop("row_group_size", None)
    with (root / file).create() as stream:
        recorder = Recorder(stream)
        with recorder.writer(table.schema, **parquet) as writer:
            writer.write_table(table, group_rows)
    return recorder.shard(file, len(table), groups)


def write_features(root: Location, file: str, ids: pa.Array, values: np.ndarray, group_rows: int) -> Shard:
    """Values that are mostly zeros are compressed. It is synced at once, so the disk works while others are made."""
    values = np.ascontiguousarray(values)
    sample = values[:SPARSITY_ROWS]
    compressed = bool(np.count_nonzero(sample) < sample.size / 4)
    column = pa.field(file.partition("/")[0], vectors(sample).type)
    with (root / file).create(durable=True) as stream:
        recorder = Recorder(stream)
        writer = PageWriter(recorder.write, ids, column, group_rows, compressed)
        for row in range(0, len(values), group_rows):
            writer.add_group(values[row : row + group_rows])
        writer.finish()
    return recorder.shard(file, len(values), writer.groups)


def is_intact(root: Location, shard: Shard) -> bool:
    found = file_checksum(root / shard.file) or file_checksum(root / RETIRED_FOLDER / shard.file)
    return found == shard.checksum


def damaged_shards(root: Location, shards: Sequence[Shard]) -> list[str]:
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        intact = pool.map(lambda shard: is_intact(root, shard), shards)
        return [shard.file for shard, good in zip(shards, intact) if not good]


def open_shard(root: Location, shard: Shard) -> pa.NativeFile:
    """A shard that a later commit superseded has moved aside, and a restore may be moving it back."""
    try:
        # Going through a file system object would be a tenth of the time of a lookup.
        return pa.OSFile(f"{root.uri}/{shard.file}") if root.is_local else (root / shard.file).open()
    except FileNotFoundError:
        with suppress(FileNotFoundError):
            return (root / RETIRED_FOLDER / shard.file).open()
    return (root / shard.file).open()


def _was_replaced(root: Location, shard: Shard) -> bool:
    manifest = root / FILE_NAME
    is_unlisted = manifest.is_file() and shard.file.encode() not in manifest.read()
    return is_unlisted and not any((folder / shard.file).is_file() for folder in (root, root / RETIRED_FOLDER))


@contextmanager
def reading(root: Location, shard: Shard) -> Iterator[None]:
    """Turn any failure to read a shard into an error that says what to do."""
    try:
        yield
    except (OSError, ValueError, LookupError, pa.ArrowException) as error:
        if _was_replaced(root, shard):
            raise StoreError(f"{root} was replaced, and the version that was opened is gone. Open it again.") from error
        raise StoreError(
            f"{root / shard.file} is missing or damaged ({str(error).splitlines()[0][:80]}). "
            "Run the command that made it again to repair it."
        ) from error


def read_table(root: Location, shard: Shard, columns: Sequence[str] | None = None) -> pa.Table:
    with reading(root, shard), open_shard(root, shard) as file:
        data = file.read_buffer()
        if checksum(data) != shard.checksum:
            raise ValueError("its checksum differs")
        return pq.ParquetFile(pa.BufferReader(data), pre_buffer=False).read(columns, use_threads=columns is None)
