"""News from running tasks to the driver: that they started, and what they logged."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError

from .progress import log
from .ray_nodes import HEAD

# News is not worth holding up the work for.
SAY_SECONDS = 5
HEAR_SECONDS = 0.5


@dataclass
class News:
    lines: list[tuple[int, str]] = field(default_factory=list)  # each with its level
    starts: list[tuple[str, str]] = field(default_factory=list)  # a task's name and its node, for each attempt


@ray.remote(num_cpus=0, resources={HEAD: 0.001}, max_restarts=-1)
class _Mailbox:
    def __init__(self) -> None:
        self.news = News()

    def start(self, task: str, node: str) -> None:
        self.news.starts.append((task, node))

    def say(self, level: int, line: str) -> None:
        self.news.lines.append((level, line))

    def collect(self) -> News:
        news = self.news
        self.news = News()
        return news


class _Forwarder(logging.Handler):
    def __init__(self, mailbox: Any) -> None:
        super().__init__()
        self.mailbox = mailbox

    def emit(self, record: logging.LogRecord) -> None:
        # Waiting for the reply puts the line in the mailbox before the task's result reaches the driver.
        with suppress(RayError):
            ray.get(self.mailbox.say.remote(record.levelno, record.getMessage()), timeout=SAY_SECONDS)


class Relay:
    """Made by the driver, and passed to each task."""

    def __init__(self) -> None:
        self.mailbox = _Mailbox.remote()  # type: ignore[attr-defined]
        self.level = log.getEffectiveLevel()

    @contextmanager
    def forwarding(self) -> Iterator[None]:
        """On a worker: send what is logged to the driver."""
        forwarder = _Forwarder(self.mailbox)
        log.setLevel(self.level)
        log.addHandler(forwarder)
        try:
            yield
        finally:
            log.removeHandler(forwarder)

    def report_start(self, task: str) -> None:
        """On a worker. Ray does not tell a driver whether its task runs or waits."""
        self.mailbox.start.remote(task, ray.get_runtime_context().get_node_id())


class Listener:
    """The driver's end of a relay."""

    def __init__(self, relay: Relay) -> None:
        self.relay = relay
        self.asked: ray.ObjectRef | None = None

    def hear(self) -> list[tuple[str, str]]:
        """Log what the tasks have logged since the last call, and return the starts. A late reply serves the next."""
        asked = self.asked or self.relay.mailbox.collect.remote()
        self.asked = asked
        if not ray.wait([asked], timeout=HEAR_SECONDS)[0]:
            return []
        self.asked = None
        try:
            news: News = ray.get(asked)
        except RayError:  # the mailbox is being restarted
            return []
        for level, line in news.lines:
            log.log(level, line)
        return news.starts
