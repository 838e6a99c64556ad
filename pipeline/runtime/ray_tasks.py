"""What runs on a Ray worker around each call, and how a request becomes the options of a task."""

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import ray
from ray._raylet import IMPLICIT_RESOURCE_PREFIX  # type: ignore[attr-defined]

from ...storage.errors import InputError
from ...storage.location import Location
from . import machine
from .ray_nodes import selector_of
from .ray_relay import Relay
from .ray_session import RETRIES
from .ray_shape import Request

# Files that a node must see, each with the path that the user gave, for the error to name.
type Witnesses = Mapping[Location, Location]
RESOURCE_STEPS = 10_000  # Ray counts resources in these fractions
_seen: set[tuple[str, Location]] = set()  # on a worker, for each job


def _refuse_unseen(witnesses: Witnesses) -> None:
    for file, shown in witnesses.items():
        if not file.is_file():
            raise InputError(
                f"The Ray node {ray.util.get_node_ip_address()} cannot see {shown}. "
                "Use a path that every node shares, or an s3:// address."
            )


@dataclass(frozen=True)
class Errand:
    """What goes with every task of a job."""

    job: str
    relay: Relay
    witnesses: Witnesses

    def check_paths(self) -> None:
        """Once in each process, which covers the nodes that join later."""
        unchecked = {file: shown for file, shown in self.witnesses.items() if (self.job, file) not in _seen}
        _refuse_unseen(unchecked)
        _seen.update((self.job, file) for file in unchecked)


def _apply[T](errand: Errand, name: str, function: Callable[..., T], *arguments: object) -> tuple[None, T]:
    """The first result is a receipt: fetching it shows a failure, and leaves the second where it is."""
    errand.relay.report_start(name)
    errand.check_paths()
    if torch := sys.modules.get("torch"):  # it keeps the thread count of the process's first task
        torch.set_num_threads(int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))
    try:
        with errand.relay.forwarding():
            return None, function(*arguments)
    finally:
        machine.release_memory()


def _apply_once(*arguments: Any) -> tuple[None, object]:
    """A function of its own, since Ray keeps `max_calls` by function."""
    return _apply(*arguments)


_ON_CPU = ray.remote(max_retries=RETRIES, num_returns=2)(_apply)
# A process that has used one GPU keeps its memory, and cannot be given another.
_ON_GPU = ray.remote(max_retries=RETRIES, num_returns=2, max_calls=1)(_apply_once)
# It reserves nothing, so a busy node answers at once.
CHECK_PATHS = ray.remote(num_cpus=0, max_retries=RETRIES)(_refuse_unseen)


def cancel(handles: Iterable[ray.ObjectRef]) -> None:
    """Leave out the tasks that have ended: Ray aborts the driver if one is cancelled while its end is recorded."""
    for handle in handles:
        if not ray.wait([handle], timeout=0, fetch_local=False)[0]:
            ray.cancel(handle)


def remote(title: str, request: Request, job: str) -> Any:
    """A Ray function that takes an errand, a name for the task, a function and its arguments."""
    amount = request.amount
    resources = {}
    if request.per_node:
        # Every node has one unit of any resource whose name starts so, and that bounds the tasks on each.
        resources[IMPLICIT_RESOURCE_PREFIX + job] = max(1, RESOURCE_STEPS // request.per_node) / RESOURCE_STEPS
    return (_ON_GPU if amount.gpus else _ON_CPU).options(
        name=title,
        num_cpus=amount.cores,
        num_gpus=amount.gpus,
        memory=amount.memory or None,
        resources=resources,
        label_selector=selector_of(request),
    )
