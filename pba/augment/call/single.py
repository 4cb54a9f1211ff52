"""A short way for the call that a data set makes: one uint8 image on the CPU, and maybe one mask
and some boxes. It gives what the general way gives, which takes ten times as long at 32 px.
"""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pba.augment.call.lookalikes import check_units
from pba.augment.call.targets import bits_of
from pba.augment.engine.colours import Colours, constants
from pba.augment.engine.coordinates import moved_box_array

_OUTPUTS = {torch.uint8: np.uint8, torch.float32: np.float32}
_UINT8 = np.dtype(np.uint8)
_BOX_TYPES = (np.dtype(np.float32), np.dtype(np.float64))
_MASK_TYPES = tuple(map(np.dtype, ("bool", "uint8", "int16", "int32", "int64", "float32")))
_SHARED_TYPES = (
    torch.bool, torch.uint8, torch.int16, torch.int32, torch.int64, torch.float32, torch.float64,
)  # fmt: skip


class Single(NamedTuple):
    image: np.ndarray
    canvas: tuple[int, int, int, bool]  # channels, height, width, and whether channels come last
    mask: np.ndarray | None
    mask_fill: int
    boxes: np.ndarray | None


def as_single(
    image: Any, mask: Any, boxes: Any, colours: Colours, mask_fill: float
) -> Single | None:
    """None for any call that needs the general way, if only to be refused."""
    pixels = _array_of(image)
    if pixels is None or pixels.dtype != _UINT8 or colours.dtype not in _OUTPUTS:
        return None
    channels_last = isinstance(image, np.ndarray)  # a tensor has them first
    if pixels.ndim == 2:
        channels = 1
        height, width = pixels.shape
    elif pixels.ndim != 3:
        return None
    elif channels_last:
        height, width, channels = pixels.shape
    else:
        channels, height, width = pixels.shape
    if channels not in (1, 3) or not pixels.size:
        return None
    canvas = (channels, height, width, channels == 3 and channels_last)

    fill = 0
    if mask is not None:
        mask = _array_of(mask)
        if mask is None or mask.shape != (height, width) or mask.dtype not in _MASK_TYPES:
            return None
        fill = _fill_bits(mask_fill, mask.dtype)
    if boxes is not None:
        boxes = _array_of(boxes)
        if boxes is None or boxes.shape[1:] != (4,) or boxes.dtype not in _BOX_TYPES:
            return None
        if len(boxes):
            check_units(boxes)
    return Single(pixels, canvas, mask, fill, boxes)


def augmented(
    single: Single, rows: np.ndarray, colours: Colours, min_visibility: float
) -> list[np.ndarray]:
    """The image, and those of its targets that it has."""
    image, canvas, mask, mask_fill, boxes = single
    out = np.empty(image.shape, _OUTPUTS[colours.dtype])
    per_channel = constants(colours, canvas[0])
    may_reflect = boxes is None
    mask = _kernel()(image, canvas, out, per_channel, rows, may_reflect, mask, mask_fill)
    results = [out]
    if mask is not None:
        results.append(mask)
    if boxes is not None:
        owners = np.zeros(len(boxes), np.int64)
        moved = moved_box_array(boxes, owners, rows, np.array([canvas[1:3]]), min_visibility)
        results.append(moved.astype(boxes.dtype))
    return results


def as_given(results: list[np.ndarray], *given: Any) -> Any:
    """Tensors for tensors. `given` is None in the place of a target that the call lacks."""
    values: list[Any] = []
    for value in given:
        if value is not None:
            result = results[len(values)]
            values.append(torch.from_numpy(result) if type(value) is Tensor else result)
    return values[0] if len(values) == 1 else tuple(values)


def _array_of(value: Any) -> np.ndarray | None:
    """Its memory, if that is contiguous and it is of no subclass."""
    if type(value) is Tensor:
        if not value.is_cpu or value.requires_grad or value.dtype not in _SHARED_TYPES:
            return None
        value = value.numpy()
    if type(value) is np.ndarray and value.flags.c_contiguous:
        return value
    return None


@lru_cache(maxsize=64)
def _fill_bits(fill: float, dtype: np.dtype) -> int:
    return bits_of(fill, torch.from_numpy(np.empty(0, dtype)).dtype)


@cache
def _kernel() -> Any:
    from pba.augment.engine.backends.cpu.single import augment_single  # Numba is slow to import

    return augment_single
