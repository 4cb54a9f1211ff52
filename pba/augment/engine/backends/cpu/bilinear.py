"""The bilinear warp. Its weights have 8 bits, and it rounds once. Images are addresses."""

from pba.augment.engine.backends.cpu import simd
from pba.augment.engine.backends.cpu.colour import TABLE_WORDS
from pba.augment.engine.backends.cpu.packing import (
    Frame,
    Lanes,
    clamp,
    contains,
    inline,
    join,
    stage,
)
from pba.augment.engine.backends.cpu.simd import LANES, lanes, load, minimum, store, where
from pba.augment.engine.backends.cpu.warping import ONE, Box, Map, along, folded, folded_row

Places = tuple[Lanes, Lanes]  # along one axis: the nearer pixel, and the other's weight out of 256

_LONGEST = (1 << 15) - 1  # pixels that a lane holds in fixed point
RUN = TABLE_WORDS // 4  # pixels whose corners are listed at once, in four words each
_SIGNS = 0x80008000 - (1 << 32)  # flipping them takes 32,768 from each half of a lane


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
    return min(first, last) >= 0 and max(first, last) < min(side - 1, _LONGEST) * ONE


@inline
def _in_order(left: Lanes, right: Lanes, across: Lanes) -> tuple[Lanes, Lanes]:
    """In a reflection two neighbours change places, and at an edge they are one."""
    return minimum(left, right), where(left < right, across, 256 - across & (right < left))


@inline
def _row_within(row: int, height: int, reflects: bool) -> int:
    return folded_row(row, height) if reflects else min(max(row, 0), height - 1)


@stage
def _stretch(source: int, target: int, frame: Frame, map: Map, fill: int, reflects: bool) -> None:
    """A map that keeps rows level. It goes down strips, in which a row serves several others."""
    height, width, stride = frame
    xx, _, x0, _, yy, y0 = map
    for x in range(0, width, LANES):
        left, across = along(xx * x + x0 - ONE // 2, xx)
        covered = contains(frame, lanes() * 0, left + (across >> 15))
        if reflects:
            covered = lanes() >= 0
            left, across = _in_order(folded(left, width), folded(left + 1, width), across >> 8)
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


@inline
def _list(
    at: int, upper: Lanes, to_lower: Lanes, across: Lanes, down: Lanes, covered: Lanes
) -> None:
    """Note four vectors: the upper and lower left pixels, and the weights across and down.

    That across has the left pixel's in its low half, and is 0 for a pixel that gets the fill.
    """
    store(at, upper)
    store(at + 4 * LANES, upper + to_lower)
    store(at + 8 * LANES, across * 0xFFFF + 256 & covered)
    store(at + 12 * LANES, down)


@inline
def list_anywhere(at: int, frame: Frame, xs: Places, ys: Places, reflects: bool) -> None:
    """The same for places that may lie at the edge, or beyond it."""
    height, width, stride = frame
    left, across = xs
    top, down = ys
    covered = lanes() >= 0
    if reflects:
        left, right = folded(left, width), folded(left + 1, width)
        top, bottom = folded(top, height), folded(top + 1, height)
    else:
        covered = contains(frame, top + (down >> 7), left + (across >> 7))
        left, right = clamp(left, width - 1), clamp(left + 1, width - 1)
        top, bottom = clamp(top, height - 1), clamp(top + 1, height - 1)
    left, across = _in_order(left, right, across)
    _list(at, top * stride + left, (bottom - top) * stride, across, down, covered)


@inline
def _list_corners(
    listed: int, frame: Frame, map: Map, y: int, x: int, count: int, reflects: bool
) -> None:
    height, width, stride = frame
    xx, xy, x0, yx, yy, y0 = map
    from_x = xx * x + xy * y + x0 - ONE // 2
    from_y = yx * x + yy * y + y0 - ONE // 2
    for at in range(listed, listed + 16 * count, 16 * LANES):
        if _is_inner(from_x, xx, width) and _is_inner(from_y, yx, height):
            xs = lanes() * xx + from_x
            ys = lanes() * yx + from_y
            upper = (ys >> 16) * stride + (xs >> 16)
            _list(at, upper, stride, xs >> 8 & 255, ys >> 8 & 255, lanes() >= 0)
        else:
            left, across = along(from_x, xx)
            top, down = along(from_y, yx)
            list_anywhere(at, frame, (left, across >> 8), (top, down >> 8), reflects)
        from_x += LANES * xx
        from_y += LANES * yx


@inline
def _weighed(corners: Lanes, across: Lanes, down: Lanes) -> Lanes:
    """Times 65,536, and ready to be rounded down."""
    sides = (corners & 0xFF00FF) * (256 - down) + (corners >> 8 & 0xFF00FF) * down
    return simd.dot_halves(sides ^ _SIGNS, across) + 0x808000


@inline
def interpolate(source: int, target: int, listed: int, count: int, fill: int) -> None:
    for x in range(0, count, LANES):
        at = listed + 16 * x
        red, green, blue = simd.gather_corners(source, at)
        across = load(at + 8 * LANES)
        down = load(at + 12 * LANES)
        red = _weighed(red, across, down) >> 16
        green = _weighed(green, across, down) >> 8 & 0xFF00
        blue = _weighed(blue, across, down) & 0xFF0000
        store(target + 4 * x, where(across == 0, fill, red | green | blue))


@stage
def warp(
    source: int, target: int, frame: Frame, map: Map, fill: int, reflects: bool,
    shown: Box, hidden: Box, spare_words: int,
) -> None:  # fmt: skip
    """Pixels outside `shown` or inside `hidden` may be left out.

    Corners are listed in a pass of their own, since indices load faster than they leave a vector.
    """
    height, width, stride = frame
    if map[1] == map[3] == 0:
        _stretch(source, target, frame, map, fill, reflects)
        return
    left = max(shown[0], 0)
    right = min(shown[2], width)
    for y in range(max(shown[1], 0), min(shown[3], height)):
        spans = (left, right), (0, 0)
        if hidden[1] <= y < hidden[3] and hidden[2] - hidden[0] > LANES:
            spans = (left, min(hidden[0], right)), (max(hidden[2], left), right)
        for start, stop in spans:
            for x in range(start // LANES * LANES, stop, RUN):
                count = min(RUN, stop - x)
                _list_corners(spare_words, frame, map, y, x, count, reflects)
                interpolate(source, target + 4 * (y * stride + x), spare_words, count, fill)
