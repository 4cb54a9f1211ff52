"""Ordered, bounded read-ahead on threads. Pillow releases the GIL while it decodes."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def read_ahead(
    function: Callable[[T], R], items: Iterable[T], workers: int | None, chunk: int = 8
) -> Iterator[R]:
    """Like `map`, holding at most two chunks for each worker. With no workers it is `map`."""
    workers = min(usable_cores(), 16) if workers is None else workers
    if workers == 0:
        yield from map(function, items)
        return
    remaining = iter(items)
    pending: deque[Future[list[R]]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        while part := list(islice(remaining, chunk)):
            pending.append(pool.submit(list, map(function, part)))
            if len(pending) >= 2 * workers:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
