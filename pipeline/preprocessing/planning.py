"""The plan for a job on the machines that will run it."""

from functools import partial

from ..runtime import machine
from ..runtime.gpu_checks import require_triton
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


def plan_on(runner: Runner, size: Size, gpu: bool, ledger: Ledger | None = None) -> Plan:
    """With a ledger, the plan keeps what an interrupted run has finished."""
    gpu_memory = measure_gpu(runner) if gpu else None
    earlier = ledger.result(CUT, SavedCut) if ledger and ledger.finished([CUT]) else None
    return Plan(size, runner.memory, runner.cores, runner.machines, gpu_memory, earlier)
