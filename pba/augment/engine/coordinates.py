"""Moves boxes and points where they lie: with Numba on a CPU, and else with torch."""

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine import backends
from pba.augment.engine.backends import reference_coordinates
from pba.augment.engine.transforms import all_transforms


def moved_boxes(
    corners: Tensor, owners: Tensor, rows: np.ndarray, sizes: Tensor, min_visibility: float
) -> Tensor:
    """Move (k, 4) XYXY boxes, each in the image that `owners` names. Dropped ones become zeros.

    `rows` is the plan of those images, and `sizes` their heights and widths.
    """
    return _moved("move_boxes", corners, owners, rows, sizes, float(min_visibility))


def moved_points(points: Tensor, owners: Tensor, rows: np.ndarray, sizes: Tensor) -> Tensor:
    """Move (k, 2) points in the same way. One that was cropped away goes to (-1, -1)."""
    return _moved("move_points", points, owners, rows, sizes)


def _moved(
    name: str, values: Tensor, owners: Tensor, rows: np.ndarray, sizes: Tensor, *options: float
) -> Tensor:
    if values.is_cpu and backends.name_for(values.device) == backends.NUMBA:
        try:
            arrays = values.numpy(), owners.numpy(), rows, sizes.numpy()
            return torch.from_numpy(moved_by_numba(name, *arrays, *options))
        except Exception as error:
            backends.fall_back(values.device, error)
    return getattr(reference_coordinates, name)(values, owners, rows, sizes, *options)


def moved_by_numba(
    name: str, values: np.ndarray, owners: np.ndarray, rows: np.ndarray, sizes: np.ndarray,
    *options: float,
) -> np.ndarray:  # fmt: skip
    """Run the kernel of this `name`, always on the same types, so that Numba compiles it once."""
    moved = np.array(values, np.float64, order="C")
    owners = np.ascontiguousarray(owners, np.int64)
    sizes = np.ascontiguousarray(sizes, np.int64)
    kernel = getattr(backends.module("cpu.coordinate_kernels"), name)
    kernel(moved, owners, rows, all_transforms().rows, sizes, *options)
    return moved
