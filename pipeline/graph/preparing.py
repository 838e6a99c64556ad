"""Building the operator from clean edges, as tasks that each take a range of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from ...storage.location import Location
from ..options import Resources
from ..runtime.runner import LIGHT, Needs, Runner
from ..runtime.scratch import discard
from . import ordering
from .blocks import BlockPlan, Degrees, Survey, build_block, survey_rows
from .edges import Edges
from .operator import MAX_BLOCK_ENTRIES, Operator, RowBlock, block_bounds, even_bounds
from .routing import Entries, RoutedEntries, route

ROUTED = "routed"  # within the scratch folder


@dataclass(frozen=True, kw_only=True)
class OperatorPlan:
    """Which operator to build, how to share out the work, and how to hold it."""

    normalisation: str = "symmetric"
    self_loops: bool = True
    reorder: bool = False
    parts: int = 1  # tasks in each step; more than one need `scratch`
    bands: int = 1  # ranges of rows that a hop is split into
    needs: Needs = LIGHT
    scratch: Location | None = None
    spills: bool = False  # whether blocks are kept in `scratch`, and read again for each hop
    block_entries: int = MAX_BLOCK_ENTRIES


@dataclass(frozen=True)
class Band:
    """Places `first` to `last`, and shared handles to their blocks."""

    first: int
    last: int
    blocks: list[RowBlock]


@dataclass(frozen=True)
class SharedOperator:
    """An operator as shared handles, which a task takes as `place_of, *blocks`. The driver holds only the degrees."""

    place_of: np.ndarray
    bands: list[Band]
    degrees: np.ndarray

    @property
    def blocks(self) -> list[RowBlock]:
        return [block for band in self.bands for block in band.blocks]


@dataclass
class KeptOrder:
    """The store row to put at each place, once it has been found. It serves every operator over much the same edges."""

    rows: np.ndarray | None = None


def _degrees_of(survey: Survey) -> Degrees:
    return survey.degrees


def _propagate(survey: Survey, *labels: np.ndarray) -> np.ndarray:
    return ordering.propagate(survey.sample, survey.degrees.counts, survey.first, np.concatenate(labels))


def _order(*labels: np.ndarray) -> np.ndarray:
    return ordering.by_label(np.concatenate(labels))


class Preparation:
    def __init__(self, runner: Runner, entries: Entries, plan: OperatorPlan) -> None:
        self.runner = runner
        self.entries = entries
        self.plan = plan
        self.nodes = entries.edges.nodes

    def inward(self) -> Degrees:
        """Those of the entries in each store row."""
        return self._joined(self._survey(self.entries, samples=False))

    def degrees(self) -> np.ndarray:
        """The edges at each store row, in either direction."""
        inward = self.inward()
        return self._both_ways(inward, self._outward(inward))

    def operator(self, kept: KeptOrder | None = None) -> SharedOperator:
        """Nodes beyond the entries' limit are there, but isolated."""
        kept = kept or KeptOrder()
        finds_order = self.plan.reorder and kept.rows is None
        if finds_order and self.entries.limit < self.nodes:  # later passes take in the other nodes too
            kept.rows = self._community_order(self._survey(replace(self.entries, limit=self.nodes), samples=True))
            finds_order = False
        surveys = self._survey(self.entries, finds_order)
        inward = self._joined(surveys)
        if finds_order:
            kept.rows = self._community_order(surveys)
        order = np.arange(self.nodes, dtype=np.int32) if kept.rows is None else kept.rows
        del surveys
        outward = self._outward(inward)
        degrees = self._both_ways(inward, outward)
        inward = inward.take(order)
        outward = outward.take(order) if self.entries.edges.directed else inward
        place_of = np.empty_like(order)
        place_of[order] = np.arange(self.nodes, dtype=np.int32)
        place_of = self.runner.share(place_of)
        del order

        bounds, band_bounds = self._bounds(inward.counts)
        blocks = self._build_blocks(bounds, inward, outward, place_of)
        bands = [
            Band(first, last, blocks[bounds.index(first) : bounds.index(last)]) for first, last in pairwise(band_bounds)
        ]
        return SharedOperator(place_of, bands, degrees)

    def _by_range(
        self, entries: Entries, bounds: Sequence[int], place_of: np.ndarray | None
    ) -> Sequence[Entries | RoutedEntries]:
        """What the task of each range reads."""
        ranges = len(bounds) - 1
        if ranges == 1 or self.plan.scratch is None:
            return [entries] * ranges
        return route(self.runner, self.plan.needs, entries, bounds, self.plan.scratch / ROUTED, place_of)

    def _survey(self, entries: Entries, samples: bool) -> list[Survey]:
        """Handles. Store rows are shuffled, so even ranges of the visible ones have about as many entries."""
        bounds = sorted({*(entries.limit * part // self.plan.parts for part in range(self.plan.parts)), self.nodes})
        calls = [
            partial(survey_rows, own, first, last, entries.edges.weighted, samples)
            for own, (first, last) in zip(self._by_range(entries, bounds, None), pairwise(bounds))
        ]
        return self.runner.compute("Counting degrees", calls, self.plan.needs)

    def _joined(self, surveys: list[Survey]) -> Degrees:
        calls = [partial(_degrees_of, survey) for survey in surveys]
        return Degrees.joined(self.runner.map("Collecting degrees", calls, self.plan.needs))

    def _outward(self, inward: Degrees) -> Degrees:
        if not self.entries.edges.directed:
            return inward
        return self._joined(self._survey(replace(self.entries, transposed=True), samples=False))

    def _both_ways(self, inward: Degrees, outward: Degrees) -> np.ndarray:
        return inward.counts + outward.counts if self.entries.edges.directed else inward.counts

    def _community_order(self, surveys: list[Survey]) -> np.ndarray:
        """The store row to put at each place."""
        title = "Ordering the nodes"
        labels = [self.runner.share(np.arange(self.nodes, dtype=np.int32))]
        for _ in range(ordering.rounds(len(surveys))):
            calls = [partial(_propagate, survey, *labels) for survey in surveys]
            labels = self.runner.compute(title, calls, self.plan.needs)
        return self.runner.map(title, [partial(_order, *labels)], self.plan.needs)[0]

    def _bounds(self, counts: np.ndarray) -> tuple[list[int], list[int]]:
        """Those of the blocks, and those of the bands, which are some of them."""
        indptr = np.zeros(self.nodes + 1, np.int64)
        np.cumsum(counts, out=indptr[1:])
        bands = even_bounds(indptr, self.plan.bands)
        parts = even_bounds(indptr, self.plan.parts)
        return sorted({*bands, *parts, *block_bounds(indptr, self.plan.block_entries)}), bands

    def _build_blocks(
        self, bounds: list[int], inward: Degrees, outward: Degrees, place_of: np.ndarray
    ) -> list[RowBlock]:
        calls = []
        for own, (first, last) in zip(self._by_range(self.entries, bounds, place_of), pairwise(bounds)):
            into = inward.take(slice(first, last))
            block = BlockPlan(
                first=first,
                inward=into,
                outward=into if outward is inward else outward.take(slice(first, last)),
                normalisation=self.plan.normalisation,
                self_loops=self.plan.self_loops,
                spill=self.plan.scratch if self.plan.spills else None,
            )
            calls.append(partial(build_block, own, block, place_of))
        blocks = self.runner.compute("Preparing the graph", calls, self.plan.needs)
        if self.plan.scratch and not self.runner.recomputes:
            discard(self.runner, self.plan.scratch / ROUTED)
        return blocks


def build_operator(edges: Edges, plan: OperatorPlan, limit: int) -> Operator:
    """The operator over the edges among the first `limit` rows, built in this process."""
    built = Preparation(Runner(Resources()), Entries(edges, limit), plan).operator()
    return Operator(built.place_of, built.blocks)
