"""What this machine or container allows."""

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa

from ..options import parse_size
from . import limits
from .gpu_checks import uses_gpu

DEFAULT_SHARE = 0.6  # of the memory: the rest is for the page cache, other programs and Ray's object store
IMPORTS = 300 << 20  # bytes: Python, NumPy, Arrow and Numba, before any data
# glibc's allocator: two of its parameters, and the largest values to which it would raise them by itself.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
USUAL_TRIM_BYTES = 64 << 20
USUAL_MMAP_BYTES = 32 << 20
STEP_BYTES = 256 << 20  # more than a training step frees, with the default batch and network


def cores() -> int:
    """The cores that this process may use, within the quota of a container or a job."""
    count = os.cpu_count() or 1
    if sys.platform == "linux":
        count = len(os.sched_getaffinity(0))
    return math.ceil(min([count, *limits.core_limits()]))


def memory_budget(memory: str | None) -> int:
    if memory is not None:
        return parse_size(memory)
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return int(DEFAULT_SHARE * min([physical, *limits.memory_limits()]))


def limit_threads() -> None:
    """Arrow and torch start a thread for each of the host's cores, and under a quota those only wait for each other."""
    most = cores()
    if pa.cpu_count() > most:
        pa.set_cpu_count(most)
    torch = sys.modules.get("torch")
    if torch and torch.get_num_threads() > most:
        torch.set_num_threads(most)


def require_gpu() -> None:
    uses_gpu("cuda")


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
