"""The time that a trace would take on one-core machines, with a driver and shared storage beside them.

Nothing overlaps. A stage is the driver's own work, then the sending of arguments and shared values, then the tasks, and
then the return of their results. Each task goes to the machine that is free first, and waits for its own files. A value
goes once to each machine that needs it, always from the machine that made it.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from .trace import DRIVER


@dataclass(frozen=True)
class Cluster:
    bytes_a_second: float  # each way, on each machine's own link. Every byte of a file crosses it
    task_seconds: float = 0.005  # for Ray to hand a task over and report its end
    start_seconds: float = 2.0  # for a worker to import the code and load the compiled kernels
    has_one_disk: bool = False  # whether the waits for the disk in the trace count, one after the other

    @classmethod
    def of_gigabits(cls, gigabits):
        return cls(gigabits * 1e9 / 8)

    def seconds(self, cost):
        return cost.cpu + cost.file_bytes / self.bytes_a_second


ONE_HOST = Cluster(math.inf, has_one_disk=True)  # as when the workers are processes on the traced machine


@dataclass
class StageTime:
    title: str
    driver: float
    sending: float
    tasks: float

    @property
    def total(self):
        return self.driver + self.sending + self.tasks


class Replay:
    def __init__(self, trace, cluster):
        self.trace = trace
        self.cluster = cluster
        self.maker = defaultdict(lambda: DRIVER)  # of each value
        self.copies = set()  # of values, as (number, machine)
        self.started = set()  # the machines that have run a task

    def _place(self, stage):
        """The machine of each task, and when the last one ends."""
        free_at = [0.0] * self.trace.machines
        places = []
        for task in stage.tasks:
            place = free_at.index(min(free_at))
            free_at[place] += self.cluster.task_seconds + self.cluster.seconds(task.cost)
            if place not in self.started:
                self.started.add(place)
                free_at[place] += self.cluster.start_seconds
            if self.cluster.has_one_disk:
                free_at[place] += task.cost.waited
            places.append(place)
        waited = sum(task.cost.waited for task in stage.tasks) if self.cluster.has_one_disk else 0
        return places, max(*free_at, waited)

    def _sending(self, stage, places):
        """The time of the busiest link before the tasks, and of the driver's after them."""
        sent, received = Counter(), Counter()
        returned = 0
        for task, place in zip(stage.tasks, places):
            sent[DRIVER] += task.argument_bytes
            received[place] += task.argument_bytes
            for number in task.reads:
                if self.maker[number] != place and (number, place) not in self.copies:
                    self.copies.add((number, place))
                    sent[self.maker[number]] += self.trace.value_bytes[number]
                    received[place] += self.trace.value_bytes[number]
            self.maker[task.result] = place
            if stage.returns:
                returned += self.trace.value_bytes[task.result]
        return (max([0, *sent.values(), *received.values()]) + returned) / self.cluster.bytes_a_second

    def time(self, stage):
        places, tasks = self._place(stage)
        driver = self.cluster.seconds(stage.before) + (stage.before.waited if self.cluster.has_one_disk else 0)
        return StageTime(stage.title, driver, self._sending(stage, places), tasks)


def replay(trace, cluster):
    """The time of each stage."""
    state = Replay(trace, cluster)
    return [state.time(stage) for stage in trace.stages]


def seconds(trace, cluster):
    return sum(stage.total for stage in replay(trace, cluster))
