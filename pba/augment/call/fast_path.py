"""The commonest calls, past the parser: a bare batch, or one image with a mask and some boxes.

It gives what the parser's way gives, which takes ten times as long at 32 px.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pba.augment.call.ambiguity import check_units
from pba.augment.engine.single_image import Single
from pba.images.conversion import is_picture

_TENSOR_TYPES = (torch.uint8, torch.bool, torch.int32, torch.int64, torch.float32, torch.float64)
_BOX_TYPES = (np.dtype(np.float32), np.dtype(np.float64))
_MASK_TYPES = tuple(map(np.dtype, ("bool", "uint8", "int16", "int32", "int64", "float32")))


def parse_single(*given: Any) -> Single | None:
    """View an image, a mask and boxes as the kernel takes them. None if they need the parser."""
    arrays: list[Any] = []
    for value in given:
        if type(value) is Tensor:
            if not value.is_cpu or value.requires_grad or value.dtype not in _TENSOR_TYPES:
                return None
            value = value.numpy()
        if value is not None and not (type(value) is np.ndarray and value.flags.c_contiguous):
            return None
        arrays.append(value)
    image, mask, boxes = arrays
    if image.dtype != np.uint8 or image.ndim not in (2, 3) or not image.size:
        return None
    channels_last = type(given[0]) is np.ndarray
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
    if boxes is not None:
        if boxes.shape[1:] != (4,) or boxes.dtype not in _BOX_TYPES:
            return None
        check_units(boxes)
    return Single(image, mask, boxes, (channels, height, width, channels == 3 and channels_last))


def is_plain_batch(images: Any) -> bool:
    """Whether the parser would hand it to the engine as it is."""
    is_bytes = type(images) is Tensor and images.dtype == torch.uint8
    return is_bytes and is_picture(images) and images.numel() > 0


def as_given(results: list[np.ndarray], *given: Any) -> Any:
    """Return tensors where tensors were `given`, which is None for a target that the call lacks."""
    values: list[Any] = []
    for value in given:
        if value is not None:
            result = results[len(values)]
            values.append(torch.from_numpy(result) if type(value) is Tensor else result)
    return values[0] if len(values) == 1 else tuple(values)
