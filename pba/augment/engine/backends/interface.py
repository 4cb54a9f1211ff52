"""What every back end takes and gives."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pba.augment.engine.colours import Colours
from pba.augment.engine.stream import Window


class Inputs(NamedTuple):
    """A batch, and the plan for it. Padding comes out as it went in, but for normalisation."""

    images: Tensor  # NCHW or NCDHW. A back end gets only uint8 NCHW, of 1 or 3 channels
    window: Window
    colours: Colours
    sizes: Tensor | None = None  # each one's sides, as in its shape, if the images are padded
    masks: Tensor | None = None  # NMHW of a signed integer type, which stands for any as wide
    mask_fill: int = 0
    may_reflect: bool = True
    batch_size: int = 0  # if these are several batches, which a user's operation sees one by one

    def own_sizes(self) -> Tensor:
        if self.sizes is not None:
            return self.sizes.long()
        return torch.tensor(self.images.shape[2:]).expand(len(self.images), -1)


class Outputs(NamedTuple):
    images: Tensor
    masks: Tensor | None


Apply = Callable[[Inputs], Outputs]


def dense(images: Tensor) -> tuple[Tensor, bool]:
    """`images` in one of the two layouts that kernels read, and whether that is channels last."""
    if images.is_contiguous():
        return images, False
    if images.is_contiguous(memory_format=torch.channels_last):
        return images, True
    return images.contiguous(), False
