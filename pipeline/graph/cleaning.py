"""Cleaning edges by an external sort, so that the edge list may be larger than memory.

An edge is one 64-bit key, source << 32 | target, in store rows. Each part of the input is spilled in runs that are
binned by source. Each shard of `edges/` then gathers some bins from every run, sorts them and drops the repeats.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...storage import shards
from ...storage.errors import InputError
from ...storage.location import Location
from ...storage.manifest import Json
from ...storage.prefetching import prefetch
from ..nodes.ids import mix
from ..runtime.compiling import kernel
from ..runtime.resume import array_file, read_array, shard_result
from ..sources.source import EdgePart

BINS = 4096
SHARD_KEYS = 3_000_000


@kernel
def _keys(sources: np.ndarray, targets: np.ndarray, row_of: np.ndarray, directed: bool, shift: int) -> tuple:
    """Keys with no loops, grouped by bin; the input position of each; and where each bin starts."""
    keys, starts = np.empty(len(sources), np.int64), np.zeros(BINS + 2, np.int32)
    for edge in range(len(keys)):
        source, target = np.int64(row_of[sources[edge]]), np.int64(row_of[targets[edge]])
        if not directed:
            source, target = min(source, target), max(source, target)
        keys[edge] = source << 32 | target
        starts[(source >> shift) + 2] += source != target
    starts = np.cumsum(starts)
    binned, origins = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.int32)
    for edge in range(len(keys)):
        if keys[edge] >> 32 != keys[edge] & 0xFFFFFFFF:
            following = (keys[edge] >> 32 >> shift) + 1
            binned[starts[following]], origins[starts[following]] = keys[edge], edge
            starts[following] += 1
    return binned, origins, starts[:-1]


def _check(origin: str, done: int, ends: Sequence[np.ndarray], weights: np.ndarray | None, nodes: int) -> None:
    for end in ends:
        if end.min() < 0 or end.max() >= nodes:
            at = int(np.argmax((end < 0) | (end >= nodes)))
            raise InputError(
                f"{origin}: edge {done + at:,} (from 0) names node {end[at]}, but the nodes are 0 to {nodes - 1:,}. "
                "Remove the edge or add the node."
            )
    if weights is not None and not (good := np.isfinite(weights) & (weights >= 0)).all():
        at = int(np.argmin(good))
        raise InputError(f"{origin}: edge {done + at:,} (from 0) has the weight {weights[at]}. Weights are 0 or more.")


def spill_part(work: Location, name: str, part: EdgePart, index: Any, row_of: np.ndarray, directed: bool) -> Json:
    """Write each chunk as its bins' starts, its keys and its weights."""
    shift = max(0, (len(row_of) - 1).bit_length() - (BINS - 1).bit_length())
    runs, totals, listed, unknown = [], np.zeros(BINS, np.int64), 0, 0
    with array_file(work, name) as file:
        for sources, targets, weights in prefetch(part.read(index)):
            if part.drops_unknown:
                kept = np.minimum(sources, targets) >= 0
                unknown += len(kept) - int(np.count_nonzero(kept))
                sources, targets, weights = sources[kept], targets[kept], None if weights is None else weights[kept]
            if len(sources):
                weights = None if weights is None else weights.astype(np.float32)
                _check(part.origin, listed, (sources, targets), weights, len(row_of))
                keys, origins, starts = _keys(
                    sources.astype(np.int32), targets.astype(np.int32), row_of, directed, shift
                )
                runs.append((file.append(starts.astype(np.int64)), len(keys)))
                file.append(keys)
                if weights is not None:
                    file.append(weights[origins])
                totals += np.diff(starts)
                listed += len(sources)
    counts = {"bins": totals.tolist(), "listed": listed, "unknown": unknown}
    return {"files": file.files, "name": name, "runs": runs, **counts}


def plan_bins(spilled: Sequence[Json]) -> list[int]:
    """The first bin of each shard, and then the end."""
    totals = np.cumsum(np.sum([part["bins"] for part in spilled], axis=0))
    cuts = np.searchsorted(totals, np.arange(SHARD_KEYS, totals[-1], SHARD_KEYS)) + 1
    return sorted({0, *cuts.tolist(), BINS})


@kernel
def _sampled(keys: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    kept = np.empty(len(keys), np.bool_)
    for at in range(len(keys)):
        kept[at] = mix(np.uint64(keys[at]) ^ mix(np.uint64(seed + 1))) / 2.0**64 < fraction
    return kept


def write_edge_shard(
    work: Location,
    file: str,
    spilled: Sequence[Json],
    bins: Sequence[int],
    weighted: bool,
    fraction: float,
    seed: int,
    visible: int,
) -> Json:
    """Sort one range of bins. A repeated edge keeps its largest weight, and one of weight 0 is no edge."""
    key_parts, weight_parts = [np.empty(0, np.int64)], [np.empty(0, np.float32)]
    for part in spilled:
        with (work / part["name"]).open() as stream:
            for offset, count in part["runs"]:
                first, last = read_array(stream, offset + 8 * bins[0], bins[1] - bins[0] + 1, np.int64)[[0, -1]]
                base = offset + 8 * (BINS + 1)
                key_parts.append(read_array(stream, base + 8 * first, last - first, np.int64))
                if weighted:
                    weight_parts.append(read_array(stream, base + 8 * count + 4 * first, last - first, np.float32))
    keys, weights = np.concatenate(key_parts), np.concatenate(weight_parts)
    del key_parts, weight_parts
    if weighted:
        order = np.argsort(keys)
        keys, weights = keys[order], weights[order]
    else:
        keys.sort()
    fresh = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=fresh[1:])
    repeats = len(keys) - int(np.count_nonzero(fresh))
    keys = keys[fresh]
    if weighted:
        weights = np.maximum.reduceat(weights, np.flatnonzero(fresh))
        keys, weights = keys[weights > 0], weights[weights > 0]
    if fraction < 1:
        kept = _sampled(keys, fraction, seed)
        keys, weights = keys[kept], weights[kept] if weighted else weights
    sources, targets = (keys >> 32).astype(np.int32), keys.astype(np.int32)
    columns = {"source": sources, "target": targets, **({"weight": weights} if weighted else {})}
    shard = shards.write_table(
        work,
        file,
        pa.table(
            columns, pa.schema([pa.field(name, pa.from_numpy_dtype(c.dtype), False) for name, c in columns.items()])
        ),
        row_group_size=1 << 24,
        compression="none",
        write_statistics=False,
        column_encoding=dict.fromkeys(("source", "target"), "DELTA_BINARY_PACKED"),
    )
    return shard_result(shard, repeats=repeats, visible=int(np.count_nonzero(np.maximum(sources, targets) < visible)))
