"""The elastic warp of 8-bit images and their masks. Images are addresses.

A `field` is one of `elastic.flat_fields`. The arithmetic is the reference's, step by step.
"""

import math

import numpy as np

from pba.augment.engine.backends.cpu import bilinear, simd
from pba.augment.engine.backends.cpu.packing import Frame, Lanes, contains, inline, stage
from pba.augment.engine.backends.cpu.simd import LANES, gather, lanes, load, store, where
from pba.augment.engine.backends.cpu.warping import folded
from pba.augment.engine.elastic import FREQUENCIES, WAVES


@stage
def _waves_along(length: int) -> np.ndarray:
    """As (WAVES, length), with room for a last vector."""
    waves = np.zeros((WAVES, length + LANES), np.float32)
    for place in range(length):
        for nth, frequency in enumerate(FREQUENCIES):
            angle = (place + 0.5) / length * frequency
            waves[2 * nth, place] = math.cos(angle) / math.sqrt(len(FREQUENCIES))
            waves[2 * nth + 1, place] = math.sin(angle) / math.sqrt(len(FREQUENCIES))
    return waves


@stage
def _weights_in_rows(field: np.ndarray, frame: Frame) -> np.ndarray:
    """(height, 2, WAVES): for x and y, how far each wave along a row reaches, in 1/256 pixel."""
    along_y = _waves_along(frame[0])
    weights = np.empty((frame[0], 2, WAVES), np.float32)
    for y in range(frame[0]):
        for axis in range(2):
            for wave in range(WAVES):
                total = 0.0
                for other in range(WAVES):
                    total += field[axis, other, wave] * along_y[other, y]
                weights[y, axis, wave] = total * 256 * frame[1 - axis]
    return weights


@inline
def _sources(weights: np.ndarray, along_x: np.ndarray, y: int, x: int) -> tuple[Lanes, Lanes]:
    """Where the pixels of a vector come from, as x and y in 1/256 pixel."""
    across = down = simd.to_floats(lanes() * 0)
    for wave in range(WAVES):
        at = np.intp(along_x.ctypes.data) + wave * along_x.strides[0] + 4 * x
        heights = simd.as_floats(load(at))
        across += heights * weights[y, 0, wave]
        down += heights * weights[y, 1, wave]
    return simd.truncated(across) + (lanes() + x << 8), simd.truncated(down) + (y << 8)


@stage
def bend(
    source: int, target: int, frame: Frame, field: np.ndarray, fill: int, reflects: bool,
    spare_words: int,
) -> None:  # fmt: skip
    height, width, stride = frame
    weights = _weights_in_rows(field, frame)
    along_x = _waves_along(width)
    for y in range(height):
        for first in range(0, width, bilinear.RUN):
            count = min(bilinear.RUN, width - first)
            for x in range(0, count, LANES):
                xs, ys = _sources(weights, along_x, y, first + x)
                places = (xs >> 8, xs & 255), (ys >> 8, ys & 255)
                bilinear.list_anywhere(spare_words + 16 * x, frame, *places, reflects)
            bilinear.interpolate(
                source, target + 4 * (y * stride + first), spare_words, count, fill
            )


@stage
def bend_indices(source: int, target: int, frame: Frame, field: np.ndarray, reflects: bool) -> None:
    """Each pixel takes the nearest, or -1."""
    height, width, stride = frame
    weights = _weights_in_rows(field, frame)
    along_x = _waves_along(width)
    for y in range(height):
        for x in range(0, width, LANES):
            xs, ys = _sources(weights, along_x, y, x)
            xs, ys = xs + 128 >> 8, ys + 128 >> 8
            if reflects:
                xs, ys = folded(xs, width), folded(ys, height)
            covered = contains(frame, ys, xs)
            found = gather(source, ys * stride + xs & covered)
            store(target + 4 * (y * stride + x), where(covered, found, -1))
