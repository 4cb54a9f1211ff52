"""The per-channel constants of a call: the fill colour and the normalisation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.images.devices import is_tracing, upload
from pba.policy.matrices import LUMA


@dataclass(frozen=True)
class Colours:
    fill: tuple[float, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    dtype: torch.dtype  # uint8 when nothing is normalised

    @classmethod
    def checked(
        cls,
        fill: float | Sequence[float],
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        dtype: torch.dtype | None = None,
    ) -> "Colours":
        if (mean is None) != (std is None):
            raise PBAError("Give mean and std together, or neither.")
        if not dtype:
            dtype = torch.uint8 if mean is None else torch.float32
        if not dtype.is_floating_point and (dtype != torch.uint8 or mean is not None):
            raise PBAError(f"dtype must be a floating type such as torch.float32, not {dtype}.")
        deviation = _per_channel("std", 1 if std is None else std, 1)
        if min(deviation) == 0:
            raise PBAError("std must be above 0.")
        centre = _per_channel("mean", 0 if mean is None else mean, 1)
        return cls(_per_channel("fill", fill, 255), centre, deviation, dtype)


@lru_cache(maxsize=64)
def constants(colours: Colours, channels: int) -> np.ndarray:
    """Three rows of `channels` floats: fill, scale and offset. Output is pixel * scale + offset."""

    def fitted(values: tuple[float, ...]) -> np.ndarray:
        if channels == 1 and len(values) == 3:
            return np.array([np.dot(values, LUMA) / 65536])
        return np.broadcast_to(values, channels)

    fill = fitted(colours.fill)
    mean = fitted(colours.mean)
    std = fitted(colours.std)
    return np.array([fill.round(), 1 / (255 * std), -mean / std], np.float32)


def constants_on(colours: Colours, channels: int, device: torch.device) -> torch.Tensor:
    if is_tracing():  # a tracer's tensors hold no values, so none may reach the cache
        return torch.tensor(constants(colours, channels).tolist(), device=device)
    return _uploaded(colours, channels, device)


@lru_cache(maxsize=64)
def _uploaded(colours: Colours, channels: int, device: torch.device) -> torch.Tensor:
    with torch.inference_mode(False):  # the cache outlives the caller's mode
        return upload(constants(colours, channels), device)


def normalise(images: torch.Tensor, colours: Colours) -> torch.Tensor:
    """Turn NCHW pixels of 0 to 255 into `colours.dtype`."""
    if colours.dtype == torch.uint8:
        return images
    per_channel = constants_on(colours, int(images.shape[1]), images.device)
    _, scale, offset = per_channel[:, :, None, None]
    return images.to(torch.float32, copy=True).mul_(scale).add_(offset).to(colours.dtype)


def _per_channel(name: str, value: Any, top: int) -> tuple[float, ...]:
    try:
        values = tuple(torch.as_tensor(value, dtype=torch.float64).flatten().tolist())
    except (TypeError, ValueError, RuntimeError):
        values = ()
    if len(values) not in (1, 3) or not all(0 <= v <= top for v in values):
        raise PBAError(f"{name} must be one or three numbers from 0 to {top}, not {brief(value)}.")
    return values
