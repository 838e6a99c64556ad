"""Fitting a job into its memory budget and its disk, before any work starts. Sizes are in bytes."""

import math
from dataclasses import replace
from typing import TypedDict

import numpy as np

from ...storage.errors import ResourceError
from ...storage.location import Location
from ...storage.records import PlanSummary
from ...storage.shards import RETIRED_FOLDER
from ..graph.operator import MAX_BLOCK_ENTRIES, ROW_COST
from ..graph.preparing import OperatorPlan
from ..options import show_size
from ..runtime.machine import IMPORTS
from ..runtime.runner import Needs
from .size import Size
from .spreading import Cut, Workload

MIB = 1 << 20

# Memory. The allowances are checked against measured peaks in the tests.
NODE_BYTES = 48  # held throughout: row order, splits, the operator's scales and offsets
TASK = 170 * MIB  # reading a chunk, sorting a shard of edges, or writing a shard of features
TASK_NODE_BYTES = 16  # held beside those tasks, such as each node's store row or its degree
GATHERED_SHARD = 72 * MIB  # the keys and weights of one shard of edges, as read and as joined
PANEL_VALUE_BYTES = 12  # a hop's source, its target and the running total, in float32
PANEL_BUFFERS = 48 * MIB  # the pieces of a panel that are being loaded or saved
SUMS_PER_DEPTH = 6 * MIB  # the sweep's float64 sums for the largest sample
ORDERING_BYTES = 100  # for each node: its sampled neighbours, its community and its key in the sort
SMALLEST_BLOCK = 16 * MIB  # of a graph on disk: each block costs a scan of all the edges to build
BLOCK_ENTRY_BYTES = 8  # a neighbour and its weight

# Panels
WIDTHS = (64, 32, 16, 8)  # a row is summed in vector registers: a power of two, and no more than they hold
CACHED_WIDTH = 32  # on a dense or a large graph, having more of a narrower panel in the cache pays
NARROWEST_BESIDE_GRAPH = 16  # down to here, a narrower panel costs less than reading the graph again for each hop
SPREADING_WIDTH = 4  # slow for each column, so it serves only to share few columns among many machines
SMALL_HOP = 300_000  # entries: up to here, padding costs less than compiling the kernels for another width
CUT = "cut"  # the key in the ledger

# Tasks that share out the edges
LEAST_TASK_EDGES = 500_000
MOST_EDGE_TASKS = 128  # each reads a piece of every shard
LEAST_THREADS_TO_ROUTE = 4  # on one machine: with fewer, routing the edges costs more than sharing them saves
ROW_BYTES = 4  # that a routed entry has beside its neighbour and weight

# On a GPU
GPU_SHARE = 0.9  # of its free memory: the rest is for torch and for rows on their way back
GPU_NODE_BYTES = 16  # the operator's scales and offsets

# Ordering the nodes pays once the rows that a hop reads overflow the caches, and the hops are many.
ORDERING_MIN_NODES = 100_000
ORDERING_MIN_COLUMN_HOPS = 1000
DENSE_ORDERING_MIN_COLUMN_HOPS = 100  # it costs time for each node, and saves time for each edge
ORDERING_MIN_TRAFFIC = 2**30  # the graph's bytes times the features


class SavedCut(TypedDict):
    """How a run cut the columns. One that resumes it keeps that, and so its finished tasks, on any cluster."""

    width: int
    groups: int


class Plan:
    """For `machines` equal machines. How it cuts the work changes no stored feature."""

    def __init__(
        self,
        size: Size,
        memory: int,
        cores: int,
        machines: int = 1,
        gpu_memory: int | None = None,
        earlier: SavedCut | None = None,
    ) -> None:
        self.size = size
        self.memory = memory
        self.cores = cores
        self.machines = machines
        self.gpu_memory = gpu_memory
        self.resident = IMPORTS + size.held + NODE_BYTES * size.nodes
        self.spare = memory - self.resident
        self._beside_tasks = TASK_NODE_BYTES * size.nodes
        leanest_pass = self._panel_bytes(WIDTHS[-1]) + SMALLEST_BLOCK
        self.needed = self.resident + max(TASK + self._beside_tasks, leanest_pass)
        self.cut = self._choose_cut(earlier)
        self.width = self.cut.width
        firsts = np.arange(0, size.features, self.width)
        # For each task of a pass, the first column of each of its panels.
        self.groups = [group.tolist() for group in np.array_split(firsts, self.cut.groups)]
        self.task_slots = int(np.clip((self.spare - self._beside_tasks) // TASK, 1, cores))
        self.task_needs = Needs(memory=TASK + self._beside_tasks + size.held, slots=self.task_slots)

    def writing(self, extra: int = 0) -> Needs:
        """For tasks that write shards, and each hold so many bytes more than the usual task."""
        fitting = int(np.clip((self.spare - self._beside_tasks) // (TASK + extra), 1, 2 * self.cores - 1))
        slots = min(fitting, self.cores)
        return replace(self.task_needs, memory=self.task_needs.memory + extra, slots=slots, waiting=fitting - slots)

    @property
    def saved_cut(self) -> SavedCut:
        return {"width": self.width, "groups": self.cut.groups}

    def _choose_cut(self, earlier: SavedCut | None) -> Cut:
        size = self.size
        work = Workload(
            nodes=size.nodes,
            entries=size.entries(size.edges),
            features=size.features,
            hops=max(size.depth, 1),
            machines=self.machines,
            cores=self.cores,
        )
        widest = self._choose_width()
        while widest > WIDTHS[-1] and not self._fits_gpu(widest):
            widest //= 2
        on_cpu = self.gpu_memory is None
        if earlier and earlier["width"] <= widest:
            cuts = [Cut(**earlier)]
        elif self.machines == 1:
            cuts = [work.by_columns(widest)]
        else:
            widths = (*WIDTHS, SPREADING_WIDTH) if on_cpu else WIDTHS
            cuts = [work.by_columns(width) for width in widths if size.least_width <= width <= widest]
        if on_cpu:
            cuts = [banded for cut in cuts for banded in work.with_bands(cut)]
        return work.best(cuts)

    def _gpu_bytes(self, width: int) -> int:
        size = self.size
        held = size.graph_bytes(size.edges) + (GPU_NODE_BYTES + PANEL_VALUE_BYTES * width) * size.nodes
        return int(held / GPU_SHARE)

    def _fits_gpu(self, width: int) -> bool:
        return self.gpu_memory is None or self._gpu_bytes(width) <= self.gpu_memory

    def _choose_width(self) -> int:
        """The widest panel that fits beside the whole graph, or else beside a block of it."""
        size = self.size
        overflows_cache = size.nodes >= ORDERING_MIN_NODES and self.gpu_memory is None
        widest = CACHED_WIDTH if size.is_dense or overflows_cache else WIDTHS[0]
        # A panel of twice the features or more would be mostly padding.
        useful = [width for width in WIDTHS if width <= widest and width < 2 * size.features]
        if size.entries(size.edges) + ROW_COST * size.nodes <= SMALL_HOP:
            useful = list(WIDTHS)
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

    def panel_slots(self, edges: int) -> int:
        """The panels in flight on each machine. With fewer of them than cores, each uses several."""
        fitting = (self.spare - self.size.graph_bytes(edges)) // self._panel_bytes(self.width)
        groups_each = math.ceil(self.cut.groups * self.cut.bands / self.machines)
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
        least_column_hops = DENSE_ORDERING_MIN_COLUMN_HOPS if size.is_dense else ORDERING_MIN_COLUMN_HOPS
        pays = (
            size.nodes >= ORDERING_MIN_NODES
            and size.passes * size.features * size.depth >= least_column_hops
            and size.passes * size.features * size.graph_bytes(edges) >= ORDERING_MIN_TRAFFIC
        )
        fits = ORDERING_BYTES * size.nodes + TASK <= self.spare
        return pays and fits

    def edge_tasks(self, edges: int) -> int:
        """How many tasks share a step that goes through all the edges."""
        return int(np.clip(edges // LEAST_TASK_EDGES, 1, min(self.machines * self.task_slots, MOST_EDGE_TASKS)))

    def sorting(self, shards: int, scratch: Location) -> tuple[int, Needs]:
        """How many shards of edges one task sorts, and what it needs. On S3, more of them make for fewer requests."""
        if scratch.is_local:
            return 1, self.task_needs
        room = (self.spare - self._beside_tasks) // self.task_slots - TASK
        each = math.ceil(shards / (self.machines * self.task_slots))
        count = max(1, min(each, room // GATHERED_SHARD))
        return count, replace(self.task_needs, memory=self.task_needs.memory + (count - 1) * GATHERED_SHARD)

    def _operator_parts(self, edges: int) -> int:
        tasks = self.edge_tasks(edges)
        return tasks if self.machines > 1 or tasks >= LEAST_THREADS_TO_ROUTE else 1

    def operator(self, edges: int, normalisation: str, self_loops: bool, scratch: Location) -> OperatorPlan:
        """How to build the operator of `edges` clean edges. If it does not fit, its blocks go to `scratch`."""
        spills = not self._holds_graph(edges)
        block_entries = MAX_BLOCK_ENTRIES
        if spills:
            block_bytes = max(self._room_for_graph, SMALLEST_BLOCK)
            block_entries = min(block_entries, block_bytes // BLOCK_ENTRY_BYTES)
        reorder = self._reorders(edges)
        built = self.size.graph_bytes(edges)
        if reorder:
            built = max(built, ORDERING_BYTES * self.size.nodes)
        parts = self._operator_parts(edges)
        own = min(built // parts, max(self._room_for_graph, SMALLEST_BLOCK))
        slots = int(np.clip((self.spare - self._beside_tasks - built) // TASK, 1, self.cores))
        return OperatorPlan(
            normalisation=normalisation,
            self_loops=self_loops,
            reorder=reorder,
            parts=parts,
            bands=self.cut.bands,
            needs=replace(self.task_needs, memory=self.task_needs.memory + own, slots=1 if spills else slots),
            scratch=scratch,
            spills=spills,
            block_entries=block_entries,
        )

    @property
    def _graph_disk_bytes(self) -> int:
        """The routed edges, and the blocks that memory does not hold."""
        size = self.size
        routed = size.graph_bytes(size.edges) + ROW_BYTES * size.entries(size.edges)
        if not self._holds_graph(size.edges):
            return routed + size.graph_bytes(size.edges)
        return routed if max(self._operator_parts(size.edges), self.cut.bands) > 1 else 0

    @property
    def disk_bytes(self) -> int:
        """The peak, store included: staged features, beside the edges' sort or a set of panels for each feature set."""
        size = self.size
        sorting = size.edges * (8 + 4 * size.weighted + 2 * size.typed)  # a key, and perhaps a weight and a type
        diffusing = size.sets * size.copy_bytes + len(self.groups) * self._sums_bytes
        if self.cut.bands > 1:  # two hops with their totals, and each output before its bands are joined
            diffusing += (4 + size.sets) * size.copy_bytes
        peak = size.copy_bytes + max(sorting, diffusing + self._graph_disk_bytes) + size.edges_and_ids_bytes
        return max(peak, size.store_bytes + size.neighbour_scratch)

    def has_room_for(self, copies: int, free: float) -> bool:
        """Whether so many more copies of the features may be saved. A saving of time must not fill the disk."""
        return self.disk_bytes + copies * self.size.copy_bytes < free / 2

    def check(self, out: Location, already: int = 0) -> None:
        """Refuse a job that cannot fit. `already` is what an earlier run has put on the disk."""
        if self.needed > self.memory:
            raise ResourceError(
                f"This job needs {show_size(self.needed)} of memory on each machine, and has {show_size(self.memory)}. "
                "Raise --memory, or use a larger machine."
            )
        if not self._fits_gpu(self.width):
            raise ResourceError(
                f"This job needs {show_size(self._gpu_bytes(self.width))} of the GPU's memory, and "
                f"{show_size(self.gpu_memory or 0)} is free. Leave out --device cuda, or use a larger GPU."
            )
        disk = self.disk_bytes - already
        free = out.free_bytes()
        if disk > free:
            earlier = (out / RETIRED_FOLDER).total_size()
            advice = f" Earlier versions take {show_size(earlier)}, which `infomlp prune` frees." if earlier else ""
            raise ResourceError(
                f"This job needs {show_size(disk)} of disk at {out}, which has {show_size(free)} free.{advice}"
            )

    def describe(self) -> PlanSummary:
        size = self.size
        slots = self.panel_slots(size.edges)
        diffusing = slots * self._panel_bytes(self.width) + size.graph_bytes(size.edges)
        return {
            "nodes": size.nodes,
            "listed_edges": size.edges,
            "features": size.features,
            "memory_budget": self.memory,
            "memory_needed": self.needed,
            "memory_planned": min(self.memory, self.resident + max(diffusing, self.task_slots * TASK)),
            "disk_peak": self.disk_bytes,
            "store_bytes": self.size.store_bytes,
            "graph_in_memory": self._holds_graph(size.edges),
            "panel_width": self.width,
            "column_groups": len(self.groups),
            "row_bands": self.cut.bands,
            "machines": self.machines,
            "busy_machines": self.cut.busy(self.machines),
            "panels_in_flight": slots,
            "other_tasks_in_flight": self.task_slots,
        }
