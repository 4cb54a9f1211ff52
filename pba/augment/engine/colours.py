"""The per-channel constants of a call: the fill colour and the normalisation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.images.conversion import PICTURE_CHANNELS
from pba.images.devices import is_tracing, upload
from pba.policy.matrices import LUMA

_USUAL_FILL = (125, 122, 113)


@dataclass(frozen=True)
class Colours:
    fill: tuple[float, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    dtype: torch.dtype  # uint8 when nothing is normalised
    is_fill_given: bool = True

    @classmethod
    def checked(
        cls,
        fill: float | Sequence[float] | None,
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
        deviation = _numbers("std", 1 if std is None else std, 1)
        if min(deviation) == 0:
            raise PBAError("std must be above 0.")
        centre = _numbers("mean", 0 if mean is None else mean, 1)
        colour = _numbers("fill", _USUAL_FILL if fill is None else fill, 255)
        return cls(colour, centre, deviation, dtype, fill is not None)


def full_scale(dtype: torch.dtype) -> int:
    """The value that is 1 on the scale of `mean` and `std`."""
    return 1 if dtype.is_floating_point else torch.iinfo(dtype).max


def per_channel(name: str, values: tuple[float, ...], channels: int) -> np.ndarray:
    if channels == 1 and len(values) == 3:
        return np.array([np.dot(values, LUMA) / 65536])
    if len(values) not in (1, channels):
        raise PBAError(
            f"{name} has {len(values)} numbers, for images of {channels} channels. Give one, or "
            "one for each."
        )
    return np.broadcast_to(values, channels)


@lru_cache(maxsize=64)
def constants(colours: Colours, channels: int, white: int = 255) -> np.ndarray:
    """Three rows of `channels` floats: fill, scale and offset. Output is pixel * scale + offset."""
    has_fill = colours.is_fill_given or channels in PICTURE_CHANNELS
    fill = per_channel("fill", colours.fill if has_fill else (0,), channels)
    mean = per_channel("mean", colours.mean, channels)
    std = per_channel("std", colours.std, channels)
    return np.array([fill.round(), 1 / (white * std), -mean / std], np.float32)


def constants_on(
    colours: Colours, channels: int, device: torch.device, white: int = 255
) -> torch.Tensor:
    if is_tracing():  # a tracer's tensors hold no values, so none may reach the cache
        return torch.tensor(constants(colours, channels, white).tolist(), device=device)
    return _uploaded(colours, channels, device, white)


@lru_cache(maxsize=64)
def _uploaded(colours: Colours, channels: int, device: torch.device, white: int) -> torch.Tensor:
    with torch.inference_mode(False):  # the cache outlives the caller's mode
        return upload(constants(colours, channels, white), device)


def normalise(images: torch.Tensor, colours: Colours) -> torch.Tensor:
    """Turn a batch into `colours.dtype`."""
    if colours.dtype == torch.uint8:
        return images
    found = constants_on(colours, int(images.shape[1]), images.device, full_scale(images.dtype))
    _, scale, offset = found.view(3, -1, *[1] * (images.ndim - 2))
    return images.to(torch.float32, copy=True).mul_(scale).add_(offset).to(colours.dtype)


def _numbers(name: str, value: Any, top: int) -> tuple[float, ...]:
    try:
        values = tuple(torch.as_tensor(value, dtype=torch.float64).flatten().tolist())
    except (TypeError, ValueError, RuntimeError):
        values = ()
    if not values or not all(0 <= v <= top for v in values):
        raise PBAError(
            f"{name} must be one number from 0 to {top}, or one for each channel, not "
            f"{brief(value)}."
        )
    return values
