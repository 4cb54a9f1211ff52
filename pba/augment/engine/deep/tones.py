"""The colour knobs, and those of the paper's operations that move no pixel, in floats."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pba.augment.engine import geometry
from pba.augment.engine.deep import detail
from pba.augment.engine.deep.levels import Levels
from pba.augment.engine.plan import COLOUR_BITS, Column, transforms_of
from pba.augment.engine.transforms import all_transforms
from pba.images.devices import upload
from pba.policy.matrices import LUMA
from pba.policy.operations import Primitive

_SPACE = (2, 3, 4)


def recoloured(values: Tensor, levels: Levels, rows: np.ndarray) -> Tensor:
    """Bands other than red, green and blue each go as a grey image does, about their own mean."""
    is_recoloured = rows[:, Column.RECOLOURED] > 0
    if not is_recoloured.any():
        return values
    matrices = rows[:, Column.COLOUR : Column.ELLIPSE].reshape(-1, 3, 5) / (1 << COLOUR_BITS)
    matrices = np.where(is_recoloured[:, None, None], matrices, np.eye(3, 5))
    is_rgb = _is_rgb(values, levels)
    if not is_rgb:
        matrices = matrices[:, 1:2]
    on_device = upload(matrices.astype(np.float32), values.device).to(values.dtype)
    mixing = on_device[..., :3]
    offset, of_mean = on_device[..., 3:, None, None].split(1, 2)
    # An offset is for values that run from 0 to 255.
    gain = mixing.sum(2)[..., None, None, None]
    span = levels.white - levels.black
    offset = offset / 255 * span + (offset != 0) * (1 - gain) * levels.black
    if matrices[..., 4].any():
        offset = offset + of_mean * _mean_grey(values, levels)
    if is_rgb and (matrices[..., :3] * (1 - np.eye(3))).any():
        result = torch.baddbmm(offset.flatten(2), mixing, values.flatten(2)).view(values.shape)
    else:
        result = torch.addcmul(offset, values, gain)
    return levels.clipped_(result.to(values.dtype))


def transformed(values: Tensor, levels: Levels, rows: np.ndarray) -> Tensor:
    """The two transforms of each image, but for those that the resampling takes over."""
    transforms = transforms_of(rows)
    primitives = all_transforms().rows[transforms, 0]
    if np.isin(primitives, (Primitive.NONE, Primitive.AFFINE)).all():
        return values
    values = values.clone()
    boxes = geometry.cutouts_of(rows, torch.tensor(values.shape[3:]).expand(len(rows), 2))
    for nth in range(2):
        cubes = np.insert(boxes[:, nth].numpy(), [2, 4], [0, values.shape[2]], 1)
        detail.cut_out(values, levels, np.flatnonzero(primitives[:, nth] == Primitive.BOX), cubes)
        for primitive, function in _FUNCTIONS.items():
            numbers = np.flatnonzero(primitives[:, nth] == primitive)
            if len(numbers):
                index = upload(numbers, values.device)
                shares = levels.as_shares(values[index], index)
                changed = function(shares, levels, transforms[numbers, nth])
                values[index] = levels.from_shares(changed, index)
    return values


def _is_rgb(values: Tensor, levels: Levels) -> bool:
    return values.shape[1] == 3 and not levels.is_volume


def _grey(values: Tensor, levels: Levels) -> Tensor:
    if not _is_rgb(values, levels):
        return values
    red, green, blue = values.split(1, 1)
    return (red * LUMA[0] + green * LUMA[1] + blue * LUMA[2]) / 65536


def _mean_grey(values: Tensor, levels: Levels) -> Tensor:
    return _grey(values.nanmean(_SPACE, keepdim=True), levels).nan_to_num(0, 0, 0)


def _smooth(values: Tensor, levels: Levels) -> Tensor:
    """Pillow's SMOOTH filter, on each slice."""
    smooth = values.clone()
    if min(values.shape[3:]) > 2:
        sums = 9 * F.avg_pool2d(values.flatten(1, 2), 3, 1).unflatten(1, values.shape[1:3])
        smooth[..., 1:-1, 1:-1] = (sums + 4 * values[..., 1:-1, 1:-1]) / 13
    return smooth


# From images that run from 0 to 1, and the number of each one's transform.
Function = Callable[[Tensor, Levels, np.ndarray], Tensor]


def _blend(base_of: Callable[[Tensor, Levels], Tensor]) -> Function:
    def blended(shares: Tensor, levels: Levels, transforms: np.ndarray) -> Tensor:
        factors = all_transforms().rows[transforms, 1].astype(np.float32)
        base = base_of(shares, levels)
        return base + upload(factors, shares.device).view(-1, 1, 1, 1, 1) * (shares - base)

    return blended


def _looked_up(shares: Tensor, tables: Tensor) -> Tensor:
    """Reads between the entries of (N, C or 1, 256) tables, so that no level is lost."""
    places = 255 * shares.flatten(2).clamp(0, 1)
    below = places.nan_to_num(0).floor().clamp(max=254)
    tables = tables.to(shares.dtype).expand(*shares.shape[:2], 256)
    low, high = (tables.gather(2, below.long() + step) for step in (0, 1))
    return torch.lerp(low, high, places - below).view(shares.shape) / 255


def _table(shares: Tensor, levels: Levels, transforms: np.ndarray) -> Tensor:
    return _looked_up(shares, upload(all_transforms().tables[transforms, None], shares.device))


def _stretch(shares: Tensor, levels: Levels, transforms: np.ndarray) -> Tensor:
    low = shares.nan_to_num(1).amin(_SPACE, keepdim=True)
    span = shares.nan_to_num(0).amax(_SPACE, keepdim=True) - low
    return torch.where(span > 0, (shares - low) / span, shares)


def _equalize(shares: Tensor, levels: Levels, transforms: np.ndarray) -> Tensor:
    """Each of 256 steps over a channel's own range goes to the share of the pixels below it."""
    stretched = _stretch(shares, levels, transforms)
    steps = (255 * stretched.flatten(2)).nan_to_num(0).round().clamp(0, 255).long()
    counts = steps.new_zeros(*steps.shape[:2], 256).scatter_add_(2, steps, torch.ones_like(steps))
    below = counts.cumsum(2) - counts
    is_flat = (counts.amax(2) == steps.shape[2])[..., None, None, None]
    equalized = _looked_up(stretched, 255 * below / below[..., -1:].clamp(min=1))
    return torch.where(is_flat, shares, equalized)


_FUNCTIONS: dict[Primitive, Function] = {
    Primitive.TABLE: _table,
    Primitive.EQUALIZE: _equalize,
    Primitive.STRETCH: _stretch,
    Primitive.BLEND_BLACK: _blend(lambda shares, _: shares.new_zeros(())),
    Primitive.BLEND_GREY: _blend(_grey),
    Primitive.BLEND_MEAN: _blend(_mean_grey),
    Primitive.BLEND_BLUR: _blend(_smooth),
}
