"""A collate_fn for images of different sizes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import default_collate

from pba.errors import PBAError
from pba.images import Batch, tensor_of_array, to_tensor


def pad_collate(
    samples: Sequence[Any],
    multiple: int = 1,
    fill: float | Sequence[float] = 0,
    target_fill: float = -1,
    transforms: Sequence[Callable[[Batch], Any]] = (),
) -> Any:
    """Pad images, or (image, target) pairs, at the bottom and right into one `Batch`.

    Args:
        samples: images are HW or CHW tensors, PIL images or arrays.
        multiple: round the batch's height and width up to a multiple of this.
        fill: the value of padded pixels; one number, or one for each channel.
        target_fill: the same for dense targets such as masks. Other targets collate as usual.
        transforms: applied to the batch in turn. An `Augment` is one.
    """
    if not samples or multiple < 1:
        raise PBAError("pad_collate needs at least one sample, and a multiple of at least 1.")
    paired = isinstance(samples[0], tuple | list)
    if paired and any(len(sample) != 2 for sample in samples):
        raise PBAError("pad_collate takes images, or pairs of (image, target).")
    images = [_as_tensor(sample[0] if paired else sample) for sample in samples]
    kinds = {(tuple(image.shape[:-2]), image.dtype) for image in images}
    if len(kinds) > 1 or images[0].ndim not in (2, 3):
        raise PBAError(
            "pad_collate takes HW or CHW images that agree in channels and dtype, but got "
            f"{sorted({(tuple(image.shape), str(image.dtype)) for image in images})[:4]}."
        )
    sizes = torch.tensor([image.shape[-2:] for image in images])
    height, width = (-(-sizes.amax(0) // multiple) * multiple).tolist()
    rows, columns = torch.arange(height) < sizes[:, :1], torch.arange(width) < sizes[:, 1:]
    targets = [sample[1] for sample in samples] if paired else None
    batch = Batch(
        _padded(images, (height, width), fill, images[0].dtype),
        targets and _collated(targets, images, (height, width), target_fill),
        sizes,
        rows[:, :, None] & columns[:, None],
    )
    for transform in transforms:
        batch = transform(batch)
    return batch


def _as_tensor(image: Any) -> Tensor:
    if isinstance(image, np.ndarray) and image.ndim == 2:
        return tensor_of_array(image)
    return image if isinstance(image, Tensor) else to_tensor(image)


def _padded(parts: list[Tensor], size: tuple[int, int], fill: Any, dtype: torch.dtype) -> Tensor:
    batch = parts[0].new_empty(len(parts), *parts[0].shape[:-2], *size, dtype=dtype)
    values = torch.as_tensor(fill).flatten()
    if len(values) not in (1, batch.shape[1] if batch.ndim == 4 else 1) or not _holds(dtype, fill):
        raise PBAError(f"fill must be one {dtype} value or one for each channel, not {fill!r}.")
    batch.copy_(values.view(-1, 1, 1))
    for slot, part in zip(batch, parts, strict=True):
        slot[..., : part.shape[-2], : part.shape[-1]] = part
    return batch


def _holds(dtype: torch.dtype, fill: Any) -> bool:
    values = torch.as_tensor(fill, dtype=torch.float64)
    return dtype.is_floating_point or bool((values.long().to(dtype).double() == values).all())


def _collated(targets: list[Any], images: list[Tensor], size: tuple[int, int], fill: float) -> Any:
    # A palette mask means its indices, not its colours.
    targets = [
        tensor_of_array(np.asarray(t)) if isinstance(t, Image.Image | np.ndarray) else t
        for t in targets
    ]
    if all(isinstance(target, Tensor) for target in targets):
        if all(t.shape[-2:] == image.shape[-2:] for t, image in zip(targets, images, strict=True)):
            dtype = targets[0].dtype
            return _padded(targets, size, fill, dtype if _holds(dtype, fill) else torch.int64)
        if len({target.shape for target in targets}) > 1:
            return targets  # boxes and the like
    return default_collate(targets)
