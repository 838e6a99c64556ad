"""Writing a table of labels and splits, with the same shard bounds as the feature sets."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from ...storage import shards
from ...storage.labels import SPLIT_NAMES, Labels
from ...storage.location import Location
from ...storage.manifest import Json, Shard
from ...storage.records import LabelDetails
from ..runtime.resume import Ledger, WrittenShard, shard_result
from ..runtime.runner import Needs
from .rows import RowLayout

Columns = Mapping[str, np.ndarray | pa.Array]


def label_details(labels: Labels, metric: str | None, columns: Json) -> LabelDetails:
    details = LabelDetails(classes=labels.classes, metric=metric, columns=columns)
    if labels.is_numeric:
        details["task"] = "regression"
    return details


def label_columns(labels: Labels, split: np.ndarray, start: int, stop: int) -> Columns:
    """The split and the label of store rows `start` to `stop`."""
    return {
        "split": pa.array(SPLIT_NAMES).take(split[start:stop]),
        "label": labels.values.take(np.arange(start, stop)),
    }


def _write_shard(work: Location, file: str, table: pa.Table) -> WrittenShard:
    return shard_result(shards.write_table(work, file, table, use_dictionary=["split"], compression="zstd"))


def write_label_shards(
    ledger: Ledger, name: str, files: Sequence[str], parts: Sequence[pa.Table], needs: Needs
) -> None:
    calls = [partial(_write_shard, ledger.work, file, part) for file, part in zip(files, parts)]
    ledger.run(f"Writing {name}", files, calls, needs)


def write_labels(
    ledger: Ledger, rows: RowLayout, name: str, stamp: str, labels: Labels, split: np.ndarray, needs: Needs
) -> list[Shard]:
    """A table of labels beside the store's own. They and the split are in store order."""
    files = rows.shard_files(name, stamp)
    parts = [
        pa.table({"node_id": ids, **label_columns(labels, split, start, stop)})
        for ids, (start, stop) in zip(rows.shard_ids, rows.shard_bounds)
    ]
    write_label_shards(ledger, name, files, parts, needs)
    return ledger.shards(files)
