"""The whole pipeline as one Triton kernel: one launch a batch, one program an image.

A program walks its own image through the stages, between two scratch copies. Since no other program
touches that image, a barrier is all that a stage needs before the next, statistics included, and
an image pays only for the steps that it drew. Sizes are run-time values: none causes a recompile.

The arithmetic is that of torch_primitives.py, which says where it comes from.
"""

import triton
import triton.language as tl

from pba.augment.colours import LUMA
from pba.augment.plan import PLAN_WIDTH, ROUNDING_SLACK, Column
from pba.augment.steps import STEP_WIDTH
from pba.policy.operations import Primitive


def _constants(*values: float) -> list[tl.constexpr]:
    """Kernels can read a global only if it is a constexpr."""
    return [tl.constexpr(v if isinstance(v, float) else int(v)) for v in values]


NONE, AFFINE, TABLE, BLEND_GREY, BLEND_BLUR, BOX, BLEND_MEAN, EQUALIZE, STRETCH = _constants(
    *Primitive
)
(
    STEP, BOX_PLACE, SHIFT_PLACE, CUTOUT_PLACE, ZOOM_PLACE, ZOOM_WIDTH, ZOOM_HEIGHT,
    SHIFT, MIRROR, FLIP, TRANSPOSE, CUTOUT,
) = _constants(*Column)  # fmt: skip
PLAN_STRIDE, STEP_STRIDE, SLACK = _constants(PLAN_WIDTH, STEP_WIDTH, ROUNDING_SLACK)
RED, GREEN, BLUE = _constants(*LUMA)


# Loops over pixels are `while` loops: with NumPy 2.4 and later, the interpreter of Triton 3.6
# cannot take a run-time bound for `range`.
# A `frame` is (height, width, then the strides of a channel, a row and a column).


@triton.jit
def _at(frame, channel, y, x):
    return channel * frame[2] + y * frame[3] + x * frame[4]


@triton.jit
def _block(start, height, width, BLOCK: tl.constexpr):
    """The coordinates of BLOCK pixels in reading order, and which of them exist."""
    index = start + tl.arange(0, BLOCK)
    y = index // width
    return y, index - y * width, y < height


@triton.jit
def _load(image, frame, channel, y, x, live):
    return tl.load(image + _at(frame, channel, y, x), mask=live, other=0).to(tl.int32)


@triton.jit
def _contains(frame, y, x):
    return (y >= 0) & (y < frame[0]) & (x >= 0) & (x < frame[1])


@triton.jit
def _fixed(value):
    return tl.floor(value * 65536 + 0.5).to(tl.int64)


@triton.jit
def _share_of(share, length):
    return (share * length + SLACK).to(tl.int32)


@triton.jit
def _in_box(frame, side, place, y, x):
    left = (tl.load(place) * frame[1]).to(tl.int32) - side // 2
    top = (tl.load(place + 1) * frame[0]).to(tl.int32) - side // 2
    return (x >= left) & (x < left + side) & (y >= top) & (y < top + side)


@triton.jit
def _grey(image, frame, y, x, live, CHANNELS: tl.constexpr):
    grey = _load(image, frame, 0, y, x, live)
    if CHANNELS == 3:
        grey = grey * RED + _load(image, frame, 1, y, x, live) * GREEN
        grey = (grey + _load(image, frame, 2, y, x, live) * BLUE + 32768) >> 16
    return grey


@triton.jit
def _blend(base, pixel, factor):
    blended = base.to(tl.float32) + factor * (pixel - base).to(tl.float32)
    return tl.minimum(tl.maximum(blended, 0.0), 255.0).to(tl.int32)


@triton.jit
def _zoom_axis(axis, side, place, share):
    """The two source pixels along one axis, and the weight of the far one out of 256."""
    start = place * (1 - share) * side + (share - 1) / 2
    position = tl.maximum(_fixed(start) + _fixed(share) * axis, 0)
    position = tl.minimum(position, (side - 1).to(tl.int64) * 65536)
    near = (position >> 16).to(tl.int32)
    return near, tl.minimum(near + 1, side - 1), ((position >> 8) & 255).to(tl.int32)


@triton.jit
def _zoom(source, target, frame, row, CHANNELS: tl.constexpr, BLOCK: tl.constexpr):
    place_x, place_y = tl.load(row + ZOOM_PLACE), tl.load(row + ZOOM_PLACE + 1)
    share_x, share_y = tl.load(row + ZOOM_WIDTH), tl.load(row + ZOOM_HEIGHT)
    start = 0
    while start < frame[0] * frame[1]:
        y, x, live = _block(start, frame[0], frame[1], BLOCK)
        start += BLOCK
        top, bottom, down = _zoom_axis(y, frame[0], place_y, share_y)
        left, right, across = _zoom_axis(x, frame[1], place_x, share_x)
        for c in tl.static_range(CHANNELS):
            upper = _load(source, frame, c, top, left, live) * (256 - across)
            upper += _load(source, frame, c, top, right, live) * across
            lower = _load(source, frame, c, bottom, left, live) * (256 - across)
            lower += _load(source, frame, c, bottom, right, live) * across
            pixel = (upper * (256 - down) + lower * down + 32768) >> 16
            tl.store(target + _at(frame, c, y, x), pixel.to(tl.uint8), mask=live)


@triton.jit
def _affine(source, target, frame, values, fill, CHANNELS: tl.constexpr, BLOCK: tl.constexpr):
    xx, xy, yx, yy = tl.load(values), tl.load(values + 1), tl.load(values + 2), tl.load(values + 3)
    pivot_x, pivot_y = tl.load(values + 4) * frame[1], tl.load(values + 4) * frame[0]
    x0 = xx * (0.5 - pivot_x) + xy * (0.5 - pivot_y) + pivot_x + tl.load(values + 5)
    y0 = yx * (0.5 - pivot_x) + yy * (0.5 - pivot_y) + pivot_y + tl.load(values + 6)
    x0 = _fixed(x0 + (tl.load(values + 7) * frame[1]).to(tl.int32))
    y0 = _fixed(y0 + (tl.load(values + 8) * frame[0]).to(tl.int32))
    xx, xy, yx, yy = _fixed(xx), _fixed(xy), _fixed(yx), _fixed(yy)
    start = 0
    while start < frame[0] * frame[1]:
        y, x, live = _block(start, frame[0], frame[1], BLOCK)
        start += BLOCK
        from_x = ((xx * x + xy * y + x0) >> 16).to(tl.int32)
        from_y = ((yx * x + yy * y + y0) >> 16).to(tl.int32)
        covered = live & _contains(frame, from_y, from_x)
        for c in tl.static_range(CHANNELS):
            pixel = _load(source, frame, c, from_y, from_x, covered)
            pixel = tl.where(covered, pixel, tl.load(fill + c).to(tl.int32))
            tl.store(target + _at(frame, c, y, x), pixel.to(tl.uint8), mask=live)


@triton.jit
def _mean_grey(source, frame, CHANNELS: tl.constexpr, BLOCK: tl.constexpr):
    area = frame[0] * frame[1]
    totals = tl.zeros([BLOCK], tl.int32)
    start = 0
    while start < area:
        y, x, live = _block(start, frame[0], frame[1], BLOCK)
        start += BLOCK
        totals += _grey(source, frame, y, x, live, CHANNELS)
    return ((2 * tl.sum(totals.to(tl.int64)) + area) // (2 * area)).to(tl.int32)


@triton.jit
def _table_from_histogram(source, frame, channel, primitive, BLOCK: tl.constexpr):
    area = frame[0] * frame[1]
    greys = tl.arange(0, 256)
    # Lanes past the end load as black; they are taken out of that bin in advance.
    histogram = tl.where(greys == 0, area - tl.cdiv(area, BLOCK) * BLOCK, 0)
    start = 0
    while start < area:
        y, x, live = _block(start, frame[0], frame[1], BLOCK)
        start += BLOCK
        histogram += tl.histogram(_load(source, frame, channel, y, x, live), 256)
    low = tl.min(tl.where(histogram > 0, greys, 255))
    high = tl.max(tl.where(histogram > 0, greys, 0))
    if primitive == EQUALIZE:
        step = (area - tl.sum(tl.where(greys == high, histogram, 0))) // 255
        table = (step // 2 + tl.cumsum(histogram, 0) - histogram) // tl.maximum(step, 1)
        table = tl.where(step > 0, table, greys)
    else:
        scale = 255 / tl.maximum(high - low, 1).to(tl.float64)
        table = tl.where(high > low, (greys * scale - low * scale).to(tl.int32), greys)
    return tl.minimum(tl.maximum(table, 0), 255).to(tl.uint8)


@triton.jit
def _blurred(source, frame, channel, y, x, live, pixel):
    inner = live & (y > 0) & (y < frame[0] - 1) & (x > 0) & (x < frame[1] - 1)
    total = 4 * pixel
    for k in tl.static_range(9):
        total += _load(source, frame, channel, y + (k // 3 - 1), x + (k % 3 - 1), inner)
    return tl.where(inner, (2 * total + 13) // 26, pixel)


@triton.jit
def _in_place_step(
    source, target, frame, primitive, values, place, table, own_tables, fill,
    CHANNELS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Any step that leaves pixels where they are."""
    factor = tl.load(values).to(tl.float32)
    side = 2 * _share_of(tl.load(values), tl.minimum(frame[0], frame[1]))
    mean = tl.zeros([], tl.int32)
    table_stride = tl.zeros([], tl.int32)
    if primitive == BLEND_MEAN:
        mean = _mean_grey(source, frame, CHANNELS, BLOCK)
    if (primitive == EQUALIZE) | (primitive == STRETCH):
        for channel in range(CHANNELS):
            entries = _table_from_histogram(source, frame, channel, primitive, BLOCK)
            tl.store(own_tables + channel * 256 + tl.arange(0, 256), entries)
        table = own_tables
        table_stride += 256
        tl.debug_barrier()
    start = 0
    while start < frame[0] * frame[1]:
        y, x, live = _block(start, frame[0], frame[1], BLOCK)
        start += BLOCK
        base = tl.zeros([BLOCK], tl.int32) + mean
        if primitive == BLEND_GREY:
            base = _grey(source, frame, y, x, live, CHANNELS)
        for c in tl.static_range(CHANNELS):
            pixel = _load(source, frame, c, y, x, live)
            if (primitive == BLEND_GREY) | (primitive == BLEND_MEAN):
                pixel = _blend(base, pixel, factor)
            elif primitive == BLEND_BLUR:
                pixel = _blend(_blurred(source, frame, c, y, x, live, pixel), pixel, factor)
            elif primitive == BOX:
                boxed = _in_box(frame, side, place, y, x)
                pixel = tl.where(boxed, tl.load(fill + c).to(tl.int32), pixel)
            else:
                pixel = tl.load(table + c * table_stride + pixel).to(tl.int32)
            tl.store(target + _at(frame, c, y, x), pixel.to(tl.uint8), mask=live)


@triton.jit
def _shift_of(row, axis: tl.constexpr, side):
    reach = _share_of(tl.load(row + SHIFT), side)
    return (tl.load(row + SHIFT_PLACE + axis) * (2 * reach + 1)).to(tl.int32) - reach


@triton.jit
def _finish(
    given, source, out, frame, canvas_height, canvas_width, row, constants,
    CHANNELS: tl.constexpr, NORMALISE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Shift, mirror, turn, cut out and normalise in one pass. Padding comes from `given`."""
    height, width = frame[0], frame[1]
    dx, dy = _shift_of(row, 0, width), _shift_of(row, 1, height)
    mirror, flip = tl.load(row + MIRROR) > 0, tl.load(row + FLIP) > 0
    transpose = (tl.load(row + TRANSPOSE) > 0) & (height == width)
    side = _share_of(tl.load(row + CUTOUT), tl.minimum(height, width))
    start = 0
    while start < canvas_height * canvas_width:
        y, x, live = _block(start, canvas_height, canvas_width, BLOCK)
        start += BLOCK
        own = _contains(frame, y, x)
        from_y, from_x = tl.where(transpose, x, y), tl.where(transpose, y, x)
        from_y = tl.where(flip, height - 1 - from_y, from_y) + dy
        from_x = tl.where(mirror, width - 1 - from_x, from_x) + dx
        covered = own & _contains(frame, from_y, from_x)
        covered &= _in_box(frame, side, row + CUTOUT_PLACE, y, x) == 0
        for c in tl.static_range(CHANNELS):
            pixel = _load(source, frame, c, from_y, from_x, covered)
            pixel = tl.where(covered, pixel, tl.load(constants + c).to(tl.int32))
            pixel = tl.where(own, pixel, _load(given, frame, c, y, x, live & (own == 0)))
            if NORMALISE:
                pixel = pixel.to(tl.float32) * tl.load(constants + CHANNELS + c)
                pixel += tl.load(constants + 2 * CHANNELS + c)
            tl.store(out + _at(frame, c, y, x), pixel.to(out.dtype.element_ty), mask=live)


@triton.jit(do_not_specialize=["images", "sizes", "first_row", "canvas_height", "canvas_width"])
def augment_kernel(
    images, sizes, out, scratch, plan, steps, tables, constants,
    first_row, canvas_height, canvas_width,
    CHANNELS: tl.constexpr, CHANNELS_LAST: tl.constexpr, PADDED: tl.constexpr,
    NORMALISE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """`scratch` holds, for each image, two copies of it and a table for each channel."""
    number = tl.program_id(0).to(tl.int64)
    height, width = canvas_height, canvas_width
    if PADDED:
        # Sizes on the device go unchecked, so they must not be able to leave the canvas.
        height = tl.minimum(tl.maximum(tl.load(sizes + 2 * number).to(tl.int32), 1), height)
        width = tl.minimum(tl.maximum(tl.load(sizes + 2 * number + 1).to(tl.int32), 1), width)
    area = canvas_height * canvas_width
    if CHANNELS_LAST:
        frame = (height, width, 1, canvas_width * CHANNELS, CHANNELS)
    else:
        frame = (height, width, area, canvas_width, 1)

    row = plan + (first_row + number) * PLAN_STRIDE
    given = images + number * area * CHANNELS
    source = given
    target = scratch + number * (2 * area + 256) * CHANNELS
    spare = target + area * CHANNELS
    own_tables = spare + area * CHANNELS

    if tl.minimum(tl.load(row + ZOOM_WIDTH), tl.load(row + ZOOM_HEIGHT)) < 1:
        _zoom(source, target, frame, row, CHANNELS, BLOCK)
        source, target, spare = target, spare, target
        tl.debug_barrier()
    for turn in range(2):
        step = tl.load(row + STEP + turn).to(tl.int32)
        primitive = tl.load(steps + step * STEP_STRIDE).to(tl.int32)
        values = steps + step * STEP_STRIDE + 1
        if primitive != NONE:
            if primitive == AFFINE:
                _affine(source, target, frame, values, constants, CHANNELS, BLOCK)
            else:
                _in_place_step(
                    source, target, frame, primitive, values, row + BOX_PLACE + 2 * turn,
                    tables + step * 256, own_tables, constants, CHANNELS, BLOCK,
                )  # fmt: skip
            source, target, spare = target, spare, target
            tl.debug_barrier()
    _finish(
        given, source, out + number * area * CHANNELS, frame, canvas_height, canvas_width, row,
        constants, CHANNELS, NORMALISE, BLOCK,
    )  # fmt: skip
