"""The stages that change pixels' values. `image`, `source` and `target` are addresses."""

import numpy as np

from pba.augment.engine.backends.cpu import packing, simd
from pba.augment.engine.backends.cpu.packing import Frame, Lanes, clamp, inline, join, split, stage
from pba.augment.engine.backends.cpu.simd import LANES, gather, lanes, load, store, where
from pba.augment.engine.plan import (
    BLUR_BITS,
    COLOUR_BITS,
    HASH_FACTORS,
    NOISE_BITS,
    NOISE_MEAN,
    Column,
)
from pba.policy.operations import Primitive

Weights = tuple[int, int, int, int]  # of red, green and blue, and an offset
RowSums = tuple[Lanes, Lanes]  # of red with blue, and of green

TABLE_WORDS = 3 * 256


@stage
def _mean_grey(image: int, frame: Frame) -> int:
    height, width, stride = frame
    everything = 0
    area = height * width
    for y in range(height):
        for x in range(0, width, LANES):
            everything += simd.total(
                packing.luma(load(image + 4 * (y * stride + x))) & (lanes() < width - x)
            )
    return (2 * everything + area) // (2 * area)


@inline
def colour_row(row: np.ndarray, channel: int, mean: int) -> Weights:
    at = Column.COLOUR + 5 * channel
    offset = int(row[at + 3] + row[at + 4] * mean) + (1 << COLOUR_BITS - 1)
    return int(row[at]), int(row[at + 1]), int(row[at + 2]), offset


@inline
def mixed(pixel: tuple[Lanes, Lanes, Lanes], weights: Weights) -> Lanes:
    red, green, blue = pixel
    total = red * weights[0] + green * weights[1] + blue * weights[2] + weights[3]
    return clamp(total >> COLOUR_BITS, 255)


@inline
def _mix_channels(image: int, frame: Frame, red: Weights, green: Weights, blue: Weights) -> None:
    for at in range(image, image + 4 * frame[0] * frame[2], 4 * LANES):
        pixel = split(load(at))
        store(at, join(mixed(pixel, red), mixed(pixel, green), mixed(pixel, blue)))


@stage
def recolour(image: int, frame: Frame, row: np.ndarray, channels: int) -> None:
    at = Column.COLOUR + 4
    mean = _mean_grey(image, frame) if row[at] or row[at + 5] or row[at + 10] else 0
    green = colour_row(row, 1, mean)
    red = colour_row(row, 0, mean) if channels == 3 else green
    blue = colour_row(row, 2, mean) if channels == 3 else green
    if red[1] or red[2] or green[0] or green[2] or blue[0] or blue[1]:
        _mix_channels(image, frame, red, green, blue)
    else:  # constant zeros spare two thirds of the products
        red = (red[0], 0, 0, red[3])
        green = (0, green[1], 0, green[3])
        blue = (0, 0, blue[2], blue[3])
        _mix_channels(image, frame, red, green, blue)


@inline
def _row_sums(source: int, frame: Frame, y: int, x: int, centre: int) -> RowSums:
    """Each pixel, times `centre`, and its two neighbours. The edge of the image is repeated."""
    _, width, stride = frame
    at = source + 4 * (y * stride + x)
    own = load(at)
    left = where(lanes() == -x, own, load(at - 4))
    right = where(lanes() == width - 1 - x, own, load(at + 4))
    outer = (own & 0xFF00FF) * centre + (left & 0xFF00FF) + (right & 0xFF00FF)
    return outer, (own & 0xFF00) * centre + (left & 0xFF00) + (right & 0xFF00)


@inline
def _sums(above: RowSums, own: RowSums, below: RowSums, centre: int) -> tuple[Lanes, Lanes, Lanes]:
    """The same over 3 x 3 pixels, for each channel."""
    outer = above[0] + own[0] * centre + below[0]
    return outer & 0xFFFF, above[1] + own[1] * centre + below[1] >> 8, outer >> 16


@inline
def _blurred(value: Lanes, sums: Lanes, weight: int) -> Lanes:
    rest = (1 << BLUR_BITS) - weight
    return value * (16 * rest) + sums * weight + (8 << BLUR_BITS) >> BLUR_BITS + 4


@stage
def blur(source: int, target: int, frame: Frame, weight: int) -> None:
    for x in range(0, frame[1], LANES):
        above = own = _row_sums(source, frame, 0, x, 2)
        for y in range(frame[0]):
            at = 4 * (y * frame[2] + x)
            below = _row_sums(source, frame, min(y + 1, frame[0] - 1), x, 2)
            sums = _sums(above, own, below, 2)
            above, own = own, below
            red, green, blue = split(load(source + at))
            red = _blurred(red, sums[0], weight)
            green = _blurred(green, sums[1], weight)
            store(target + at, join(red, green, _blurred(blue, sums[2], weight)))


@inline
def _noisy(value: Lanes, bits: Lanes, factor: int) -> Lanes:
    bits = (bits ^ bits >> 15 & 0x1FFFF) * HASH_FACTORS[0]
    bits = (bits ^ bits >> 12 & 0xFFFFF) * HASH_FACTORS[1]
    bits = bits ^ bits >> 15 & 0x1FFFF
    pairs = (bits & 0xFF00FF) + (bits >> 8 & 0xFF00FF)
    draw = (pairs & 0xFFFF) + (pairs >> 16) - NOISE_MEAN
    return clamp(value + (draw * factor + (1 << NOISE_BITS - 1) >> NOISE_BITS), 255)


@stage
def noise(image: int, frame: Frame, factor: int, seed: int, channels: int) -> None:
    apart = channels // 3
    for y in range(frame[0]):
        for x in range(0, frame[1], LANES):
            at = image + 4 * (y * frame[2] + x)
            bits = (lanes() + y * frame[1] + x) * 3 + seed
            red, green, blue = split(load(at))
            red = _noisy(red, bits, factor)
            green = _noisy(green, bits + apart, factor)
            store(at, join(red, green, _noisy(blue, bits + 2 * apart, factor)))


@inline
def _blended(base: Lanes, value: Lanes, factor: float) -> Lanes:
    return clamp(simd.truncated(simd.to_floats(value - base) * factor + simd.to_floats(base)), 255)


@stage
def blend(image: int, frame: Frame, primitive: int, factor: float) -> None:
    mean = _mean_grey(image, frame) if primitive == Primitive.BLEND_MEAN else 0
    for at in range(image, image + 4 * frame[0] * frame[2], 4 * LANES):
        red, green, blue = split(load(at))
        base = packing.luma(load(at)) if primitive == Primitive.BLEND_GREY else lanes() * 0 + mean
        red = _blended(base, red, factor)
        green = _blended(base, green, factor)
        store(at, join(red, green, _blended(base, blue, factor)))


@inline
def _sharpened(value: Lanes, sums: Lanes, factor: float) -> Lanes:
    smooth = (2 * (sums + 4 * value) + 13) * 20165 >> 19  # exactly a division by 26, at this size
    return _blended(smooth, value, factor)


@stage
def sharpen(source: int, target: int, frame: Frame, factor: float) -> None:
    inner = (frame[0] - 2, frame[1] - 2, 0)
    for x in range(0, frame[1], LANES):
        above = own = _row_sums(source, frame, 0, x, 1)
        for y in range(frame[0]):
            at = 4 * (y * frame[2] + x)
            below = _row_sums(source, frame, min(y + 1, frame[0] - 1), x, 1)
            sums = _sums(above, own, below, 1)
            above, own = own, below
            red, green, blue = split(load(source + at))
            red = _sharpened(red, sums[0], factor)
            green = _sharpened(green, sums[1], factor)
            pixel = join(red, green, _sharpened(blue, sums[2], factor))
            is_inner = packing.contains(inner, lanes() * 0 + y - 1, lanes() + x - 1)
            store(target + at, where(is_inner, pixel, load(source + at)))


@stage
def tables_from_histogram(scratch: np.ndarray, first: int, frame: Frame, primitive: int) -> None:
    """For the image at `scratch[first]`. The counts turn into the tables where they lie."""
    height, width, stride = frame
    for entry in range(TABLE_WORDS):
        scratch[entry] = 0
    for y in range(height):
        for x in range(width):
            pixel = scratch[np.uint64(first + y * stride + x)]
            scratch[pixel & 255] += 1
            scratch[256 + (pixel >> 8 & 255)] += 1
            scratch[512 + (pixel >> 16 & 255)] += 1
    for table in range(0, TABLE_WORDS, 256):
        low, high = 0, 255
        while not scratch[table + low]:
            low += 1
        while not scratch[table + high]:
            high -= 1
        step = (height * width - scratch[table + high]) // 255
        scale = 255 / max(high - low, 1)
        below = step // 2
        for grey in range(256):
            value = grey
            if primitive == Primitive.STRETCH and high > low:
                value = int(grey * scale - low * scale)
            elif primitive == Primitive.EQUALIZE and step:
                value = int(below / step)
                below = below + scratch[table + grey]
            scratch[table + grey] = min(max(value, 0), 255)


@stage
def look_up(image: int, frame: Frame, tables: int, apart: int) -> None:
    for at in range(image, image + 4 * frame[0] * frame[2], 4 * LANES):
        red, green, blue = split(load(at))
        red = gather(tables, red)
        green = gather(tables + apart, green)
        store(at, join(red, green, gather(tables + 2 * apart, blue)))
