"""The elastic warp: a smooth random displacement of the output, as a sum of a few waves.

The pixel at p shows what would have been at p + d(p). Along each axis there are two frequencies,
each as a sine and a cosine, so that the displacement has the same deviation everywhere.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine.plan import Column, more_draws
from pba.images.devices import upload

WAVES = 4
FREQUENCIES = (0.5 * math.pi, 1.5 * math.pi)  # over one side
_STEPS = 30
_DAMPING = 0.6  # without which the steps would not settle where the warp stretches most
_POINTS_ON_A_SIDE = 9


def fields_of(rows: np.ndarray, sizes: np.ndarray, is_volume: bool = False) -> np.ndarray:
    """(n, 3, 4, 4, 4): for x, y and z, the weight in pixels of each wave along z, y and x.

    `sizes` are depth, height and width, for each image or for all.
    """
    shape = (3, WAVES, WAVES, WAVES)
    if not rows[:, Column.ELASTIC].any():
        return np.zeros((len(rows), *shape))
    draws = more_draws(rows[:, Column.ELASTIC_SEED], math.prod(shape))
    weights = math.sqrt(3) * (2 * draws - 1).reshape(-1, *shape)
    deviations = rows[:, Column.ELASTIC, None] * sizes[:, ::-1] / 2 * (1, 1, is_volume)
    return weights * deviations[..., None, None, None]


def flat_fields(rows: np.ndarray) -> np.ndarray:
    """(n, 2, 4, 4): the same for images, in shares of their sides, and without z."""
    along_z = waves_along(1, torch.device("cpu"))[0].double().numpy()
    fields = np.moveaxis(fields_of(rows, np.ones((1, 3)))[:, :2], 2, -1) @ along_z
    return np.ascontiguousarray(fields)


def waves(shares: Tensor) -> Tensor:
    """The four waves at places from 0 to 1 along an axis. Their squares sum to 1."""
    angles = [shares * frequency for frequency in FREQUENCIES]
    both = [wave for angle in angles for wave in (angle.cos(), angle.sin())]
    return torch.stack(both, -1) / math.sqrt(len(FREQUENCIES))


def waves_along(length: int, device: torch.device | None = None) -> Tensor:
    return waves((torch.arange(length, device=device, dtype=torch.float32) + 0.5) / length)


def on_grid(fields: Tensor, size: Sequence[int]) -> Tensor:
    """The displacement of every voxel, as (n, 3, depth, height, width)."""
    with torch.autocast(fields.device.type, enabled=False):
        for length in size:
            fields = fields.movedim(2, -1) @ waves_along(length, fields.device).T
    return fields


def bent_points(points: Tensor, owners: Tensor, rows: np.ndarray, sizes: Tensor) -> Tensor:
    """Where (k, 2) points come to lie. Those outside their image stay there."""
    bent = _bent(points[:, None] + 0.5, owners, rows, sizes)[:, 0] - 0.5
    is_inside = ((points >= -0.5) & (points <= sizes[owners].flip(1) - 0.5)).all(1)
    is_bent = upload(rows[:, Column.ELASTIC] > 0, points.device)[owners]
    return torch.where((is_inside & is_bent)[:, None], bent, points)


def bent_boxes(
    boxes: Tensor, owners: Tensor, rows: np.ndarray, sizes: Tensor, min_visibility: float
) -> Tensor:
    """The box around each bent one, or around the ellipse in it. Dropped ones become zeros."""
    low, high = boxes[:, None].split(2, 2)
    along = np.linspace(-1, 1, _POINTS_ON_A_SIDE)
    ends = np.ones_like(along)
    square = np.c_[np.r_[along, along, ends, -ends], np.r_[ends, -ends, along, along]]
    circle = square / np.hypot(*square.T)[:, None]
    outlines = np.where(rows[:, Column.ELLIPSE, None, None] > 0, circle, square)
    outline = upload(outlines.astype(np.float32), boxes.device)[owners]
    bent = _bent((low + high) / 2 + outline * (high - low) / 2, owners, rows, sizes)
    first, last = bent.amin(1), bent.amax(1)
    extent = sizes[owners].flip(1)
    seen = torch.cat([each.clamp(min=0).minimum(extent) for each in (first, last)], 1)
    area = (seen[:, 2:] - seen[:, :2]).prod(1)
    is_kept = (area > 0) & (area >= min_visibility * (last - first).prod(1))
    is_kept &= (high > low).all(2)[:, 0]
    is_bent = upload(rows[:, Column.ELASTIC] > 0, boxes.device)[owners]
    return torch.where(is_bent[:, None], seen * is_kept[:, None], boxes)


def _bent(points: Tensor, owners: Tensor, rows: np.ndarray, sizes: Tensor) -> Tensor:
    """Solves p + d(p) = point for (k, m, 2) points, of which each row is in one image."""
    fields = upload(flat_fields(rows).astype(np.float32), points.device).to(points.dtype)[owners]
    extent = sizes[owners].flip(1)[:, None]
    wanted = points / extent
    found = wanted
    for _ in range(_STEPS):
        along_x, along_y = waves(found).unbind(2)
        displacement = torch.einsum("kayx,kmy,kmx->kma", fields, along_y, along_x)
        found = found + _DAMPING * (wanted - found - displacement)
    return found * extent
