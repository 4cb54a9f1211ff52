"""Moves boxes and points where they lie: with Numba on a CPU, and else with torch."""

from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine import backends
from pba.augment.engine.backends import reference_coordinates
from pba.augment.engine.transforms import all_transforms


def moved_boxes(
    corners: Tensor, owners: Tensor, rows: np.ndarray, sizes: Tensor, min_visibility: float
) -> Tensor:
    """(k, 4) XYXY boxes, each in the image `owners` names. One that is dropped becomes zeros.

    `rows` is the plan of those images, and `sizes` their heights and widths.
    """
    if _suits_numba(corners):
        try:
            arrays = corners.numpy(), owners.numpy(), rows, sizes.numpy()
            return torch.from_numpy(moved_box_array(*arrays, min_visibility))
        except Exception as error:
            backends.fall_back(corners.device, error)
    return reference_coordinates.moved_boxes(corners, owners, rows, sizes, min_visibility)


def moved_box_array(
    corners: np.ndarray, owners: np.ndarray, rows: np.ndarray, sizes: np.ndarray,
    min_visibility: float,
) -> np.ndarray:  # fmt: skip
    """`moved_boxes` for arrays, with Numba."""
    moved = np.array(corners, np.float64, order="C")
    plan = _whole(owners), rows, all_transforms().rows, _whole(sizes)
    _kernels().move_boxes(moved, *plan, float(min_visibility))
    return moved


def moved_points(points: Tensor, owners: Tensor, rows: np.ndarray, sizes: Tensor) -> Tensor:
    """(k, 2) points, as `moved_boxes` takes boxes. One that was cropped away goes to (-1, -1)."""
    if _suits_numba(points):
        try:
            moved = np.array(points.numpy(), np.float64, order="C")
            plan = _whole(owners.numpy()), rows, all_transforms().rows, _whole(sizes.numpy())
            _kernels().move_points(moved, *plan)
            return torch.from_numpy(moved)
        except Exception as error:
            backends.fall_back(points.device, error)
    return reference_coordinates.moved_points(points, owners, rows, sizes)


@cache
def _kernels() -> ModuleType:
    """Imported on first use, since Numba is slow to import."""
    return import_module("pba.augment.engine.backends.cpu.coordinate_kernels")


def _suits_numba(coordinates: Tensor) -> bool:
    return coordinates.is_cpu and backends.name_for(coordinates.device) == backends.NUMBA


def _whole(values: np.ndarray) -> np.ndarray:
    """Of one type and layout, so that Numba compiles once."""
    return np.ascontiguousarray(values, np.int64)
