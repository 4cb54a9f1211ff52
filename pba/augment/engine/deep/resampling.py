"""All of a plan's geometry in one resampling: with Numba on a CPU, and else with torch."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pba.augment.engine import backends, elastic, geometry
from pba.augment.engine.plan import Column, transforms_of
from pba.augment.engine.transforms import all_transforms
from pba.images.devices import upload
from pba.policy.operations import Primitive


class Route(NamedTuple):
    """The way from each voxel of the output back to the input, as x, y and z.

    It is displaced by the elastic field, and then passes through the maps. Wherever it leaves the
    image, it is reflected or ends in the fill.
    """

    fields: np.ndarray  # (N, 3, 4, 4, 4), in voxels
    maps: np.ndarray  # (N, K, 3, 4)
    reflects: np.ndarray  # (N, K)
    is_exact: np.ndarray  # (N,): it ends at the centre of a voxel, so nothing is interpolated

    @classmethod
    def of(cls, rows: np.ndarray, size: Sequence[int], is_volume: bool, may_reflect: bool) -> Self:
        is_affine = all_transforms().rows[transforms_of(rows), 0] == Primitive.AFFINE
        is_bent = rows[:, Column.ELASTIC] > 0
        is_warped = rows[:, Column.WARPED] > 0
        reflects = (rows[:, Column.REFLECT] > 0) & may_reflect
        never = np.zeros_like(reflects)  # the paper's operations always fill
        maps = geometry.volume_maps(rows, size, is_volume)
        unmoved = np.broadcast_to(np.eye(3, 4), (len(rows), 3, 4))
        is_finished = (maps[:, 3] != unmoved).any((1, 2))
        # Each stage has its maps, who reflects, and who drew it.
        stages = [
            (unmoved, reflects, is_bent),
            (maps[:, 3], reflects, is_finished),
            (maps[:, 2], never, is_affine[:, 1]),
            (maps[:, 1], never, is_affine[:, 0]),
            (maps[:, 0], reflects, is_warped),
        ]
        drawn = [stage for stage in stages if stage[2].any()] or stages[:1]
        return cls(
            elastic.fields_of(rows, np.array([size]), is_volume).astype(np.float32),
            np.stack([stage[0] for stage in drawn], 1).astype(np.float32),
            np.stack([stage[1] for stage in drawn], 1),
            ~(is_bent | is_warped | is_affine.any(1)),
        )


def resample(
    values: Tensor, masks: Tensor | None, route: Route, fill: Tensor, mask_fill: int
) -> tuple[Tensor, Tensor | None]:
    """`values` are NCDHW floats, read linearly. `masks` are NMDHW, and take the nearest value."""
    if values.is_cpu and backends.name_for(values.device) == backends.NUMBA:
        try:
            return backends.module("cpu.resampling").resample(values, masks, route, fill, mask_fill)
        except Exception as error:
            backends.fall_back(values.device, error)
    return resample_in_torch(values, masks, route, fill, mask_fill)


def resample_in_torch(
    values: Tensor, masks: Tensor | None, route: Route, fill: Tensor, mask_fill: int
) -> tuple[Tensor, Tensor | None]:
    device = values.device
    size = values.shape[2:]
    extent = upload(np.array(size[::-1], np.float32), device)
    places, is_covered = _places(route, size, extent)
    x, y, z = places.floor().minimum(extent - 1).long().unbind(2)
    nearest = ((z * size[1] + y) * size[2] + x)[:, None]

    def at_nearest(source: Tensor) -> Tensor:
        return source.flatten(2).gather(2, nearest.expand(-1, source.shape[1], -1))

    result = at_nearest(values)
    if not route.is_exact.all():
        index = upload(np.flatnonzero(~route.is_exact), device)
        grid = (2 * places[index] / extent - 1).to(values.dtype)[:, None]
        if size[0] == 1:  # which is faster, and all that some devices have
            source, grid = values[index, :, 0], grid[..., :2]
        else:
            source, grid = values[index], grid[:, None]
        sampled = F.grid_sample(source, grid, padding_mode="border", align_corners=False)
        result[index] = sampled.flatten(2)
    result = torch.where(is_covered, result, fill[..., None]).view(values.shape)
    if masks is None:
        return result, None
    return result, at_nearest(masks).masked_fill_(~is_covered, mask_fill).view(masks.shape)


def _places(route: Route, size: Sequence[int], extent: Tensor) -> tuple[Tensor, Tensor]:
    """(N, voxels, 3) places in the input, and (N, 1, voxels) whether anything is there."""
    device = extent.device
    centres = [torch.arange(length, device=device) + 0.5 for length in size]
    places = torch.stack(torch.meshgrid(*centres, indexing="ij")[::-1], 3).view(1, -1, 3)
    if route.fields.any():
        places = places + elastic.on_grid(upload(route.fields, device), size).flatten(2).mT
    maps = upload(route.maps, device)
    reflects = upload(route.reflects, device)
    is_covered = torch.ones((), dtype=torch.bool, device=device)
    for stage, reflecting in zip(maps.unbind(1), reflects.unbind(1), strict=True):
        # Not as a matrix product, which autocast and TF32 would coarsen.
        x, y, z = places.split(1, 2)
        of_x, of_y, of_z, offset = stage[:, None].unbind(3)
        places = x * of_x + y * of_y + z * of_z + offset
        is_inside = ((places >= 0) & (places <= extent)).all(2)
        is_covered = is_covered & (is_inside | reflecting[:, None])
        places = places % (2 * extent)
        places = places.minimum(2 * extent - places)
    return places, is_covered[:, None]
