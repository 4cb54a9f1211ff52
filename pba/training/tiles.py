"""A network that was trained on patches answers for a whole image, tile by tile."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pba.images.tiling import Tiling, cut
from pba.tasks.parts.learning import Learning

_PIXELS_AT_ONCE = 1 << 18


def in_tiles(
    learning: Learning, run: Callable[[Tensor], Tensor], image: np.ndarray, side: int, pad: Any
) -> Tensor:
    """`run` gives the outputs for a batch of tiles of the CHW `image`."""
    tiling = Tiling((image.shape[1], image.shape[2]), side)
    corners = tiling.corners()
    count = max(1, _PIXELS_AT_ONCE // side**2)

    def outputs() -> Iterator[Tensor]:
        for start in range(0, len(corners), count):
            yield from run(torch.from_numpy(cut(image, corners[start : start + count], side, pad)))

    return learning.stitched(outputs(), tiling)
