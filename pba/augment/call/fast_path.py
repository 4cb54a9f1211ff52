"""The call that a Dataset makes, past the parser: one image, and maybe one mask and some boxes.

It gives what the parser's way gives, which takes ten times as long at 32 px.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pba.augment.call.ambiguity import check_units
from pba.augment.engine.single_image import Single, as_single

_NUMPY_TYPES = (torch.uint8, torch.bool, torch.int32, torch.int64, torch.float32, torch.float64)


def parse_single(image: Any, mask: Any, boxes: Any) -> Single | None:
    """The arguments' own memory, or None if they need the parser, if only to be refused."""
    arrays: list[Any] = []
    for value in (image, mask, boxes):
        if type(value) is Tensor:
            if not value.is_cpu or value.requires_grad or value.dtype not in _NUMPY_TYPES:
                return None
            value = value.numpy()
        if value is not None and not (type(value) is np.ndarray and value.flags.c_contiguous):
            return None
        arrays.append(value)
    single = as_single(arrays[0], arrays[1], arrays[2], channels_last=type(image) is np.ndarray)
    if single and single.boxes is not None:
        check_units(single.boxes)
    return single


def as_given(results: list[np.ndarray], *given: Any) -> Any:
    """Tensors for tensors. `given` is None in the place of a target that the call lacks."""
    values: list[Any] = []
    for value in given:
        if value is not None:
            result = results[len(values)]
            values.append(torch.from_numpy(result) if type(value) is Tensor else result)
    return values[0] if len(values) == 1 else tuple(values)
