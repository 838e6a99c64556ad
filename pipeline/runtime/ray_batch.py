"""One stage's calls on Ray, from their submission to their end."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import ray

from . import progress
from .ray_nodes import live_nodes
from .ray_relay import Listener
from .ray_session import RETRIES, explaining, killed_repeatedly
from .ray_shape import Request
from .ray_tasks import Errand, cancel, remote
from .ray_waiting import POLL_SECONDS, Waiter


class Batch:
    def __init__(self, title: str, calls: Sequence[partial[Any]], request: Request, errand: Errand) -> None:
        self.title = title
        self.calls = calls
        self.request = request  # it shrinks if other jobs leave no room for it
        self.errand = errand
        self.handles: list[Any] = [None] * len(calls)
        self._prefix = uuid.uuid4().hex
        self._pending: dict[ray.ObjectRef, int] = {}  # each call's number, by its receipt
        self._attempts: defaultdict[str, list[str]] = defaultdict(list)  # each one's node, by the task's name

    def _name(self, number: int) -> str:
        return f"{self._prefix}-{number}"

    def _submit(self, numbers: Sequence[int]) -> None:
        task = remote(self.title, self.request, self.errand.job)
        for number in numbers:
            call = self.calls[number]
            receipt, self.handles[number] = task.remote(self.errand, self._name(number), call.func, *call.args)
            self._pending[receipt] = number

    def _withdraw(self) -> list[int]:
        cancel(self._pending)
        numbers = list(self._pending.values())
        self._pending.clear()
        return numbers

    def _collect(self) -> int:
        """Wait a little, and return how many calls ended."""
        done, _ = ray.wait(list(self._pending), num_returns=len(self._pending), timeout=POLL_SECONDS)
        ray.get(done)  # so that the first failure stops the rest
        for receipt in done:
            del self._pending[receipt]
        return len(done)

    def _is_running(self) -> bool:
        """This also bounds the kills for memory, where the caller connected to Ray and so left them unbounded."""
        names = map(self._name, self._pending.values())
        started = [self._attempts[name] for name in names if name in self._attempts]
        if any(max(Counter(nodes).values()) > 1 + RETRIES for nodes in started):
            raise killed_repeatedly(self.title)
        alive = {node.id for node in live_nodes()}
        return any(nodes[-1] in alive for nodes in started)

    def run(self, waiter: Waiter, listener: Listener) -> None:
        with explaining(self.title), progress.stage(self.title, len(self.calls)) as stage:
            try:
                self._submit(range(len(self.calls)))
                while self._pending:
                    if ended := self._collect():
                        stage.advance(ended)
                    starts = listener.hear()
                    for name, node in starts:
                        self._attempts[name].append(node)
                    if ended or self._is_running() or starts:
                        waiter.reset()
                    elif (smaller := waiter.check(self.request)) != self.request:
                        self.request = smaller
                        self._submit(self._withdraw())
                        waiter.reset()
            except BaseException:
                self._withdraw()
                listener.hear()
                raise
