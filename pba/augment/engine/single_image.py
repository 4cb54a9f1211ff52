"""One uint8 image as NumPy holds it, with a mask and boxes, straight to the Numba kernel.

At 32 px the kernel takes as long as three calls into torch, so this makes none.
"""

from ctypes import addressof, c_char
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from pba.augment.engine import backends
from pba.augment.engine.colours import Colours, constants
from pba.augment.engine.moving import bits_of
from pba.augment.engine.stream import PlanStream
from pba.augment.engine.transforms import all_transforms

_OUTPUTS = {torch.uint8: np.uint8, torch.float32: np.float32}


class Single(NamedTuple):
    """One image and its targets, as contiguous arrays."""

    image: np.ndarray
    mask: np.ndarray | None
    boxes: np.ndarray | None
    canvas: tuple[int, int, int, bool]  # channels, height, width, and whether channels come last


def apply_to_single(
    single: Single, stream: PlanStream, colours: Colours, mask_fill: float, min_visibility: float
) -> list[np.ndarray] | None:
    """Return the new image and its targets. None leaves the draw to the general way."""
    window = stream.peek(1)
    if window.plan.effects or window.plan.is_elastic or colours.dtype not in _OUTPUTS:
        return None
    fill = 0 if single.mask is None else _fill_bits(mask_fill, single.mask.dtype)
    try:
        results = _run_kernels(single, window.rows(1), colours, fill, min_visibility)
    except Exception as error:
        backends.fall_back(backends.CPU, error)
        return None
    stream.position += 1
    return results


def _run_kernels(
    single: Single, rows: np.ndarray, colours: Colours, mask_fill: int, min_visibility: float
) -> list[np.ndarray]:
    image, mask, boxes, canvas = single
    channels, height, width, _ = canvas
    kernel = backends.module("cpu.kernel")
    transforms = all_transforms()
    may_reflect = boxes is None
    scratch = kernel.new_scratch(height, width)
    plan = kernel.UNPADDED, rows, transforms.rows, may_reflect, scratch, None
    out = np.empty(image.shape, _OUTPUTS[colours.dtype])
    tables = transforms.tables, constants(colours, channels)
    kernel.augment_images(_address(image), _address(out), canvas, out.itemsize, *tables, *plan)
    results = [out]
    if mask is not None:
        moved = np.empty_like(mask)
        addresses = _address(mask), _address(moved)
        kernel.move_masks(*addresses, (1, height, width), mask.itemsize, mask_fill, *plan)
        results.append(moved)
    if boxes is not None:
        owners, sizes = _in_one_image(len(boxes), height, width)
        moved = boxes.astype(np.float64)
        move_boxes = backends.module("cpu.coordinate_kernels").move_boxes
        move_boxes(moved, owners, rows, transforms.rows, sizes, float(min_visibility))
        results.append(moved.astype(boxes.dtype, copy=False))
    return results


@lru_cache(maxsize=256)
def _in_one_image(boxes: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(boxes, np.int64), np.array([[height, width]], np.int64)


def _address(array: np.ndarray) -> int:
    if array.flags.writeable:
        return addressof(c_char.from_buffer(array.data))  # five times as fast as NumPy's own way
    return array.ctypes.data


@lru_cache(maxsize=64)
def _fill_bits(fill: float, dtype: np.dtype) -> int:
    return bits_of(fill, torch.from_numpy(np.empty(0, dtype)).dtype)
