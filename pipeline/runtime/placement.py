"""Choosing where a job's tasks run: on threads, or on Ray."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ..options import Resources, TrainingResources
from . import machine, progress
from .runner import Runner


def ray_address(resources: Resources) -> str | None:
    """Where to run: the cluster that was asked for, or the one that this was submitted to, or nowhere."""
    if resources.ray:
        return resources.ray
    if "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:  # set by `ray job submit`
        return os.environ.get("RAY_ADDRESS", "auto")
    return None


def trains_on_ray(resources: TrainingResources) -> bool:
    """A submitted job that holds a GPU itself, by --entrypoint-num-gpus, would wait in vain for Ray to free it."""
    if resources.ray or resources.workers > 1:
        return True
    # Ray sets the second variable for a job that has reserved nothing, to let it see every GPU.
    holds_gpu = (
        os.environ.get("CUDA_VISIBLE_DEVICES") and "RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES" not in os.environ
    )
    return ray_address(resources) is not None and not holds_gpu


@contextmanager
def open_runner(resources: Resources, prefers_gpu: bool = False) -> Iterator[Runner]:
    """With `prefers_gpu`, --device auto takes a cluster's GPUs if it has or can get any."""
    address = ray_address(resources)
    if address is None:
        if resources.device == "cuda":
            machine.require_gpu()
        yield Runner(resources)
        return
    from .ray_runner import RayRunner
    from .ray_session import connected

    with connected(address):
        runner = RayRunner(resources, prefers_gpu)
        progress.log.info(runner.describe())
        yield runner
