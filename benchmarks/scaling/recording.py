"""A real `preprocess`, planned for a cluster of one-core machines and run a task at a time, which leaves a trace."""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from unittest import mock

import psutil
from ray import cloudpickle

from infomlp.pipeline import preprocess
from infomlp.pipeline.options import Resources
from infomlp.pipeline.runtime import machine
from infomlp.pipeline.runtime.runner import LIGHT, Runner

from .trace import Cost, Stage, Task, Trace


@dataclass
class Handle:
    """Stands for a value that stays on the cluster."""

    number: int
    value: object


class Meter:
    def __init__(self):
        self.last = self._read()

    @staticmethod
    def _read():
        files = psutil.Process().io_counters()
        return time.process_time(), time.perf_counter(), files.read_chars + files.write_chars

    def lap(self):
        """The cost of all that this process has done since the last lap."""
        earlier, self.last = self.last, self._read()
        cpu, clock, file_bytes = (now - then for now, then in zip(self.last, earlier))
        return Cost(cpu, max(clock - cpu, 0), file_bytes)


def sent_bytes(value):
    """Serialise a value as Ray does, so that the time is counted too."""
    buffers = []
    rest = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return len(rest) + sum(buffer.raw().nbytes for buffer in buffers)


class Recorder(Runner):
    recomputes = True

    def __init__(self, machines, memory):
        super().__init__(Resources(memory=memory))
        self.cores = 1
        self.machines = machines
        self.trace = Trace(machines)
        self.meter = Meter()

    def panel_slots(self, most):
        return most

    def share(self, value):
        self.trace.value_bytes.append(sent_bytes(value))
        return Handle(len(self.trace.value_bytes) - 1, value)

    def _stage(self, title, calls, returns):
        sent = [sent_bytes([part for part in call.args if not isinstance(part, Handle)]) for call in calls]
        stage = Stage(title, self.meter.lap(), [], returns)
        results = []
        for call, argument_bytes in zip(calls, sent):
            result = self.share(call.func(*(part.value if isinstance(part, Handle) else part for part in call.args)))
            machine.release_memory()
            reads = [part.number for part in call.args if isinstance(part, Handle)]
            stage.tasks.append(Task(self.meter.lap(), argument_bytes, reads, result.number))
            results.append(result)
        self.trace.stages.append(stage)
        return results

    def compute(self, title, calls, needs=LIGHT):
        return self._stage(title, calls, returns=False)

    def map(self, title, calls, needs=LIGHT):
        return [result.value for result in self._stage(title, calls, returns=True)]


def record(source, out, machines, memory):
    recorder = Recorder(machines, memory)
    with mock.patch("infomlp.pipeline.preprocessing.planning.open_runner", lambda resources: nullcontext(recorder)):
        preprocess(source, out)
    recorder.map("Committing", [])
    return recorder.trace
