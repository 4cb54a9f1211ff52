"""The whole pipeline as one Triton kernel: one launch a batch, one program an image.

A program walks its own image through the stages, between two scratch copies. Since no other program
touches that image, a barrier is all that a stage needs before the next, statistics included, and
an image pays only for what it drew. Sizes are run-time values: none causes a recompile.

Masks need no scratch: each output pixel is traced back through the maps. The arithmetic is the
reference's, which says where it comes from.
"""

import triton
import triton.language as tl

from pba.augment.engine import plan
from pba.augment.engine.transforms import TRANSFORM_WIDTH
from pba.policy.matrices import LUMA
from pba.policy.operations import Primitive


def _constants(*values: float) -> list[tl.constexpr]:
    """Kernels can read a global only if it is a constexpr."""
    return [tl.constexpr(v if isinstance(v, float) else int(v)) for v in values]


(
    NONE, AFFINE, TABLE, BLEND_GREY, BLEND_BLUR, BOX, BLEND_MEAN, EQUALIZE, STRETCH, BLEND_BLACK,
) = _constants(*Primitive)  # fmt: skip
(
    TRANSFORM, BOX_XY, SHIFT_XY, CUTOUT_XY, SHIFT, MIRROR, FLIP, TRANSPOSE, CUTOUT, REFLECT,
    BLUR, NOISE, NOISE_SEED, WARPED, WARP, RECOLOURED, COLOUR, *_,
) = _constants(*plan.Column)  # fmt: skip
PLAN_STRIDE, TRANSFORM_STRIDE, SLACK = _constants(
    plan.PLAN_WIDTH, TRANSFORM_WIDTH, plan.ROUNDING_SLACK
)
_BITS = plan.COLOUR_BITS, plan.BLUR_BITS + 4, plan.NOISE_BITS  # the blur's filter sums to 16
COLOUR_BITS, BLUR_BITS, NOISE_BITS = _constants(*_BITS)
COLOUR_HALF, BLUR_HALF, NOISE_HALF = _constants(*(1 << bits - 1 for bits in _BITS))
NOISE_MEAN, HASH_FIRST, HASH_SECOND = _constants(plan.NOISE_MEAN, *plan.HASH_FACTORS)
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
def _in_box(frame, side, centre, y, x):
    left = (tl.load(centre) * frame[1]).to(tl.int32) - side // 2
    top = (tl.load(centre + 1) * frame[0]).to(tl.int32) - side // 2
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
def _whole(pointer):
    return tl.load(pointer).to(tl.int32)


@triton.jit
def _clamp(value):
    return tl.minimum(tl.maximum(value, 0), 255)


@triton.jit
def _map_axis(affine, axis: tl.constexpr, frame):
    """One row of geometry.for_pixels, from an Affine."""
    per_x = tl.load(affine + 2 * axis)
    per_y = tl.load(affine + 2 * axis + 1)
    origin = tl.load(affine + 4 + 2 * axis) * frame[1] + tl.load(affine + 5 + 2 * axis) * frame[0]
    whole_pixels = (tl.load(affine + 10 + axis) * frame[1 - axis]).to(tl.int32)
    origin += tl.load(affine + 8 + axis) + whole_pixels
    return _fixed(per_x), _fixed(per_y), _fixed(origin + (per_x + per_y) * 0.5)


@triton.jit
def _source(axis, y, x):
    return axis[0] * x + axis[1] * y + axis[2]


@triton.jit
def _folded(index, side):
    index = (index ^ (index >> 31)) % (2 * side)
    return tl.minimum(index, 2 * side - 1 - index)


@triton.jit
def _nearest(y_axis, x_axis, y, x):
    return (_source(y_axis, y, x) >> 16).to(tl.int32), (_source(x_axis, y, x) >> 16).to(tl.int32)


@triton.jit
def _neighbours(position, side):
    """The two source pixels along one axis, and the weight of the far one out of 256."""
    near = ((position - 32768) >> 16).to(tl.int32)
    return (
        _folded(near, side),
        _folded(near + 1, side),
        ((position - 32768) >> 8).to(tl.int32) & 255,
    )


@triton.jit
def _resample(
    source, target, frame, affine, fill, reflects,
    BILINEAR: tl.constexpr, CHANNELS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    x_axis = _map_axis(affine, 0, frame)
    y_axis = _map_axis(affine, 1, frame)
    start = 0
    while start < frame[0] * frame[1]:
        y, x, live = _block(start, frame[0], frame[1], BLOCK)
        start += BLOCK
        from_y, from_x = _nearest(y_axis, x_axis, y, x)
        covered = live & _contains(frame, from_y, from_x)
        if BILINEAR:  # the paper's operations always fill
            covered |= live & reflects
        top, bottom, down = _neighbours(_source(y_axis, y, x), frame[0])
        left, right, across = _neighbours(_source(x_axis, y, x), frame[1])
        for c in tl.static_range(CHANNELS):
            if BILINEAR:
                upper = _load(source, frame, c, top, left, covered) * (256 - across)
                upper += _load(source, frame, c, top, right, covered) * across
                lower = _load(source, frame, c, bottom, left, covered) * (256 - across)
                lower += _load(source, frame, c, bottom, right, covered) * across
                pixel = (upper * (256 - down) + lower * down + 32768) >> 16
            else:
                pixel = _load(source, frame, c, from_y, from_x, covered)
            pixel = tl.where(covered, pixel, _whole(fill + c))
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
def _recolour(source, target, frame, matrix, CHANNELS: tl.constexpr, BLOCK: tl.constexpr):
    mean = tl.zeros([], tl.int32)
    if (_whole(matrix + 4) | _whole(matrix + 9) | _whole(matrix + 14)) != 0:
        mean = _mean_grey(source, frame, CHANNELS, BLOCK)
    start = 0
    while start < frame[0] * frame[1]:
        y, x, live = _block(start, frame[0], frame[1], BLOCK)
        start += BLOCK
        red = _load(source, frame, 0, y, x, live)
        green = _load(source, frame, CHANNELS // 2, y, x, live)
        blue = _load(source, frame, CHANNELS - 1, y, x, live)
        for c in tl.static_range(CHANNELS):
            weights = matrix + 5 * (c + 1 - CHANNELS // 2)  # one channel takes green's row
            pixel = red * _whole(weights) + green * _whole(weights + 1) + blue * _whole(weights + 2)
            pixel += _whole(weights + 3) + mean * _whole(weights + 4) + COLOUR_HALF
            pixel = _clamp(pixel >> COLOUR_BITS)
            tl.store(target + _at(frame, c, y, x), pixel.to(tl.uint8), mask=live)


@triton.jit
def _noise(counter):
    bits = counter.to(tl.uint32)
    bits = (bits ^ (bits >> 15)) * HASH_FIRST
    bits = (bits ^ (bits >> 12)) * HASH_SECOND
    bits ^= bits >> 15
    total = (bits & 255) + ((bits >> 8) & 255) + ((bits >> 16) & 255) + (bits >> 24)
    return total.to(tl.int32) - NOISE_MEAN


@triton.jit
def _detail(source, target, frame, row, CHANNELS: tl.constexpr, BLOCK: tl.constexpr):
    """Blur, then noise."""
    weight = _whole(row + BLUR)
    factor = _whole(row + NOISE)
    seed = _whole(row + NOISE_SEED)
    start = 0
    while start < frame[0] * frame[1]:
        y, x, live = _block(start, frame[0], frame[1], BLOCK)
        start += BLOCK
        for c in range(CHANNELS):
            pixel = _load(source, frame, c, y, x, live)
            if weight > 0:
                total = -16 * pixel
                for k in tl.static_range(9):
                    near_y = tl.minimum(tl.maximum(y + (k // 3 - 1), 0), frame[0] - 1)
                    near_x = tl.minimum(tl.maximum(x + (k % 3 - 1), 0), frame[1] - 1)
                    total += _load(source, frame, c, near_y, near_x, live) << (
                        k // 3 % 2 + k % 3 % 2
                    )
                pixel += (total * weight + BLUR_HALF) >> BLUR_BITS
            draw = _noise((y * frame[1] + x) * 3 + c + seed)
            pixel = _clamp(pixel + ((draw * factor + NOISE_HALF) >> NOISE_BITS))
            tl.store(target + _at(frame, c, y, x), pixel.to(tl.uint8), mask=live)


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
    return _clamp(table).to(tl.uint8)


@triton.jit
def _blurred(source, frame, channel, y, x, live, pixel):
    inner = live & (y > 0) & (y < frame[0] - 1) & (x > 0) & (x < frame[1] - 1)
    total = 4 * pixel
    for k in tl.static_range(9):
        total += _load(source, frame, channel, y + (k // 3 - 1), x + (k % 3 - 1), inner)
    return tl.where(inner, (2 * total + 13) // 26, pixel)


@triton.jit
def _in_place_transform(
    source, target, frame, primitive, values, centre, table, own_tables, fill,
    CHANNELS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Any transform that leaves pixels where they are."""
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
            if (primitive == BLEND_GREY) | (primitive == BLEND_MEAN) | (primitive == BLEND_BLACK):
                pixel = _blend(base, pixel, factor)
            elif primitive == BLEND_BLUR:
                pixel = _blend(_blurred(source, frame, c, y, x, live, pixel), pixel, factor)
            elif primitive == BOX:
                boxed = _in_box(frame, side, centre, y, x)
                pixel = tl.where(boxed, _whole(fill + c), pixel)
            else:
                pixel = tl.load(table + c * table_stride + pixel).to(tl.int32)
            tl.store(target + _at(frame, c, y, x), pixel.to(tl.uint8), mask=live)


@triton.jit
def _shift_of(row, axis: tl.constexpr, side):
    reach = _share_of(tl.load(row + SHIFT), side)
    return (tl.load(row + SHIFT_XY + axis) * (2 * reach + 1)).to(tl.int32) - reach


@triton.jit
def _before_finish(frame, row, reflects, y, x):
    """Where pixels lay before the shift and the flips, and whether anything was there."""
    height, width = frame[0], frame[1]
    transpose = (tl.load(row + TRANSPOSE) > 0) & (height == width)
    from_y = tl.where(transpose, x, y)
    from_x = tl.where(transpose, y, x)
    from_y = tl.where(tl.load(row + FLIP) > 0, height - 1 - from_y, from_y)
    from_x = tl.where(tl.load(row + MIRROR) > 0, width - 1 - from_x, from_x)
    from_y = from_y + _shift_of(row, 1, height)
    from_x = from_x + _shift_of(row, 0, width)
    if reflects:
        from_y = _folded(from_y, height)
        from_x = _folded(from_x, width)
    return from_y, from_x, _contains(frame, from_y, from_x)


@triton.jit
def _finish(
    given, source, out, frame, canvas_height, canvas_width, row, constants, reflects,
    CHANNELS: tl.constexpr, NORMALISE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Shift, mirror, turn, cut out and normalise in one pass. Padding comes from `given`."""
    side = _share_of(tl.load(row + CUTOUT), tl.minimum(frame[0], frame[1]))
    start = 0
    while start < canvas_height * canvas_width:
        y, x, live = _block(start, canvas_height, canvas_width, BLOCK)
        start += BLOCK
        own = _contains(frame, y, x)
        from_y, from_x, covered = _before_finish(frame, row, reflects, y, x)
        covered &= own & (_in_box(frame, side, row + CUTOUT_XY, y, x) == 0)
        for c in tl.static_range(CHANNELS):
            pixel = _load(source, frame, c, from_y, from_x, covered)
            pixel = tl.where(covered, pixel, _whole(constants + c))
            pixel = tl.where(own, pixel, _load(given, frame, c, y, x, live & (own == 0)))
            if NORMALISE:
                pixel = pixel.to(tl.float32) * tl.load(constants + CHANNELS + c)
                pixel += tl.load(constants + 2 * CHANNELS + c)
            tl.store(out + _at(frame, c, y, x), pixel.to(out.dtype.element_ty), mask=live)


@triton.jit
def _move_masks(
    masks, moved, planes, fill, frame, canvas_height, canvas_width, row, transforms, reflects,
    BLOCK: tl.constexpr,
):  # fmt: skip
    area = canvas_height * canvas_width
    start = 0
    while start < area:
        y, x, live = _block(start, canvas_height, canvas_width, BLOCK)
        start += BLOCK
        from_y, from_x, covered = _before_finish(frame, row, reflects, y, x)
        for nth in range(2):
            transform = transforms + _whole(row + TRANSFORM + 1 - nth) * TRANSFORM_STRIDE
            if _whole(transform) == AFFINE:
                x_axis = _map_axis(transform + 1, 0, frame)
                y_axis = _map_axis(transform + 1, 1, frame)
                from_y, from_x = _nearest(y_axis, x_axis, from_y, from_x)
                covered &= _contains(frame, from_y, from_x)
        if tl.load(row + WARPED) > 0:
            across = _map_axis(row + WARP, 0, frame)
            down = _map_axis(row + WARP, 1, frame)
            from_y, from_x = _nearest(down, across, from_y, from_x)
            covered &= _contains(frame, from_y, from_x) | reflects
            from_y = _folded(from_y, frame[0])
            from_x = _folded(from_x, frame[1])
        own = _contains(frame, y, x)
        to = y * canvas_width + x
        index = tl.where(own & covered, from_y * canvas_width + from_x, to)
        kept = tl.where(own & (covered == 0), 0, -1).to(moved.dtype.element_ty)
        filled = fill.to(moved.dtype.element_ty) & ~kept
        plane = tl.zeros([], tl.int64)
        while plane < planes:
            value = tl.load(masks + plane * area + index, mask=live, other=0)
            tl.store(moved + plane * area + to, value & kept | filled, mask=live)
            plane += 1


@triton.jit(
    do_not_specialize=[
        "images", "sizes", "masks", "first_row", "canvas_height", "canvas_width", "planes",
        "mask_fill", "may_reflect",
    ]
)  # fmt: skip
def augment_kernel(
    images, sizes, masks, out, moved, scratch, plan, transforms, tables, constants,
    first_row, canvas_height, canvas_width, planes, mask_fill, may_reflect,
    CHANNELS: tl.constexpr, CHANNELS_LAST: tl.constexpr, PADDED: tl.constexpr,
    MASKS: tl.constexpr, NORMALISE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """`scratch` holds, for each image, two copies of it and a table for each channel."""
    number = tl.program_id(0).to(tl.int64)
    height, width = canvas_height, canvas_width
    if PADDED:
        # Sizes on the device go unchecked, so they must not be able to leave the canvas.
        height = tl.minimum(tl.maximum(_whole(sizes + 2 * number), 1), height)
        width = tl.minimum(tl.maximum(_whole(sizes + 2 * number + 1), 1), width)
    area = canvas_height * canvas_width
    if CHANNELS_LAST:
        frame = (height, width, 1, canvas_width * CHANNELS, CHANNELS)
    else:
        frame = (height, width, area, canvas_width, 1)

    row = plan + (first_row + number) * PLAN_STRIDE
    reflects = (_whole(row + REFLECT) & may_reflect) > 0
    given = images + number * area * CHANNELS
    source = given
    target = scratch + number * (2 * area + 256) * CHANNELS
    spare = target + area * CHANNELS
    own_tables = spare + area * CHANNELS

    if tl.load(row + RECOLOURED) > 0:
        _recolour(source, target, frame, row + COLOUR, CHANNELS, BLOCK)
        source, target, spare = target, spare, target
        tl.debug_barrier()
    if tl.load(row + WARPED) > 0:
        _resample(source, target, frame, row + WARP, constants, reflects, True, CHANNELS, BLOCK)
        source, target, spare = target, spare, target
        tl.debug_barrier()
    if (_whole(row + BLUR) | _whole(row + NOISE)) > 0:
        _detail(source, target, frame, row, CHANNELS, BLOCK)
        source, target, spare = target, spare, target
        tl.debug_barrier()
    for nth in range(2):
        transform = _whole(row + TRANSFORM + nth)
        primitive = _whole(transforms + transform * TRANSFORM_STRIDE)
        values = transforms + transform * TRANSFORM_STRIDE + 1
        if primitive != NONE:
            if primitive == AFFINE:
                _resample(
                    source, target, frame, values, constants, reflects, False, CHANNELS, BLOCK
                )
            else:
                _in_place_transform(
                    source, target, frame, primitive, values, row + BOX_XY + 2 * nth,
                    tables + transform * 256, own_tables, constants, CHANNELS, BLOCK,
                )  # fmt: skip
            source, target, spare = target, spare, target
            tl.debug_barrier()
    _finish(
        given, source, out + number * area * CHANNELS, frame, canvas_height, canvas_width, row,
        constants, reflects, CHANNELS, NORMALISE, BLOCK,
    )  # fmt: skip
    if MASKS:
        first = number * planes * area
        _move_masks(
            masks + first, moved + first, planes, mask_fill, frame, canvas_height, canvas_width,
            row, transforms, reflects, BLOCK,
        )  # fmt: skip
