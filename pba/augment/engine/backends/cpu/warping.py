"""The stages that move pixels or cover them. `source` and `target` are addresses."""

import math

import numpy as np

from pba.augment.engine.backends.cpu import packing, simd
from pba.augment.engine.backends.cpu.packing import (
    Frame,
    Lanes,
    clamp,
    contains,
    inline,
    join,
    stage,
)
from pba.augment.engine.backends.cpu.simd import LANES, gather, lanes, load, minimum, store, where
from pba.augment.engine.plan import ROUNDING_SLACK, Column

Affine = tuple[float, float, float, float, float, float]  # as engine.geometry.maps_of gives it
Map = tuple[int, int, int, int, int, int]  # as engine.geometry.for_pixels gives it
Box = tuple[int, int, int, int]  # left, top, right, bottom

ONE = 1 << 16
IDENTITY = (ONE, 0, ONE // 2, 0, ONE, ONE // 2)
NO_BOX = (0, 0, 0, 0)
_store_64 = simd.storer(32, 2)
_gather_8 = simd.gatherer(8)
_gather_16 = simd.gatherer(16)


@inline
def _fixed(value: float) -> int:
    return math.floor(value * ONE + 0.5)


@inline
def share_of(share: float, length: int) -> int:
    return int(share * length + ROUNDING_SLACK)


@inline
def affine_of(values: np.ndarray, frame: Frame) -> Affine:
    """`values` are those of a policy.operations.Affine."""
    height, width, _ = frame
    x0 = values[4] * width + values[5] * height + (values[8] + int(values[10] * width))
    y0 = values[6] * width + values[7] * height + (values[9] + int(values[11] * height))
    return values[0], values[1], x0, values[2], values[3], y0


@inline
def _for_pixels(affine: Affine) -> Map:
    xx, xy, x0, yx, yy, y0 = affine
    x0 = x0 + (xx + xy) / 2
    y0 = y0 + (yx + yy) / 2
    return _fixed(xx), _fixed(xy), _fixed(x0), _fixed(yx), _fixed(yy), _fixed(y0)


@stage
def map_of(values: np.ndarray, frame: Frame) -> Map:
    return _for_pixels(affine_of(values, frame))


@inline
def _finish_axis(row: np.ndarray, axis: int, side: int) -> tuple[float, float]:
    """The direction of an axis in the source, and where it begins there."""
    reach = share_of(row[Column.SHIFT.value], side)
    shift = int(row[Column.SHIFT_XY + axis] * (2 * reach + 1)) - reach
    if row[Column.MIRROR + axis]:
        return -1.0, float(side + shift)
    return 1.0, float(shift)


@inline
def finish_affine(row: np.ndarray, frame: Frame) -> Affine:
    x_step, x0 = _finish_axis(row, 0, frame[1])
    y_step, y0 = _finish_axis(row, 1, frame[0])
    if row[Column.TRANSPOSE.value] and frame[0] == frame[1]:
        return 0.0, x_step, x0, y_step, 0.0, y0
    return x_step, 0.0, x0, 0.0, y_step, y0


@stage
def finish_map(row: np.ndarray, frame: Frame) -> Map:
    return _for_pixels(finish_affine(row, frame))


@inline
def _along(start: int, step: int) -> tuple[Lanes, Lanes]:
    """The whole and the fractional parts of LANES fixed-point values, free of overflow."""
    fraction = lanes() * step + (start & 0xFFFF)
    return (fraction >> 16) + (start >> 16), fraction & 0xFFFF


@inline
def _folded(index: Lanes, side: int) -> Lanes:
    index = index ^ index >> 31
    if simd.any_lane(index >= 2 * side):
        index = index % (2 * side)
    return minimum(index, 2 * side - 1 - index)


@stage
def _slide(source: int, target: int, frame: Frame, map: Map, fill: int) -> None:
    """A map that keeps rows whole: they are copied, forwards or backwards."""
    height, width, stride = frame
    xx, _, x0, _, yy, y0 = map
    for y in range(height):
        from_y = yy * y + y0 >> 16
        for x in range(0, width, LANES):
            left = (xx * x + x0 >> 16) - (LANES - 1 if xx < 0 else 0)
            pixel = lanes() * 0 + fill
            if 0 <= from_y < height and -LANES < left < width:
                from_x = lanes() + left
                found = load(source + 4 * (from_y * stride + left))
                pixel = where((from_x >= 0) & (from_x < width), found, fill)
            store(target + 4 * (y * stride + x), simd.backwards(pixel) if xx < 0 else pixel)


@inline
def _sources(frame: Frame, map: Map, y: int, x: int, reflects: bool) -> tuple[Lanes, Lanes, Lanes]:
    """The nearest source pixels of a vector, as y and x, and whether they exist."""
    xx, xy, x0, yx, yy, y0 = map
    from_y = _along(yx * x + yy * y + y0, yx)[0]
    from_x = _along(xx * x + xy * y + x0, xx)[0]
    if reflects:
        from_y = _folded(from_y, frame[0])
        from_x = _folded(from_x, frame[1])
    return from_y, from_x, contains(frame, from_y, from_x)


@stage
def nearest(source: int, target: int, frame: Frame, map: Map, fill: int, reflects: bool) -> None:
    height, width, stride = frame
    if abs(map[0]) == ONE and map[1] == map[3] == 0 and not reflects:
        _slide(source, target, frame, map, fill)
        return
    for y in range(height):
        for x in range(0, width, LANES):
            from_y, from_x, covered = _sources(frame, map, y, x, reflects)
            pixel = gather(source, from_y * stride + from_x & covered)
            store(target + 4 * (y * stride + x), where(covered, pixel, fill))


@stage
def trace(target: int, frame: Frame, map: Map, columns: int, reflects: bool) -> None:
    """Where each pixel comes from in a plane of so many columns, or -1."""
    for y in range(frame[0]):
        for x in range(0, frame[1], LANES):
            from_y, from_x, covered = _sources(frame, map, y, x, reflects)
            store(target + 4 * (y * frame[2] + x), where(covered, from_y * columns + from_x, -1))


@inline
def _between(near: Lanes, far: Lanes, weight: Lanes) -> Lanes:
    return (near << 8) + (far - near) * weight


@inline
def _across(source: int, index: Lanes, weight: Lanes) -> Lanes:
    """Red, green and blue between two neighbours, times 256. Red and blue share their sums."""
    near, far = simd.gather_pairs(source, index)
    outer = _between(near & 0xFF00FF, far & 0xFF00FF, weight)
    return outer & 0xFFFF, _between(near >> 8 & 255, far >> 8 & 255, weight), outer >> 16 & 0xFFFF


@inline
def _down(upper: Lanes, lower: Lanes, weight: Lanes) -> Lanes:
    return _between(upper, lower, weight) + 32768 >> 16


@inline
def _is_inner(first: int, step: int, side: int) -> bool:
    """Whether both neighbours of every lane exist."""
    last = first + step * (LANES - 1)
    return min(first, last) >= 0 and max(first, last) < (side - 1) * ONE


@inline
def _in_order(left: Lanes, right: Lanes, across: Lanes) -> tuple[Lanes, Lanes]:
    """In a reflection two neighbours change places, and at an edge they are one."""
    return minimum(left, right), where(left < right, across, 256 - across & (right < left))


@inline
def _row_within(row: int, height: int, reflects: bool) -> int:
    if not reflects:
        return min(max(row, 0), height - 1)
    row %= 2 * height
    return min(row, 2 * height - 1 - row)


@stage
def _stretch(source: int, target: int, frame: Frame, map: Map, fill: int, reflects: bool) -> None:
    """A map that keeps rows level. It goes down strips, in which a row serves several others."""
    height, width, stride = frame
    xx, _, x0, _, yy, y0 = map
    for x in range(0, width, LANES):
        left, across = _along(xx * x + x0 - ONE // 2, xx)
        covered = contains(frame, lanes() * 0, left + (across >> 15))
        if reflects:
            covered = lanes() >= 0
            left, across = _in_order(_folded(left, width), _folded(left + 1, width), across >> 8)
        else:
            left, across = _in_order(
                clamp(left, width - 1), clamp(left + 1, width - 1), across >> 8
            )
        upper = lower = _across(source, left, across)
        upper_row = lower_row = 0
        for y in range(height):
            from_y = yy * y + y0 - ONE // 2
            top = _row_within(from_y >> 16, height, reflects)
            bottom = _row_within((from_y >> 16) + 1, height, reflects)
            if top != upper_row:
                upper = (
                    lower if top == lower_row else _across(source + 4 * top * stride, left, across)
                )
            if bottom != lower_row:
                lower = _across(source + 4 * bottom * stride, left, across)
            upper_row, lower_row = top, bottom
            down = from_y >> 8 & 255
            pixel = join(
                _down(upper[0], lower[0], down),
                _down(upper[1], lower[1], down),
                _down(upper[2], lower[2], down),
            )
            is_inside = reflects or 0 <= from_y + ONE // 2 >> 16 < height
            store(target + 4 * (y * stride + x), where(covered & -int(is_inside), pixel, fill))


@stage
def bilinear(
    source: int, target: int, frame: Frame, map: Map, fill: int, reflects: bool,
    shown: Box, hidden: Box,
) -> None:  # fmt: skip
    """Pixels outside `shown` or inside `hidden` may be left out."""
    height, width, stride = frame
    xx, xy, x0, yx, yy, y0 = map
    if xy == yx == 0:
        _stretch(source, target, frame, map, fill, reflects)
        return
    for y in range(max(shown[1], 0), min(shown[3], height)):
        for x in range(max(shown[0], 0) // LANES * LANES, min(shown[2], width), LANES):
            if hidden[1] <= y < hidden[3] and hidden[0] <= x <= hidden[2] - LANES:
                continue
            from_x = xx * x + xy * y + x0 - ONE // 2
            from_y = yx * x + yy * y + y0 - ONE // 2
            (left, across) = _along(from_x, xx)
            (top, down) = _along(from_y, yx)
            covered = lanes() >= 0
            bottom = top + 1
            across = across >> 8
            if not (_is_inner(from_x, xx, width) and _is_inner(from_y, yx, height)):
                if reflects:
                    left, right = _folded(left, width), _folded(left + 1, width)
                    top = _folded(top, height)
                    bottom = _folded(bottom, height)
                else:
                    covered = contains(frame, top + (down >> 15), left + (across >> 7))
                    left, right = clamp(left, width - 1), clamp(left + 1, width - 1)
                    top = clamp(top, height - 1)
                    bottom = clamp(bottom, height - 1)
                left, across = _in_order(left, right, across)
            upper = _across(source, top * stride + left, across)
            lower = _across(source, bottom * stride + left, across)
            pixel = join(
                _down(upper[0], lower[0], down >> 8),
                _down(upper[1], lower[1], down >> 8),
                _down(upper[2], lower[2], down >> 8),
            )
            store(target + 4 * (y * stride + x), where(covered, pixel, fill))


@inline
def square(frame: Frame, side: int, centre_x: float, centre_y: float) -> Box:
    left = int(centre_x * frame[1]) - side // 2
    top = int(centre_y * frame[0]) - side // 2
    return left, top, left + side, top + side


@stage
def source_of(box: Box, finish: Map) -> Box:
    """Where the pixels of a box lie before they are shifted and flipped."""
    left, top, right, bottom = box
    if left == right:
        return NO_BOX
    xx, xy, x0, yx, yy, y0 = finish
    first_x = xx * left + xy * top + x0 >> 16
    first_y = yx * left + yy * top + y0 >> 16
    last_x = xx * (right - 1) + xy * (bottom - 1) + x0 >> 16
    last_y = yx * (right - 1) + yy * (bottom - 1) + y0 >> 16
    left, right = min(first_x, last_x), max(first_x, last_x) + 1
    top, bottom = min(first_y, last_y), max(first_y, last_y) + 1
    return left, top, right, bottom


@stage
def fill_box(image: int, frame: Frame, box: Box, fill: int) -> None:
    height, width, stride = frame
    left, top, right, bottom = box
    for y in range(max(top, 0), min(bottom, height)):
        for x in range(max(left, 0) // LANES * LANES, min(right, width), LANES):
            at = image + 4 * (y * stride + x)
            column = lanes() + x
            store(at, where((column >= left) & (column < right), fill, load(at)))


@stage
def read_at(
    indices: int, frame: Frame, plane: int, out: int, columns: int, item_size: int, fill: int
) -> None:
    for y in range(frame[0]):
        for x in range(0, frame[1], LANES):
            to = out + (y * columns + x) * item_size
            count = frame[1] - x
            found = load(indices + 4 * (y * frame[2] + x))
            covered = (found >= 0) & (lanes() < count)
            index = found & covered
            if item_size == 1:
                packing.store_8(to, (where(covered, _gather_8(plane, index), fill),), count)
            elif item_size == 2:
                packing.store_16(to, (where(covered, _gather_16(plane, index), fill),), count)
            elif item_size == 4:
                packing.store_32(to, (where(covered, gather(plane, index), fill),), count)
            else:
                low, high = simd.gather_pairs(plane, 2 * index)
                _store_64(to, (where(covered, low, fill), where(covered, high, fill >> 32)), count)
