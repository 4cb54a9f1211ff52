"""Ordered, bounded read-ahead on threads. Pillow releases the GIL while it decodes."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from pba.core.cgroups import core_limit
from pba.core.errors import PBAError

T = TypeVar("T")
R = TypeVar("R")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(min(cores or 1, core_limit())))


def read_ahead(
    function: Callable[[T], R], items: Iterable[T], threads: int | None, chunk: int = 8
) -> Iterator[R]:
    """Like `map`, holding at most two chunks for each thread. With no threads it is `map`."""
    if threads is None:
        threads = min(usable_cores(), 16)
    if threads == 0:
        yield from map(function, items)
        return
    remaining = iter(items)
    pending: deque[Future[list[R]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        while part := list(islice(remaining, chunk)):
            pending.append(pool.submit(list, map(function, part)))
            if len(pending) >= 2 * threads:
                yield from pending.popleft().result()
        while pending:
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def attempts(
    function: Callable[[T], R],
    items: Iterable[T],
    on_error: Callable[[PBAError], None],
    chunk: int = 8,
) -> Iterator[tuple[T, R]]:
    """Each item with its result, but for those that the user would have to mend."""

    def attempt(item: T) -> tuple[T, R | PBAError]:
        try:
            return item, function(item)
        except PBAError as error:
            return item, error

    for item, result in read_ahead(attempt, items, None, chunk):
        if isinstance(result, PBAError):
            on_error(result)
        else:
            yield item, result
