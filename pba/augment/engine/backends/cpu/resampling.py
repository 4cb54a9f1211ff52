"""The resampling of deep/resampling.py in Numba.

It works on a slice at a time, in passes that each do one thing to all its voxels, since the
compiler can vectorise those.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine.backends.cpu import in_parts
from pba.augment.engine.backends.cpu.kernel import entry
from pba.augment.engine.backends.cpu.packing import inline, stage
from pba.augment.engine.elastic import WAVES, waves_along

if TYPE_CHECKING:
    from pba.augment.engine.deep.resampling import Route

_VOXELS_AT_ONCE = 1024  # so that the passes stay in the first cache
_HALF = np.float32(0.5)
_ZERO = np.float32(0)
_ONE = np.float32(1)


def resample(
    values: Tensor, masks: Tensor | None, route: "Route", fill: Tensor, mask_fill: int
) -> tuple[Tensor, Tensor | None]:
    count, channels, *size = values.shape
    source = np.ascontiguousarray(values.numpy()).reshape(count, channels, -1)
    result = np.empty_like(source)
    planes = np.empty((count, 0, 0), np.int8)
    if masks is not None:
        planes = np.ascontiguousarray(masks.numpy()).reshape(count, masks.shape[1], -1)
    moved = np.empty_like(planes)
    fills = np.ascontiguousarray(fill.numpy())
    waves = tuple(np.ascontiguousarray(waves_along(length).numpy().T) for length in size)

    def run(part: slice) -> None:
        own = (np.ascontiguousarray(each[part]) for each in route)
        arrays = source[part], result[part], fills[part], planes[part], moved[part]
        _resample(*arrays, mask_fill, *waves, *own)

    in_parts(run, count, source[0, 0].size)
    images = torch.from_numpy(result).view(values.shape)
    return images, None if masks is None else torch.from_numpy(moved).view(masks.shape)


@stage
def _start(
    places: np.ndarray, field: np.ndarray, along_y: np.ndarray, along_x: np.ndarray,
    z: int, top: int, bottom: int, is_bent: bool,
) -> None:  # fmt: skip
    """The centres of some rows of slice `z`, displaced by that slice's `field`."""
    width = along_x.shape[1]
    for y in range(top, bottom):
        first = (y - top) * width
        xs = places[0, first : first + width]
        ys = places[1, first : first + width]
        zs = places[2, first : first + width]
        for x in range(width):
            xs[x] = np.float32(x) + _HALF
            ys[x] = np.float32(y) + _HALF
            zs[x] = np.float32(z) + _HALF
        for axis in range(3 if is_bent else 0):
            row = places[axis, first : first + width]
            for wave in range(WAVES):
                weight = _ZERO
                for other in range(WAVES):
                    weight += field[axis, other, wave] * along_y[other, y]
                for x in range(width):
                    row[x] += weight * along_x[wave, x]


@inline
def _folded(place: float, length: float) -> float:
    """Reflected at both ends, as often as it takes."""
    turns = np.floor(place * (_HALF / length) + _HALF)
    return abs(place - turns * (length + length))


@stage
def _map(
    places: np.ndarray, is_covered: np.ndarray, count: int, matrix: np.ndarray, reflects: bool,
    extent: tuple[float, float, float],
) -> None:  # fmt: skip
    width, height, depth = extent
    xx, xy, xz, x0 = matrix[0, 0], matrix[0, 1], matrix[0, 2], matrix[0, 3]
    yx, yy, yz, y0 = matrix[1, 0], matrix[1, 1], matrix[1, 2], matrix[1, 3]
    zx, zy, zz, z0 = matrix[2, 0], matrix[2, 1], matrix[2, 2], matrix[2, 3]
    xs, ys, zs = places[0], places[1], places[2]
    for n in range(count):
        x = xs[n] * xx + ys[n] * xy + zs[n] * xz + x0
        y = xs[n] * yx + ys[n] * yy + zs[n] * yz + y0
        z = xs[n] * zx + ys[n] * zy + zs[n] * zz + z0
        is_inside = (x >= 0) & (x <= width) & (y >= 0) & (y <= height) & (z >= 0) & (z <= depth)
        is_covered[n] &= is_inside | reflects
        xs[n] = _folded(x, width)
        ys[n] = _folded(y, height)
        zs[n] = _folded(z, depth)


@stage
def _nearest(
    places: np.ndarray, indices: np.ndarray, count: int, extent: tuple[float, float, float]
) -> None:
    width, height, depth = extent
    xs, ys, zs = places[0], places[1], places[2]
    for n in range(count):
        x = np.int32(min(xs[n], width - _HALF))
        y = np.int32(min(ys[n], height - _HALF))
        z = np.int32(min(zs[n], depth - _HALF))
        indices[n] = (z * np.int32(height) + y) * np.int32(width) + x


@inline
def _split(place: np.float32, length: Any) -> tuple[np.int32, np.float32]:
    """The first of the two voxels that a place lies between, and the weight of the second."""
    place = min(max(place - _HALF, _ZERO), length - _ONE)
    first = min(np.floor(place), max(length - _ONE - _ONE, _ZERO))
    return np.int32(first), place - first


@stage
def _corners(
    places: np.ndarray, indices: np.ndarray, count: int, extent: tuple[float, float, float]
) -> None:
    """Finds each first corner, and leaves the weights of the others in `places`."""
    width, height, depth = extent
    xs, ys, zs = places[0], places[1], places[2]
    for n in range(count):
        x, xs[n] = _split(xs[n], width)
        y, ys[n] = _split(ys[n], height)
        z, zs[n] = _split(zs[n], depth)
        indices[n] = (z * np.int32(height) + y) * np.int32(width) + x


@stage
def _copy(
    source: np.ndarray, out: np.ndarray, indices: np.ndarray, is_covered: np.ndarray, fill: float
) -> None:
    for n in range(len(out)):
        value = source[indices[n]]
        out[n] = value if is_covered[n] else fill


@inline
def _bilinear(
    source: np.ndarray, index: int, right: int, down: int, across: float, below: float
) -> float:
    upper = source[index] + across * (source[index + right] - source[index])
    lower = source[index + down] + across * (source[index + down + right] - source[index + down])
    return upper + below * (lower - upper)


@stage
def _interpolate(
    source: np.ndarray, out: np.ndarray, indices: np.ndarray, weights: np.ndarray,
    is_covered: np.ndarray, fill: float, steps: tuple[int, int, int],
) -> None:  # fmt: skip
    right, down, behind = steps
    xs, ys, zs = weights[0], weights[1], weights[2]
    if behind:
        for n in range(len(out)):
            near = _bilinear(source, indices[n], right, down, xs[n], ys[n])
            far = _bilinear(source, indices[n] + behind, right, down, xs[n], ys[n])
            out[n] = near + zs[n] * (far - near) if is_covered[n] else fill
    else:
        for n in range(len(out)):
            value = _bilinear(source, indices[n], right, down, xs[n], ys[n])
            out[n] = value if is_covered[n] else fill


@entry
def _resample(
    values: np.ndarray, result: np.ndarray, fills: np.ndarray, masks: np.ndarray, moved: np.ndarray,
    mask_fill: int, along_z: np.ndarray, along_y: np.ndarray, along_x: np.ndarray,
    fields: np.ndarray, maps: np.ndarray, reflects: np.ndarray, is_exact: np.ndarray,
) -> None:  # fmt: skip
    depth, height, width = along_z.shape[1], along_y.shape[1], along_x.shape[1]
    extent = np.float32(width), np.float32(height), np.float32(depth)
    # To the next voxel along each axis. Unsigned, so that Numba checks for no negative index.
    steps = (
        np.uint32(width > 1),
        np.uint32(width * (height > 1)),
        np.uint32(width * height * (depth > 1)),
    )
    rows = max(1, _VOXELS_AT_ONCE // width)
    places = np.empty((3, rows * width), np.float32)
    indices = np.empty(rows * width, np.uint32)
    is_covered = np.empty(rows * width, np.bool_)
    field = np.empty((3, WAVES, WAVES), np.float32)
    for image in range(len(values)):
        is_bent = fields[image, 0, 0, 0, 0] != 0
        for z in range(depth):
            if is_bent:
                _slice_of(fields[image], along_z, z, field)
            for top in range(0, height, rows):
                bottom = min(top + rows, height)
                count = (bottom - top) * width
                first = (z * height + top) * width
                _start(places, field, along_y, along_x, z, top, bottom, is_bent)
                is_covered.fill(True)
                for nth in range(maps.shape[1]):
                    _map(places, is_covered, count, maps[image, nth], reflects[image, nth], extent)
                if masks.shape[1] or is_exact[image]:
                    _nearest(places, indices, count, extent)
                for plane in range(masks.shape[1]):
                    out = moved[image, plane, first : first + count]
                    _copy(masks[image, plane], out, indices, is_covered, mask_fill)
                if not is_exact[image]:
                    _corners(places, indices, count, extent)
                for channel in range(values.shape[1]):
                    source = values[image, channel]
                    own = result[image, channel, first : first + count]
                    fill = fills[image, channel]
                    if is_exact[image]:
                        _copy(source, own, indices, is_covered, fill)
                    else:
                        _interpolate(source, own, indices, places, is_covered, fill, steps)


@stage
def _slice_of(fields: np.ndarray, along_z: np.ndarray, z: int, field: np.ndarray) -> None:
    for axis in range(3):
        for y in range(WAVES):
            for x in range(WAVES):
                weight = _ZERO
                for wave in range(WAVES):
                    weight += fields[axis, wave, y, x] * along_z[wave, z]
                field[axis, y, x] = weight
