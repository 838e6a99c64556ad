"""How a store's rows are arranged: by split, into shards, and into the sections that are diffused apart."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa

from ...storage import shards
from ...storage.labels import NO_SPLIT, TRAIN, VALID
from ...storage.store import FeatureStore


@dataclass(frozen=True)
class Section:
    """Store rows `start` to `stop` are diffused over the edges among the first `limit` rows."""

    start: int
    stop: int
    limit: int


@dataclass(frozen=True, kw_only=True)
class RowLayout:
    """Store row r is the node `ids[order[r]]`. With no `order`, the ids are in store order already."""

    ids: pa.Array
    order: np.ndarray | None
    setting: str
    split_rows: list[int]
    shard_rows: list[int]
    group_rows: int

    @classmethod
    def of_store(cls, store: FeatureStore) -> "RowLayout":
        manifest = store.manifest
        return cls(
            ids=store.ids,
            order=None,
            setting=manifest.setting,
            split_rows=manifest.split_rows,
            shard_rows=manifest.shard_rows,
            group_rows=manifest.group_rows,
        )

    @property
    def nodes(self) -> int:
        return len(self.ids)

    @property
    def visible(self) -> int:
        """How many nodes training may see. They are the first rows."""
        if self.setting == "transductive":
            return self.nodes
        return self.split_rows[TRAIN] + self.split_rows[NO_SPLIT]

    @property
    def sections(self) -> list[Section]:
        """The first section's graph is the one that training and the sweep may see."""
        if self.setting != "inductive":
            return [Section(0, self.nodes, self.visible)]
        # Validation nodes join the visible graph, and then test nodes join that.
        bounds = [0, self.visible, self.visible + self.split_rows[VALID], self.nodes]
        return [Section(start, stop, stop) for start, stop in pairwise(bounds) if start < stop]

    @property
    def shard_bounds(self) -> list[tuple[int, int]]:
        return list(pairwise(np.cumsum([0, *self.shard_rows]).tolist()))

    def shard_files(self, table: str, stamp: str) -> list[str]:
        """The names of a table's shards, which are also the keys of the tasks that write them."""
        return [shards.shard_name(table, index, stamp) for index in range(len(self.shard_rows))]

    @cached_property
    def shard_ids(self) -> list[pa.Array]:
        """Each is a copy, since a slice would travel to its task with the whole array."""
        order = np.arange(self.nodes) if self.order is None else self.order
        return [self.ids.take(order[start:stop]) for start, stop in self.shard_bounds]
