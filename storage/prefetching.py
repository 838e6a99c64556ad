"""Reading ahead."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def prefetch[T](items: Iterable[T]) -> Iterator[T]:
    """Yield `items` while another thread makes the next one."""
    source = iter(items)
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(next, source, None)
        while (item := pending.result()) is not None:
            pending = pool.submit(next, source, None)
            yield item
