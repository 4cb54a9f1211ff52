"""Where a plan takes boxes, how tightly they then fit, and which of them are still in sight."""

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine import geometry
from pba.augment.engine.plan import Column, transforms_of
from pba.augment.engine.transforms import all_transforms
from pba.images.boxes import area, intersection, shared_area
from pba.images.devices import upload
from pba.policy.operations import Primitive


def moved_boxes(
    boxes: Tensor, owners: Tensor, rows: np.ndarray, sizes: Tensor, min_visibility: float
) -> Tensor:
    """In torch, for any device. See coordinates.moved_boxes."""
    maps = geometry.forwards(rows, sizes)[owners]
    moved = geometry.move_boxes(boxes, maps, sizes[owners])
    if not min_visibility and not rows[:, Column.ELLIPSE].any():
        return moved
    is_ellipse = upload(rows[:, Column.ELLIPSE] > 0, boxes.device)[owners]
    whole = _uncropped(boxes, maps, is_ellipse)
    moved = intersection(moved, whole)
    in_sight = area(moved)
    if min_visibility:
        for cutouts in _cutouts(rows, sizes):
            in_sight = in_sight - shared_area(moved, cutouts[owners])
    is_kept = (in_sight > 0) & (in_sight >= min_visibility * area(whole))
    return torch.where(is_kept[:, None], moved, 0)


def _uncropped(boxes: Tensor, maps: Tensor, is_ellipse: Tensor) -> Tensor:
    """The box around each moved rectangle, or around the ellipse inside it (Kalra et al. 2021)."""
    low, high = boxes.split(2, 1)
    centre = (low + high)[..., None] / 2
    half_axes = torch.diag_embed((high - low) / 2)
    for stage in maps.unbind(1):
        centre = stage[..., :2] @ centre + stage[..., 2:]
        half_axes = stage[..., :2] @ half_axes
    reach = torch.where(is_ellipse[:, None], half_axes.norm(dim=2), half_axes.abs().sum(2))
    return torch.cat([centre[..., 0] - reach, centre[..., 0] + reach], 1)


def _cutouts(rows: np.ndarray, sizes: Tensor) -> list[Tensor]:
    """For each kind of cutout that any image drew, where it ends up in every image."""
    is_box = all_transforms().rows[transforms_of(rows), 0] == Primitive.BOX
    is_drawn = np.c_[is_box, rows[:, Column.CUTOUT] > 0]
    if not is_drawn.any():
        return []
    maps = geometry.inverted(geometry.maps_of(rows, sizes))
    cut = geometry.cutouts_of(rows, sizes).to(maps.dtype)
    cut = cut * upload(is_drawn, sizes.device)[..., None]
    found = []
    for number in np.flatnonzero(is_drawn.any(0)).tolist():
        later_maps = maps[:, number + 2 :]  # the warp comes first, and then its own place
        found.append(geometry.move_boxes(cut[:, number], later_maps, sizes))
    return found
