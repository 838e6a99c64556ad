"""Notices and progress. Both go to the `infomlp` logger, which the commands send to standard error."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

log = logging.getLogger("infomlp")
LINE_SECONDS = 10
_task = threading.local()


class Stage:
    """Shows a bar on a terminal, and otherwise a line now and then, each with the time left."""

    def __init__(self, title: str, total: float, bar: Any) -> None:
        self.title, self.total, self.bar = title, total, bar
        self.done, self.note = 0.0, ""
        self.started = self.shown = time.monotonic()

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
        _task.stage, _task.reported = self, 0.0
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
    with ExitStack() as stack:
        bar = None
        if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            bar.add_task(title, total=total)
        current = Stage(title, total, bar)
        yield current
    if (seconds := time.monotonic() - current.started) >= 1:
        log.info(f"{title}: {seconds:.1f} s")
