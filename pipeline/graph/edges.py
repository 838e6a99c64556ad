"""The cleaned graph, read back from `edges/` one shard at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ...storage import shards
from ...storage.location import Location
from ...storage.manifest import Shard
from ...storage.prefetching import prefetch
from ...storage.records import EdgeDetails
from ...storage.store import FeatureStore
from ..sources.edge_types import Groups
from ..sources.source import EdgeChunk


@dataclass(frozen=True, kw_only=True)
class Edges:
    """Distinct edges in store rows, sorted by source and target. An undirected one has source < target.

    Each shard is paired with the folder that holds it: the store, or the job's work folder before the commit.
    With `of_type`, only the edges that have that group of `types` are read, and `count` is an upper bound.
    """

    files: list[tuple[Location, Shard]]
    nodes: int
    directed: bool
    weighted: bool
    types: Groups = ()
    of_type: int | None = None

    @classmethod
    def of(cls, files: list[tuple[Location, Shard]], nodes: int, details: EdgeDetails) -> "Edges":
        types = details.get("types", ())
        return cls(files=files, nodes=nodes, directed=details["directed"], weighted=details["weighted"], types=types)

    @property
    def count(self) -> int:
        return sum(shard.rows for _, shard in self.files)

    def parts(self, most: int) -> list["Edges"]:
        """The edges in order, cut between shards into at most so many parts."""
        count = min(most, len(self.files))
        bounds = [len(self.files) * part // count for part in range(count + 1)]
        return [replace(self, files=self.files[start:stop]) for start, stop in pairwise(bounds)]

    def _read(self, limit: int, without: np.ndarray | None) -> Iterator[tuple[EdgeChunk, np.ndarray | None]]:
        for root, shard in self.files:
            columns = [column.to_numpy() for column in shards.read_table(root, shard).columns]
            if self.of_type is not None:
                has_type = columns[-1] & 1 << self.of_type > 0
                columns = [column[has_type] for column in columns]
            if limit < self.nodes or without is not None:
                kept = np.maximum(columns[0], columns[1]) < limit
                if without is not None:
                    _, left_out = positions_of(without, keys_of(columns[0], columns[1]))
                    kept[left_out] = False
                columns = [column[kept] for column in columns]
            for column in columns:
                column.flags.writeable = False  # one Numba signature, however the chunk was made
            yield (columns[0], columns[1], columns[2] if self.weighted else None), columns[-1] if self.types else None

    def chunks(self, limit: int | None = None, without: np.ndarray | None = None) -> Iterator[EdgeChunk]:
        """The edges among the first `limit` rows, less those whose keys are in the sorted array `without`."""
        return prefetch(chunk for chunk, _ in self._read(self.nodes if limit is None else limit, without))

    def with_masks(self, limit: int) -> Iterator[tuple[EdgeChunk, np.ndarray | None]]:
        """As `chunks`, each with the masks of its types if the graph has any."""
        return prefetch(self._read(limit, None))


def store_edges(store: FeatureStore) -> Edges:
    table = store.manifest.tables["edges"]
    return Edges.of([(store.root, shard) for shard in table.shards], len(store), table.details)


def keys_of(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """One int64 for each edge, which sorts by source and then by target."""
    return sources.astype(np.int64) << 32 | targets


def positions_of(wanted: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the keys that two sorted arrays share lie in each."""
    if not len(keys):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    near = np.arange(*np.searchsorted(wanted, [keys[0], keys[-1] + 1]))
    places = np.searchsorted(keys, wanted[near])
    shared = keys[places] == wanted[near]
    return near[shared], places[shared]
