"""From a cluster's nodes to the one machine that a job is planned for, and to what each task asks of Ray."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..options import show_size
from .machine import IMPORTS
from .runner import Needs

MINOR_SHARE = 0.25  # the smallest nodes do not set the plan, while together they hold less than this of the cluster


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}" + ("" if count == 1 else "s")


@dataclass(frozen=True)
class Amount:
    """Ray's logical resources. Memory is in bytes."""

    cores: int = 0
    memory: int = 0
    gpus: int = 0

    def __str__(self) -> str:
        parts = [counted(self.cores, "CPU")]
        if self.gpus:
            parts.append(counted(self.gpus, "GPU"))
        if self.memory:
            parts.append(f"{show_size(self.memory)} of memory")
        return ", ".join(parts)

    def times(self, part: "Amount") -> float:
        """How often `part` goes into this amount."""
        pairs = (self.cores, part.cores), (self.memory, part.memory), (self.gpus, part.gpus)
        return min((whole / each for whole, each in pairs if each), default=1)

    def divided(self, parts: int) -> "Amount":
        """A part has a core at least, and one GPU if the whole has any."""
        return Amount(max(1, self.cores // parts), self.memory // parts, min(self.gpus, 1))


@dataclass(frozen=True, kw_only=True)
class Node:
    id: str
    total: Amount
    free: Amount
    object_store: int = 0
    is_head: bool = False
    is_managed: bool = False  # started by KubeRay or `ray up`, so an autoscaler may add others

    @property
    def size(self) -> int:
        """All the memory that Ray knows of."""
        return self.total.memory + self.object_store


@dataclass(frozen=True, kw_only=True)
class Request:
    """What one task reserves, and where."""

    amount: Amount
    least_memory: int = 0  # what it can do with, on a node that others hold a part of
    per_node: int | None = None  # the most that may run at once on any node, however large
    avoided: frozenset[str] = frozenset()  # ids of nodes

    def allowed(self, nodes: Sequence[Node]) -> list[Node]:
        return [node for node in nodes if node.id not in self.avoided]

    def places(self, nodes: Sequence[Node]) -> int:
        """How many of these the nodes could hold if they were idle."""
        return sum(int(node.total.times(self.amount)) for node in self.allowed(nodes))

    def free_places(self, nodes: Sequence[Node]) -> int:
        return sum(int(node.free.times(self.amount)) for node in self.allowed(nodes))

    def within(self, cores: int, memory: int) -> "Request":
        """With no more than these, as far as the task can do without."""
        amount = self.amount
        memory = min(amount.memory, max(memory, self.least_memory))
        return replace(self, amount=Amount(min(amount.cores, max(cores, 1)), memory, amount.gpus))

    def lessened(self, nodes: Sequence[Node], count: int = 1) -> "Request | None":
        """The largest such request of which `count` could start now, if there is one."""
        for cores in range(self.amount.cores, 0, -1):
            for memory in (self.amount.memory, self.least_memory):
                smaller = self.within(cores, memory)
                if smaller.free_places(nodes) >= count:
                    return smaller
        return None


def _without_minor(nodes: Sequence[Node], measure: Callable[[Node], int]) -> list[Node]:
    """Leave out the smallest nodes. Those of one size stay or go together."""
    ordered = sorted(nodes, key=measure)
    allowance = MINOR_SHARE * sum(map(measure, nodes))
    for node in ordered:
        allowance -= measure(node)
        if allowance <= 0:
            return [other for other in ordered if measure(other) >= measure(node)]
    return ordered


def main_nodes(nodes: Sequence[Node], gpu: bool, memory: int | None) -> list[Node]:
    """The nodes that the plan must suit. `memory` is the user's budget, which rules out those that lack it."""
    able = [node for node in nodes if node.total.cores and (node.total.gpus or not gpu)]
    if memory is not None:
        able = [node for node in able if node.size >= memory] or able
    if gpu:
        return able  # a GPU is worth more than the machine around it
    large = _without_minor(able, lambda node: node.total.memory)
    return _without_minor(large, lambda node: node.total.cores)


@dataclass(frozen=True, kw_only=True)
class Shape:
    """The planned machine. In a job on GPUs, it is one GPU's part of a node."""

    machine: Amount
    budget: int  # the memory that the job may use of it
    machines: int  # how many such machines the cluster amounts to
    bounded_parts: int | None  # with --memory, how many planned machines share that budget on one node

    @classmethod
    def of(cls, nodes: Sequence[Node], gpu: bool, given: int | None, default: int) -> "Shape":
        """`given` is --memory, and `default` the budget that the smallest of the main nodes would give itself."""
        main = main_nodes(nodes, gpu, given)
        parts = [node.total.divided(node.total.gpus if gpu else 1) for node in main]
        machine = Amount(min(part.cores for part in parts), min(part.memory for part in parts), int(gpu))
        most_parts = max(node.total.gpus for node in main) if gpu else 1
        smallest = min(main, key=lambda node: node.size)
        if given is None:
            budget = min(default // (smallest.total.gpus if gpu else 1), machine.memory)
        else:
            budget = min(given, smallest.size) // most_parts

        shape = cls(machine=machine, budget=budget, machines=0, bounded_parts=None if given is None else most_parts)
        return replace(shape, machines=max(1, round(sum(map(shape._worth, nodes)))))

    def _worth(self, node: Node) -> float:
        """A node, in planned machines."""
        if self._spares(node):
            return 0
        worth = node.total.times(replace(self.machine, memory=self._reserved(self.budget)))
        return min(worth, self.bounded_parts or math.inf)

    def _spares(self, node: Node) -> bool:
        """A head that is smaller than the planned machine is left to Ray's own services and the driver."""
        return node.is_head and node.total.times(replace(self.machine, gpus=0)) < 1

    def _reserved(self, memory: int) -> int:
        """Ray fills a node to the brim, so by default a share of the budget reserves that share of the node."""
        whole = self.machine.memory if self.bounded_parts is None else min(self.machine.memory, self.budget)
        return memory * whole // self.budget

    def request(self, needs: Needs, nodes: Sequence[Node]) -> Request:
        cores = min(needs.cores, self.machine.cores)
        alone = min(needs.memory + IMPORTS, self.budget)
        slots = needs.slots or max(1, min(self.machine.cores, self.budget // max(needs.memory, 1)))
        # Tasks on one node share the values that they read, so each may count for less than it would need alone.
        memory = min(alone, self.budget // slots)
        # Where the cores or the GPU would let more tasks in than there are slots, the memory must keep them out.
        is_bounded = needs.gpu or self.machine.cores // cores <= slots
        reserved = self._reserved(memory if is_bounded else self.budget // slots)
        too_small = [node for node in nodes if node.total.cores and node.total.memory < self._reserved(alone)]
        return Request(
            amount=Amount(cores, reserved, int(needs.gpu)),
            least_memory=min(memory, reserved),
            per_node=slots * self.bounded_parts if self.bounded_parts else None,
            avoided=frozenset(node.id for node in nodes if node in too_small or self._spares(node)),
        )

    def team_request(self, workers: int, memory: int, nodes: Sequence[Node]) -> Request:
        """For each of `workers` that run at once: the largest even part of a machine that leaves room for all."""
        for parts in range(1, workers + 1):
            part = self.machine.divided(parts)
            needs = Needs(cores=part.cores, memory=min(memory, self.budget // parts), slots=parts, gpu=bool(part.gpus))
            request = self.request(needs, nodes)
            if part.gpus or request.places(nodes) >= workers or part.cores == 1:
                break
        return request
