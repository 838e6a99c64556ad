"""Tables whose columns have types: Parquet, Feather, data frames and Python records."""

from collections.abc import Collection, Iterator, Mapping
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from ....storage.errors import InputError
from ....storage.location import Location
from ..parsing import parsing
from ..ranges import read_size
from ..source import is_pandas
from .table import BATCH_VALUES, ArrowTable, Table

SECTION_BYTES = 64 << 20  # of decoded values for one task
VALUE_BYTES = 4  # the least that a value counts for, however well it was encoded
LOCAL_BUFFER_BYTES = 64 << 10  # for each column


def _imply_range_index(table: Table, schema: pa.Schema) -> None:
    """pandas saves an index that counts evenly as a note in the metadata, and not as a column."""
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict) and index["name"]:
            table.imply(str(index["name"]), range(index["start"], index["stop"], index["step"]))


class ParquetTable(Table):
    """Its units are its row groups."""

    def __init__(self, file: Location) -> None:
        with parsing(file), file.open() as stream:
            opened = pq.ParquetFile(stream)
            schema = opened.schema_arrow
            groups = [opened.metadata.row_group(place) for place in range(opened.num_row_groups)]
        super().__init__(file, schema.names)
        self.file = file
        self.simple = {field.name for field in schema if pa.types.is_primitive(field.type)}
        self.units = range(len(groups))
        self._first_rows = list(accumulate((group.num_rows for group in groups), initial=0))
        self._sizes = [max(group.total_byte_size, VALUE_BYTES * group.num_rows * group.num_columns) for group in groups]
        _imply_range_index(self, schema)

    def _section_bounds(self) -> list[int]:
        bounds = [self.units.start]
        size = 0
        for group in self.units:
            size += self._sizes[group]
            if size >= SECTION_BYTES or group == self.units[-1]:
                bounds.append(group + 1)
                size = 0
        return bounds

    def _count_rows(self) -> int:
        return self._first_rows[self.units.stop] - self._first_rows[self.units.start]

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        usual = BATCH_VALUES // len(columns)
        if_wide = min(4096, 16 * BATCH_VALUES // len(columns))  # each batch has a cost for each column
        step = max(usual, if_wide)
        if self.holds_features and not self.simple.issuperset(columns):
            step = min(step, 2048)  # a list or a text may be of any size. An id is short.
        with parsing(self.file), self.file.open() as stream:
            metadata = pq.read_metadata(stream)
            for start, stop in pairwise(self._section_bounds()):
                # S3 is asked for the columns of several row groups at once, unless those are too large to hold.
                opened = pq.ParquetFile(
                    stream,
                    metadata=metadata,
                    page_checksum_verification=True,
                    pre_buffer=not self.file.is_local and sum(self._sizes[start:stop]) <= 2 * SECTION_BYTES,
                    buffer_size=read_size(self.file, SECTION_BYTES // len(columns), local=LOCAL_BUFFER_BYTES),
                )
                yield from opened.iter_batches(step, range(start, stop), columns)


class FeatherTable(Table):
    def __init__(self, file: Location) -> None:
        with parsing(file), file.open() as stream:
            schema = pa.ipc.open_file(stream).schema
        super().__init__(file, schema.names)
        self.file = file
        _imply_range_index(self, schema)

    def _batches(self, columns: list[str]) -> Iterator[pa.RecordBatch]:
        with parsing(self.file), self.file.open() as stream:
            opened = pa.ipc.open_file(stream)
            for place in range(opened.num_record_batches):
                yield from ArrowTable(self, pa.table(opened.get_batch(place)))._batches(columns)


def column_of(values: Collection[object]) -> pa.Array:
    """A column of mixed types becomes text, as it would be in a CSV file."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        texts = [None if value is None else str(value) for value in values]
        return pa.array([None if text in ("nan", "<NA>") else text for text in texts], pa.string())


def _is_one_record(frame: object) -> bool:
    return isinstance(frame, Mapping) and all(isinstance(v, str) or not hasattr(v, "__len__") for v in frame.values())


def frame_table(frame: object, name: object) -> ArrowTable:
    """A table from anything that `is_frame`. The named levels of a pandas index become columns."""
    if _is_one_record(frame):
        frame = [frame]
    if is_pandas(frame):
        data = frame.to_frame() if frame.ndim == 1 else frame
        levels = [level for level in data.index.names if level is not None and level not in data.columns]
        named = [*((level, data.index.get_level_values(level)) for level in levels), *data.items()]
    elif isinstance(frame, Mapping):
        named = list(frame.items())
    elif isinstance(frame, list | tuple):
        keys = dict.fromkeys(key for record in frame for key in record)
        named = [(key, [record.get(key) for record in frame]) for key in keys]
    else:  # Arrow or Polars, which may be lazy
        return ArrowTable(name, pa.table(frame.collect() if hasattr(frame, "collect") else frame))
    if len({len(values) for _, values in named}) > 1:
        raise InputError(f"{name}: the columns differ in length. Give each one value for each row.")
    return ArrowTable(name, pa.table([column_of(values) for _, values in named], [str(key) for key, _ in named]))
