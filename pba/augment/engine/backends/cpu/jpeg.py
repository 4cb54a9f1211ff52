"""What saving as a JPEG loses, without making the file, which is most of a codec's work.

Every rounding is where libjpeg has it, so the pixels are Pillow's.
"""

import io
from functools import cache
from typing import Any

import numpy as np
from numpy import int32, uintp
from PIL import Image

from pba.augment.engine.backends.cpu import simd
from pba.augment.engine.backends.cpu.kernel import entry
from pba.augment.engine.backends.cpu.packing import inline, stage
from pba.augment.engine.backends.cpu.simd import LANES, lanes, load, store, where

# The discrete cosine transform in 13 bits. Each row goes on backwards, the odd ones negated.
_HALF_ROWS = np.array([
    [8192, 8192, 8192, 8192], [11363, 9633, 6437, 2260],
    [10703, 4433, -4433, -10703], [9633, -2259, -11362, -6436],
    [8192, -8192, -8192, 8192], [6437, -11362, 2261, 9633],
    [4433, -10704, 10704, -4433], [2260, -6436, 9633, -11363],
])  # fmt: skip
_FORWARD = np.hstack([_HALF_ROWS, _HALF_ROWS[:, ::-1] * ([[1], [-1]] * 4)]).astype(int32)
_BACKWARD = np.ascontiguousarray(_FORWARD.T)
_VECTOR = 4 * LANES  # bytes
_ALONG_ROWS = (_VECTOR, 8 * _VECTOR)  # from one value to the next, and from one line to the next
_ALONG_COLUMNS = (8 * _VECTOR, _VECTOR)
# Between RGB and YCbCr, in 16 bits.
_HALF = 1 << 15
_TO_LUMA = (19595, 38470, 7471)
_TO_BLUE = (-11059, -21709, 32768)
_TO_RED = (32768, -27439, -5329)
_OF_BLUE_AND_RED = ((0, 91881), (-22554, -46802), (116130, 0))


@cache
def tables_of(quality: int) -> list[list[int]]:
    """The steps to which the 64 frequencies are rounded: of brightness, and of colour."""
    file = io.BytesIO()
    Image.new("RGB", (1, 1)).save(file, "JPEG", quality=quality)
    saved: Any = Image.open(file)
    return [saved.quantization[0], saved.quantization[1]]


@inline
def _transform(
    source: int, target: int, matrix: np.ndarray, steps: tuple[int, int], bits: int
) -> None:
    for line in range(0, 8 * steps[1], steps[1]):
        for row in range(8):
            total = lanes() * 0 + (1 << bits - 1)
            for column in range(8):
                total += load(source + line + column * steps[0]) * matrix[row, column]
            store(target + line + row * steps[0], total >> bits)


@stage
def _quantise(blocks: int, spare: int, table: np.ndarray) -> None:
    """`blocks` is the address of 64 vectors, which hold a block of 8 x 8 in each lane."""
    _transform(blocks, spare, _FORWARD, _ALONG_ROWS, 11)
    _transform(spare, blocks, _FORWARD, _ALONG_COLUMNS, 15)  # which leaves them 8 times too large
    for frequency in range(64):
        step = table[frequency]
        value = load(blocks + frequency * _VECTOR)
        size = simd.maximum(value, 0 - value) + 4 * step
        rounded = simd.truncated((simd.to_floats(size) + 0.5) * (0.125 / step)) * step
        store(blocks + frequency * _VECTOR, where(value, 0 - rounded, rounded))
    _transform(blocks, spare, _BACKWARD, _ALONG_COLUMNS, 11)
    _transform(spare, blocks, _BACKWARD, _ALONG_ROWS, 18)
    for at in range(blocks, blocks + 64 * _VECTOR, _VECTOR):
        store(at, simd.minimum(simd.maximum(load(at), -128), 127))


@stage
def _compress(plane: np.ndarray, height: int, width: int, table: np.ndarray) -> None:
    """In place. Values run from -128 to 127, and `plane` has room for whole blocks."""
    for y in range(height):
        plane[y, width:] = plane[y, width - 1]
    for y in range(height, len(plane)):
        for x in range(plane.shape[1]):
            plane[y, x] = plane[height - 1, x]
    across = (width + 7) // 8
    count = (height + 7) // 8 * across
    blocks = np.zeros((2, 8, 8, LANES), int32)
    address = np.intp(blocks.ctypes.data)
    for first in range(0, count, LANES):
        for lane in range(min(LANES, count - first)):
            top, left = divmod(first + lane, across)
            for y in range(uintp(8)):
                for x in range(uintp(8)):
                    blocks[0, y, x, lane] = plane[uintp(8 * top) + y, uintp(8 * left) + x]
        _quantise(address, address + 64 * _VECTOR, table)
        for lane in range(min(LANES, count - first)):
            top, left = divmod(first + lane, across)
            for y in range(uintp(8)):
                for x in range(uintp(8)):
                    plane[uintp(8 * top) + y, uintp(8 * left) + x] = blocks[0, y, x, lane]


@stage
def _convert(
    image: np.ndarray, weights: tuple[int, int, int], offset: int, out: np.ndarray
) -> None:
    _, height, width = image.shape
    for y in range(height):
        red, green, blue, own = image[0, y], image[1, y], image[2, y], out[y]
        for x in range(uintp(width)):
            total = red[x] * weights[0] + green[x] * weights[1] + blue[x] * weights[2]
            own[x] = int32(total + offset) >> 16


@stage
def _halve(plane: np.ndarray, height: int, width: int, out: np.ndarray) -> None:
    for y in range(height):
        plane[y, width:] = plane[y, width - 1]
    for y in range((height + 1) // 2):
        upper, lower, own = plane[2 * y], plane[min(2 * y + 1, height - 1)], out[y]
        for x in range(len(own)):
            left, right = uintp(2 * x), uintp(2 * x + 1)
            total = upper[left] + upper[right] + lower[left] + lower[right]
            own[x] = int32(total + 1 + x % 2) >> 2  # halves round down and up in turn


@stage
def _double(half: np.ndarray, height: int, width: int, out: np.ndarray) -> None:
    """Linearly, or by repeating each value if there are too few."""
    rows, columns = (height + 1) // 2, (width + 1) // 2
    sums = np.empty(columns + 2, int32)  # of two rows, with the first and the last repeated
    for y in range(height):
        near, own = half[y // 2], out[y]
        if columns < 3:
            for x in range(width):
                own[x] = near[x // 2]
            continue
        far = half[min(max(y // 2 + 2 * (y % 2) - 1, 0), rows - 1)]
        for x in range(columns):
            sums[uintp(x + 1)] = 3 * near[uintp(x)] + far[uintp(x)]
        sums[0], sums[-1] = sums[1], sums[-2]
        for x in range(columns):
            middle = 3 * sums[uintp(x + 1)]
            own[uintp(2 * x)] = int32(middle + sums[uintp(x)] + 8) >> 4
            own[uintp(2 * x + 1)] = int32(middle + sums[uintp(x + 2)] + 7) >> 4


@stage
def _convert_back(planes: np.ndarray, of_blue: int, of_red: int, out: np.ndarray) -> None:
    height, width = out.shape
    for y in range(height):
        luma, blue, red, own = planes[0, y], planes[1, y], planes[2, y], out[y]
        for x in range(uintp(width)):
            colour = int32(blue[x] * of_blue + red[x] * of_red + _HALF) >> 16
            value = int32(luma[x] + 128 + colour)
            own[x] = min(max(value, int32(0)), int32(255))


@entry
def compress(images: np.ndarray, tables: np.ndarray, out: np.ndarray) -> None:
    """`images` are NCHW, grey or RGB, and `tables` (N, 2, 64)."""
    _, channels, height, width = images.shape
    rows, columns = (height + 15) // 16 * 16, (width + 15) // 16 * 16
    planes = np.zeros((3, rows, columns), int32)
    half = np.empty((rows // 2, columns // 2), int32)
    for number in range(len(images)):
        image = images[number]
        if channels == 1:
            for y in range(height):
                for x in range(uintp(width)):
                    planes[0, y, x] = image[0, y, x] - 128
        else:
            _convert(image, _TO_LUMA, _HALF - (128 << 16), planes[0])
            _convert(image, _TO_BLUE, _HALF - 1, planes[1])
            _convert(image, _TO_RED, _HALF - 1, planes[2])
        _compress(planes[0], height, width, tables[number, 0])
        for channel in range(1, channels):
            _halve(planes[channel], height, width, half)
            _compress(half, (height + 1) // 2, columns // 2, tables[number, 1])
            _double(half, height, width, planes[channel])
        for channel in range(channels):
            of_blue, of_red = _OF_BLUE_AND_RED[channel]
            _convert_back(planes, of_blue, of_red, out[number, channel])
