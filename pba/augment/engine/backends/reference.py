"""The plain reference: every stage in torch, on any device. The kernels match it bit for bit.

The plan is on the host, so images are grouped by what they drew there, and nothing is read back
from the device.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pba.augment.engine import elastic, geometry, plan
from pba.augment.engine.backends.interface import Inputs, Outputs
from pba.augment.engine.colours import constants_on, normalise
from pba.augment.engine.plan import BLUR_BITS, COLOUR_BITS, NOISE_BITS, Column
from pba.augment.engine.transforms import all_transforms
from pba.images.devices import upload
from pba.policy.matrices import LUMA
from pba.policy.operations import Primitive

_PIXELS_AT_ONCE = 1 << 21  # bounds the temporaries, of eight bytes a value


class Group(NamedTuple):
    """Images in one stage. All else is shaped to broadcast over their NCHW."""

    pixels: Tensor
    fill: Tensor | int
    y: Tensor
    x: Tensor
    height: Tensor
    width: Tensor
    reflects: Tensor

    def inside(self, margin: int = 0) -> Tensor:
        return self.within(margin, margin, self.width - margin, self.height - margin)

    def within(
        self, left: Tensor | int, top: Tensor | int, right: Tensor, bottom: Tensor
    ) -> Tensor:
        return (self.x >= left) & (self.x < right) & (self.y >= top) & (self.y < bottom)

    def at(self, y: Tensor, x: Tensor) -> Tensor:
        """Beyond its edges an image is reflected."""
        index = _folded(y, self.height) * self.pixels.shape[3] + _folded(x, self.width)
        index = index.expand_as(self.pixels).flatten(2)
        return self.pixels.flatten(2).gather(2, index).view(self.pixels.shape)


def apply(inputs: Inputs) -> Outputs:
    images = inputs.images
    masks = inputs.masks
    sizes = inputs.own_sizes()
    device = images.device
    rows = inputs.window.rows(len(images))
    transforms = plan.transforms_of(rows)
    primitives = all_transforms().rows[transforms, 0]

    def here(values: Tensor | np.ndarray) -> Tensor:
        if isinstance(values, Tensor) and not values.is_cpu:
            return values.to(device)
        return upload(np.ascontiguousarray(values), device)

    maps = here(geometry.for_pixels(geometry.maps_of(rows, sizes))).flatten(2)
    cutouts = here(geometry.cutouts_of(rows, sizes))
    whole = here(rows.astype(np.int64))
    extents = here(sizes)
    reflects = (whole[:, Column.REFLECT] > 0) & inputs.may_reflect
    y = torch.arange(images.shape[2], device=device)
    x = torch.arange(images.shape[3], device=device)
    pixels = images.clone()
    moved = None if masks is None else masks.clone()
    fill = constants_on(inputs.colours, images.shape[1], device)[0].byte().view(-1, 1, 1)

    def update(
        wanted: np.ndarray, function: Callable[..., Tensor], *values: Tensor, on_masks: bool = False
    ) -> None:
        """Replace the own pixels of the `wanted` images by what `function` makes of them."""
        target = moved if on_masks else pixels
        filler = inputs.mask_fill if on_masks else fill
        if target is None or not wanted.any():
            return
        images_at_once = max(1, _PIXELS_AT_ONCE // len(y) // len(x))
        for index in here(wanted.nonzero()[0]).split(images_at_once):
            height, width = _columns(extents[index])
            reflecting = reflects[index].view(-1, 1, 1, 1)
            group = Group(target[index], filler, y[:, None], x, height, width, reflecting)
            result = function(group, *(each[index] for each in values)).to(target.dtype)
            target[index] = torch.where(group.inside(), result, group.pixels)

    update(rows[:, Column.RECOLOURED] > 0, _recolour, whole[:, Column.COLOUR : Column.ELLIPSE])
    update(rows[:, Column.WARPED] > 0, _bilinear, maps[:, 0])
    update(rows[:, Column.WARPED] > 0, _nearest, maps[:, 0], on_masks=True)
    update(rows[:, Column.BLUR] > 0, _blur, whole[:, Column.BLUR, None])
    update(rows[:, Column.NOISE] > 0, _noise, whole[:, Column.NOISE : Column.NOISE_SEED + 1])
    for nth, (primitive, transform) in enumerate(zip(primitives.T, transforms.T, strict=True)):
        for on_masks in (False, True):
            update(primitive == Primitive.AFFINE, _transform, maps[:, 1 + nth], on_masks=on_masks)
        update(primitive == Primitive.BOX, _box, cutouts[:, nth])
        tables = here(all_transforms().tables[transform])
        update(primitive == Primitive.TABLE, _table, tables[:, None])
        update(primitive == Primitive.EQUALIZE, _equalize)
        update(primitive == Primitive.STRETCH, _stretch)
        factors = here(all_transforms().rows[transform, 1:2].astype(np.float32))
        for kind, base in _BASES.items():
            update(primitive == kind, partial(_blend, base), factors)
    finishes = rows[:, Column.SHIFT : Column.TRANSPOSE + 1].sum(1) > 0
    for on_masks in (False, True):
        update(finishes, _nearest, maps[:, 3], on_masks=on_masks)
    if inputs.window.plan.is_elastic:
        fields = here(elastic.flat_fields(rows).astype(np.float32 if images.is_mps else float))
        update(rows[:, Column.ELASTIC] > 0, partial(_bent, _between), fields)
        update(rows[:, Column.ELASTIC] > 0, partial(_bent, _closest), fields, on_masks=True)
    update(rows[:, Column.CUTOUT] > 0, _box, cutouts[:, 2])
    return Outputs(normalise(pixels, inputs.colours), moved)


def _columns(values: Tensor) -> Tensor:
    """Each column of (n, k) values, shaped to broadcast over NCHW."""
    return values.T[..., None, None, None]


def _rounded_shift(values: Tensor, bits: int) -> Tensor:
    """Divide by 2 ** bits, to the nearest whole number."""
    return (values + (1 << (bits - 1))) >> bits


def _folded(index: Tensor, side: Tensor) -> Tensor:
    index = index % (2 * side)
    return torch.minimum(index, 2 * side - 1 - index)


def _sources(group: Group, maps: Tensor) -> tuple[Tensor, Tensor]:
    """Where each pixel's centre comes from, as y and x in fixed point."""
    xx, xy, x0, yx, yy, y0 = _columns(maps)
    return yx * group.x + yy * group.y + y0, xx * group.x + xy * group.y + x0


def _is_covered(group: Group, y: Tensor, x: Tensor) -> Tensor:
    return group._replace(y=y >> 16, x=x >> 16).inside() | group.reflects


def _closest(group: Group, y: Tensor, x: Tensor) -> Tensor:
    return torch.where(_is_covered(group, y, x), group.at(y >> 16, x >> 16), group.fill)


def _nearest(group: Group, maps: Tensor) -> Tensor:
    return _closest(group, *_sources(group, maps))


def _transform(group: Group, maps: Tensor) -> Tensor:
    """The paper's operations always fill."""
    return _nearest(group._replace(reflects=torch.zeros_like(group.reflects)), maps)


def _bilinear(group: Group, maps: Tensor) -> Tensor:
    return _between(group, *_sources(group, maps))


def _bent(
    sample: Callable[[Group, Tensor, Tensor], Tensor], group: Group, fields: Tensor
) -> Tensor:
    """The displacements are in whole 1/256 of a pixel, and are summed along a row in float32."""
    along_y = elastic.waves((group.y.to(fields.dtype) + 0.5) / group.height).float()
    along_x = elastic.waves((group.x.to(fields.dtype) + 0.5) / group.width).float()
    places = []
    for axis, (index, side) in enumerate([(group.x, group.width), (group.y, group.height)]):
        shares = along_y[:, 0].to(fields.dtype) @ fields[:, axis, None]
        weights = (shares[:, None] * 256 * side[..., None]).float()
        moves = weights.new_zeros(())
        for wave in range(elastic.WAVES):
            moves = moves + along_x[..., wave] * weights[..., wave]
        places.append((moves.long() + (index << 8) << 8) + geometry.ONE // 2)
    return sample(group, places[1], places[0])


def _between(group: Group, y: Tensor, x: Tensor) -> Tensor:
    """Sample bilinearly, with weights out of 256."""
    covered = _is_covered(group, y, x)
    y = y - geometry.ONE // 2
    x = x - geometry.ONE // 2
    top = y >> 16
    left = x >> 16
    down = (y >> 8 & 255).int()
    across = (x >> 8 & 255).int()
    upper, lower = (
        group.at(row, left) * (256 - across) + group.at(row, left + 1) * across
        for row in (top, top + 1)
    )
    mixed = (upper * (256 - down) + lower * down + 32768) >> 16
    return torch.where(covered, mixed, group.fill)


def _box(group: Group, boxes: Tensor) -> Tensor:
    return torch.where(group.within(*_columns(boxes)), group.fill, group.pixels)


def _rgb(group: Group) -> tuple[Tensor, ...]:
    return group.pixels.int().expand(-1, 3, -1, -1).split(1, 1)


def _grey(group: Group) -> Tensor:
    red, green, blue = _rgb(group)
    return (red * LUMA[0] + green * LUMA[1] + blue * LUMA[2] + 32768) >> 16


def _mean_grey(group: Group) -> Tensor:
    total = (_grey(group) * group.inside()).sum((2, 3), True)
    area = group.height * group.width
    return (2 * total + area) // (2 * area)


def _recolour(group: Group, matrices: Tensor) -> Tensor:
    matrices = matrices.view(-1, 3, 5, 1, 1)
    if group.pixels.shape[1] == 1:
        matrices = matrices[:, 1:2]
    *weights, total, of_mean = matrices.unbind(2)
    for weight, value in zip([*weights, of_mean], [*_rgb(group), _mean_grey(group)], strict=True):
        total = total + weight * value
    return _rounded_shift(total, COLOUR_BITS).clamp(0, 255)


def _blur(group: Group, weights: Tensor) -> Tensor:
    """Blend towards the 3 x 3 binomial filter, whose weights sum to 16."""
    (weight,) = _columns(weights)
    total = torch.zeros_like(group.pixels, dtype=torch.int32)
    for dy, dx in np.ndindex(3, 3):
        neighbour = group.at(group.y + dy - 1, group.x + dx - 1).int()
        total += neighbour << (dy % 2 + dx % 2)
    mixed = group.pixels * (16 * ((1 << BLUR_BITS) - weight)) + total * weight
    return _rounded_shift(mixed, BLUR_BITS + 4)


def _noise(group: Group, values: Tensor) -> Tensor:
    factor, seed = _columns(values)
    channel = torch.arange(group.pixels.shape[1], device=seed.device).view(-1, 1, 1)
    bits = ((group.y * group.width + group.x) * 3 + channel + seed) & 0xFFFFFFFF
    bits = (bits ^ bits >> 15) * plan.HASH_FACTORS[0] & 0xFFFFFFFF
    bits = (bits ^ bits >> 12) * plan.HASH_FACTORS[1] & 0xFFFFFFFF
    bits ^= bits >> 15
    draw = (bits & 255) + (bits >> 8 & 255) + (bits >> 16 & 255) + (bits >> 24) - plan.NOISE_MEAN
    return (group.pixels + _rounded_shift(draw * factor, NOISE_BITS)).clamp(0, 255)


def _smooth(group: Group) -> Tensor:
    """Pillow's SMOOTH filter weighs the centre 5 and its neighbours 1, and skips the border."""
    pixels = group.pixels.int()
    framed = F.pad(pixels, (1, 1, 1, 1))
    total = framed.unfold(2, 3, 1).sum(4).unfold(3, 3, 1).sum(4) + 4 * pixels
    return torch.where(group.inside(margin=1), (2 * total + 13) // 26, pixels)


def _blend(base_of: Callable[[Group], Tensor], group: Group, factors: Tensor) -> Tensor:
    """Pillow's Image.blend: base + factor * (pixel - base) in float32, then truncated."""
    base = base_of(group).float()
    (factor,) = _columns(factors)
    return ((group.pixels - base) * factor + base).clamp(0, 255)


_BASES: dict[Primitive, Callable[[Group], Tensor]] = {
    Primitive.BLEND_BLACK: lambda group: torch.zeros_like(group.height),
    Primitive.BLEND_GREY: _grey,
    Primitive.BLEND_MEAN: _mean_grey,
    Primitive.BLEND_BLUR: _smooth,
}


def _table(group: Group, tables: Tensor) -> Tensor:
    index = group.pixels.flatten(2).long()
    return tables.expand(*index.shape[:2], -1).gather(2, index).view(group.pixels.shape)


def _histogram(group: Group) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each channel's counts, the grey levels, and the lowest and highest that occur."""
    index = group.pixels.flatten(2).long()
    greys = torch.arange(256, device=group.x.device)
    counted = group.inside().flatten(2).int().expand_as(index)
    counts = counted.new_zeros(*index.shape[:2], 256).scatter_add_(2, index, counted).long()
    low = torch.where(counts > 0, greys, 255).amin(2, True)
    high = torch.where(counts > 0, greys, 0).amax(2, True)
    return counts, greys, low, high


def _equalize(group: Group) -> Tensor:
    counts, greys, _, high = _histogram(group)
    step = (counts.sum(2, True) - counts.gather(2, high)) // 255
    tables = (step // 2 + counts.cumsum(2) - counts) // step.clamp(min=1)
    return _table(group, torch.where(step > 0, tables, greys).clamp(max=255).byte())


def _stretch(group: Group) -> Tensor:
    _, greys, low, high = _histogram(group)
    # Pillow builds this table in float64; float32 is off by one grey level here and there.
    span = (high - low).to(torch.float32 if low.is_mps else torch.float64)
    scale = torch.full_like(span, 255) / span.clamp(min=1)
    tables = torch.where(span > 0, greys * scale - low * scale, greys)
    return _table(group, tables.clamp(0, 255).byte())
