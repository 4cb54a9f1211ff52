"""Boxes and points in Numba, one after the other. reference_coordinates.py does the same."""

import math

import numpy as np

from pba.augment.engine.backends.cpu.kernel import entry
from pba.augment.engine.backends.cpu.packing import Frame, inline, stage
from pba.augment.engine.backends.cpu.warping import (
    Affine,
    affine_of,
    finish_affine,
    share_of,
    square,
)
from pba.augment.engine.plan import Column
from pba.policy.operations import Primitive

Corners = tuple[float, float, float, float]  # left, top, right, bottom

# The stages that may move a pixel, in their order.
_WARP = 0
_FIRST_TRANSFORM = 1
_FINISH = 3
_STAGES = 4
_TRANSFORMS = 2

_IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)
_NO_BOX = (0.0, 0.0, 0.0, 0.0)


@inline
def _transform(row: np.ndarray, nth: int, transforms: np.ndarray) -> np.ndarray:
    return transforms[int(row[Column.TRANSFORM + nth])]


@inline
def _includes(stages: int, number: int) -> bool:
    return stages & (1 << number) != 0


@inline
def _stages_after(number: int) -> int:
    return (1 << _STAGES) - (1 << (number + 1))


@stage
def _drawn_stages(rows: np.ndarray, transforms: np.ndarray) -> int:
    """A bit for each stage that any of the images drew."""
    drawn = 1 << _FINISH
    for number in range(len(rows)):
        if rows[number, Column.WARPED.value]:
            drawn |= 1 << _WARP
        for nth in range(_TRANSFORMS):
            if int(_transform(rows[number], nth, transforms)[0]) == Primitive.AFFINE:
                drawn |= 1 << (_FIRST_TRANSFORM + nth)
    return drawn


@stage
def _forwards(row: np.ndarray, number: int, transforms: np.ndarray, frame: Frame) -> Affine:
    """The map of one stage, from its input to its output."""
    backwards = _IDENTITY
    if number == _WARP:
        backwards = affine_of(row[Column.WARP.value :], frame)
    elif number == _FINISH:
        backwards = finish_affine(row, frame)
    else:
        transform = _transform(row, number - _FIRST_TRANSFORM, transforms)
        if int(transform[0]) == Primitive.AFFINE:
            backwards = affine_of(transform[1:], frame)
    return _inverse(backwards)


@inline
def _inverse(map: Affine) -> Affine:
    scale = 1 / (map[0] * map[4] - map[1] * map[3])
    xx = map[4] * scale
    xy = -map[1] * scale
    yx = -map[3] * scale
    yy = map[0] * scale
    x0 = -(xx * map[2] + xy * map[5])
    y0 = -(yx * map[2] + yy * map[5])
    return xx, xy, x0, yx, yy, y0


@inline
def _moved(map: Affine, x: float, y: float) -> tuple[float, float]:
    return map[0] * x + map[1] * y + map[2], map[3] * x + map[4] * y + map[5]


@inline
def _after(second: Affine, first: Affine) -> Affine:
    """The two maps as one."""
    x0, y0 = _moved(second, first[2], first[5])
    xx = second[0] * first[0] + second[1] * first[3]
    xy = second[0] * first[1] + second[1] * first[4]
    yx = second[3] * first[0] + second[4] * first[3]
    yy = second[3] * first[1] + second[4] * first[4]
    return xx, xy, x0, yx, yy, y0


@stage
def _around(box: Corners, map: Affine, is_ellipse: bool) -> Corners:
    """The box around the moved rectangle, or around the ellipse inside it."""
    left, top, right, bottom = box
    x, y = _moved(map, (left + right) / 2, (top + bottom) / 2)
    half_width = (right - left) / 2
    half_height = (bottom - top) / 2
    if is_ellipse:
        across = math.hypot(map[0] * half_width, map[1] * half_height)
        down = math.hypot(map[3] * half_width, map[4] * half_height)
    else:
        across = abs(map[0] * half_width) + abs(map[1] * half_height)
        down = abs(map[3] * half_width) + abs(map[4] * half_height)
    return x - across, y - down, x + across, y + down


@inline
def _intersection(one: Corners, other: Corners) -> Corners:
    left = max(one[0], other[0])
    top = max(one[1], other[1])
    right = min(one[2], other[2])
    bottom = min(one[3], other[3])
    return left, top, right, bottom


@inline
def _area(box: Corners) -> float:
    return max(box[2] - box[0], 0.0) * max(box[3] - box[1], 0.0)


@stage
def _followed(
    first: Corners, stages: int, row: np.ndarray, transforms: np.ndarray, frame: Frame
) -> tuple[Corners, Affine]:
    """What is left of a box after the `stages`, and their map."""
    image = (0.0, 0.0, float(frame[1]), float(frame[0]))
    box = first
    whole_way = _IDENTITY
    for number in range(_STAGES):
        if not _area(box) > 0:
            break
        if _includes(stages, number):
            map = _forwards(row, number, transforms, frame)
            whole_way = _after(map, whole_way)
            # The first box does not swell with every turn; the last one knows the crops.
            box = _around(box, map, np.bool_(0))
            box = _intersection(box, _around(first, whole_way, np.bool_(0)))
            box = _intersection(box, image)
    return box if _area(box) > 0 else _NO_BOX, whole_way


@stage
def _covered_area(box: Corners, row: np.ndarray, transforms: np.ndarray, frame: Frame) -> float:
    """The area of `box` that the cutout covers, and the two transforms if they are boxes."""
    shorter = min(frame[0], frame[1])
    covered = 0.0
    for nth in range(_TRANSFORMS + 1):
        if nth == _TRANSFORMS:  # the cutout, which is part of the finish
            side = share_of(row[Column.CUTOUT.value], shorter)
            at = Column.CUTOUT_XY.value
        elif int(_transform(row, nth, transforms)[0]) == Primitive.BOX:
            side = 2 * share_of(_transform(row, nth, transforms)[1], shorter)
            at = Column.BOX_XY + 2 * nth
        else:
            continue
        left, top, right, bottom = square(frame, side, row[at], row[at + 1])
        cutout = (float(left), float(top), float(right), float(bottom))
        later_stages = _stages_after(_FIRST_TRANSFORM + nth)
        cutout, _ = _followed(cutout, later_stages, row, transforms, frame)
        covered += _area(_intersection(box, cutout))
    return covered


@entry
def move_boxes(
    boxes: np.ndarray, owners: np.ndarray, rows: np.ndarray, transforms: np.ndarray,
    sizes: np.ndarray, min_visibility: float,
) -> None:  # fmt: skip
    """Move boxes in place. `owners` names each box's image among the `rows` and `sizes`."""
    stages = _drawn_stages(rows, transforms)
    for number in range(len(boxes)):
        owner = owners[number]
        row = rows[owner]
        frame = (sizes[owner, 0], sizes[owner, 1], 0)
        first = (boxes[number, 0], boxes[number, 1], boxes[number, 2], boxes[number, 3])
        box, whole_way = _followed(first, stages, row, transforms, frame)
        if _area(box) > 0:
            whole = _around(first, whole_way, row[Column.ELLIPSE.value] > 0)
            box = _intersection(box, whole)
            in_sight = _area(box)
            if min_visibility:
                in_sight -= _covered_area(box, row, transforms, frame)
            if in_sight <= 0 or in_sight < min_visibility * _area(whole):
                box = _NO_BOX
        for column in range(4):
            boxes[number, column] = box[column]


@entry
def move_points(
    points: np.ndarray, owners: np.ndarray, rows: np.ndarray, transforms: np.ndarray,
    sizes: np.ndarray,
) -> None:  # fmt: skip
    """Move points in place. A point that was cropped away must not come back over the fill."""
    stages = _drawn_stages(rows, transforms)
    for number in range(len(points)):
        owner = owners[number]
        frame = (sizes[owner, 0], sizes[owner, 1], 0)
        x = points[number, 0] + 0.5
        y = points[number, 1] + 0.5
        is_inside = True
        was_outside = False
        for nth in range(_STAGES):
            if _includes(stages, nth):
                x, y = _moved(_forwards(rows[owner], nth, transforms, frame), x, y)
                is_inside = 0 <= x <= frame[1] and 0 <= y <= frame[0]
                was_outside |= not is_inside
        came_back = is_inside and was_outside
        points[number, 0] = -1 if came_back else x - 0.5
        points[number, 1] = -1 if came_back else y - 0.5
