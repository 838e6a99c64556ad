"""What the sweep keeps of each depth: dot products of sampled rows, which add up over column panels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np

from ..diffusion import kernels
from ..runtime.runner import in_parallel
from ..runtime.scratch import ArrayFile
from .probe import Probe

PIECE = 50_000  # dot products in one call of a thread: enough to outweigh handing it over


class SavedSums(TypedDict):
    """A scratch file with one task's sums for every depth, and after them any rows that it kept."""

    name: str
    rows: list[int]  # where each depth's kept rows start
    columns: int  # their width


@dataclass(frozen=True)
class Sample:
    """`pairs` are store rows, of shape (2, 2M). With `keep_rows`, their values are kept, for a learned distance."""

    pairs: np.ndarray
    probe: Probe | None
    keep_rows: bool = False

    @property
    def edges(self) -> np.ndarray:
        """The first M pairs. The others are non-edges."""
        return self.pairs[:, : self.pairs.shape[1] // 2]

    @cached_property
    def nodes(self) -> np.ndarray:
        """The rows whose squared norms are needed, ascending."""
        rows = self.pairs.ravel()
        if self.probe:
            rows = np.concatenate([rows, self.probe.scored])
        rows = np.sort(rows)
        return rows[np.diff(rows, prepend=-1) != 0]

    @property
    def rows_read(self) -> np.ndarray:
        """Every row that the sums are made from, some more than once."""
        return np.concatenate([self.nodes, self.probe.members]) if self.probe else self.nodes

    @cached_property
    def ends(self) -> np.ndarray:
        """`pairs`, as positions in `nodes`."""
        rows, places = np.unique(self.pairs, return_inverse=True)  # a search is far quicker for sorted values
        return np.searchsorted(self.nodes, rows).astype(np.int32)[places]

    @property
    def sizes(self) -> list[int]:
        """A depth's sums are: pairs' dots, nodes' squares, the probe's dots, and its classes' squares."""
        probe = (self.probe.truth.size, self.probe.classes) if self.probe else (0, 0)
        return [self.pairs.shape[1], len(self.nodes), *probe]


class Sums:
    """One task's float64 accumulator. Its arrays of nodes hold places in a panel, not store rows."""

    def __init__(
        self, sample: Sample, places_of: Callable[[np.ndarray], np.ndarray], depths: int, threads: int
    ) -> None:
        self.sample = sample
        self.threads = threads
        self.values = np.zeros((depths, sum(sample.sizes)))
        self.kept: list[list[np.ndarray]] = [[] for _ in range(depths)]
        self.nodes = places_of(sample.nodes)
        # A node's square is its dot product with itself, so one kernel call serves the pairs and the nodes.
        left, right = (np.concatenate([places_of(ends), self.nodes]) for ends in sample.pairs)
        # In the order of their left rows, which are then read one after another, and once.
        self.order = np.argsort(left)
        self.left, self.right = left[self.order], right[self.order]
        if probe := sample.probe:
            self.members = kernels.Groups(places_of(probe.members), probe.member_classes)
            self.classes = np.arange(probe.classes, dtype=np.int32)
            self.scored = np.repeat(places_of(probe.scored), probe.classes)
            self.against = np.tile(self.classes, len(probe.scored))

    def fold(self, depth: int, panel: np.ndarray, columns: int) -> None:
        """Add one panel's share of every dot product at this depth. What follows its `columns` is padding."""
        sums = self.values[depth]
        lanes = kernels.lanes_of(panel)
        count = len(self.left)

        def add(start: int, stop: int) -> None:
            kernels.add_dots(panel, self.left[start:stop], panel, self.right[start:stop], sums[start:stop], lanes)

        in_parallel(add, [*range(0, count, PIECE), count], self.threads)
        if probe := self.sample.probe:
            means = self.members.sums(panel)
            kernels.add_dots(panel, self.scored, means, self.against, sums[count : -probe.classes], lanes)
            kernels.add_dots(means, self.classes, means, self.classes, sums[-probe.classes :], lanes)
        if self.sample.keep_rows:
            self.kept[depth].append(panel[self.nodes, :columns])

    def save(self, file: ArrayFile) -> SavedSums:
        place_of = np.empty_like(self.order)
        place_of[self.order] = np.arange(len(self.order))
        for sums in self.values:
            sums[: len(place_of)] = sums.take(place_of)
        file.append(self.values)
        rows = [file.append(np.hstack(panels)) for panels in self.kept if panels]
        return {"name": file.name, "rows": rows, "columns": sum(panel.shape[1] for panel in self.kept[0])}
