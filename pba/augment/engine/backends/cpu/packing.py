"""Images as the kernel holds them: 32 bits a pixel, 0x00BBGGRR, with grey in all three bytes.

Rows are whole vectors long, so only packing and unpacking have to mind the end of a row.
"""

from typing import Any

import numpy as np
from numba import njit

from pba.augment.engine.backends.cpu import simd
from pba.augment.engine.backends.cpu.simd import (
    LANES,
    bits_of,
    load,
    maximum,
    minimum,
    store,
    to_floats,
)
from pba.policy.matrices import LUMA

Lanes = Any  # a simd.Vector
Frame = tuple[int, int, int]  # height, width, and the words from one row to the next
Canvas = tuple[int, int, int, bool]  # channels, height, width, and whether channels come last

OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
stage = njit(no_cpython_wrapper=True, **OPTIONS)
inline = njit(no_cpython_wrapper=True, forceinline=True, **OPTIONS)
load_plane = simd.byte_loader(1)
_load_pixels = simd.byte_loader(3)
store_8, store_16, store_32 = map(simd.storer, (8, 16, 32))
_store_pixels = simd.storer(8, items=3)
_weave_16 = simd.storer(16, 3)
_weave_32 = simd.storer(32, 3)


@inline
def split(pixel: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    return pixel & 255, pixel >> 8 & 255, pixel >> 16 & 255


@inline
def join(red: Lanes, green: Lanes, blue: Lanes) -> Lanes:
    return red | green << 8 | blue << 16


@inline
def clamp(value: Lanes, high: int) -> Lanes:
    return minimum(maximum(value, 0), high)


@inline
def luma(pixel: Lanes) -> Lanes:
    red, green, blue = split(pixel)
    return red * LUMA[0] + green * LUMA[1] + blue * LUMA[2] + 32768 >> 16


@stage
def pack(image: int, canvas: Canvas, target: int, frame: Frame) -> None:
    channels, rows, columns, channels_last = canvas
    height, width, stride = frame
    for y in range(height):
        for x in range(0, width, LANES):
            at = y * columns + x
            count = width - x
            if channels_last:
                pixel = _load_pixels(image + 3 * at, count)
            elif channels == 1:
                pixel = load_plane(image + at, count) * 0x010101
            else:
                pixel = join(
                    load_plane(image + at, count),
                    load_plane(image + at + rows * columns, count),
                    load_plane(image + at + 2 * rows * columns, count),
                )
            store(target + 4 * (y * stride + x), pixel)


@inline
def _normalised(value: Lanes, scale: float, offset: float, item_size: int) -> Lanes:
    """The bits of a float32, or of a bfloat16 that is rounded to even."""
    bits = bits_of(to_floats(value) * scale + offset)
    return bits if item_size == 4 else bits + 0x7FFF + (bits >> 16 & 1) >> 16


@stage
def unpack(
    source: int, frame: Frame, out: int, canvas: Canvas, item_size: int, constants: np.ndarray
) -> None:
    channels, rows, columns, channels_last = canvas
    height, width, stride = frame
    for channel in range(0 if channels_last else channels):
        scale = constants[1, channel]
        offset = constants[2, channel]
        for y in range(height):
            for x in range(0, width, LANES):
                value = load(source + 4 * (y * stride + x)) >> 8 * channel & 255
                to = out + ((channel * rows + y) * columns + x) * item_size
                if item_size == 1:
                    store_8(to, (value,), width - x)
                elif item_size == 2:
                    store_16(to, (_normalised(value, scale, offset, 2),), width - x)
                else:
                    store_32(to, (_normalised(value, scale, offset, 4),), width - x)
    for y in range(height if channels_last else 0):
        for x in range(0, width, LANES):
            pixel = load(source + 4 * (y * stride + x))
            to = out + 3 * (y * columns + x) * item_size
            if item_size == 1:
                _store_pixels(to, (pixel,), width - x)
                continue
            red, green, blue = split(pixel)
            red = _normalised(red, constants[1, 0], constants[2, 0], item_size)
            green = _normalised(green, constants[1, 1], constants[2, 1], item_size)
            blue = _normalised(blue, constants[1, 2], constants[2, 2], item_size)
            if item_size == 2:
                _weave_16(to, (red, green, blue), width - x)
            else:
                _weave_32(to, (red, green, blue), width - x)


@inline
def contains(frame: Frame, y: Lanes, x: Lanes) -> Lanes:
    return (y | x | frame[0] - 1 - y | frame[1] - 1 - x) >= 0
