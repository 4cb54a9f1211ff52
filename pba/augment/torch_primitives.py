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

    def spread(self, *values: Tensor, dtype: torch.dtype = torch.int32) -> Tensor:
        """Per-image `values` beside the images, each shaped to broadcast over (n, H, W)."""
        stacked = torch.stack(values).to(dtype)
        return stacked.to(self.images.device, non_blocking=stacked.is_cpu)[..., None, None]

    def axes(self) -> tuple[Tensor, Tensor]:
        """Coordinates y, shaped (H, 1), and x, shaped (W,)."""
        return _axes(*self.images.shape[2:], self.images.device)

    def within(self, left: Tensor, top: Tensor, right: Tensor, bottom: Tensor) -> Tensor:
        """An (n, 1, H, W) uint8 mask that is 1 inside each image's rectangle."""
        left, top, right, bottom = self.spread(left, top, right, bottom)
        y, x = self.axes()
        return (((y >= top) & (y < bottom)).byte() & ((x >= left) & (x < right)).byte())[:, None]

    def inside(self, margin: int = 0) -> Tensor:
        """1 on each image's own pixels, less a margin. It broadcasts like `within`."""
        if not self.padded:
            return _interior(*self.images.shape[2:], margin, self.images.device)
        height, width = self.sizes.T
        edge = torch.full_like(height, margin)
        return self.within(edge, edge, width - margin, height - margin)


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


def fill_box(group: Group, side: Tensor, place_x: Tensor, place_y: Tensor) -> Tensor:
    height, width = group.sizes.T
    left, top = (place_x * width).floor() - side // 2, (place_y * height).floor() - side // 2
    return choose(group.within(left, top, left + side, top + side), group.fill, group.images)


def zoom(group: Group, crops: np.ndarray) -> Tensor:
    """Stretch a crop over the image: bilinear, in integers, so that every device agrees."""
    place_x, place_y, share_x, share_y = group.numbers(crops)
    height, width = group.sizes.T
    y, x = group.axes()
    pixels = group.images
    for dim, axis, side, place, share in (
        (2, y, height, place_y, share_y),
        (3, x, width, place_x, share_x),
    ):
        start = place * (1 - share) * side + (share - 1) / 2
        origin, stride, last = group.spread(
            _fixed(start), _fixed(share), side - 1, dtype=torch.int64
        )
        position = torch.minimum((origin + stride * axis).clamp(min=0), last * ONE)[:, None]
        near = position >> 16
        far = torch.minimum(near + 1, last[:, None])
        low, high = (pixels.gather(dim, i.expand_as(pixels)).int() for i in (near, far))
        pixels = (high - low).mul_((position >> 8 & 255).int()).add_(low, alpha=256)
    return pixels.add_(ONE // 2).bitwise_right_shift_(16).byte()


def _fixed(value: Tensor) -> Tensor:
    return (value * ONE + 0.5).floor()


def _values(group: Group, steps: np.ndarray) -> Tensor:
    return group.numbers(all_steps().rows[steps, 1:])


def _affine(group: Group, steps: np.ndarray, _places: np.ndarray) -> Tensor:
    xx, xy, yx, yy, pivot, x_pixels, y_pixels, x_share, y_share = _values(group, steps)
    height, width = group.sizes.T
    pivot_x, pivot_y = pivot * width, pivot * height
    # Pillow samples the nearest pixel to where an output pixel's centre lands.
    x0 = xx * (0.5 - pivot_x) + xy * (0.5 - pivot_y) + pivot_x + x_pixels
    y0 = yx * (0.5 - pivot_x) + yy * (0.5 - pivot_y) + pivot_y + y_pixels
    x0, y0 = x0 + (x_share * width).trunc(), y0 + (y_share * height).trunc()
    count, channels, rows, columns = group.images.shape
    dtype = torch.int32 if rows + columns < 1 << 14 else torch.int64
    xx, xy, x0, yx, yy, y0 = group.spread(
        *_fixed(torch.stack([xx, xy, x0, yx, yy, y0])), dtype=dtype
    )
    y, x = group.axes()
    # Whatever falls outside is clamped onto a frame of fill, one pixel wide.
    source_x = (xx * x + (xy * y + x0 + ONE)).bitwise_right_shift_(16).clamp_(0, columns + 1)
    source_y = (yx * x + (yy * y + y0 + ONE)).bitwise_right_shift_(16).clamp_(0, rows + 1)
    index = source_x.add_(source_y, alpha=columns + 2).long().view(count, 1, -1)
    canvas = framed(group, 1, 1, 1, 1).flatten(2)
    return canvas.gather(2, index.expand(-1, channels, -1)).view_as(group.images)


def _box(group: Group, steps: np.ndarray, places: np.ndarray) -> Tensor:
    half = share_of(_values(group, steps)[0], group.sizes.amin(1))
    return fill_box(group, 2 * half, *group.numbers(places))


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
    (area,) = group.spread(group.sizes.prod(1), dtype=torch.int64)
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
