"""The stages that move pixels or cover them. `source` and `target` are addresses."""

import math

import numpy as np

from pba.augment.engine.backends.cpu import packing, simd
from pba.augment.engine.backends.cpu.packing import (
    Frame,
    Lanes,
    contains,
    inline,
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
def along(start: int, step: int) -> tuple[Lanes, Lanes]:
    """The whole and the fractional parts of LANES fixed-point values, free of overflow."""
    fraction = lanes() * step + (start & 0xFFFF)
    return (fraction >> 16) + (start >> 16), fraction & 0xFFFF


@inline
def folded(index: Lanes, side: int) -> Lanes:
    index = index ^ index >> 31
    if simd.any_lane(index >= 2 * side):
        index = index % (2 * side)
    return minimum(index, 2 * side - 1 - index)


@inline
def folded_row(row: int, height: int) -> int:
    if 0 <= row < height:
        return row
    row %= 2 * height
    return min(row, 2 * height - 1 - row)


@stage
def _slide(source: int, target: int, frame: Frame, map: Map, fill: int, reflects: bool) -> None:
    """A map that keeps rows whole: they are copied, forwards or backwards."""
    height, width, stride = frame
    xx, _, x0, _, yy, y0 = map
    for y in range(height):
        from_y = yy * y + y0 >> 16
        if reflects:
            from_y = folded_row(from_y, height)
        for x in range(0, width, LANES):
            left = (xx * x + x0 >> 16) - (LANES - 1 if xx < 0 else 0)
            pixel = lanes() * 0 + fill
            if reflects and not 0 <= left <= width - LANES:
                pixel = gather(source + 4 * from_y * stride, folded(lanes() + left, width))
            elif 0 <= from_y < height and -LANES < left < width:
                from_x = lanes() + left
                found = load(source + 4 * (from_y * stride + left))
                pixel = where((from_x >= 0) & (from_x < width), found, fill)
            store(target + 4 * (y * stride + x), simd.backwards(pixel) if xx < 0 else pixel)


@inline
def _sources(frame: Frame, map: Map, y: int, x: int, reflects: bool) -> tuple[Lanes, Lanes, Lanes]:
    """The nearest source pixels of a vector, as y and x, and whether they exist."""
    xx, xy, x0, yx, yy, y0 = map
    from_y = along(yx * x + yy * y + y0, yx)[0]
    from_x = along(xx * x + xy * y + x0, xx)[0]
    if reflects:
        from_y = folded(from_y, frame[0])
        from_x = folded(from_x, frame[1])
    return from_y, from_x, contains(frame, from_y, from_x)


@stage
def nearest(source: int, target: int, frame: Frame, map: Map, fill: int, reflects: bool) -> None:
    height, width, stride = frame
    if abs(map[0]) == ONE and map[1] == map[3] == 0:
        _slide(source, target, frame, map, fill, reflects)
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
def square(frame: Frame, side: int, centre_x: float, centre_y: float) -> Box:
    left = int(centre_x * frame[1]) - side // 2
    top = int(centre_y * frame[0]) - side // 2
    return left, top, left + side, top + side


@inline
def with_finish(map: Map, finish: Map) -> Map:
    """One map for both, which is exact since the finish moves by whole pixels."""
    xx, xy, x0, yx, yy, y0 = map
    ax, ay, a0 = finish[0] >> 16, finish[1] >> 16, finish[2] >> 16
    bx, by, b0 = finish[3] >> 16, finish[4] >> 16, finish[5] >> 16
    return (
        xx * ax + xy * bx, xx * ay + xy * by, xx * a0 + xy * b0 + x0,
        yx * ax + yy * bx, yx * ay + yy * by, yx * a0 + yy * b0 + y0,
    )  # fmt: skip


@inline
def _span(step: int, start: int, side: int) -> tuple[int, int]:
    """Where along an axis of the output a shifted and maybe flipped side lies."""
    first = -(start >> 16) if step > 0 else (start >> 16) + 1 - side
    return first, first + side


@inline
def covered_by(finish: Map, frame: Frame) -> Box:
    """Where the image lies once it is shifted and flipped."""
    xx, xy, x0, yx, yy, y0 = finish
    left, right = _span(xx, x0, frame[1]) if xx else _span(yx, y0, frame[0])
    top, bottom = _span(yy, y0, frame[0]) if yy else _span(xy, x0, frame[1])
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


@inline
def fill_around(image: int, frame: Frame, box: Box, fill: int) -> None:
    height, width, _ = frame
    left, top, right, bottom = box
    fill_box(image, frame, (0, 0, width, top), fill)
    fill_box(image, frame, (0, bottom, width, height), fill)
    fill_box(image, frame, (0, top, left, bottom), fill)
    fill_box(image, frame, (right, top, width, bottom), fill)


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
