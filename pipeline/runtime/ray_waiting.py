"""Waiting for room on a cluster: saying for what, making do with less, and giving up in the end."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import ray
from ray.util.placement_group import PlacementGroup

from ...storage.errors import ResourceError
from ..options import Resources
from .progress import log
from .ray_nodes import is_growing, is_queued, live_nodes, resources_of, selector_of
from .ray_shape import Node, Request

POLL_SECONDS = 0.5
BUSY_SECONDS = 10  # before taken nodes count as busy: the job's own processes hold them as they start
REMINDER_SECONDS = 60
UNLIKELY_SECONDS = 60  # the default limit where no node is large enough, and none is on its way
LIKELY_SECONDS = 3600  # and where room may well come


class Unplaced(ResourceError):
    """Ray found no room in time."""


def _on_offer(request: Request, nodes: Sequence[Node]) -> str:
    able = [node.total for node in request.allowed(nodes) if node.total.cores]
    if not able:
        return "The cluster has no worker"
    if request.amount.gpus and not any(amount.gpus for amount in able):
        return "The cluster has no GPU"
    if places := request.places(nodes):
        return f"The cluster has room for {places}"
    return f"The largest node has {max(able, key=lambda amount: amount.times(request.amount))}"


class Waiter:
    """Watches over `count` equal requests while none of them runs."""

    def __init__(self, title: str, resources: Resources, count: int = 1, remedy: str = "Add such a node") -> None:
        self.title = title
        self.limit = resources.wait
        # For a node that is not on its way. None can join a Ray that the job started for itself.
        self.patience = 0 if resources.ray == "local" else self._limit_or(UNLIKELY_SECONDS)
        self.count = count
        self.remedy = remedy
        self.reset()

    def reset(self) -> None:
        """Something moved."""
        self.since = time.monotonic()
        self.hoped = self.since  # when there was last a reason to expect room
        self.said = ""
        self.said_at = self.since

    def _wanted(self, request: Request) -> str:
        return f"{request.amount} on one node" if self.count == 1 else f"{self.count} times {request.amount}"

    def _say(self, request: Request, reason: str) -> None:
        now = time.monotonic()
        if reason != self.said or now - self.said_at >= REMINDER_SECONDS:
            log.info(f"{self.title}: waiting for {self._wanted(request)}. {reason}.")
            self.said = reason
            self.said_at = now

    def _wait(self, request: Request, reason: str, remedy: str, limit: float, since: float) -> None:
        now = time.monotonic()
        if now - since > limit:
            raise Unplaced(
                f"{self.title} needs {self._wanted(request)}, and did not get it in {now - self.since:.0f} s. "
                f"{reason}. {remedy}, or give a longer --wait."
            )
        self._say(request, reason)

    def _limit_or(self, default: float) -> float:
        return default if self.limit is None else self.limit

    def _wait_for_nodes(self, request: Request, nodes: Sequence[Node]) -> None:
        if is_growing():
            self.hoped = time.monotonic()
            remedy = "See `ray status` for what holds it up"
            self._wait(request, "The autoscaler is starting a node", remedy, self._limit_or(LIKELY_SECONDS), self.since)
        else:
            self._wait(request, _on_offer(request, nodes), self.remedy, self.patience, self.hoped)

    def check(self, request: Request, is_task: bool = True) -> Request:
        """Say what the wait is for, or give up. Returns the request, or a smaller one that can start now."""
        waited = time.monotonic() - self.since
        nodes = live_nodes()
        if request.places(nodes) < self.count:
            self._wait_for_nodes(request, nodes)
            return request
        self.hoped = time.monotonic()
        if waited < BUSY_SECONDS:
            return request

        if request.free_places(nodes) >= self.count or (is_task and not is_queued(request.amount)):
            if waited >= REMINDER_SECONDS:
                reason = (
                    "Ray has room, but is still starting a process, or bringing its inputs, or killing it for memory"
                )
                self._wait(request, reason, "See Ray's logs", self._limit_or(LIKELY_SECONDS), self.since)
        elif smaller := request.lessened(nodes, self.count):
            log.info(f"{self.title}: other jobs hold a part of the nodes, so reserving only {smaller.amount}.")
            return smaller
        else:
            reason = "The nodes that are large enough are busy"
            self._wait(request, reason, "Stop another job, add a node", self._limit_or(LIKELY_SECONDS), self.since)
        return request


@contextmanager
def _demand(request: Request, count: int) -> Iterator[PlacementGroup]:
    """A placement group is a demand that an autoscaler sees, and that needs no process."""
    bundles = [resources_of(request.amount)] * count
    group = ray.util.placement_group(bundles, bundle_label_selector=[selector_of(request)] * count)
    try:
        yield group
    finally:
        ray.util.remove_placement_group(group)


def await_node(waiter: Waiter, request: Request) -> None:
    """Ask for nodes that could hold the waiter's requests, and return once they are there, busy or not."""
    if request.places(live_nodes()) >= waiter.count:
        return
    with _demand(request, waiter.count):
        while request.places(live_nodes()) < waiter.count:
            waiter.check(request, is_task=False)
            time.sleep(POLL_SECONDS)


def await_room(waiter: Waiter, request: Request) -> Request:
    """Queue until all of the waiter's requests can start at once. Returns the request that was granted."""
    while True:
        with _demand(request, waiter.count) as group:
            asked = request
            while request == asked:
                if group.wait(1):
                    return request
                request = waiter.check(request, is_task=False)
