"""Images that are arrays: NumPy's files, and what a Dataset gives."""

import math
from typing import IO, Any

import numpy as np
import torch

from pba.core.errors import PBAError
from pba.data.pixels.raster import Alpha, Raster, Stacks, bands_come_first, looks_like_alpha
from pba.data.pixels.tiff import CannotDecode
from pba.formats.npy import npy_header
from pba.images.conversion import PICTURE_CHANNELS

_FARTHEST_NORMALISED = 10  # in deviations


def read_npy(file: IO[bytes], most_pixels: int) -> np.ndarray | None:
    """None if the file is of another format. Nothing is unpickled."""
    header = npy_header(file)
    if not header:
        return None
    if not header.is_image:
        raise CannotDecode(
            f"it holds {header.dtype} of shape {header.shape}, and an image is numbers along two "
            "or three axes"
        )
    if math.prod(header.shape) > 4 * most_pixels:
        raise CannotDecode
    return np.load(file, allow_pickle=False)


def npy_raster(array: np.ndarray, stacks: Stacks) -> tuple[Raster, bool]:
    """Also says whether it may be a volume, of which only the first slice is taken."""
    if array.ndim == 2:
        return Raster.of_array(array), False
    is_first, is_plain = bands_come_first(array.shape, False)
    if is_plain or stacks != Stacks.NONE:
        return _with_alpha(Raster.of_array(array, is_first)), False
    return Raster.of_array(array[0]), True


def raster_in_memory(image: Any) -> Raster:
    """Floats that were made from 8 bits are those again."""
    is_tensor = isinstance(image, torch.Tensor)
    if is_tensor:
        image = (image.float() if image.dtype == torch.bfloat16 else image).numpy(force=True)
    if not isinstance(image, np.ndarray):
        raise PBAError(f"Expected a PIL image, an array or a tensor, not {type(image).__name__}.")
    if image.ndim not in (2, 3) or not image.size or image.dtype.kind not in "biuf":
        advice = " For volumes, give --program." if image.ndim == 4 else ""
        raise PBAError(
            f"Expected one image of 2 or 3 dimensions, but its shape is {image.shape}.{advice}"
        )
    is_first = image.ndim == 3 and _has_bands_first(image.shape, is_tensor)
    raster = Raster.of_array(image, is_first)
    if image.dtype.kind == "f" and raster.bands <= 4:
        raster = _as_it_was(raster)
    return _with_alpha(raster)


def _has_bands_first(shape: tuple[int, ...], is_tensor: bool) -> bool:
    is_first, is_plain = bands_come_first(shape, is_tensor)
    return is_first if is_plain or shape[1] in shape[::2] else is_tensor


def _as_it_was(raster: Raster) -> Raster:
    values = raster.values.astype(np.float32, copy=False)
    low, high = values.min(), values.max()
    if low >= 0 and high <= 1:
        whole = (values * 255).round()
        slack = max(np.finfo(raster.values.dtype).eps, 1e-6)
        if (np.abs(values * 255 - whole) <= slack * whole).all():
            return raster._replace(values=whole.astype(np.uint8))
    is_centred = -_FARTHEST_NORMALISED < low < -0.01 and high < _FARTHEST_NORMALISED
    if is_centred and raster.bands in PICTURE_CHANNELS and _has_few_levels(values[..., 0]):
        raise PBAError(
            f"A float image must lie in 0 to 1 if it had 8 bits, but this one spans {low:.3g} to "
            f"{high:.3g}. Undo its normalisation."
        )
    return raster


def _has_few_levels(band: np.ndarray) -> bool:
    return len(np.unique(band)) <= min(256, 0.9 * band.size)


def _with_alpha(raster: Raster) -> Raster:
    is_picture = raster.values.dtype == np.uint8 and raster.bands in (2, 4)
    if is_picture and looks_like_alpha(raster.values[..., -1]):
        return raster._replace(alpha=Alpha.CLEAR)
    return raster
