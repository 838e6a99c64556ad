"""Sizing, writing and checked reading of Parquet shards."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .checksums import checksum, file_checksum
from .errors import StoreError
from .location import Location
from .manifest import FILE_NAME, Shard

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


def write_table(root: Location, file: str, table: pa.Table, groups: Sequence[str] = (), **parquet: object) -> Shard:
    """Write one shard durably. `groups` are its row groups' checksums, and `parquet` are options for Arrow."""
    parquet.setdefault("use_dictionary", False)  # dictionaries make lists of floats several times slower to read
    with (root / file).create(durable=True) as stream:
        pq.write_table(table, stream, write_page_checksum=True, **parquet)
        size = stream.tell()
    return Shard(file=file, rows=len(table), bytes=size, checksum=file_checksum(root / file) or "", groups=[*groups])


def write_features(root: Location, file: str, ids: pa.Array, values: np.ndarray, group_rows: int) -> Shard:
    sample = values[:SPARSITY_ROWS]
    mostly_zero = np.count_nonzero(sample) < sample.size / 4
    return write_table(
        root,
        file,
        pa.table({"node_id": ids, file.partition("/")[0]: vectors(values)}),
        groups=[checksum(values[start : start + group_rows]) for start in range(0, len(values), group_rows)],
        row_group_size=group_rows,
        write_batch_size=1 << 16,
        compression="zstd" if mostly_zero else "none",
        write_statistics=["node_id"],
    )


def is_intact(root: Location, shard: Shard) -> bool:
    return file_checksum(root / shard.file) == shard.checksum


def _open(root: Location, shard: Shard) -> pa.NativeFile:
    """A shard that a later commit superseded has moved, and is kept for the readers that were open."""
    try:
        return (root / shard.file).open()
    except FileNotFoundError:
        return (root / RETIRED_FOLDER / shard.file).open()


def _was_replaced(root: Location, shard: Shard) -> bool:
    manifest = root / FILE_NAME
    is_unlisted = manifest.is_file() and shard.file.encode() not in manifest.read()
    return is_unlisted and not (root / shard.file).is_file()


@contextmanager
def _reading(root: Location, shard: Shard) -> Iterator[None]:
    """Turn any failure to read a shard into an error that says what to do."""
    try:
        yield
    except (OSError, ValueError, IndexError, pa.ArrowException) as error:
        if _was_replaced(root, shard):
            raise StoreError(f"{root} was replaced, and the version that was opened is gone. Open it again.") from error
        raise StoreError(
            f"{root / shard.file} is missing or damaged ({str(error).splitlines()[0][:80]}). "
            "Run the command that made it again to repair it."
        ) from error


def read_table(root: Location, shard: Shard, columns: Sequence[str] | None = None) -> pa.Table:
    with _reading(root, shard), _open(root, shard) as file:
        data = file.read_buffer()
        if checksum(data) != shard.checksum:
            raise ValueError("its checksum differs")
        return pq.ParquetFile(pa.BufferReader(data)).read(columns)


def read_group(root: Location, shard: Shard, group: int, width: int) -> np.ndarray:
    """The values of one row group of a feature set, read-only."""
    with _reading(root, shard), _open(root, shard) as file:
        if file.size() != shard.bytes:
            raise ValueError("its size differs")
        column = pq.ParquetFile(file, pre_buffer=False).reader.read_row_group(group, [1], use_threads=False)[0]
        lists = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # combining one would copy it
        values = lists.flatten().to_numpy()
        if checksum(values) != shard.groups[group]:
            raise ValueError("its checksum differs")
        return values.reshape(-1, width)
