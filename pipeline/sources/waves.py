"""Running many tasks whose results come back to this process, without holding all of those at once."""

from collections.abc import Iterator, Sequence
from functools import partial

from ..runtime.runner import Runner


def in_waves[T](runner: Runner, title: str, calls: Sequence[partial[T]], result_bytes: int) -> Iterator[T]:
    """The results in order. A wave is as many as fit the memory at `result_bytes` each, and keeps every core busy."""
    wave = max(runner.memory // result_bytes, runner.cores * runner.machines)
    for start in range(0, len(calls), wave):
        yield from runner.map(title, calls[start : start + wave])
