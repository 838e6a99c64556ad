"""The demo on a machine that other programs keep busy."""

import subprocess
import sys
from contextlib import ExitStack

from infomlp.pipeline.runtime import machine

from .timing import INFOMLP, in_turn, process


def _demo_beside(busy_processes):
    with ExitStack() as stack:
        for _ in range(busy_processes):
            spinning = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(spinning.kill)
        return process(*INFOMLP, "demo")[0]


def headline_sharing(repeats):
    _demo_beside(0)  # compiles the kernels, if they are new
    times = in_turn({"busy": lambda: _demo_beside(machine.cores()), "alone": lambda: _demo_beside(0)}, repeats)
    return [("Time of the demo, with a busy process on each core", "its time alone", times["busy"] / times["alone"])]
