"""Blur, noise and cutouts, in place on NCDHW floats."""

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine.deep.levels import Levels
from pba.augment.engine.plan import BLUR_BITS, NOISE_BITS, NOISE_DEVIATION, Column
from pba.images.devices import upload


def blur(values: Tensor, rows: np.ndarray) -> None:
    """Blend towards the binomial filter 1, 2, 1 along every axis."""
    numbers = np.flatnonzero(rows[:, Column.BLUR])
    if not len(numbers):
        return
    index = upload(numbers, values.device)
    sharp = values[index]
    blurred = sharp
    for axis, length in enumerate(values.shape[2:], 2):
        if length > 1:
            ends = blurred.narrow(axis, 0, 1), blurred, blurred.narrow(axis, -1, 1)
            framed = torch.cat(ends, axis)
            blurred = (framed.narrow(axis, 0, length) + framed.narrow(axis, 2, length)) / 4 + (
                blurred / 2
            )
    weights = (rows[numbers, Column.BLUR] / (1 << BLUR_BITS)).astype(np.float32)
    values[index] = sharp + upload(weights, values.device).view(-1, 1, 1, 1, 1) * (blurred - sharp)


def add_noise(values: Tensor, levels: Levels, rows: np.ndarray) -> None:
    numbers = np.flatnonzero(rows[:, Column.NOISE])
    if not len(numbers):
        return
    noise = values.new_empty(len(numbers), *values.shape[1:])
    generator = torch.Generator(values.device)
    for own, (factor, seed) in zip(noise, rows[numbers, Column.NOISE : Column.WARPED], strict=True):
        deviation = factor * NOISE_DEVIATION / 255 / (1 << NOISE_BITS)
        own.normal_(0, deviation, generator=generator.manual_seed(int(seed)))
    index = upload(numbers, values.device)
    noisy = torch.addcmul(values[index], noise, (levels.white - levels.black)[index])
    values[index] = levels.clipped_(noisy, index)


def cut_out(values: Tensor, levels: Levels, numbers: np.ndarray, cubes: np.ndarray) -> None:
    """Fills a cube in the images with these numbers. Each has x, y, z of two corners."""
    for number in numbers.tolist():
        left, top, front, right, bottom, back = cubes[number].clip(min=0).tolist()
        fill = levels.fill[number].view(-1, 1, 1, 1)
        values[number, :, front:back, top:bottom, left:right] = fill
