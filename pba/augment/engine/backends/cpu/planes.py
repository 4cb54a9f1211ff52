"""Work that needs no packed copy of an image, on uint8 NCHW as it lies.

That is the source effects, and plans that only recolour, flip and cut out. Indices are unsigned,
or Numba's check for negative ones would keep the loops from being vectorised.
"""

import numpy as np
from numpy import int32, uint64, uintp

from pba.augment.engine.backends.cpu import packing, simd
from pba.augment.engine.backends.cpu.colour import Weights, colour_row, mixed
from pba.augment.engine.backends.cpu.kernel import entry
from pba.augment.engine.backends.cpu.packing import inline, load_plane, stage
from pba.augment.engine.backends.cpu.simd import LANES, load, store
from pba.augment.engine.backends.cpu.warping import share_of, square
from pba.augment.engine.plan import COLOUR_BITS, Column

_FEWEST_FOR_PAIRS = 1 << 14
_BLOCK = 2 * LANES  # pixels whose sums stay in registers
_ONE = 1 << COLOUR_BITS
_WHITE = 255 * _ONE + _ONE // 2
_NEGATIVE = (-_ONE, 0, 0, _WHITE), (0, -_ONE, 0, _WHITE), (0, 0, -_ONE, _WHITE)


@entry
def look_up(images: np.ndarray, tables: np.ndarray, out: np.ndarray) -> None:
    """`images` are (N, C, pixels), and `tables` (N, C, 256)."""
    of_pairs = np.empty((256, 256), np.uint16)
    # A table for two pixels at once halves the work, if there are enough to pay for it.
    paired = images.shape[2] // 8 * 8 if images.shape[2] >= _FEWEST_FOR_PAIRS else 0
    for number in range(len(images)):
        for channel in range(images.shape[1]):
            plane = images[number, channel]
            table = tables[number, channel]
            own = out[number, channel]
            done = simd.look_up_bytes(_address(plane), _address(table), _address(own), len(plane))
            if paired and not done:
                if not channel or (table != tables[number, channel - 1]).any():
                    _pair_up(table, of_pairs)
                words = plane[:paired].view(uint64)
                _look_up_pairs(words, of_pairs.ravel(), own[:paired].view(uint64))
                done = paired
            _look_up(plane[done:], table, own[done:])


@inline
def _address(values: np.ndarray) -> np.intp:
    return np.intp(values.ctypes.data)


@stage
def _pair_up(table: np.ndarray, of_pairs: np.ndarray) -> None:
    for high in range(uintp(256)):
        own = of_pairs[high]
        shifted = np.uint16(table[high] << 8)
        for low in range(uintp(256)):
            own[low] = shifted | table[low]


@stage
def _look_up_pairs(words: np.ndarray, of_pairs: np.ndarray, out: np.ndarray) -> None:
    for at in range(uintp(len(words))):
        found = uint64(0)
        for shift in range(uint64(0), uint64(64), uint64(16)):
            found |= uint64(of_pairs[np.uint16(words[at] >> shift)]) << shift
        out[at] = found


@stage
def _look_up(values: np.ndarray, table: np.ndarray, out: np.ndarray) -> None:
    for at in range(uintp(len(values))):
        out[at] = table[values[at]]


@entry
def dim(images: np.ndarray, losses: np.ndarray, out: np.ndarray) -> None:
    """`losses` are (N, height + width): the light that each row loses, and each column."""
    count, channels, height, width = images.shape
    for number in range(count):
        of_columns = losses[number, height:]
        for channel in range(channels):
            for y in range(height):
                left = int32(_ONE - losses[number, y])
                row = images[number, channel, y]
                own = out[number, channel, y]
                for x in range(uintp(width)):
                    light = max(int32(left - of_columns[x]), int32(0))
                    own[x] = int32(row[x] * light + _ONE // 2) >> COLOUR_BITS


@stage
def _running_sums(plane: np.ndarray, reach: int, sums: np.ndarray) -> None:
    """Along each row, whose ends are repeated: sums[y, x] is that of all before x."""
    height, width = plane.shape
    for y in range(height):
        row = plane[y]
        own = sums[y]
        total = int32(0)
        for x in range(uintp(reach)):
            own[x] = total
            total = int32(total + row[0])
        inner = own[reach:]
        for x in range(uintp(width)):
            inner[x] = total
            total = int32(total + row[x])
        last = own[reach + width :]
        for x in range(uintp(len(last))):
            last[x] = total
            total = int32(total + row[width - 1])


@entry
def convolve(images: np.ndarray, steps: np.ndarray, totals: np.ndarray, out: np.ndarray) -> None:
    """Weighted means, from running sums, so that a filter costs by its outline and not its area.

    `steps` are (N, side, side + 1): each weight's left neighbour less itself. The weights add up
    to `totals`. Sums may overflow on the way, since they end below 2**31.
    """
    count, channels, height, width = images.shape
    reach = steps.shape[1] // 2
    sums = np.empty((height, width + 2 * reach + 1 + _BLOCK), np.int32)
    weighted = np.empty(width + _BLOCK, np.int32)
    addresses = np.empty(steps[0].size, np.intp)
    for number in range(count):
        ys, xs = steps[number].nonzero()
        factors = steps[number].ravel()[ys * steps.shape[2] + xs]
        total = totals[number]
        for channel in range(channels):
            _running_sums(images[number, channel], reach, sums)
            for y in range(height):
                for tap in range(len(ys)):
                    from_y = min(max(y + ys[tap] - reach, 0), height - 1)
                    addresses[tap] = _address(sums) + from_y * sums.strides[0] + 4 * xs[tap]
                _weigh(addresses, factors, _address(weighted), width)
                own = out[number, channel, y]
                for x in range(uintp(width)):
                    own[x] = int32(np.rint(weighted[x] / total))


@inline
def _weigh(addresses: np.ndarray, factors: np.ndarray, target: int, width: int) -> None:
    for x in range(0, 4 * width, 4 * _BLOCK):
        first = second = simd.lanes() * 0
        for tap in range(uintp(len(factors))):
            first += load(addresses[tap] + x) * factors[tap]
            second += load(addresses[tap] + x + 4 * LANES) * factors[tap]
        store(target + x, first)
        store(target + x + 4 * LANES, second)


@inline
def _mix(source: int, target: int, area: int, red: Weights, green: Weights, blue: Weights) -> None:
    for at in range(0, area, LANES):
        count = area - at
        pixel = (
            load_plane(source + at, count),
            load_plane(source + area + at, count),
            load_plane(source + 2 * area + at, count),
        )
        packing.store_8(target + at, (mixed(pixel, red),), count)
        packing.store_8(target + area + at, (mixed(pixel, green),), count)
        packing.store_8(target + 2 * area + at, (mixed(pixel, blue),), count)


@stage
def _copy(values: np.ndarray, out: np.ndarray, inverted_bits: np.uint8) -> None:
    for at in range(uintp(len(values))):
        out[at] = values[at] ^ inverted_bits


@stage
def _recolour(image: np.ndarray, out: np.ndarray, row: np.ndarray) -> None:
    source, target, area = _address(image), _address(out), image[0].size
    red, green, blue = colour_row(row, 0, 0), colour_row(row, 1, 0), colour_row(row, 2, 0)
    if (red, green, blue) == _NEGATIVE:
        _copy(image.ravel(), out.ravel(), np.uint8(255))
    elif red == green == blue:  # LLVM then mixes once
        _mix(source, target, area, red, red, red)
    elif red[1] or red[2] or green[0] or green[2] or blue[0] or blue[1]:
        _mix(source, target, area, red, green, blue)
    else:  # constant zeros spare two thirds of the products
        red = (red[0], 0, 0, red[3])
        green = (0, green[1], 0, green[3])
        blue = (0, 0, blue[2], blue[3])
        _mix(source, target, area, red, green, blue)


@stage
def _flip(plane: np.ndarray, out: np.ndarray, is_mirrored: bool, is_upside_down: bool) -> None:
    height, width = plane.shape
    for y in range(height):
        row = plane[height - 1 - y if is_upside_down else y]
        own = out[y]
        if is_mirrored:
            for x in range(uintp(width)):
                own[x] = row[uintp(width - 1) - x]
        else:
            for x in range(uintp(width)):
                own[x] = row[x]


@entry
def apply_plain(images: np.ndarray, rows: np.ndarray, fills: np.ndarray, out: np.ndarray) -> None:
    """For RGB images, and `rows` that are plain."""
    _, _, height, width = images.shape
    spare = np.empty_like(images[0])
    for number in range(len(images)):
        row = rows[number]
        image = images[number]
        is_mirrored = row[Column.MIRROR.value] > 0
        is_upside_down = row[Column.FLIP.value] > 0
        is_flipped = is_mirrored or is_upside_down
        if row[Column.RECOLOURED.value]:
            target = spare if is_flipped else out[number]
            _recolour(image, target, row)
            image = target
        elif not is_flipped:
            _copy(image.ravel(), out[number].ravel(), np.uint8(0))
        for channel in range(3 if is_flipped else 0):
            _flip(image[channel], out[number, channel], is_mirrored, is_upside_down)
        side = share_of(row[Column.CUTOUT.value], min(height, width))
        centre = row[Column.CUTOUT_XY.value], row[Column.CUTOUT_XY + 1]
        left, top, right, bottom = square((height, width, 0), side, *centre)
        for channel in range(3):
            for y in range(max(top, 0), min(bottom, height)):
                out[number, channel, y, max(left, 0) : right].fill(fills[number, channel])
