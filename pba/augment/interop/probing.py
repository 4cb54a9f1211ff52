"""Runs the user's code under a seed, and finds out whether it moves pixels."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

_PROBE_SIDE = 96
_SPOT = (18, 30)  # away from the centre and the diagonals, so that any flip or turn moves it
_SPOT_REACH = 3
_PROBES = 400  # a move that happens one time in a hundred is seen 98 times in a hundred
_MOST_NUDGES = 0.08  # of the probes; a blur may shift the spot a little


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """The global generators that users' code draws from, put back afterwards."""
    states = random.getstate(), np.random.get_state()
    is_cuda = device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if is_cuda else []):
        torch.default_generator.manual_seed(seed)
        if is_cuda:
            torch.cuda.default_generators[device.index or 0].manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])


def moves_pixels(change: Callable[[Tensor, int], Tensor]) -> bool:
    """Two images that differ in one spot get the same draws. Do they still differ there?"""
    generator = torch.Generator().manual_seed(0)
    dark = torch.randint(40, 70, (1, 3, _PROBE_SIDE, _PROBE_SIDE), generator=generator).byte()
    spotted = dark.clone()
    ys, xs = (slice(place - _SPOT_REACH, place + _SPOT_REACH + 1) for place in _SPOT)
    spotted[..., ys, xs] = 240
    nudges = 0
    for seed in range(_PROBES):
        gaps = (change(spotted, seed).float() - change(dark, seed).float()).abs().mean(1)
        smoothed = F.avg_pool2d(gaps, 2 * _SPOT_REACH + 1, 1, _SPOT_REACH)[0]
        if smoothed.max() > 2 * smoothed.median() + 20:  # or it was covered, or drowned
            place = (smoothed > 0.7 * smoothed.max()).nonzero().float().mean(0)
            distance = float((place - torch.tensor(_SPOT)).abs().max())
            nudges += distance > _SPOT_REACH
            is_gone = smoothed[_SPOT] < 0.1 * smoothed.max()
            if (distance > 2 * _SPOT_REACH and is_gone) or nudges > _MOST_NUDGES * _PROBES:
                return True
    return False
