"""What this machine or container allows."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa

from ...storage.errors import ResourceError
from ..options import parse_size

DEFAULT_SHARE = 0.6  # of the memory: the rest is for the page cache, other programs and Ray's object store
IMPORTS = 300 << 20  # bytes: Python, NumPy, Arrow and Numba, before any data
# glibc's allocator: two of its parameters, and the largest values to which it would raise them by itself.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
USUAL_TRIM_BYTES = 64 << 20
USUAL_MMAP_BYTES = 32 << 20
STEP_BYTES = 256 << 20  # more than a training step frees, with the default batch and network


def _limit(*files: str) -> list[int]:
    """The numbers in the first of these cgroup files that sets a limit."""
    for file in files:
        with suppress(OSError, ValueError):
            return [int(word) for word in Path("/sys/fs/cgroup", file).read_text().split()]
    return []


def cores() -> int:
    """The cores that this process may use, within a container's quota."""
    count = os.cpu_count() or 1
    if sys.platform == "linux":
        count = len(os.sched_getaffinity(0))
    if limit := _limit("cpu.max"):
        quota, period = limit
        count = min(count, math.ceil(quota / period))
    return max(1, count)


def memory_budget(memory: str | None) -> int:
    if memory is not None:
        return parse_size(memory)
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return int(DEFAULT_SHARE * min([physical, *_limit("memory.max", "memory/memory.limit_in_bytes")]))


def require_gpu() -> None:
    import torch

    if not torch.cuda.is_available():
        raise ResourceError("--device cuda was given, but torch finds no GPU. Leave the option out.")


def release_memory() -> None:
    """Hand freed memory back between stages: allocators keep it, and it counts against the budget."""
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def _set_allocator(parameter: int, value: int) -> None:
    with suppress(AttributeError):  # not glibc
        ctypes.CDLL(None).mallopt(parameter, value)


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep what one training step frees for the next. Else the system takes it back, and each page faults in again."""
    _set_allocator(M_MMAP_THRESHOLD, USUAL_MMAP_BYTES)
    _set_allocator(M_TRIM_THRESHOLD, STEP_BYTES)
    try:
        yield
    finally:
        _set_allocator(M_TRIM_THRESHOLD, USUAL_TRIM_BYTES)
