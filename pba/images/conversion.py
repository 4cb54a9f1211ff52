"""Conversions between PIL images, NumPy arrays and tensors."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from PIL import Image

from pba.core.errors import PBAError
from pba.images.devices import is_tracing

PICTURE_CHANNELS = (1, 3)
_CHANNELS = {"1": 1, "L": 1, "I;16": 1, "I": 1, "F": 1, "LA": 2, "RGB": 3, "RGBA": 4, "CMYK": 4}
_MODE_OF_CHANNELS = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_MODE_OF_DTYPE = {torch.bool: "1", torch.uint16: "I;16"}


def opaque(image: Image.Image) -> Image.Image:
    """RGB on white, or on black if what shows is all but white and would vanish."""
    image = image.convert("RGBA")
    visible = image.getchannel("A").point(lambda alpha: 255 if alpha > 127 else 0)
    greys = image.convert("L").histogram(visible)
    is_white_shape = sum(greys[224:]) > 0.95 * sum(greys)
    background = Image.new("RGB", image.size, "black" if is_white_shape else "white")
    background.paste(image, mask=image)
    return background


def to_tensor(
    image: Image.Image | np.ndarray | torch.Tensor,
    *,
    device: torch.device | str | None = None,
    layout: str | None = None,
) -> torch.Tensor:
    """Return `image` as a CHW tensor with its own dtype and values.

    A palette image gives its colours, not its indices. Arrays are HWC and tensors CHW, unless only
    the other fits. Where the other would fit as RGB too, `layout` must say which is meant.
    """
    if isinstance(image, Image.Image):
        if image.mode in ("P", "PA"):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        image = np.asarray(image)
        layout = "HWC"
    if isinstance(image, np.ndarray):
        tensor = tensor_of_array(image)
        usual = "HWC"
    elif isinstance(image, torch.Tensor):
        tensor = image
        usual = "CHW"
    else:
        raise PBAError(f"Expected a PIL image, an array or a tensor, not {type(image).__name__}.")
    if tensor.ndim == 2:
        tensor = tensor[None]
    elif _layout_of(tuple(tensor.shape), usual, layout) == "HWC":
        tensor = tensor.permute(2, 0, 1)
    return tensor.to(device or tensor.device).contiguous()


def to_pil(
    image: torch.Tensor | np.ndarray | Image.Image,
    mode: str | None = None,
    *,
    layout: str | None = None,
) -> Image.Image:
    """Return `image` as a PIL image. Floats must lie in 0 to 1, and are rounded to 8 bits.

    The mode follows from the dtype and channels; give `mode` for CMYK, P, I or F.
    """
    if isinstance(image, Image.Image):
        return image.convert(mode) if mode else image
    tensor = to_tensor(image, layout=layout).detach().cpu()
    if mode == "P":
        return to_pil(tensor, layout="CHW").convert("P", palette=Image.Palette.ADAPTIVE)
    channels, height, width = tensor.shape
    if not mode:
        mode = _MODE_OF_DTYPE.get(tensor.dtype) or _MODE_OF_CHANNELS[channels]
    if _CHANNELS.get(mode) != channels:
        raise PBAError(f"A {tensor.dtype} image of {channels} channels cannot have mode {mode!r}.")
    if mode == "1":
        return Image.fromarray(tensor[0].numpy() != 0)
    if mode in ("I", "F"):
        dtype = torch.int32 if mode == "I" else torch.float32
        return Image.fromarray(tensor[0].to(dtype).numpy())
    if mode == "I;16":
        if tensor.dtype != torch.uint16:
            raise PBAError(f"Mode I;16 needs a uint16 image, not {tensor.dtype}.")
        return Image.fromarray(tensor[0].numpy())
    pixels = as_uint8(tensor).permute(1, 2, 0).numpy()
    return Image.frombytes(mode, (width, height), pixels.tobytes())


def tensor_of_array(array: np.ndarray) -> torch.Tensor:
    """A copy that torch accepts, whatever the array's strides, byte order and flags."""
    if array.dtype == bool:
        return torch.from_numpy(array.view(np.uint8) != 0)  # Pillow stores True as 255
    return torch.from_numpy(np.array(array, dtype=array.dtype.newbyteorder("="), order="C"))


def is_picture(batch: torch.Tensor) -> bool:
    """Whether it holds grey or RGB images, and not other bands or volumes."""
    return batch.ndim == 4 and batch.shape[1] in PICTURE_CHANNELS


def through_8_bits(
    function: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor
) -> torch.Tensor:
    """Applies what works only on uint8 to floats from 0 to 1."""
    return function(as_uint8(images.clamp(0, 1).nan_to_num(0))).to(images.dtype) / 255


def as_uint8(images: torch.Tensor) -> torch.Tensor:
    """Pixels of 0 to 255."""
    if images.dtype == torch.uint8:
        return images
    if images.dtype == torch.bool:
        return images.to(torch.uint8) * 255
    if not images.is_floating_point():
        raise PBAError(
            f"The range of a {images.dtype} image is ambiguous. "
            "Convert it to uint8 (0 to 255) or to floats (0 to 1)."
        )
    check_range(images)
    return (images.detach().float() * 255).round().clamp(0, 255).to(torch.uint8)


def check_range(images: torch.Tensor) -> None:
    """Floats are checked on a CPU alone, to avoid a sync."""
    if images.is_cpu and not is_tracing() and images.numel():
        low, high = (float(value) for value in images.detach().aminmax())
        if not (low >= -0.002 and high <= 1.002):
            raise PBAError(
                f"A float image must lie in 0 to 1, but this one spans {low:.3g} to {high:.3g}. "
                "Divide by 255, or undo its normalisation."
            )


def _layout_of(shape: tuple[int, ...], usual: str, given: str | None) -> str:
    """Which end of a 3-D `shape` holds the channels. `usual` is its library's convention."""
    if given not in (None, "CHW", "HWC"):
        raise PBAError(f"layout must be 'CHW' or 'HWC', not {given!r}.")
    if len(shape) != 3:
        raise PBAError(f"Expected one image of 2 or 3 dimensions, but its shape is {shape}.")
    ends = {"CHW": shape[0], "HWC": shape[2]}
    if given is not None:
        ends = {given: ends[given]}
    possible = {name: size for name, size in ends.items() if 1 <= size <= 4}
    if not possible:
        raise PBAError(f"An image has 1 to 4 channels, but its shape is {shape}.")
    if len(possible) == 1:
        return next(iter(possible))
    if any(size == 3 for name, size in possible.items() if name != usual):
        raise PBAError(
            f"The layout of shape {shape} is ambiguous: either end could hold the channels. "
            "Pass layout='CHW' or layout='HWC'."
        )
    return usual
