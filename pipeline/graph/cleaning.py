"""Cleaning edges by an external sort, so that the edge list may be larger than memory.

Once the input is spilled, a task gathers some bins from every run, and sorts them into shards with no repeats.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypedDict

import numpy as np
import pyarrow as pa

from ...storage import shards
from ...storage.location import Location
from ...storage.manifest import Shard, ShardEntry
from ..runtime.scratch import fetched, read_array
from ..sources.edge_types import Groups, masks_of
from ..sources.source import EdgeRole
from .merging import Columns, EdgeChanges, cleaned, distinct, merged, no_changes
from .spilling import BINS, KEY_BYTES, START_BYTES, TYPE_BYTES, WEIGHT_BYTES, SpilledPart, SpilledRuns

SHARD_KEYS = 3_000_000  # sorting this many stays within the budget's allowance for one task


class WrittenEdges(TypedDict):
    """The result of sorting some shards of the edges."""

    shards: list[ShardEntry]
    files: dict[str, str]
    repeats: int
    visible: int
    changes: EdgeChanges


@dataclass(frozen=True, kw_only=True)
class Cleaning:
    """What an edge has beside its ends. Those among the first `visible` rows are counted."""

    weighted: bool
    types: Groups | None
    visible: int


def plan_bins(spilled: Sequence[SpilledPart]) -> list[int]:
    """The first bin of each shard, and then the end."""
    totals = np.cumsum(np.sum([part["bins"] for part in spilled], axis=0))
    cuts = np.searchsorted(totals, np.arange(SHARD_KEYS, totals[-1], SHARD_KEYS)) + 1
    return sorted({0, *cuts.tolist(), BINS})


@dataclass(frozen=True)
class _Piece:
    """Some bins of one run, and where each shard's start among them. What the graph lacks is empty."""

    role: EdgeRole
    cuts: np.ndarray
    keys: np.ndarray
    weights: np.ndarray
    masks: np.ndarray


def _read_pieces(work: Location, part: SpilledRuns, bins: Sequence[int], cleaning: Cleaning) -> list[_Piece]:
    runs = len(part["runs"])
    names = part["types"]
    masks = (
        masks_of(names, cleaning.types or []) if part["role"] == "listed" else np.array([*map(int, names)], np.uint8)
    )
    with (work / part["name"]).open() as file:
        at = part["starts"] + START_BYTES * runs * bins[0]
        table = read_array(file, at, (bins[-1] - bins[0] + 1, runs), np.int32)
        pieces = []
        for (offset, count), cuts in zip(part["runs"], table[np.subtract(bins, bins[0])].T.astype(np.int64)):
            first, size = cuts[0], cuts[-1] - cuts[0]
            keys = read_array(file, offset + KEY_BYTES * first, size, np.int64)
            weights_at = offset + KEY_BYTES * count + WEIGHT_BYTES * first
            weights = read_array(file, weights_at, size if cleaning.weighted else 0, np.float32)
            types_at = offset + (KEY_BYTES + WEIGHT_BYTES * cleaning.weighted) * count + TYPE_BYTES * first
            types = read_array(file, types_at, size if len(masks) else 0, np.uint16)
            pieces.append(_Piece(part["role"], cuts - first, keys, weights, masks[types]))
    return pieces


def _joined(pieces: Sequence[_Piece], shard: int, role: EdgeRole, cleaning: Cleaning) -> Columns:
    keys = [np.empty(0, np.int64)]
    weights = [np.empty(0, np.float32)]
    masks = [np.empty(0, np.uint8)]
    for piece in pieces:
        if piece.role == role:
            span = slice(*piece.cuts[shard : shard + 2])
            keys.append(piece.keys[span])
            weights.append(piece.weights[span])
            masks.append(piece.masks[span])
    columns = {"key": np.concatenate(keys)}
    if cleaning.weighted:
        columns["weight"] = np.concatenate(weights)
    if cleaning.types is not None:
        columns["types"] = np.concatenate(masks)
    return columns


def _write(work: Location, file: str, columns: dict[str, np.ndarray]) -> Shard:
    fields = [pa.field(name, pa.from_numpy_dtype(values.dtype), nullable=False) for name, values in columns.items()]
    return shards.write_table(
        work,
        file,
        pa.table(columns, pa.schema(fields)),
        row_group_size=1 << 24,  # a shard is read whole
        compression="none",
        write_statistics=False,
        column_encoding=dict.fromkeys(("source", "target"), "DELTA_BINARY_PACKED"),
    )


def write_edge_shards(
    work: Location, files: Sequence[str], spilled: Sequence[SpilledRuns], bins: Sequence[int], cleaning: Cleaning
) -> WrittenEdges:
    """Sort adjacent shards, which share one read of each run. `bins` has the first bin of each, and then the end."""
    reads = (partial(_read_pieces, work, part, bins, cleaning) for part in spilled)
    pieces = [piece for of_part in fetched(work, reads) for piece in of_part]
    roles: list[EdgeRole] = ["listed"]
    if any(part["role"] == "stored" for part in spilled):
        roles += ["stored", "removed"]
    gathered = [{role: _joined(pieces, index, role, cleaning) for role in roles} for index in range(len(files))]
    del pieces
    written = WrittenEdges(shards=[], files={}, repeats=0, visible=0, changes=no_changes())
    for file in files:
        columns = _clean(gathered.pop(0), written)
        shard = _write(work, file, columns)
        written["shards"].append(shard.entry())
        written["files"][shard.file] = shard.checksum
        written["visible"] += int(np.count_nonzero(np.maximum(columns["source"], columns["target"]) < cleaning.visible))
    return written


def _clean(by_role: dict[EdgeRole, Columns], counts: WrittenEdges) -> Columns:
    """A shard's columns. It empties `by_role`, to free the memory, and adds to the `counts`."""
    if "stored" in by_role:
        stored = distinct(by_role.pop("stored"))
        columns = merged(stored, by_role["listed"], by_role["removed"], counts["changes"])
    else:
        columns, repeats = cleaned(by_role.pop("listed"))
        counts["repeats"] += repeats
    keys = columns.pop("key")
    return {"source": (keys >> 32).astype(np.int32), "target": keys.astype(np.int32), **columns}
