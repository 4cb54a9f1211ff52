"""Brings any kind of input into one uint8 NCHW batch, and gives the same kind back."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pba.errors import PBAError, brief
from pba.images import as_uint8, tensor_of_array, to_pil, to_tensor

Transform = Callable[[Tensor, Tensor | None], Tensor]
Restore = Callable[[Tensor], Any]


def through_batch(transform: Transform, images: Any, sizes: Any) -> Any:
    """Run `transform`, which knows only uint8 NCHW, on a batch, an image or a list of images."""
    if isinstance(images, list | tuple):
        if sizes is not None:
            raise PBAError("sizes belongs to a padded batch; the images of a list have their own.")
        return _through_list(transform, images)
    batch, restore = _unpack(images)
    return restore(transform(batch, None if sizes is None else _checked_sizes(sizes, batch)))


def _through_list(transform: Transform, images: Sequence[Any]) -> Any:
    unpacked = [_unpack(image) for image in images]
    if any(len(batch) != 1 for batch, _ in unpacked):
        raise PBAError("A list must hold single images, not batches.")
    results = list(images)
    for kind in dict.fromkeys((batch.shape[1], batch.device) for batch, _ in unpacked):
        members = {i: b for i, (b, _) in enumerate(unpacked) if (b.shape[1], b.device) == kind}
        sizes = torch.tensor([batch.shape[2:] for batch in members.values()])
        canvas = (len(members), kind[0], *sizes.amax(0).tolist())
        padded = torch.zeros(canvas, dtype=torch.uint8, device=kind[1])
        for slot, batch in zip(padded, members.values(), strict=True):
            slot[:, : batch.shape[2], : batch.shape[3]] = batch[0]
        for out, (i, batch) in zip(transform(padded, sizes), members.items(), strict=True):
            results[i] = unpacked[i][1](out[None, :, : batch.shape[2], : batch.shape[3]].clone())
    return tuple(results) if isinstance(images, tuple) else results


def _unpack(image: Any) -> tuple[Tensor, Restore]:
    if isinstance(image, Image.Image):
        return _unpack_pil(image)
    if isinstance(image, np.ndarray):
        batch, restore = _unpack_tensor(tensor_of_array(image), channels_last=True)
        return batch, lambda out: restore(
            out.float() if out.dtype == torch.bfloat16 else out
        ).numpy()
    if isinstance(image, Tensor):
        return _unpack_tensor(image, channels_last=False)
    raise PBAError(
        f"Augment takes tensors, PIL images, NumPy arrays or a list of them, not {brief(image)}."
    )


def _unpack_pil(image: Image.Image) -> tuple[Tensor, Restore]:
    if image.mode.startswith(("I", "F")):
        raise PBAError(f"The range of a mode {image.mode} image is ambiguous. Convert it to L.")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    batch = to_tensor(image.convert("L" if image.mode in ("1", "L") else "RGB"))[None]
    # Normalised pixels have no PIL form.
    return batch, lambda out: out[0] if out.is_floating_point() else to_pil(out[0], layout="CHW")


def _unpack_tensor(given: Tensor, channels_last: bool) -> tuple[Tensor, Restore]:
    dims = given.ndim
    batch = given.as_subclass(Tensor)
    if dims == 2:
        batch, channels_last = batch[None], False
    if dims < 4:
        batch = batch[None]
    if channels_last and batch.ndim == 4:
        batch = batch.permute(0, 3, 1, 2)
    if batch.ndim != 4 or batch.shape[1] not in (1, 3) or 0 in batch.shape[2:]:
        wanted = "HWC or NHWC arrays" if channels_last else "CHW or NCHW tensors"
        raise PBAError(
            f"Augment takes {wanted} of 1 or 3 channels, but the shape is {tuple(given.shape)}."
        )

    def restore(out: Tensor) -> Tensor:
        if given.is_floating_point() and not out.is_floating_point():
            out = (out / 255).to(given.dtype)
        if channels_last:
            out = out.permute(0, 2, 3, 1).contiguous()
        return out.view(given.shape).as_subclass(type(given))

    return as_uint8(batch), restore


def _checked_sizes(sizes: Any, batch: Tensor) -> Tensor:
    checked = torch.as_tensor(sizes)
    if checked.shape != (len(batch), 2) or checked.is_floating_point():
        raise PBAError(
            f"sizes must hold a whole (height, width) for each of the {len(batch)} images, "
            f"but it is {checked.dtype} of shape {tuple(checked.shape)}."
        )
    if checked.is_cpu:
        values = checked.numpy()
        if ((values < 1) | (values > batch.shape[2:])).any():
            raise PBAError(f"sizes must lie within the batch's {tuple(batch.shape[2:])} pixels.")
    return checked
