"""Choosing where a job's tasks run: on threads, or on Ray."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ..options import Resources
from . import machine, progress
from .runner import Runner


def ray_address(resources: Resources) -> str | None:
    """Where to run: the cluster that was asked for, or the one that this was submitted to, or nowhere."""
    if resources.ray:
        return resources.ray
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:  # set by `ray job submit`
        return os.environ.get("RAY_ADDRESS", "auto")
    return None


@contextmanager
def open_runner(resources: Resources) -> Iterator[Runner]:
    address = ray_address(resources)
    if address is None:
        if resources.device == "cuda":
            machine.require_gpu()
        yield Runner(resources)
        return
    from .ray_runner import RayRunner, connected

    with connected(address):
        runner = RayRunner(resources)
        progress.log.info(f"Running on Ray: {runner.machines} node(s) of {runner.cores} core(s).")
        yield runner
