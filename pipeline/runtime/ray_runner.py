"""Running task functions on Ray, which does the scheduling and the retries."""

import logging
import math
import os
import secrets
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar, cast

from ...storage.errors import InfoMLPError, InputError, ResourceError
from ...storage.location import Location
from ...storage.manifest import Json
from ..options import Resources
from . import machine, progress
from .runner import LIGHT, Needs, Runner

T = TypeVar("T")
RETRIES = 3  # of a task whose worker was lost; Ray does not retry one that raised
_TOKEN = secrets.token_hex(32)  # one for the process: Ray keeps the first that it reads


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Set environment variables for the length of a block."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Have the Ray that this process starts listen on loopback alone.

    The variable is the public switch, and serves the processes that Ray starts. This process read it when Ray was
    imported, and `ray.init` swaps a loopback address for the machine's own. So the constant is the only way here, and
    putting it back lets the process join a real cluster afterwards.
    """
    from ray._private import ray_constants

    before = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        with _environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}):
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


@contextmanager
def _session(address: str) -> Iterator[None]:
    """Connect, and disconnect at the end. A Ray of our own is on loopback, has a token and sends no usage report."""
    import ray

    with ExitStack() as stack:
        connect = partial(ray.init, address, logging_level=logging.ERROR, log_to_driver=False)
        if address == "local":
            variables = {
                "RAY_USAGE_STATS_ENABLED": "0",
                "RAY_USAGE_STATS_REPORT_URL": "disabled",  # or Ray would report that reports are off
                "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN),
            }
            stack.enter_context(_environment(variables))
            stack.enter_context(_on_loopback())
            connect = partial(connect, include_dashboard=False, num_cpus=machine.cores())
        stack.callback(ray.shutdown)
        try:
            connect()
        except ConnectionError as error:
            raise ResourceError(f"Cannot reach Ray at {address}: {error}") from error
        yield


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Join a cluster, or with "local" start one. A connection that the caller has made already is used as it is."""
    import ray

    try:
        with ExitStack() as stack:
            if not ray.is_initialized():
                stack.enter_context(_session(address))
            yield
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, InfoMLPError | OSError):  # the user can act on these, and needs no remote trace
            raise error.cause from None
        raise
    except ray.exceptions.OutOfMemoryError as error:
        raise ResourceError("Ray stopped a task for lack of memory. Run again with a lower --memory.") from error


def _apply(function: Callable[..., T], *arguments: object) -> T:
    try:
        return function(*arguments)
    finally:
        machine.release_memory()


def _survey(files: Sequence[Location], memory: str | None) -> tuple[int, list[Location]]:
    """This machine's memory budget, and those of `files` that it cannot see."""
    return machine.memory_budget(memory), [file for file in files if not file.is_file()]


class RayRunner(Runner):
    """Runs tasks on the connected cluster. Its cores and memory are those of the smallest node."""

    def __init__(self, resources: Resources) -> None:
        import ray

        self.ray = ray
        self.resources = resources
        self.task = ray.remote(max_retries=RETRIES)(_apply)
        nodes = self._nodes()
        if not nodes:
            raise ResourceError("The Ray cluster has no node with a CPU. Start a worker, then run again.")
        self.machines = len(nodes)
        self.has_gpu = bool(ray.cluster_resources().get("GPU"))
        self.cores = int(min(node["Resources"]["CPU"] for node in nodes))
        self.memory = min(budget for budget, _ in self._on_each_node([]))

    def _nodes(self) -> list[Json]:
        return [node for node in self.ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]

    def _on_each_node(self, files: Sequence[Location]) -> list[tuple[int, list[Location]]]:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as Affinity

        tasks = [self.task.options(scheduling_strategy=Affinity(node["NodeID"], soft=True)) for node in self._nodes()]
        return self.ray.get([task.remote(_survey, files, self.resources.memory) for task in tasks])

    def panel_slots(self, most: int) -> int:
        return most

    def threads(self, slots: int) -> int:
        return math.ceil(self.cores / slots)

    def _submit(self, title: str, calls: Sequence[partial[T]], needs: Needs, fetch: bool) -> list[Any]:
        """Run the calls to their end, and return Ray's handles to their results."""
        if needs.gpu and not self.has_gpu:
            raise ResourceError("--device cuda was given, but the Ray cluster has no GPU.")
        # Reserving a share of the node's cores is what bounds the tasks, and so the memory, on each node.
        task = self.task.options(num_cpus=self.threads(needs.slots or self.cores), num_gpus=int(needs.gpu), name=title)
        handles = [task.remote(call.func, *call.args) for call in calls]
        pending = handles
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

    def map(self, title: str, calls: Sequence[partial[T]], needs: Needs = LIGHT) -> list[T]:
        return self.ray.get(self._submit(title, calls, needs, fetch=True))

    def share(self, value: T) -> T:
        return cast(T, self.ray.put(value))

    def compute(self, title: str, calls: Sequence[partial[T]], needs: Needs = LIGHT) -> list[T]:
        return self._submit(title, calls, needs, fetch=False)

    def check_visible(self, inputs: Sequence[Location], scratch: Location | None = None) -> None:
        if scratch is None:
            self._refuse_unseen({file: file for file in inputs})
            return
        marker = scratch / f"probe-{uuid.uuid4().hex}"
        try:
            marker.write(b"")
            self._refuse_unseen({marker: scratch.parent, **{file: file for file in inputs}})
        finally:
            marker.delete()

    def _refuse_unseen(self, shown_as: dict[Location, Location]) -> None:
        """Every node must see each key. The error names its value, which is the path that the user gave."""
        reports = self._on_each_node(list(shown_as))
        for node, (_, unseen) in zip(self._nodes(), reports):
            if unseen:
                raise InputError(
                    f"The Ray node {node['NodeManagerAddress']} cannot see {shown_as[unseen[0]]}. "
                    "Use a path that every node shares, or an s3:// address."
                )
