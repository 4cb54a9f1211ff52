"""What black and white are for each image of a batch, and the colour that fills it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine.colours import Colours, full_scale, per_channel
from pba.images.conversion import PICTURE_CHANNELS
from pba.images.devices import upload

_ALL_BUT_THE_FIRST = (1, 2, 3, 4)


@dataclass(frozen=True)
class Levels:
    """Of NCDHW `values`, which came as `dtype`. Each level broadcasts over them.

    Floats run from 0 to 1, or further if an image does. 16 bits are seldom used to the full, so
    there an image's brightest pixel is its white, and it may grow up to what the type holds.
    """

    values: Tensor
    dtype: torch.dtype
    colours: Colours
    is_volume: bool

    @cached_property
    def _numbers(self) -> Tensor:
        """NaN marks pixels without data, and must not spread to an image's levels."""
        return self.values.nan_to_num(0, 0, 0) if self.dtype.is_floating_point else self.values

    @cached_property
    def black(self) -> Tensor:
        return self._numbers.amin(_ALL_BUT_THE_FIRST, keepdim=True).clamp(max=0)

    @cached_property
    def white(self) -> Tensor:
        least = 255 if self.dtype == torch.uint8 else 1
        return self._numbers.amax(_ALL_BUT_THE_FIRST, keepdim=True).clamp(min=least)

    @cached_property
    def ceiling(self) -> Tensor:
        return self.white.clamp(min=full_scale(self.dtype))

    @cached_property
    def fill(self) -> Tensor:
        """(N, C). The usual grey would be far off for most bands, so they take their own mean."""
        count, channels = self.values.shape[:2]
        has_usual_range = self.dtype == torch.uint8 or self.dtype.is_floating_point
        is_picture = channels in PICTURE_CHANNELS and not self.is_volume and has_usual_range
        if not is_picture and not self.colours.is_fill_given:
            return self._numbers.mean((2, 3, 4))
        fill = per_channel("fill", self.colours.fill, channels) / 255 * full_scale(self.dtype)
        exact = np.tile(fill, (count, 1)).astype(np.float32)
        return upload(exact, self.values.device).to(self.values.dtype)

    def clipped_(self, values: Tensor, index: Tensor | slice = slice(None)) -> Tensor:
        return values.clamp_(min=self.black[index]).clamp_(max=self.ceiling[index])

    def as_shares(self, values: Tensor, index: Tensor) -> Tensor:
        """The images with these numbers, from 0 for black to 1 for white."""
        return (values - self.black[index]) / (self.white - self.black)[index]

    def from_shares(self, shares: Tensor, index: Tensor) -> Tensor:
        values = shares * (self.white - self.black)[index] + self.black[index]
        return self.clipped_(values, index)


def as_dtype(values: Tensor, dtype: torch.dtype) -> Tensor:
    if dtype.is_floating_point:
        return values.to(dtype)
    return _converted(values.round_(), dtype)


def as_floats(images: Tensor) -> Tensor:
    if images.is_floating_point():
        return images if images.dtype == torch.float64 else images.float()
    return _converted(images, torch.float32)


def _converted(values: Tensor, dtype: torch.dtype) -> Tensor:
    if not values.is_cpu:
        return values.to(dtype)
    # NumPy asks for huge pages, which makes this several times as fast.
    return torch.from_numpy(values.numpy().astype(str(dtype).removeprefix("torch.")))
