"""The most memory that a program took, with its loader's workers."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import psutil
import torch

Result = TypeVar("Result")
_PAUSE = 0.1  # seconds


class Memory(NamedTuple):
    host: int = 0
    device: int = 0

    def or_more(self, other: "Memory") -> "Memory":
        return Memory(*map(max, self, other))


def with_peak_memory(work: Callable[[], Result]) -> tuple[Result, Memory]:
    """For a process that does nothing else."""
    is_done = threading.Event()
    peak = 0

    def watch() -> None:
        nonlocal peak
        while not is_done.wait(_PAUSE):
            peak = max(peak, _in_use())

    threading.Thread(target=watch, daemon=True).start()
    try:
        result = work()
    finally:
        is_done.set()
    on_device = torch.cuda.max_memory_reserved() if torch.cuda.is_initialized() else 0
    return result, Memory(max(peak, _in_use()), on_device)


def _in_use() -> int:
    process = psutil.Process()
    total = process.memory_info().rss
    for child in process.children(recursive=True):
        with suppress(psutil.Error):
            total += child.memory_full_info().uss  # most of a forked worker's is shared
    return total
