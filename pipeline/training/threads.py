"""How many of torch's threads a network trains on."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

# Rows times weights in one step. With less for each, threads wait for one another for longer than they save.
THREAD_WORK = 25_000_000


@contextmanager
def threads_for(step_work: int) -> Iterator[None]:
    """It goes by the work and never by the machine's load, since the number of threads changes how sums are rounded."""
    allowed = torch.get_num_threads()
    torch.set_num_threads(min(allowed, max(step_work // THREAD_WORK, 1)))
    try:
        yield
    finally:
        torch.set_num_threads(allowed)
