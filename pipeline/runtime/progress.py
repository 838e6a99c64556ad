"""Notices and progress. Both go to the `infomlp` logger, which the commands send to standard error."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

log = logging.getLogger("infomlp")
LINE_SECONDS = 10  # between two lines of a log: often enough to show life, and not so often as to bury the notices
_task = threading.local()


class Stage:
    """Shows a bar on a terminal, and otherwise a line now and then, each with the time left."""

    def __init__(self, title: str, total: float, bar: Progress | None) -> None:
        self.title = title
        self.total = total
        self.bar = bar
        self.done = 0.0
        self.note = ""
        self.started = time.monotonic()
        self.shown = self.started

    def expect(self, total: float) -> None:
        """Revise the total, so that the time left allows for work that will end early. It never falls below `done`."""
        self.total = max(total, self.done)
        if self.bar:
            self.bar.update(self.bar.task_ids[0], total=self.total)

    def advance(self, amount: float = 1) -> None:
        self.done += amount
        now = time.monotonic()
        if self.bar:
            self.bar.update(self.bar.task_ids[0], completed=self.done, description=f"{self.title} {self.note}")
        elif now - self.shown >= LINE_SECONDS and 0 < self.done < self.total:
            self.shown = now
            left = (now - self.started) * (self.total / self.done - 1)
            log.info(f"{self.title}: {self.done / self.total:.0%}, about {left:.0f} s left. {self.note}".strip())

    @contextmanager
    def task(self) -> Iterator[None]:
        """Count one unit of work, of which `tick` may report parts early."""
        _task.stage = self
        _task.reported = 0.0
        try:
            yield
            self.advance(1 - _task.reported)
        finally:
            _task.stage = None


def tick(share: float) -> None:
    """Report a share of the running task as done. On a Ray worker, only whole tasks are counted."""
    if current := getattr(_task, "stage", None):
        _task.reported += share
        current.advance(share)


@contextmanager
def stage(title: str, total: float) -> Iterator[Stage]:
    """Show the progress of `total` units of work, and at the end how long they took."""
    with ExitStack() as stack:
        bar = None
        if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            bar.add_task(title, total=total)
        current = Stage(title, total, bar)
        yield current
    seconds = time.monotonic() - current.started
    if seconds >= 1:
        log.info(f"{title}: {seconds:.1f} s")
