"""The many Arrow types that tools write, as the few that the rest of the code handles."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

SPARK_VECTOR = ["type", "size", "indices", "values"]


def is_text(values: pa.Array) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)


def is_list(values: pa.Array) -> bool:
    return isinstance(values.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _spark_vectors(vectors: pa.StructArray) -> pa.Array:
    """Spark ML stores a vector either whole (type 1) or as its size, indices and values (type 0)."""
    kinds, sizes, indices, values = vectors.flatten()
    stored = pc.list_value_length(values).fill_null(0).to_numpy()
    is_sparse = pc.equal(kinds, 0).fill_null(False).to_numpy(zero_copy_only=False)
    lengths = np.where(is_sparse, sizes.fill_null(0).to_numpy(), stored)
    offsets = np.cumsum([0, *lengths])
    # The row of each stored value, and its place in that row's vector.
    rows = np.repeat(np.arange(len(vectors)), stored)
    places = np.arange(len(rows)) - (np.cumsum(stored) - stored)[rows]
    places[is_sparse[rows]] = indices.filter(is_sparse).flatten().to_numpy()
    dense = np.zeros(offsets[-1])
    dense[offsets[rows] + places] = values.flatten().to_numpy(zero_copy_only=False)
    return pa.LargeListArray.from_arrays(offsets, dense, mask=vectors.is_null())


def without_views(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Polars holds text as views, from which Arrow cannot take rows."""
    if pa.string_view() not in batch.schema.types:
        return batch
    columns = [plain(values) if values.type == pa.string_view() else values for values in batch.columns]
    return pa.record_batch(columns, batch.schema.names)


def plain(values: pa.Array) -> pa.Array:
    """The same values in a type that every Arrow function takes. A duration becomes seconds."""
    kind = values.type
    if isinstance(kind, pa.UuidType):
        return pa.array([None if value is None else str(value) for value in values.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):  # tensors, among others
        return plain(values.storage)
    if pa.types.is_dictionary(kind):
        return plain(values.dictionary).take(values.indices)
    if pa.types.is_string_view(kind):
        return values.cast(pa.large_string())
    if pa.types.is_float16(kind) or pa.types.is_null(kind):
        return values.cast(pa.float32())
    if pa.types.is_duration(kind):
        microseconds = values.cast(pa.duration("us"), safe=False).cast(pa.int64())
        return pc.divide(microseconds.cast(pa.float64(), safe=False), 1e6)
    if pa.types.is_struct(kind) and [field.name for field in kind] == SPARK_VECTOR:
        return _spark_vectors(values)
    return values
