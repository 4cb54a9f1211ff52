"""The primitives in torch. Each takes uint8 NCHW images and matches Pillow's arithmetic.

Padding holds the fill colour when a primitive starts; what it writes there is discarded.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from pba.augment.colours import LUMA
from pba.augment.plan import ROUNDING_SLACK
from pba.augment.steps import all_steps
from pba.images import upload
from pba.policy.operations import Primitive

ONE = 1 << 16  # Pillow maps coordinates in 16.16 fixed point


@dataclass
class Group:
    """Images that take the same primitive."""

    images: Tensor
    sizes: Tensor  # (n, 2) of height and width, on the host or beside the images
    padded: bool
    fill: Tensor  # (channels, 1, 1)

    def numbers(self, values: np.ndarray) -> Tensor:
        """Per-image `values` beside `sizes`, as one row for each column."""
        exact = np.float32 if self.sizes.is_mps else np.float64
        return upload(np.array(values.T, exact, order="C"), self.sizes.device)

    def extent(self) -> Tensor:
        """(2, n) of width and height. Points come x first, and both go through one operation."""
        return self.sizes.T.flip(0)

    def spread(self, values: Tensor, dtype: torch.dtype = torch.int32) -> Tensor:
        """`values`, whose last axis counts images, beside them and broadcasting over (n, H, W)."""
        values = values.to(dtype).to(self.images.device, non_blocking=values.is_cpu)
        return values.view(*values.shape, 1, 1)

    def axes(self) -> tuple[Tensor, Tensor]:
        """Coordinates y, shaped (H, 1), and x, shaped (W,)."""
        return _axes(*self.images.shape[2:], self.images.device)

    def within(self, start: Tensor, end: Tensor) -> Tensor:
        """An (n, 1, H, W) uint8 mask that is 1 from each image's `start` point up to its `end`."""
        left, top, right, bottom = self.spread(torch.cat([start, end]))
        y, x = self.axes()
        return (((y >= top) & (y < bottom)).byte() & ((x >= left) & (x < right)).byte())[:, None]

    def inside(self, margin: int = 0) -> Tensor:
        """1 on each image's own pixels, less a margin. It broadcasts like `within`."""
        if not self.padded:
            return _interior(*self.images.shape[2:], margin, self.images.device)
        extent = self.extent()
        return self.within(torch.full_like(extent, margin), extent - margin)


@lru_cache(maxsize=32)
def _axes(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    y, x = (torch.arange(side, dtype=torch.int32, device=device) for side in (height, width))
    return y[:, None], x


@lru_cache(maxsize=4)
def _interior(height: int, width: int, margin: int, device: torch.device) -> Tensor:
    mask = torch.zeros(1, 1, height, width, dtype=torch.uint8, device=device)
    mask[..., margin : height - margin, margin : width - margin] = 1
    return mask


def choose(mask: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """torch.where for uint8, in the bit operations that a CPU vectorises."""
    return (chosen ^ other).bitwise_and_(-mask).bitwise_xor_(other)


def share_of(share: Tensor, length: Tensor) -> Tensor:
    return (share * length + ROUNDING_SLACK).floor()


def framed(group: Group, left: int, top: int, right: int, bottom: int) -> Tensor:
    """The images with a margin of the fill colour."""
    count, channels, height, width = group.images.shape
    canvas = group.images.new_empty(count, channels, top + height + bottom, left + width + right)
    canvas.copy_(group.fill.expand(canvas.shape[1:]).contiguous())
    canvas[:, :, top : top + height, left : left + width] = group.images
    return canvas


def take_runs(images: Tensor, rows: Tensor, left: Tensor | int, length: int) -> Tensor:
    """For each image and entry of `rows` (n, 1, H), the `length` pixels from `left` in that row.

    A CPU copies runs ten times as fast as it gathers single pixels.
    """
    count, channels, height, width = images.shape
    planes = torch.arange(count * channels, device=images.device).view(count, channels, 1)
    starts = (planes * height + rows) * width + left
    runs = images.flatten().unfold(0, length, 1)
    return runs.index_select(0, starts.flatten()).view(count, channels, -1, length)


def fill_box(group: Group, side: Tensor, place: Tensor) -> Tensor:
    corner = (place * group.extent()).floor() - side // 2
    return choose(group.within(corner, corner + side), group.fill, group.images)


def zoom(group: Group, crops: np.ndarray) -> Tensor:
    """Stretch a crop over the image: bilinear, in integers, so that every device agrees."""
    (place, share), extent = group.numbers(crops).split(2), group.extent()
    start = place * (1 - share) * extent + (share - 1) / 2
    lines = group.spread(torch.stack([_fixed(start), _fixed(share), extent - 1], 1), torch.int64)
    y, x = group.axes()
    left, right, across = _neighbours(x, *lines[0])
    top, bottom, down = _neighbours(y.T, *lines[1])
    upper, lower = (take_runs(group.images, rows, 0, len(x)).int() for rows in (top, bottom))
    pixels = lower.sub_(upper).mul_(down[..., None]).add_(upper, alpha=256)
    near = torch.gather(pixels, 3, left[:, None].expand_as(pixels), out=upper)
    far = pixels.gather(3, right[:, None].expand_as(pixels))
    far.sub_(near).mul_(across[:, None]).add_(near, alpha=256)
    return far.add_(ONE // 2).bitwise_right_shift_(16).byte()


def _neighbours(
    axis: Tensor, origin: Tensor, stride: Tensor, last: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The two source pixels along one axis, and the weight of the far one out of 256."""
    position = torch.minimum((origin + stride * axis).clamp_(min=0), last * ONE)
    near = position >> 16
    return near, torch.minimum(near + 1, last), (position >> 8 & 255).int()


def _fixed(value: Tensor) -> Tensor:
    return (value * ONE + 0.5).floor()


def _values(group: Group, steps: np.ndarray) -> Tensor:
    return group.numbers(all_steps().rows[steps, 1:])


def _affine(group: Group, steps: np.ndarray, _places: np.ndarray) -> Tensor:
    matrix, pivot_share, pixels, share = _values(group, steps).split([4, 1, 2, 2])
    extent = group.extent()
    pivot = pivot_share * extent
    # Pillow samples the nearest pixel to where an output pixel's centre lands.
    origin = (matrix.view(2, 2, -1) * (0.5 - pivot)).sum(1) + pivot + pixels
    origin += (share * extent).trunc()
    count, channels, rows, columns = group.images.shape
    dtype = torch.int32 if rows + columns < 1 << 14 else torch.int64
    xx, xy, yx, yy, x0, y0 = group.spread(_fixed(torch.cat([matrix, origin])), dtype)
    y, x = group.axes()
    # Whatever falls outside is clamped onto a frame of fill, one pixel wide.
    source_x = (xx * x + (xy * y + x0 + ONE)).bitwise_right_shift_(16).clamp_(0, columns + 1)
    source_y = (yx * x + (yy * y + y0 + ONE)).bitwise_right_shift_(16).clamp_(0, rows + 1)
    index = source_x.add_(source_y, alpha=columns + 2).long().view(count, 1, -1)
    canvas = framed(group, 1, 1, 1, 1).flatten(2)
    return canvas.gather(2, index.expand(-1, channels, -1)).view_as(group.images)


def _box(group: Group, steps: np.ndarray, places: np.ndarray) -> Tensor:
    half = share_of(_values(group, steps)[0], group.sizes.amin(1))
    return fill_box(group, 2 * half, group.numbers(places))


def _blend(group: Group, steps: np.ndarray, base: Tensor, pixels: Tensor) -> Tensor:
    """Pillow's Image.blend: base + factor * (pixel - base) in float32, then truncated."""
    factor = upload(all_steps().rows[steps, 1].astype(np.float32), group.images.device)
    blended = (pixels - base).mul_(factor.view(-1, 1, 1, 1)).add_(base).clamp_(0, 255)
    return blended.int().byte()  # a CPU is faster by way of int32


def _grey(pixels: Tensor) -> Tensor:
    """Float pixels in, float grey out; the sums stay below 2**24 and so are exact."""
    if pixels.shape[1] == 1:
        return pixels
    red, green, blue = pixels.split(1, dim=1)
    weighted = (red * LUMA[0]).add_(green, alpha=LUMA[1]).add_(blue, alpha=LUMA[2])
    return weighted.add_(ONE // 2).mul_(1 / ONE).floor_()


def _blend_grey(group: Group, steps: np.ndarray, _places: np.ndarray) -> Tensor:
    pixels = group.images.float()
    return _blend(group, steps, _grey(pixels), pixels)


def _blend_blur(group: Group, steps: np.ndarray, _places: np.ndarray) -> Tensor:
    """Pillow's SMOOTH filter weighs the centre 5 and its neighbours 1, and skips the border."""
    pixels = group.images.float()
    blurred = torch.zeros_like(pixels)
    rows = (pixels[:, :, :-2] + pixels[:, :, 1:-1]).add_(pixels[:, :, 2:])
    total = (rows[..., :-2] + rows[..., 1:-1]).add_(rows[..., 2:])
    total.add_(pixels[:, :, 1:-1, 1:-1], alpha=4)
    blurred[:, :, 1:-1, 1:-1] = total.mul_(1 / 13).round_()
    return choose(group.inside(margin=1), _blend(group, steps, blurred, pixels), group.images)


def _blend_mean(group: Group, steps: np.ndarray, _places: np.ndarray) -> Tensor:
    pixels = group.images.float()
    grey = _grey(pixels) * group.inside() if group.padded else _grey(pixels)
    total = grey.int().sum(3, dtype=torch.int32).sum(2, keepdim=True)
    area = group.spread(group.sizes.prod(1), torch.int64)
    mean = (2 * total + area) // (2 * area)
    return _blend(group, steps, mean[..., None].float(), pixels)


def _look_up(tables: Tensor, index: Tensor, like: Tensor) -> Tensor:
    return tables.expand(*index.shape[:2], -1).gather(2, index).view_as(like)


def _table(group: Group, steps: np.ndarray, _places: np.ndarray) -> Tensor:
    tables = upload(all_steps().tables[steps], group.images.device)
    return _look_up(tables[:, None], group.images.flatten(2).long(), group.images)


def _equalize(group: Group, _steps: np.ndarray, _places: np.ndarray) -> Tensor:
    index = group.images.flatten(2).long()
    counted = group.inside().flatten(2).int().expand_as(index)
    histogram = counted.new_zeros(*index.shape[:2], 256).scatter_add_(2, index, counted).long()
    greys = torch.arange(256, device=index.device)
    brightest = ((histogram > 0) * greys).amax(2, keepdim=True)
    step = (histogram.sum(2, keepdim=True) - histogram.gather(2, brightest)) // 255
    tables = (step // 2 + histogram.cumsum(2) - histogram) // step.clamp(min=1)
    return _look_up(torch.where(step > 0, tables, greys).clamp(max=255).byte(), index, group.images)


def _stretch(group: Group, _steps: np.ndarray, _places: np.ndarray) -> Tensor:
    for_low = for_high = images = group.images
    if group.padded:
        mask = -group.inside()
        for_low, for_high = images | ~mask, images & mask
    # Pillow builds this table in float64; float32 is off by one grey level here and there.
    exact = torch.float32 if images.is_mps else torch.float64
    low, high = for_low.flatten(2).amin(2, True).to(exact), for_high.flatten(2).amax(2, True)
    span = high - low
    scale = torch.full_like(span, 255) / span.clamp(min=1)
    greys = torch.arange(256, device=images.device)
    tables = torch.where(span > 0, greys * scale - low * scale, greys).clamp(0, 255).byte()
    return _look_up(tables, images.flatten(2).long(), images)


PRIMITIVES: dict[Primitive, Callable[[Group, np.ndarray, np.ndarray], Tensor]] = {
    Primitive.AFFINE: _affine,
    Primitive.TABLE: _table,
    Primitive.BLEND_GREY: _blend_grey,
    Primitive.BLEND_BLUR: _blend_blur,
    Primitive.BOX: _box,
    Primitive.BLEND_MEAN: _blend_mean,
    Primitive.EQUALIZE: _equalize,
    Primitive.STRETCH: _stretch,
}
