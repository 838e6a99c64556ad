"""Running task functions on Ray, which does the placing and the retries."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ...storage.errors import ResourceError
from ...storage.location import Location
from ...storage.transaction import LOCK_FILE
from ..options import Resources, parse_size, show_size
from . import machine
from .progress import log
from .ray_batch import Batch
from .ray_gathering import gather
from .ray_nodes import live_nodes
from .ray_relay import Listener, Relay
from .ray_session import explaining
from .ray_shape import Amount, Node, Request, Shape, counted, main_nodes
from .ray_tasks import CHECK_PATHS, Errand, Witnesses, cancel
from .ray_waiting import Waiter
from .runner import LIGHT, Needs, Runner

MOST_WITNESSES = 4  # of the input, that travel with each task
SURVEY_SECONDS = 30  # a node that takes longer to answer is checked by its first task instead


def _like(node: Node, nodes: Sequence[Node]) -> Request:
    """For a question to any node of this one's size. It reserves nothing, so a busy node answers at once."""
    unlike = [other.id for other in nodes if not math.isclose(other.size, node.size, rel_tol=0.05)]
    return Request(amount=Amount(), avoided=frozenset(unlike))


class RayRunner(Runner):
    """Runs tasks on the connected cluster. With `prefers_gpu`, --device auto plans for GPUs if it can get one."""

    recomputes = True

    def __init__(self, resources: Resources, prefers_gpu: bool = False) -> None:
        self.resources = resources
        self.errand = Errand(uuid.uuid4().hex, Relay(), {})
        self.listener = Listener(self.errand.relay)
        self._room: Amount | None = None  # what other jobs left for a task, when they last left too little
        self.has_gpu = gather(resources, prefers_gpu)
        self.shape = self._measure()
        self.cores = self.shape.machine.cores
        self.memory = self.shape.budget
        self.machines = self.shape.machines

    def _measure(self) -> Shape:
        nodes = live_nodes()
        given = None if self.resources.memory is None else parse_size(self.resources.memory)
        smallest = min(main_nodes(nodes, self.has_gpu, given), key=lambda node: node.size)
        default = 0
        if given is None:
            # Ray's figure may be a container's whole limit, or what was left of a machine's memory. The node knows.
            asking = [partial(machine.memory_budget, None)]
            (default,) = ray.get(self.run("Measuring a node", asking, _like(smallest, nodes)))
        elif given > smallest.size:
            log.warning(f"--memory is more than the Ray nodes have, so it is {show_size(smallest.size)}.")
        return Shape.of(nodes, self.has_gpu, given, default)

    def describe(self) -> str:
        each = replace(self.shape.machine, memory=self.memory)
        return f"Running on Ray, planned for {counted(self.machines, 'machine')} of {each}."

    def panel_slots(self, most: int) -> int:
        return most

    def threads(self, slots: int) -> int:
        return max(1, self.cores // slots)

    def run[T](self, title: str, calls: Sequence[partial[T]], request: Request) -> list[Any]:
        """Run the calls to their end, and return Ray's handles to their results."""
        batch = Batch(title, calls, request, self.errand)
        batch.run(Waiter(title, self.resources), self.listener)
        if batch.request != request:
            self._room = batch.request.amount
        return batch.handles

    def compute[T](self, title: str, calls: Sequence[partial[T]], needs: Needs = LIGHT) -> list[T]:
        nodes = live_nodes()
        request = self.shape.request(needs, nodes)
        if self._room and not request.free_places(nodes):  # so that not every stage waits to learn the same
            request = request.within(self._room.cores, self._room.memory)
        return self.run(title, calls, request)

    def map[T](self, title: str, calls: Sequence[partial[T]], needs: Needs = LIGHT) -> list[T]:
        handles: list[Any] = self.compute(title, calls, needs)
        places = ray.experimental.get_local_object_locations(handles)
        self._check_driver(sum(place["object_size"] or 0 for place in places.values()))
        with explaining(title):
            return ray.get(handles)

    def share[T](self, value: T) -> T:
        with explaining("Sharing a value with the workers"):
            return cast(T, ray.put(value))

    def _check_driver(self, held: int) -> None:
        """Refuse a job whose driver cannot hold this many bytes. The driver is often on a small head."""
        budget = machine.memory_budget(None)
        if held > max(budget, self.memory if self.resources.ray == "local" else 0):
            raise ResourceError(
                f"The driver must hold {show_size(held)}, such as ids and labels, and its machine allows it "
                f"{show_size(budget)}. Run it on a larger one: `ray job submit --entrypoint-memory {2 * held}` "
                "puts it on a worker."
            )

    def require_visible(self, witnesses: Witnesses) -> None:
        """Have each process check for these files before its first task. They must last as long as the job."""
        self.errand = replace(self.errand, witnesses={**self.errand.witnesses, **witnesses})

    def check_visible(self, inputs: Sequence[Location], scratch: Location | None = None) -> None:
        witnesses = {file: file for file in inputs}
        if scratch is None:
            self._survey(witnesses)
        else:
            marker = scratch / f"probe-{uuid.uuid4().hex}"
            try:
                marker.write(b"")
                self._survey({marker: scratch.parent, **witnesses})
            finally:
                marker.delete()
            if (scratch.parent / LOCK_FILE).is_file():
                self.require_visible({scratch.parent / LOCK_FILE: scratch.parent})
        one_of_each_folder = list({file.parent: file for file in inputs}.values())
        self.require_visible({file: file for file in one_of_each_folder[:MOST_WITNESSES]})

    def _survey(self, witnesses: Witnesses) -> None:
        """Ask every node that could get a task, so that a wrong path is refused before any work."""
        nodes = live_nodes()
        asked = [node for node in self.shape.request(LIGHT, nodes).allowed(nodes) if node.total.cores]
        strategies = [NodeAffinitySchedulingStrategy(node.id, soft=True) for node in asked]
        answers = [CHECK_PATHS.options(scheduling_strategy=strategy).remote(witnesses) for strategy in strategies]
        with explaining("Checking the paths"):
            given, late = ray.wait(answers, num_returns=len(answers), timeout=SURVEY_SECONDS)
            cancel(late)
            ray.get(given)
