"""Reading ahead."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def prefetch[T](items: Iterable[T]) -> Iterator[T]:
    """Yield `items` while another thread makes the next one."""
    source = iter(items)
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(next, source, None)
        while (item := pending.result()) is not None:
            pending = pool.submit(next, source, None)
            yield item


def map_ahead[T, R](function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Yield each item's result in order, while `threads` others work on the next ones."""
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
