"""Running task functions on threads. `ray_runner` runs the same functions on a cluster."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

from ...storage.location import Location
from ..options import Resources
from . import machine, progress

SMALL_TASK = 200 << 20


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool for each process: threads do not survive a fork."""
    return ThreadPoolExecutor(threads)


def in_parallel(function: Callable[[int, int], None], bounds: Sequence[int], threads: int) -> None:
    """Call `function(start, stop)` for each range. It gains only if `function` releases the GIL."""
    if threads == 1 or len(bounds) <= 2:
        for start, stop in pairwise(bounds):
            function(start, stop)
    else:
        list(_pool(threads, os.getpid()).map(function, bounds[:-1], bounds[1:]))


def panels_at_once(cores: int) -> int:
    """Hops are spread over all cores, so more panels in flight only overlap reading and saving with them."""
    return max(2, cores // 4)


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What each task of a stage takes of a machine."""

    cores: int = 1
    memory: int = SMALL_TASK  # bytes, with the shared values that it reads
    slots: int | None = None  # how many fit the budget of one planned machine. Default: one for each core
    gpu: bool = False
    waiting: int = 0  # how many more fit, as threads that wait for the disk while the others work


LIGHT = Needs()


class Runner:
    """Runs tasks in this process."""

    machines = 1
    recomputes = False  # whether a call of `compute` may run again, to replace a result that was lost
    has_gpu = False  # whether tasks must reserve one to use it

    def __init__(self, resources: Resources) -> None:
        machine.limit_threads()
        self.cores = machine.cores()
        self.memory = machine.memory_budget(resources.memory)

    def panel_slots(self, most: int) -> int:
        return min(most, panels_at_once(self.cores))

    def threads(self, slots: int) -> int:
        """The cores for each task, when a machine runs `slots` of them. Here they share one pool."""
        return self.cores

    def map[T](self, title: str, calls: Sequence[partial[T]], needs: Needs = LIGHT) -> list[T]:
        """The results of `calls`, in order, with at most `needs.slots` running at once on a machine.

        A call has positional arguments only, since those are what Ray is given.
        """
        slots = min(min(needs.slots or self.cores, self.cores) + needs.waiting, len(calls))
        with progress.stage(title, len(calls)) as stage:

            def run(call: partial[T]) -> T:
                with stage.task():
                    return call()

            pool = ThreadPoolExecutor(max(slots, 1))
            try:
                return list(pool.map(run, calls) if slots > 1 else map(run, calls))
            finally:
                pool.shutdown(cancel_futures=True)
                machine.release_memory()

    def share[T](self, value: T) -> T:
        """A handle to pass as a task's argument, so that each machine holds one copy of `value`.

        It is typed as the value, which is what the task receives. The caller may only pass it on.
        """
        return value

    def compute[T](self, title: str, calls: Sequence[partial[T]], needs: Needs = LIGHT) -> list[T]:
        """Like `map`, for results that the driver never needs: each is a handle, as from `share`."""
        return self.map(title, calls, needs)

    def check_visible(self, inputs: Sequence[Location], scratch: Location | None = None) -> None:
        """Refuse paths that a worker cannot see."""
