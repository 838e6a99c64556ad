"""Pages that we write ourselves, as other readers see them."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from infomlp.storage import shards
from infomlp.storage.location import Location

ROWS = 700


@pytest.mark.parametrize(
    ("width", "dtype", "density", "ids"),
    [
        (1, "float32", 1, pa.array(range(ROWS))),
        (2, "float16", 1, pa.array([f"é{row}" for row in range(ROWS)])),
        (130, "float32", 1, pa.array(map(str, range(ROWS)), pa.large_string())),
        (300, "float32", 0.05, pa.array(range(ROWS))),
        (300, "float16", 0.05, pa.array(map(str, range(ROWS)))),
    ],
)
def test_a_shard_is_what_arrow_would_write(tmp_path, width, dtype, density, ids):
    rng = np.random.default_rng(0)
    values = (rng.standard_normal((ROWS, width)) * (rng.random((ROWS, width)) < density)).astype(dtype)
    shard = shards.write_features(Location.of(tmp_path), "x/ours.parquet", ids, values, 256)
    ours, theirs = tmp_path / shard.file, tmp_path / "theirs.parquet"
    pq.write_table(pa.table({"node_id": ids, "x": shards.vectors(values)}), theirs, 256)

    assert shard.bytes == ours.stat().st_size
    assert pq.read_table(ours, page_checksum_verification=True).equals(pq.read_table(theirs))
    assert pl.read_parquet(ours).equals(pl.read_parquet(theirs))
    found, expected = (duckdb.read_parquet(str(file)).fetchall() for file in (ours, theirs))
    assert found == expected
    assert pq.read_table(ours, filters=[("node_id", "=", ids[600].as_py())])["x"].to_pylist() == [values[600].tolist()]
    footer = pq.read_metadata(ours)
    chunks = [footer.row_group(group).column(column) for group in range(3) for column in (0, 1)]
    assert sum(chunk.total_compressed_size for chunk in chunks) + footer.serialized_size + 12 == shard.bytes
    assert chunks[1].compression == ("ZSTD" if density < 1 else "UNCOMPRESSED")
