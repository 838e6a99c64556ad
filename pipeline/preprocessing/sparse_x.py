"""Writing x sparse. Each staged part sorts its scaled entries by store row, and each shard gathers its share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import TypedDict

import numpy as np
import pyarrow as pa

from ...storage.location import Location
from ...storage.manifest import Table
from ...storage.records import SetDetails
from ...storage.sparse_rows import SparseRows
from ...storage.sparse_shards import write_sparse
from ..runtime.resume import WrittenShard, shard_result
from ..runtime.scratch import array_file, fetched, read_array
from .column_panels import VALUE_BYTES
from .job import Job
from .staged import Staged
from .tasks import too_large

FOLDER = "sorted"
RUN_ENTRIES = 1 << 21  # sorted at a time
KEY_BYTES = 8  # an entry's key is its place in the dense matrix

type Entries = tuple[np.ndarray, np.ndarray]  # keys and values
type Share = tuple[str, int, int, int]  # a file, where some keys and where their values start, and how many they are


class SortedPart(TypedDict):
    """For each run: where its keys start, where its values do, and how many of them come before each shard."""

    files: dict[str, str]
    runs: list[tuple[int, int, list[int]]]


def _sorted(parts: Sequence[Entries]) -> Entries:
    keys, values = map(np.concatenate, zip(*parts))
    order = np.argsort(keys, kind="stable")  # which is quick on stretches that are in order already
    return keys[order], values[order]


def _runs(staged: Staged) -> Iterator[Entries]:
    held: list[Entries] = []
    for block, span in enumerate(staged.transforms.spans):
        for rows, values in staged.entries(block):
            order = np.argsort(rows)
            values = values[order]
            row_keys = staged.width * rows[order].astype(np.int64) + span.start
            held.append((np.repeat(row_keys, values.counts) + values.columns, values.values))
            if sum(len(keys) for keys, _ in held) >= RUN_ENTRIES:
                yield _sorted(held)
                held = []
    if held:
        yield _sorted(held)


def _sort_part(name: str, staged: Staged, norms: np.ndarray | None, bounds: np.ndarray) -> SortedPart:
    with array_file(staged.work, name) as file:
        runs = [
            (file.append(keys), file.append(values), keys.searchsorted(bounds * staged.width).tolist())
            for keys, values in _runs(replace(staged, norms=norms))
        ]
    return {"files": file.files, "runs": runs}


def _read_share(work: Location, share: Share) -> Entries:
    name, keys_at, values_at, count = share
    with (work / name).open() as file:
        return read_array(file, keys_at, count, np.int64), read_array(file, values_at, count, np.float32)


def _write_shard(
    work: Location, file: str, shares: Sequence[Share], start: int, ids: pa.Array, width: int, dtype: str
) -> WrittenShard:
    found = fetched(work, (partial(_read_share, work, share) for share in shares))
    keys, values = _sorted([(np.empty(0, np.int64), np.empty(0, np.float32)), *found])
    rows, columns = np.divmod(keys - start * width, width)
    with np.errstate(over="ignore"):
        values = values.astype(dtype, copy=False)
    if len(beyond := np.flatnonzero(~np.isfinite(values))):
        raise too_large(file, ids[int(rows[beyond[0]])], columns[beyond[0]], dtype)
    return shard_result(write_sparse(work, file, ids, SparseRows.of_entries(rows, columns, values, (len(ids), width))))


def _sort_parts(job: Job, staged: Staged) -> list[SortedPart]:
    bounds = np.cumsum([0, *job.rows.shard_rows])
    norms = job.runner.share(staged.norms)
    keys = []
    calls = []
    for name, layouts in groupby(staged.layouts, lambda layout: layout["name"]):
        keys.append(f"{FOLDER}/{name}")
        calls.append(partial(_sort_part, keys[-1], replace(staged, layouts=[*layouts], norms=None), norms, bounds))
    return job.ledger.run("Sorting x", keys, calls, job.plan.task_needs)


def _shares(parts: Sequence[SortedPart], shard: int) -> list[Share]:
    return [
        (name, keys_at + KEY_BYTES * cuts[shard], values_at + VALUE_BYTES * cuts[shard], cuts[shard + 1] - cuts[shard])
        for part in parts
        for name in part["files"]
        for keys_at, values_at, cuts in part["runs"]
        if cuts[shard] < cuts[shard + 1]
    ]


def write_sparse_x(job: Job, stage: Callable[[], Staged]) -> Table[SetDetails]:
    """`stage` is called only if a shard is still to be written."""
    ledger, rows = job.ledger, job.rows
    width, dtype = job.source.width, job.options.dtype
    files = rows.shard_files("x", job.fingerprint)
    if not ledger.finished(files):
        parts = _sort_parts(job, stage())
        calls = [
            partial(_write_shard, job.work, file, _shares(parts, shard), start, ids, width, dtype)
            for shard, (file, ids, (start, _)) in enumerate(zip(files, rows.shard_ids, rows.shard_bounds))
        ]
        ledger.run("Writing x", files, calls, job.plan.task_needs)
    ledger.discard(FOLDER)
    details = SetDetails(kind="x", k=0)
    return Table(kind="features", shards=ledger.shards(files), width=width, dtype=dtype, details=details)
