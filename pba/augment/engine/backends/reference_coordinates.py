"""Moves boxes and points in torch, on any device. coordinates.py describes the arguments."""

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine import geometry
from pba.augment.engine.plan import Column, transforms_of
from pba.augment.engine.transforms import all_transforms
from pba.images.boxes import area, intersection, shared_area
from pba.images.devices import upload
from pba.policy.operations import Primitive


def move_boxes(
    boxes: Tensor, owners: Tensor, rows: np.ndarray, sizes: Tensor, min_visibility: float
) -> Tensor:
    maps = _forwards(rows, sizes)[owners]
    moved = _followed(boxes, maps, sizes[owners])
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


def move_points(points: Tensor, owners: Tensor, rows: np.ndarray, sizes: Tensor) -> Tensor:
    """A point that was cropped away must not come back over the fill: it goes to (-1, -1)."""
    way = [points[..., None] + 0.5]
    for stage in _forwards(rows, sizes)[owners].unbind(1):
        way.append(torch.baddbmm(stage[..., 2:], stage[..., :2], way[-1]))
    passed = torch.cat(way[1:], 2)
    inside = ((passed >= 0) & (passed <= sizes[owners].flip(1)[..., None])).all(1)
    came_back = inside[:, -1:] & ~inside.all(1, keepdim=True)
    return torch.where(came_back, -1, passed[..., -1] - 0.5)


def _forwards(rows: np.ndarray, sizes: Tensor) -> Tensor:
    """(n, k, 2, 3): from input to output, for those of the four maps that any image drew."""
    is_affine = all_transforms().rows[transforms_of(rows), 0] == Primitive.AFFINE
    drawn = np.flatnonzero(np.r_[rows[:, Column.WARPED].any(), is_affine.any(0), True])
    return _inverted(geometry.maps_of(rows, sizes).index_select(1, upload(drawn, sizes.device)))


def _inverted(maps: Tensor) -> Tensor:
    inverse = torch.linalg.inv_ex(maps[..., :2]).inverse  # inv would wait for the device
    return torch.cat([inverse, -inverse @ maps[..., 2:]], 3)


def _followed(boxes: Tensor, maps: Tensor, sizes: Tensor) -> Tensor:
    """Each of (k, 4) XYXY boxes through its own maps. One with nothing left becomes zeros."""
    low, high = boxes.split(2, 1)
    first = _corners(low, high)
    extent = sizes.flip(1)
    least = high - low
    for stage in maps.unbind(1):
        # The first corners keep a box from swelling with every turn; the last box knows the crops.
        both = torch.cat([first, _corners(low, high)], 2)
        both = torch.baddbmm(stage[..., 2:], stage[..., :2], both).unflatten(2, (2, 4))
        first = both[:, :, 0]
        low = both.amin(3).amax(2).clamp(min=0)
        high = both.amax(3).amin(2).minimum(extent)
        least = least.minimum(high - low)
    return torch.where((least > 0).all(1, keepdim=True), torch.cat([low, high], 1), 0)


def _corners(low: Tensor, high: Tensor) -> Tensor:
    """The four corners of each box, as (k, 2, 4)."""
    left, top = low.unbind(1)
    right, bottom = high.unbind(1)
    return torch.stack([left, right, right, left, top, top, bottom, bottom], 1).view(-1, 2, 4)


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
    maps = _inverted(geometry.maps_of(rows, sizes))
    cut = geometry.cutouts_of(rows, sizes).to(maps.dtype)
    cut = cut * upload(is_drawn, sizes.device)[..., None]
    found = []
    for number in np.flatnonzero(is_drawn.any(0)).tolist():
        later_maps = maps[:, number + 2 :]  # the warp comes first, and then its own place
        found.append(_followed(cut[:, number], later_maps, sizes))
    return found
