"""Any image or volume as an 8-bit picture, for people to look at."""

import numpy as np
import torch
from torch import Tensor

from pba.images.conversion import as_uint8, is_picture

_CUT_OFF = 0.01  # of the pixels, at each end


def as_picture(image: Tensor) -> Tensor:
    """CHW or CDHW to uint8 CHW: the middle slice, and three bands from across the range."""
    is_usual = image.dtype == torch.uint8 or image.is_floating_point()
    if is_usual and is_picture(image[None]):
        return as_uint8(image)
    values = image.float().nan_to_num(0, 0, 0)
    if values.ndim == 4:
        values = values[:, values.shape[1] // 2]
    if len(values) > 1:
        values = values[np.linspace(0, len(values) - 1, 3).round().astype(int)]
    low, high = np.quantile(
        values.numpy(force=True), [_CUT_OFF, 1 - _CUT_OFF], (1, 2), keepdims=True
    )
    return as_uint8(((values - torch.tensor(low)) / torch.tensor(high - low + 1e-12)).clamp(0, 1))
