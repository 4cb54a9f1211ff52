"""The engine in floats: for depth beyond 8 bits, any bands, and volumes.

It follows the same plan as the 8-bit back ends. Tones come first, then all geometry in one
resampling, and then blur, noise and the cutout. Values keep their own units throughout, so that
an image that only flips comes out bit for bit.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine import geometry
from pba.augment.engine.backends.interface import Inputs, Outputs
from pba.augment.engine.colours import normalise
from pba.augment.engine.deep import detail, tones
from pba.augment.engine.deep.levels import Levels, as_dtype, as_floats
from pba.augment.engine.deep.resampling import Route, resample
from pba.augment.engine.plan import Column
from pba.augment.engine.source_stage import DrawnEffect, apply_effects
from pba.images.devices import upload
from pba.images.padding import top_left


def apply(inputs: Inputs) -> Outputs:
    images = inputs.images
    masks = inputs.masks
    rows = inputs.window.rows(len(images))
    effects = inputs.window.effects(len(images))
    if inputs.sizes is None:
        images, masks = _unpadded(inputs, rows, effects)
        return Outputs(normalise(images, inputs.colours), masks)

    # torch can hardly index uint16, but it can the same bits as int16.
    bits = images.view(torch.int16) if images.dtype == torch.uint16 else images
    result = bits.clone()
    moved = None if masks is None else masks.clone()
    for numbers, size in _by_size(inputs.sizes):
        place = top_left(size, upload(numbers, images.device))
        own = inputs._replace(
            images=bits[place].view(images.dtype), masks=None if masks is None else masks[place]
        )
        found = _unpadded(own, rows[numbers], [effect.part(numbers) for effect in effects])
        result[place] = found.images.view(bits.dtype)
        if moved is not None and found.masks is not None:
            moved[place] = found.masks
    return Outputs(normalise(result.view(images.dtype), inputs.colours), moved)


def _by_size(sizes: Tensor) -> Iterator[tuple[np.ndarray, list[int]]]:
    own = sizes.cpu().numpy()
    for size in np.unique(own, axis=0):
        yield np.flatnonzero((own == size).all(1)), size.tolist()


def _unpadded(inputs: Inputs, rows: np.ndarray, effects: list[DrawnEffect]) -> Outputs:
    """An image is a volume of one slice here."""
    images = inputs.images
    is_volume = images.ndim == 5
    masks = inputs.masks
    values = as_floats(images)
    if not is_volume:
        values = values.unsqueeze(2)
        masks = None if masks is None else masks.unsqueeze(2)
    levels = Levels(values, images.dtype, inputs.colours, is_volume)

    values = _with_effects(values, levels, effects, inputs.batch_size or len(rows))
    values = tones.recoloured(values, levels, rows)
    values = tones.transformed(values, levels, rows)
    route = Route.of(rows, values.shape[2:], is_volume, inputs.may_reflect)
    values, masks = resample(values, masks, route, levels.fill, inputs.mask_fill)
    # From here on the values are our own, and change in place.
    detail.blur(values, rows)
    detail.add_noise(values, levels, rows)
    if rows[:, Column.CUTOUT].any():
        cubes = geometry.cutout_cubes(rows, values.shape[2:], is_volume)
        detail.cut_out(values, levels, np.flatnonzero(rows[:, Column.CUTOUT]), cubes)

    if not is_volume:
        values = values.squeeze(2)
        masks = None if masks is None else masks.squeeze(2)
    return Outputs(as_dtype(values, images.dtype), masks)


def _with_effects(
    values: Tensor, levels: Levels, effects: list[DrawnEffect], batch_size: int
) -> Tensor:
    acting = np.flatnonzero(np.any([effect.levels for effect in effects], 0))
    if not len(acting):
        return values
    index = upload(acting, values.device)
    shares = levels.as_shares(values[index], index)
    own = [effect.part(acting) for effect in effects]
    if levels.is_volume:
        shares = apply_effects(shares, None, own, batch_size)
    else:
        shares = apply_effects(shares.squeeze(2), None, own, batch_size).unsqueeze(2)
    return values.index_copy(0, index, levels.from_shares(shares, index))
