"""Fitting a job into its memory budget and its disk, before any work starts."""

from dataclasses import dataclass

import numpy as np

from ...storage.errors import ResourceError
from ...storage.location import Location
from ...storage.records import PlanSummary
from ..graph.operator import MAX_BLOCK_ENTRIES, OperatorPlan
from ..options import show_size
from ..runtime.machine import IMPORTS

MIB = 1 << 20
TASK = 170 * MIB  # reading a chunk, sorting a shard of edges, or writing a shard of features
SMALLEST_BLOCK = 16 * MIB
SUMS_PER_DEPTH = 6 * MIB
NODE_BYTES = 48  # row order, splits, the operator's scales and offsets
ORDERING_BYTES = 100
WIDTHS = (64, 32, 16, 8)
MAX_GROUPS = 12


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
        return self.edges >= 100 * self.nodes

    def graph_bytes(self, edges: int) -> int:
        return edges * (1 if self.directed else 2) * (8 if self.weighted else 4)


class Plan:
    """The panel width depends on the data and the budget alone, so the workers never change a result."""

    def __init__(self, size: Size, memory: int, cores: int) -> None:
        self.size, self.memory, self.cores = size, memory, cores
        self.resident = IMPORTS + size.held + NODE_BYTES * size.nodes
        self.needed = self.resident + max(TASK + 16 * size.nodes, self._panel(WIDTHS[-1]) + SMALLEST_BLOCK)
        # A dense graph reads each row many times, so more of a narrower panel in the cache pays.
        widest = min(2 * size.features - 1, 32 if size.is_dense else 64)
        widths = [width for width in WIDTHS if width <= widest or width == WIDTHS[-1]]
        graph = size.graph_bytes(size.edges)
        # A narrower panel costs less than reading the graph again for each hop, down to 16 columns.
        beside_graph = [w for w in widths if self._panel(w) + graph <= self.spare and w >= min(16, widths[0])]
        beside_block = [w for w in widths if self._panel(w) + min(graph, self.spare // 4) <= self.spare]
        self.width = (beside_graph or beside_block or widths[-1:])[0]
        firsts = np.arange(0, size.features, self.width)
        self.groups = [group.tolist() for group in np.array_split(firsts, min(len(firsts), MAX_GROUPS))]
        self.task_slots = int(np.clip((self.spare - 16 * size.nodes) // TASK, 1, cores))

    @property
    def spare(self) -> int:
        return self.memory - self.resident

    def _panel(self, width: int) -> int:
        return 12 * self.size.nodes * width + SUMS_PER_DEPTH * (self.size.depth + 1) + 48 * MIB

    def panel_slots(self, edges: int, machines: int = 1) -> int:
        """The panels in flight on each machine. With fewer of them than cores, each uses several."""
        fit = (self.spare - self.size.graph_bytes(edges)) // self._panel(self.width)
        return int(max(1, min(fit, self.cores, -(-len(self.groups) // machines))))

    def operator(self, edges: int, normalisation: str, self_loops: bool, scratch: Location) -> OperatorPlan:
        size, graph = self.size, self.size.graph_bytes(edges)
        room = self.spare - max(self._panel(self.width), TASK + 16 * size.nodes)
        # Ordering pays once the rows that a hop reads overflow the caches, and the hops are many.
        pays = size.nodes >= 100_000 and size.features * size.depth >= 1000 and graph * size.features >= 2**31
        return OperatorPlan(
            normalisation=normalisation,
            self_loops=self_loops,
            reorder=pays and ORDERING_BYTES * size.nodes + TASK <= self.spare,
            spill=None if graph <= room else scratch,
            block_entries=MAX_BLOCK_ENTRIES
            if graph <= room
            else min(MAX_BLOCK_ENTRIES, max(room, SMALLEST_BLOCK) // 8),
        )

    @property
    def copy_bytes(self) -> int:
        return 4 * self.size.nodes * self.size.features

    @property
    def store_bytes(self) -> int:
        return int(self.size.stored * self.copy_bytes) + 3 * self.size.edges + self.size.sets * self.size.held

    @property
    def disk_bytes(self) -> int:
        """The peak, store included: staged features, beside the edges' sort or a set of panels for each feature set."""
        edges = self.size.edges * (12 if self.size.weighted else 8)
        diffusing = self.size.sets * self.copy_bytes + len(self.groups) * SUMS_PER_DEPTH * (self.size.depth + 1)
        peak = self.copy_bytes + max(edges, diffusing) + 3 * self.size.edges + self.size.sets * self.size.held
        return max(peak, self.store_bytes)

    def keeps_every_depth(self, free: float) -> bool:
        """Whether to save each X_aug(K) during the sweep. On a dense graph that costs less than diffusing again."""
        return self.size.is_dense and 2 * (self.disk_bytes + self.size.depth * self.copy_bytes) < free

    def check(self, out: Location, already: int = 0) -> None:
        if self.needed > self.memory:
            raise ResourceError(
                f"This job needs {show_size(self.needed)} of memory on each machine, and has {show_size(self.memory)}. "
                "Raise --memory, or use a larger machine."
            )
        if self.disk_bytes - already > (free := out.free_bytes()):
            raise ResourceError(
                f"This job needs {show_size(self.disk_bytes - already)} of disk at {out}, "
                f"which has {show_size(free)} free."
            )

    def describe(self, machines: int) -> PlanSummary:
        size, slots = self.size, self.panel_slots(self.size.edges, machines)
        spills = self.operator(size.edges, "", True, Location("")).spill is not None
        diffusing = slots * self._panel(self.width) + size.graph_bytes(size.edges)
        return {
            "nodes": size.nodes,
            "listed_edges": size.edges,
            "features": size.features,
            "memory_budget": self.memory,
            "memory_needed": self.needed,
            "memory_planned": min(self.memory, self.resident + max(diffusing, self.task_slots * TASK)),
            "disk_peak": self.disk_bytes,
            "store_bytes": self.store_bytes,
            "graph_in_memory": not spills,
            "panel_width": self.width,
            "column_groups": len(self.groups),
            "machines": machines,
            "panels_in_flight": slots,
            "other_tasks_in_flight": self.task_slots,
        }
