"""From any form of image to a uint8 NCHW batch, and back to that form."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pba.core.errors import PBAError
from pba.images.conversion import as_uint8, opaque, tensor_of_array
from pba.images.nesting import like


def as_batch(given: Any) -> Tensor:
    if isinstance(given, Image.Image):
        given = np.asarray(_grey_or_rgb(given))
    if isinstance(given, Tensor):
        batch = given.as_subclass(Tensor).view((1,) * (4 - given.ndim) + given.shape)
        wanted = "CHW or NCHW tensors"
    else:
        batch = _batch_of_array(given)
        wanted = "HWC or NHWC arrays"
    if batch.ndim != 4 or batch.shape[1] not in (1, 3) or 0 in batch.shape[2:]:
        raise PBAError(
            f"Augment takes {wanted} of 1 or 3 channels, but the shape is {tuple(given.shape)}."
        )
    return as_uint8(batch)


def as_single(given: Any) -> Tensor:
    """An image of a list, as uint8 CHW."""
    batch = as_batch(given)
    if len(batch) != 1:
        raise PBAError("A list must hold single images, not batches.")
    return batch[0]


def as_given(batch: Tensor, given: Any) -> Any:
    """`batch` in the type, shape and range of `given`. Normalised pixels keep their own dtype."""
    is_normalised = batch.is_floating_point()
    if isinstance(given, Tensor):
        if given.is_floating_point() and not is_normalised:
            batch = (batch / 255).to(given.dtype)
        return like(batch.view(given.shape), given)
    if isinstance(given, Image.Image) and is_normalised:  # which has no PIL form
        return batch[0].contiguous()
    if batch.dtype == torch.bfloat16:  # which NumPy lacks
        batch = batch.float()
    pixels = np.ascontiguousarray(batch.numpy().transpose(0, 2, 3, 1))
    if isinstance(given, Image.Image):
        return Image.fromarray(pixels[0] if pixels.shape[3] == 3 else pixels[0, ..., 0])
    if given.dtype.kind == "f" and not is_normalised:
        pixels = (pixels / np.float32(255)).astype(given.dtype, copy=False)
    return pixels.reshape(given.shape)


def checked_sizes(sizes: Any, batch: Tensor) -> Tensor | None:
    if sizes is None:
        return None
    checked = torch.as_tensor(sizes)
    if checked.shape != (len(batch), 2) or checked.is_floating_point():
        raise PBAError(
            f"sizes must hold a whole (height, width) for each of the {len(batch)} images, "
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
