"""A plan's geometry at the images' own sizes. Pixels, masks, boxes and points all follow it.

An image passes through four maps: the warp, two transforms, and the finish (shift and flips). A
map is 2 x 3, and takes a point of its output back to its input. Pixel (0, 0) spans 0 to 1.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine.plan import ROUNDING_SLACK, Column, transforms_of
from pba.augment.engine.transforms import all_transforms
from pba.images.devices import upload
from pba.policy.matrices import tilting
from pba.policy.operations import Affine

ONE = 1 << 16  # Pillow maps coordinates in 16.16 fixed point


def maps_of(rows: np.ndarray, sizes: Tensor) -> Tensor:
    """(n, 4, 2, 3), on the device of `sizes`, which holds each image's height and width."""
    transforms = all_transforms().affines[transforms_of(rows)]
    warp = rows[:, None, Column.WARP : Column.WARP + len(Affine._fields)]
    affines = _upload_like(sizes, np.hstack([warp, transforms])).unflatten(2, (-1, 2))
    matrix, of_sides, pixels, shares = affines.split([2, 2, 1, 1], 2)
    extent = sizes.flip(1)[:, None, None]
    offset = (of_sides * extent).sum(3, keepdim=True) + (pixels + (shares * extent).trunc()).mT
    first_three = torch.cat([matrix, offset], 3)
    return torch.cat([first_three, _finish(rows, sizes)[:, None]], 1)


def _finish(rows: np.ndarray, sizes: Tensor) -> Tensor:
    plan = _upload_like(sizes, rows)
    extent = sizes.flip(1)
    reach = _share_of(plan[:, Column.SHIFT, None], extent)
    shift = (plan[:, Column.SHIFT_XY : Column.SHIFT_XY + 2] * (2 * reach + 1)).floor() - reach
    flips = plan[:, Column.MIRROR : Column.FLIP + 1]
    matrix = torch.diag_embed(1 - 2 * flips)
    transposed = (plan[:, Column.TRANSPOSE] > 0) & (sizes[:, 0] == sizes[:, 1])
    matrix = torch.where(transposed[:, None, None], matrix.flip(2), matrix)
    return torch.cat([matrix, (shift + flips * extent)[..., None]], 2)


def volume_maps(rows: np.ndarray, size: Sequence[int], is_volume: bool) -> np.ndarray:
    """(n, 4, 3, 4): the four maps in x, y and z, for images of this depth, height and width.

    Each slice moves as an image would. A volume is also scaled, tilted, shifted and flipped along
    its depth.
    """
    depth, height, width = size
    flat = maps_of(rows, torch.tensor([[height, width]]).expand(len(rows), 2)).numpy()
    maps = np.tile(np.eye(4), (len(rows), 4, 1, 1))
    maps[:, :, :2, [0, 1, 3]] = flat
    if is_volume:
        back = np.linalg.inv(tilting(rows[:, Column.TILT], rows[:, Column.TILT + 1]))
        back[:, 2] /= 1 + rows[:, Column.DEPTH_STRETCH, None]
        centre = np.array([width, height, depth]) / 2
        tilts = np.tile(np.eye(4), (len(rows), 1, 1))
        tilts[:, :3, :3] = back
        tilts[:, :3, 3] = centre - back @ centre
        maps[:, 0] = maps[:, 0] @ tilts
        reach = np.floor(rows[:, Column.SHIFT] * depth + ROUNDING_SLACK)
        shift = np.floor(rows[:, Column.SHIFT_Z] * (2 * reach + 1)) - reach
        maps[:, 3, 2, 2] = 1 - 2 * rows[:, Column.DEPTH_FLIP]
        maps[:, 3, 2, 3] = shift + rows[:, Column.DEPTH_FLIP] * depth
    return maps[:, :, :3]


def cutout_cubes(rows: np.ndarray, size: Sequence[int], is_volume: bool) -> np.ndarray:
    """(n, 6): x, y and z of two corners of the cutout, which has a share of the depth too."""
    depth, height, width = size
    boxes = cutouts_of(rows, torch.tensor([[height, width]]).expand(len(rows), 2))[:, 2].numpy()
    sides = np.ceil(rows[:, Column.CUTOUT] * depth) if is_volume else 1
    front = np.floor(rows[:, Column.CUTOUT_Z] * depth) - sides // 2
    return np.c_[boxes[:, :2], front, boxes[:, 2:], front + sides].astype(int)


def for_pixels(maps: Tensor) -> Tensor:
    """Maps from a pixel's indices to where its centre comes from, in fixed point."""
    matrix, offset = maps.split([2, 1], -1)
    centred = torch.cat([matrix, offset + matrix.sum(-1, keepdim=True) / 2], -1)
    return (centred * ONE + 0.5).floor().long()


def cutouts_of(rows: np.ndarray, sizes: Tensor) -> Tensor:
    """(n, 3, 4): the XYXY boxes of the two transforms, should they be boxes, and of the cutout."""
    halves = all_transforms().rows[transforms_of(rows), 1]
    shares = _upload_like(sizes, np.c_[halves, rows[:, Column.CUTOUT]])
    sides = _share_of(shares, sizes.amin(1, keepdim=True))[..., None]
    sides[:, :2] *= 2
    columns = np.add.outer([Column.BOX_XY, Column.BOX_XY + 2, Column.CUTOUT_XY], [0, 1])
    centres = (_upload_like(sizes, rows[:, columns]) * sizes.flip(1)[:, None]).floor()
    corners = centres - sides // 2
    return torch.cat([corners, corners + sides], 2).long()


def _share_of(share: Tensor, length: Tensor) -> Tensor:
    return (share * length + ROUNDING_SLACK).floor()


def _upload_like(sizes: Tensor, values: np.ndarray) -> Tensor:
    return upload(values.astype(np.float32 if sizes.is_mps else np.float64), sizes.device)
