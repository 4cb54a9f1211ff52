"""Refuses values that could be misread: targets without a name, and coordinates in other units."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pba.augment.call.inspection import is_image_by_type, shape_of, size_of
from pba.augment.engine.moving import Target
from pba.core.errors import PBAError
from pba.images.conversion import tensor_of_array

_KEY_PATTERNS = {"boxes": "box", "keypoints": "point|kpt|landmark|polygon", "masks": "mask"}
_KIND_BY_COLUMNS = {4: "boxes", 2: "keypoints"}
_MOST_MASK_VALUES = 32
_LONGEST_SAMPLE = 3  # a longer list is taken for images without a check


def refuse_unnamed_target(
    value: Any, key: str, has_image_size: bool, is_second_plane: bool
) -> None:
    """`is_second_plane`: it is the call's second argument, and has two axes for each image."""
    shape = shape_of(value)
    if has_image_size or is_image_by_type(value):
        raise _ambiguous(shape, "masks", key)
    if key:
        if len(shape) >= 2 or shape == (4,):
            for kind, pattern in _KEY_PATTERNS.items():
                if re.search(pattern, key):
                    raise _ambiguous(shape, kind, key)
    elif len(shape) >= 2 and shape[-1] in _KIND_BY_COLUMNS:
        raise _ambiguous(shape, _KIND_BY_COLUMNS[shape[-1]])
    elif is_second_plane:
        raise _ambiguous(shape, "masks")


def refuse_target_among_images(images: Sequence[Any]) -> None:
    """Plain values in a list are separate images, unless they are evidently (image, target)."""
    if len(images) > _LONGEST_SAMPLE:
        return
    for other in images[1:]:
        first = images[0]
        if _shape_and_type(other) == _shape_and_type(first):
            continue
        shape = shape_of(other)
        if size_of(other) == size_of(first) and _looks_like_a_mask(other):
            raise _ambiguous(shape, "masks")
        if len(shape) == 2 and shape[1] in _KIND_BY_COLUMNS and not _is_narrow_image(other, first):
            raise _ambiguous(shape, _KIND_BY_COLUMNS[shape[1]])


def check_coordinates(targets: Sequence[Target]) -> None:
    """`check_units` for a batch. It skips those on a GPU, where looking would make it wait."""
    for columns, kind in _KIND_BY_COLUMNS.items():
        parts = [
            target.tensor.reshape(-1, target.tensor.shape[-1])[:, :columns]
            for target in targets
            if target.kind == kind and target.tensor.is_cpu and target.tensor.numel()
        ]
        if parts:
            check_units(torch.cat(parts).double().numpy())


def check_units(coordinates: np.ndarray) -> None:
    """Boxes or points that are in pixels do not all lie within the first pixel."""
    kind = _KIND_BY_COLUMNS[coordinates.shape[1]]
    if _are_fractions(coordinates):
        message = (
            f"The {kind} are all from 0 to 1, but Augment takes them in pixels. Multiply them by "
            "the image's width and height."
        )
        if len(coordinates) > 1:
            raise PBAError(message)
        warnings.warn(message, stacklevel=2)  # a single one may just lie there
    if kind == "boxes" and np.count_nonzero(coordinates[:, 2:] < coordinates[:, :2]):
        warnings.warn(
            "Some boxes end before they begin, and become zeros. Augment takes x1, y1, x2, y2. "
            "Give any other form as torchvision's BoundingBoxes, with its format.",
            stacklevel=2,
        )


def _are_fractions(coordinates: np.ndarray) -> bool:
    if not len(coordinates) or coordinates[0, -1] > 1:  # settles nearly every call
        return False
    return coordinates.max() <= 1 and coordinates.min() >= 0 and (coordinates % 1).any()


def _shape_and_type(image: Any) -> tuple[Any, ...]:
    pixel_type = image.mode if isinstance(image, Image.Image) else image.dtype
    return shape_of(image), pixel_type


def _looks_like_a_mask(value: Any) -> bool:
    """A mask has a wide integer type, which no image has, or few values and no colour."""
    tensor = value if isinstance(value, Tensor) else tensor_of_array(np.asarray(value))
    if tensor.dtype in (torch.int32, torch.int64):
        return True
    area = int(np.prod(size_of(value)))
    is_rgb = tensor.numel() == 3 * area
    return not is_rgb and len(tensor.unique()) <= min(_MOST_MASK_VALUES, area // 8)


def _is_narrow_image(value: Any, first: Any) -> bool:
    """Whether its two or four columns are pixels, going by its type and the list's first image."""
    if isinstance(value, Image.Image) or value.dtype in (torch.uint8, np.uint8):
        return True
    return len(shape_of(first)) == 2 and type(value) is type(first)


def _ambiguous(shape: tuple[int, ...], kind: str, key: str = "") -> PBAError:
    what = repr(key) if key else "the value beside the image"
    return PBAError(
        f"Augment cannot tell whether {what}, of shape {shape}, must move with the image. "
        f"If so, pass it as {kind}=, under the key {kind!r} or as a tv_tensor; if not, keep it out."
    )
