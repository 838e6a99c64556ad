"""The plan for a job on the machines that will run it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ..options import Resources, Spreading
from ..runtime import machine
from ..runtime.gpu_checks import require_triton
from ..runtime.placement import open_runner
from ..runtime.resume import Ledger
from ..runtime.runner import Needs, Runner
from .budget import CUT, Plan, SavedCut
from .size import Size


def _free_gpu_memory() -> int:
    machine.require_gpu()
    require_triton()
    import torch

    return torch.cuda.mem_get_info()[0]


def measure_gpu(runner: Runner) -> int:
    """Its free memory. A GPU that cannot diffuse is refused."""
    return runner.map("Measuring the GPU", [partial(_free_gpu_memory)], Needs(gpu=True))[0]


@contextmanager
def runner_for(resources: Resources, spreading: Spreading) -> Iterator[Runner]:
    with open_runner(resources) as runner:
        runner.machines = spreading.machines or runner.machines
        if resources.device == "cuda":
            measure_gpu(runner)  # to fail before the long reading
        yield runner


def plan_on(runner: Runner, size: Size, gpu: bool, ledger: Ledger | None = None) -> Plan:
    """With a ledger, the plan keeps what an interrupted run has finished."""
    gpu_memory = measure_gpu(runner) if gpu else None
    earlier = ledger.result(CUT, SavedCut) if ledger and ledger.finished([CUT]) else None
    return Plan(size, runner.memory, runner.cores, runner.machines, gpu_memory, earlier)
