"""Fitting a job into its memory budget and its disk, before any work starts. Sizes are in bytes."""

import math
from dataclasses import dataclass

import numpy as np

from ...storage.errors import ResourceError
from ...storage.location import Location
from ...storage.records import PlanSummary
from ..graph.operator import MAX_BLOCK_ENTRIES, OperatorPlan
from ..options import show_size
from ..runtime.machine import IMPORTS
from ..runtime.runner import Needs

MIB = 1 << 20

# Memory. The allowances are checked against measured peaks in the tests.
NODE_BYTES = 48  # held throughout: row order, splits, the operator's scales and offsets
TASK = 170 * MIB  # reading a chunk, sorting a shard of edges, or writing a shard of features
TASK_NODE_BYTES = 16  # held beside those tasks, such as each node's store row or its degree
PANEL_VALUE_BYTES = 12  # a hop's source, its target and the running total, in float32
PANEL_BUFFERS = 48 * MIB  # the pieces of a panel that are being loaded or saved
SUMS_PER_DEPTH = 6 * MIB  # the sweep's float64 sums for the largest sample
ORDERING_BYTES = 100  # for each node: its sampled neighbours, its community and its key in the sort
SMALLEST_BLOCK = 16 * MIB  # of a graph on disk: each block costs a scan of all the edges to build
BLOCK_ENTRY_BYTES = 8  # a neighbour and its weight

# Disk
STORED_EDGE_BYTES = 3  # sorted and delta-packed

# Panels
WIDTHS = (64, 32, 16, 8)  # a row is summed in vector registers: a power of two, and no more than they hold
DENSE_DEGREE = 100  # edges for each node, from which a hop's time goes on reading rows again and again
DENSE_WIDTH = 32  # there, having more of a narrower panel in the cache pays
NARROWEST_BESIDE_GRAPH = 16  # down to here, a narrower panel costs less than reading the graph again for each hop
MAX_GROUPS = 12  # tasks in a pass: more would spread better, but each saves a full set of the sweep's sums

# Ordering the nodes pays once the rows that a hop reads overflow the caches, and the hops are many.
ORDERING_MIN_NODES = 100_000
ORDERING_MIN_COLUMN_HOPS = 1000
ORDERING_MIN_TRAFFIC = 2**31  # the graph's bytes times the features


@dataclass(frozen=True, kw_only=True)
class Size:
    """`edges` counts the input's entries, so it overstates a list that has both directions."""

    nodes: int
    edges: int
    features: int
    depth: int
    directed: bool = False
    weighted: bool = False
    held: int = 0  # bytes of ids and labels
    stored: float = 2  # the new feature sets, in float32 copies of the features
    sets: int = 2

    @property
    def is_dense(self) -> bool:
        return self.edges >= DENSE_DEGREE * self.nodes

    def graph_bytes(self, edges: int) -> int:
        """The operator's entries: an int32 neighbour, and perhaps a float32 weight, in each direction."""
        entries = edges if self.directed else 2 * edges
        return entries * (8 if self.weighted else 4)


class Plan:
    """The panel width depends on the data and the budget alone, so the workers never change a result."""

    def __init__(self, size: Size, memory: int, cores: int) -> None:
        self.size = size
        self.memory = memory
        self.cores = cores
        self.resident = IMPORTS + size.held + NODE_BYTES * size.nodes
        self.spare = memory - self.resident
        self._beside_tasks = TASK_NODE_BYTES * size.nodes
        leanest_pass = self._panel_bytes(WIDTHS[-1]) + SMALLEST_BLOCK
        self.needed = self.resident + max(TASK + self._beside_tasks, leanest_pass)
        self.width = self._choose_width()
        firsts = np.arange(0, size.features, self.width)
        # For each task of a pass, the first column of each of its panels.
        self.groups = [group.tolist() for group in np.array_split(firsts, min(len(firsts), MAX_GROUPS))]
        self.task_slots = int(np.clip((self.spare - self._beside_tasks) // TASK, 1, cores))
        self.task_needs = Needs(memory=TASK + self._beside_tasks + size.held, slots=self.task_slots)

    def _choose_width(self) -> int:
        """The widest panel that fits beside the whole graph, or else beside a block of it."""
        size = self.size
        widest = DENSE_WIDTH if size.is_dense else WIDTHS[0]
        # A panel of twice the features or more would be mostly padding.
        useful = [width for width in WIDTHS if width <= widest and width < 2 * size.features]
        if not useful:
            return WIDTHS[-1]
        graph = size.graph_bytes(size.edges)
        narrowest = min(NARROWEST_BESIDE_GRAPH, useful[0])
        for width in useful:
            if width >= narrowest and self._panel_bytes(width) + graph <= self.spare:
                return width
        block = min(graph, self.spare // 4)  # a quarter keeps the blocks few, and leaves most to the panel
        for width in useful:
            if self._panel_bytes(width) + block <= self.spare:
                return width
        return WIDTHS[-1]

    @property
    def _sums_bytes(self) -> int:
        return SUMS_PER_DEPTH * (self.size.depth + 1)

    def _panel_bytes(self, width: int) -> int:
        """The memory of one task of a pass."""
        return PANEL_VALUE_BYTES * self.size.nodes * width + self._sums_bytes + PANEL_BUFFERS

    def panel_slots(self, edges: int, machines: int = 1) -> int:
        """The panels in flight on each machine. With fewer of them than cores, each uses several."""
        fitting = (self.spare - self.size.graph_bytes(edges)) // self._panel_bytes(self.width)
        groups_each = math.ceil(len(self.groups) / machines)
        return int(max(1, min(fitting, self.cores, groups_each)))

    def pass_memory(self, edges: int) -> int:
        return self._panel_bytes(self.width) + min(self.size.graph_bytes(edges), self._room_for_graph)

    @property
    def _room_for_graph(self) -> int:
        return self.spare - max(self._panel_bytes(self.width), TASK + self._beside_tasks)

    def _holds_graph(self, edges: int) -> bool:
        return self.size.graph_bytes(edges) <= self._room_for_graph

    def _reorders(self, edges: int) -> bool:
        size = self.size
        pays = (
            size.nodes >= ORDERING_MIN_NODES
            and size.features * size.depth >= ORDERING_MIN_COLUMN_HOPS
            and size.graph_bytes(edges) * size.features >= ORDERING_MIN_TRAFFIC
        )
        fits = ORDERING_BYTES * size.nodes + TASK <= self.spare
        return pays and fits

    def operator(self, edges: int, normalisation: str, self_loops: bool, scratch: Location) -> OperatorPlan:
        """How to build the operator of `edges` clean edges. If it does not fit, its blocks go to `scratch`."""
        spill = None
        block_entries = MAX_BLOCK_ENTRIES
        if not self._holds_graph(edges):
            spill = scratch
            block_bytes = max(self._room_for_graph, SMALLEST_BLOCK)
            block_entries = min(block_entries, block_bytes // BLOCK_ENTRY_BYTES)
        return OperatorPlan(
            normalisation=normalisation,
            self_loops=self_loops,
            reorder=self._reorders(edges),
            spill=spill,
            block_entries=block_entries,
        )

    @property
    def copy_bytes(self) -> int:
        """One copy of the features in float32."""
        return 4 * self.size.nodes * self.size.features

    @property
    def _edges_and_ids_bytes(self) -> int:
        """What a store holds beside its features. Every set repeats the ids."""
        return STORED_EDGE_BYTES * self.size.edges + self.size.sets * self.size.held

    @property
    def store_bytes(self) -> int:
        return int(self.size.stored * self.copy_bytes) + self._edges_and_ids_bytes

    @property
    def disk_bytes(self) -> int:
        """The peak, store included: staged features, beside the edges' sort or a set of panels for each feature set."""
        sorting = self.size.edges * (12 if self.size.weighted else 8)  # an int64 key, and perhaps a float32 weight
        diffusing = self.size.sets * self.copy_bytes + len(self.groups) * self._sums_bytes
        peak = self.copy_bytes + max(sorting, diffusing) + self._edges_and_ids_bytes
        return max(peak, self.store_bytes)

    def keeps_every_depth(self, free: float) -> bool:
        """Whether to save each X_aug(K) during the sweep. On a dense graph that costs less than diffusing again."""
        with_every_depth = self.disk_bytes + self.size.depth * self.copy_bytes
        return self.size.is_dense and with_every_depth < free / 2  # a saving of time must not fill the disk

    def check(self, out: Location, already: int = 0) -> None:
        """Refuse a job that cannot fit. `already` is what an earlier run has put on the disk."""
        if self.needed > self.memory:
            raise ResourceError(
                f"This job needs {show_size(self.needed)} of memory on each machine, and has {show_size(self.memory)}. "
                "Raise --memory, or use a larger machine."
            )
        disk = self.disk_bytes - already
        free = out.free_bytes()
        if disk > free:
            raise ResourceError(f"This job needs {show_size(disk)} of disk at {out}, which has {show_size(free)} free.")

    def describe(self, machines: int) -> PlanSummary:
        size = self.size
        slots = self.panel_slots(size.edges, machines)
        diffusing = slots * self._panel_bytes(self.width) + size.graph_bytes(size.edges)
        return {
            "nodes": size.nodes,
            "listed_edges": size.edges,
            "features": size.features,
            "memory_budget": self.memory,
            "memory_needed": self.needed,
            "memory_planned": min(self.memory, self.resident + max(diffusing, self.task_slots * TASK)),
            "disk_peak": self.disk_bytes,
            "store_bytes": self.store_bytes,
            "graph_in_memory": self._holds_graph(size.edges),
            "panel_width": self.width,
            "column_groups": len(self.groups),
            "machines": machines,
            "panels_in_flight": slots,
            "other_tasks_in_flight": self.task_slots,
        }
