"""Stores of given values, in shards and row groups of any size."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from helpers import ROOT

from infomlp.storage import FeatureStore, shards
from infomlp.storage.checksums import checksum
from infomlp.storage.location import Location
from infomlp.storage.manifest import Manifest, Table

TEMPLATE = Manifest.read(Location.of(ROOT / "tests/storage/version_2/store"))


def write_unindexed(root, file, ids, values, group_rows, **parquet):
    """As earlier releases wrote a shard: several pages to a row group, which may end within a row, and no index."""
    groups = [checksum(values[start : start + group_rows]) for start in range(0, len(values), group_rows)]
    table = pa.table({"node_id": ids, "x": shards.vectors(values)})
    return shards.write_table(root, file, table, groups, row_group_size=group_rows, **parquet)


def make_store(path, values, shard_rows, group_rows, ids=None, write=shards.write_features, **options):
    root = Location.of(path)
    ids = pa.array(np.arange(len(values))) if ids is None else ids
    features, nodes, start = [], [], 0
    for index, rows in enumerate(shard_rows):
        own = ids[start : start + rows]
        names = (shards.shard_name(table, index, "0" * 16) for table in ("x", "nodes"))
        features.append(write(root, next(names), own, values[start : start + rows], group_rows, **options))
        nodes.append(shards.write_table(root, next(names), pa.table({"node_id": own, "label": np.zeros(rows, "i4")})))
        start += rows
    tables = {
        "nodes": replace(TEMPLATE.tables["nodes"], shards=nodes),
        "x": Table(kind="features", shards=features, width=values.shape[1], dtype=values.dtype.name, details={}),
    }
    sizes = {"nodes": start, "split_rows": [start, 0, 0, 0], "shard_rows": shard_rows, "group_rows": group_rows}
    (root / "manifest.json").write(replace(TEMPLATE, tables=tables, **sizes).to_bytes())
    return FeatureStore(root)


def random_values(rng, rows, width, dtype="float32", density=1.0):
    return (rng.standard_normal((rows, width)) * (rng.random((rows, width)) < density)).astype(dtype)
