"""Times one call."""

import time
from collections.abc import Callable

import torch


def seconds(run: Callable[[], object]) -> float:
    """A CPU's own time, which others' load does not count in; or a GPU's, until it is done."""
    is_on_gpu = torch.cuda.is_initialized()
    clock = time.perf_counter if is_on_gpu else time.process_time
    started = clock()
    calls = 0
    while clock() - started < 0.05:
        run()
        calls += 1
    if is_on_gpu:
        torch.cuda.synchronize()
    return (clock() - started) / calls
