"""Images of different sizes in one batch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.weak import WeakTensorKeyDictionary

from pba.core.errors import PBAError
from pba.images.nesting import map_leaves

_HOST_COPIES = WeakTensorKeyDictionary()


class Batch(NamedTuple):
    """Images padded at the bottom and right to one size.

    `sizes` holds each image's own (height, width); `mask` is True on its own pixels.
    """

    images: torch.Tensor
    labels: Any
    sizes: torch.Tensor
    mask: torch.Tensor

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Batch:
        def moved(leaf: Any) -> Any:
            if isinstance(leaf, torch.Tensor):
                return leaf.to(device, non_blocking=non_blocking)
            return leaf

        batch = map_leaves(moved, self)
        has_left = batch.sizes is not self.sizes and self.sizes.is_cpu
        if has_left and not batch.sizes.is_inference():  # such a tensor counts no changes
            _HOST_COPIES[batch.sizes] = self.sizes.clone(), batch.sizes._version
        return batch


def on_the_host_if_known(sizes: torch.Tensor) -> torch.Tensor:
    """The sizes that `Batch.to` moved, unless they have changed since. That spares a wait."""
    if sizes not in _HOST_COPIES:
        return sizes
    copy, version = _HOST_COPIES[sizes]
    return copy if sizes._version == version else sizes


def padded(
    parts: Sequence[torch.Tensor],
    size: Sequence[int],
    fill: float | Sequence[float] = 0,
    dtype: torch.dtype | None = None,
) -> torch.Tensor:
    """Stack `parts`, their last axes filled up to `size` with one value or one for each channel."""
    leading = parts[0].shape[: -len(size)]
    batch = torch.empty(
        len(parts), *leading, *size, dtype=dtype or parts[0].dtype, device=parts[0].device
    )
    values = np.ravel(fill).tolist()
    if len(values) not in (1, *leading[:1]) or not holds(batch.dtype, values):
        raise PBAError(f"fill must be one {batch.dtype} value or one per channel, not {fill!r}.")
    if len(values) == 1:
        batch.fill_(values[0])
    else:
        for channel, value in enumerate(values):
            batch[:, channel].fill_(value)
    for canvas, part in zip(batch, parts, strict=True):
        canvas[top_left(part.shape[-len(size) :])] = part
    return batch


def top_left(size: Iterable[int], *leading: Any) -> tuple[Any, ...]:
    """The index of what has this size in a padded batch."""
    return (*leading, ..., *map(slice, size))


def holds(dtype: torch.dtype, values: float | Sequence[float]) -> bool:
    """Whether `dtype` can store these values."""
    wanted = torch.as_tensor(values, dtype=torch.float64)
    if dtype.is_floating_point:
        return True
    stored = wanted.long().to(dtype)
    return bool((stored.double() == wanted).all())
