"""From any form of image to an NCHW or NCDHW batch, and back to that form."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pba.core.errors import PBAError
from pba.images.conversion import as_uint8, opaque, tensor_of_array
from pba.images.nesting import like, tv_kind
from pba.images.padding import on_the_host_if_known

_WHOLE_NUMBERS = (torch.uint8, torch.uint16, torch.int16)
_MOST_USUAL_CHANNELS = 4


def as_batch(given: Any) -> Tensor:
    if isinstance(given, Image.Image):
        given = np.asarray(_grey_or_rgb(given))
    if isinstance(given, Tensor):
        batch = given.detach().as_subclass(Tensor).view((1,) * (4 - given.ndim) + given.shape)
        wanted = "CHW, NCHW or NCDHW tensors"
    else:
        batch = _batch_of_array(given)
        wanted = "HWC, NHWC or NDHWC arrays"
    is_clips = batch.ndim == 5 and tv_kind(given) == "Video"
    if batch.ndim > 5 or is_clips or 0 in batch.shape[1:] or _has_channels_elsewhere(batch, given):
        raise PBAError(f"Augment takes {wanted}, but the shape is {tuple(given.shape)}.")
    return in_a_known_range(batch)


def in_a_known_range(batch: Tensor) -> Tensor:
    """Wider whole numbers are refused, since nothing says where their white is."""
    if batch.is_floating_point() or batch.dtype in _WHOLE_NUMBERS:
        return batch
    return as_uint8(batch)


def _has_channels_elsewhere(batch: Tensor, given: Any) -> bool:
    """Whether what is taken for many bands is evidently a side, as in an HWC tensor."""
    bands, *sides = batch.shape[1:]
    other_end = sides.pop(-1 if isinstance(given, Tensor) else 0)
    if bands <= _MOST_USUAL_CHANNELS or other_end >= bands:
        return False
    return other_end <= _MOST_USUAL_CHANNELS or all(side == bands for side in sides)


def as_single(given: Any) -> Tensor:
    """An image of a list, as CHW."""
    batch = as_batch(given)
    if len(batch) != 1 or batch.ndim == 5:
        raise PBAError("A list must hold single images, not batches. For volumes, use pad_collate.")
    return batch[0]


def as_given(batch: Tensor, given: Any) -> Any:
    """`batch` in the type and shape of `given`."""
    if isinstance(given, Tensor):
        return like(batch.view(given.shape), given)
    if isinstance(given, Image.Image) and batch.is_floating_point():  # which has no PIL form
        return batch[0].contiguous()
    if batch.dtype == torch.bfloat16:  # which NumPy lacks
        batch = batch.float()
    pixels = np.ascontiguousarray(batch.numpy().transpose(0, *range(2, batch.ndim), 1))
    if isinstance(given, Image.Image):
        return Image.fromarray(pixels[0] if pixels.shape[3] == 3 else pixels[0, ..., 0])

    return pixels.reshape(given.shape)


def checked_sizes(sizes: Any, batch: Tensor) -> Tensor | None:
    if sizes is None:
        return None
    checked = on_the_host_if_known(torch.as_tensor(sizes))
    if checked.shape != (len(batch), batch.ndim - 2) or checked.is_floating_point():
        sides = "depth, height, width" if batch.ndim == 5 else "height, width"
        raise PBAError(
            f"sizes must hold a whole ({sides}) for each of the {len(batch)} images, "
            f"but it is {checked.dtype} of shape {tuple(checked.shape)}. "
            "Pass points as keypoints=."
        )
    if checked.is_cpu:
        values = checked.numpy()
        if ((values < 1) | (values > batch.shape[2:])).any():
            raise PBAError(f"sizes must lie within the batch's {tuple(batch.shape[2:])} pixels.")
    return checked


def _grey_or_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        raise PBAError(f"The range of a mode {image.mode} image is ambiguous. Convert it to L.")
    if image.has_transparency_data:
        return opaque(image)
    if image.mode in ("L", "RGB"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def _batch_of_array(array: np.ndarray) -> Tensor:
    """The axes move in NumPy, which takes a fifth of torch's time over it."""
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim == 3:
        array = array[None]
    axes = (0, array.ndim - 1, *range(1, array.ndim - 1))
    if array.dtype == np.uint8 and array.flags.c_contiguous and array.flags.writeable:
        return torch.from_numpy(array.transpose(axes))
    return tensor_of_array(array).permute(axes)
