"""Running task functions on Ray, which does the scheduling and the retries."""

import logging
import os
import secrets
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from ...storage.errors import InfoMLPError, InputError, ResourceError
from ...storage.location import Location
from ..options import Resources
from . import machine, progress
from .runner import Call, Runner

RETRIES = 3
_TOKEN = secrets.token_hex(32)  # one for the process: Ray keeps the first that it reads


@contextmanager
def _private() -> Iterator[None]:
    """Settings for a Ray of our own: on loopback alone, with no usage report, and with a token."""
    variables = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN),
    }
    # Ray reads the first variable as it is imported. Its constant is set too, in case that has happened.
    from ray._private import ray_constants

    with patch.dict(os.environ, variables), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        yield


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join a cluster, or with "local" start one. A connection that the caller has made already is used as it is."""
    import ray

    try:
        with ExitStack() as stack:
            if not ray.is_initialized():
                local: Any = {}
                if address == "local":
                    stack.enter_context(_private())
                    local = {"include_dashboard": False, "num_cpus": machine.cores()}
                stack.callback(ray.shutdown)
                try:
                    ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local)
                except ConnectionError as error:
                    raise ResourceError(f"Cannot reach Ray at {address}: {error}") from error
            yield
    except ray.exceptions.RayTaskError as error:
        raise error.cause if isinstance(error.cause, InfoMLPError | OSError) else error from None
    except ray.exceptions.OutOfMemoryError as error:
        raise ResourceError("Ray stopped a task for lack of memory. Run again with a lower --memory.") from error


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    finally:
        machine.release_memory()


def _survey(files: Sequence[Location], memory: str | None) -> tuple[int, list[Location]]:
    return machine.memory_budget(memory), [file for file in files if not file.is_file()]


class RayRunner(Runner):
    def __init__(self, resources: Resources) -> None:
        import ray

        self.ray, self.resources = ray, resources
        self.task = ray.remote(max_retries=RETRIES)(_apply)
        nodes = self._nodes()
        if not nodes:
            raise ResourceError("The Ray cluster has no node with a CPU. Start a worker, then run again.")
        self.machines, self.has_gpu = len(nodes), bool(ray.cluster_resources().get("GPU"))
        self.cores = int(min(node["Resources"]["CPU"] for node in nodes))
        self.memory = min(budget for budget, _ in self._on_each_node([]))

    def _nodes(self) -> list[dict[str, Any]]:
        return [node for node in self.ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]

    def _on_each_node(self, files: Sequence[Location]) -> list[tuple[int, list[Location]]]:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as Affinity

        tasks = [self.task.options(scheduling_strategy=Affinity(node["NodeID"], soft=True)) for node in self._nodes()]
        return self.ray.get([task.remote(_survey, files, self.resources.memory) for task in tasks])

    def panel_slots(self, most: int) -> int:
        return most

    def threads(self, slots: int) -> int:
        return -(-self.cores // slots)

    def _submit(self, title: str, calls: Sequence[Call], slots: int | None, gpu: bool, fetch: bool) -> list[Any]:
        if gpu and not self.has_gpu:
            raise ResourceError("--device cuda was given, but the Ray cluster has no GPU.")
        # Reserving a share of the node's cores is what bounds the tasks, and so the memory, on each node.
        task = self.task.options(num_cpus=self.threads(slots or self.cores), num_gpus=int(gpu), name=title)
        pending = handles = [task.remote(call.func, *call.args) for call in calls]
        try:
            with progress.stage(title, len(calls)) as stage:
                while pending:
                    done, pending = self.ray.wait(pending, fetch_local=fetch)
                    if fetch:
                        self.ray.get(done)  # so that the first failure stops the rest
                    stage.advance()
        finally:
            for handle in pending:
                self.ray.cancel(handle)
        return handles

    def map(self, title: str, calls: Sequence[Call], slots: int | None = None, gpu: bool = False) -> list[Any]:
        return self.ray.get(self._submit(title, calls, slots, gpu, fetch=True))

    def share(self, value: Any) -> Any:
        return self.ray.put(value)

    def compute(self, title: str, call: Call) -> Any:
        return self._submit(title, [call], 1, gpu=False, fetch=False)[0]

    def check_visible(self, inputs: Sequence[Location], scratch: Location | None = None) -> None:
        probes = {scratch / f"probe-{uuid.uuid4().hex}": scratch.parent} if scratch else {}
        try:
            for probe in probes:
                probe.write(b"")
            reports = self._on_each_node([*probes, *inputs])
        finally:
            for probe in probes:
                probe.delete()
        for node, (_, unseen) in zip(self._nodes(), reports):
            if unseen:
                raise InputError(
                    f"The Ray node {node['NodeManagerAddress']} cannot see "
                    f"{probes.get(unseen[0], unseen[0])}. "
                    "Use a path that every node shares, or an s3:// address."
                )
