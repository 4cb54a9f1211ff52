"""Captures work in a CUDA graph, and leaves the process sound if that fails."""

import random
import warnings
from collections.abc import Callable

import numpy as np
import torch

_WARM_UPS = 3


def captured(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Returns what replays `work`, which also runs a few times. Raises if it cannot be replayed."""
    main = torch.cuda.current_stream()
    side = torch.cuda.Stream()
    generator = torch.cuda.default_generators[device.index or torch.cuda.current_device()]
    sound = generator.clone_state()
    debug_mode = torch.cuda.get_sync_debug_mode()
    side.wait_stream(main)
    try:
        torch.cuda.set_stream(side)
        work()  # the first call tunes kernels, and may wait for them
        draws = _host_draws()
        # Finding out now is cheap. A capture that fails half way spoils the stream.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
            torch.cuda.set_sync_debug_mode("error")
        for _ in range(_WARM_UPS):
            work()
        torch.cuda.set_sync_debug_mode(debug_mode)
        if _host_draws() != draws:
            raise RuntimeError("it draws random numbers on the CPU, which a replay would freeze")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side):
            work()
    except BaseException:
        generator.graphsafe_set_state(sound)  # torch 2.11 leaves it capturing
        raise
    finally:
        torch.cuda.set_sync_debug_mode(debug_mode)
        torch.cuda.set_stream(main)
        main.wait_stream(side)
    return graph.replay


def _host_draws() -> tuple[object, ...]:
    _, keys, position, *_ = np.random.get_state()
    return random.getstate(), np.asarray(keys).tolist(), position, torch.get_rng_state().tolist()
