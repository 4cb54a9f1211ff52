"""One uint8 image as NumPy holds it, with a mask and boxes, straight to the Numba kernel.

At 32 px the kernel takes as long as three calls into torch, so this makes none.
"""

from ctypes import addressof, c_char
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import numpy as np
import torch

from pba.augment.engine import backends
from pba.augment.engine.colours import Colours, constants
from pba.augment.engine.coordinates import moved_box_array
from pba.augment.engine.moving import bits_of
from pba.augment.engine.stream import PlanStream
from pba.augment.engine.transforms import all_transforms

_OUTPUTS = {torch.uint8: np.uint8, torch.float32: np.float32}
_UINT8 = np.dtype(np.uint8)
_BOX_TYPES = (np.dtype(np.float32), np.dtype(np.float64))
_MASK_TYPES = tuple(map(np.dtype, ("bool", "uint8", "int16", "int32", "int64", "float32")))


class Single(NamedTuple):
    """All arrays are contiguous."""

    image: np.ndarray
    mask: np.ndarray | None
    boxes: np.ndarray | None
    canvas: tuple[int, int, int, bool]  # channels, height, width, and whether channels come last


def as_single(
    image: np.ndarray, mask: np.ndarray | None, boxes: np.ndarray | None, channels_last: bool
) -> Single | None:
    """None unless the kernel takes these arrays as they are."""
    if image.dtype != _UINT8 or image.ndim not in (2, 3) or not image.size:
        return None
    if image.ndim == 2:
        channels = 1
        height, width = image.shape
    elif channels_last:
        height, width, channels = image.shape
    else:
        channels, height, width = image.shape
    if channels not in (1, 3):
        return None
    if mask is not None and (mask.shape != (height, width) or mask.dtype not in _MASK_TYPES):
        return None
    if boxes is not None and (boxes.shape[1:] != (4,) or boxes.dtype not in _BOX_TYPES):
        return None
    return Single(image, mask, boxes, (channels, height, width, channels == 3 and channels_last))


def apply_to_single(
    single: Single, stream: PlanStream, colours: Colours, mask_fill: float, min_visibility: float
) -> list[np.ndarray] | None:
    """The image and those targets that it has; or None, and no draw is used, if this cannot."""
    window = stream.peek(1)
    if window.plan.effects or colours.dtype not in _OUTPUTS:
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
    kernel = _kernel()
    transforms = all_transforms()
    may_reflect = boxes is None
    plan = kernel.UNPADDED, rows, transforms.rows, may_reflect, kernel.new_scratch(height, width)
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
        owners = np.zeros(len(boxes), np.int64)
        moved = moved_box_array(boxes, owners, rows, np.array([[height, width]]), min_visibility)
        results.append(moved.astype(boxes.dtype))
    return results


def _address(array: np.ndarray) -> int:
    if array.flags.writeable:
        return addressof(c_char.from_buffer(array.data))  # five times as fast as NumPy's own way
    return array.ctypes.data


@lru_cache(maxsize=64)
def _fill_bits(fill: float, dtype: np.dtype) -> int:
    return bits_of(fill, torch.from_numpy(np.empty(0, dtype)).dtype)


@cache
def _kernel() -> ModuleType:
    return import_module("pba.augment.engine.backends.cpu.kernel")  # Numba is slow to import
