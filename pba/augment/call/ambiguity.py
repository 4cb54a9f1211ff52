"""Refuses values that could be misread: targets without a name, and coordinates in other units."""

import os
import re
import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pba.augment.call.inspection import (
    is_image_by_type,
    is_list_of_numbers,
    may_be_a_box,
    shape_of,
    size_of,
)
from pba.augment.engine.moving import Target
from pba.core.errors import PBAError
from pba.images.conversion import tensor_of_array
from pba.images.nesting import children

_KEY_PATTERNS = {"boxes": "box", "keypoints": "point|kpt|landmark|polygon", "masks": "mask"}
# The last words of keys that tie even one number to the image.
_TIED_WORDS = {
    "boxes": re.compile(r"(b|bnd|robnd|bounding)?box(es)?|rois?|rect|[xy](min|max)|xyxy|xywh"),
    "keypoints": re.compile(
        r"(key)?points?|pts|kpts?|kps|landmarks?|joints?|poly(gon)?s?|contours?|coord(inate)?s?"
        r"|cent(er|re|roid)s?|corners?|c?x"
    ),
    "masks": re.compile(r"segmentations?|rle|depth_?map|flow|heatmaps?"),
}
_COUNTS = ("n", "num", "has", "is", "max", "min")
_MOST_COLUMNS = 6  # of a row that may be a point or a box
_FEW_BOXES = 16  # which Python goes through faster than NumPy starts
_KIND_BY_COLUMNS = {4: "boxes", 2: "keypoints"}
_MOST_MASK_VALUES = 32
_LONGEST_SAMPLE = 3  # a longer list is taken for images without a check


def refuse_unnamed_target(
    value: Any, keys: Sequence[str], size: tuple[int, ...] | None, is_second: bool = False
) -> None:
    """`keys` lead to the value. `size` is its image's, if the value has two axes for that image."""
    shape = shape_of(value)
    key = keys[-1] if keys else ""
    if is_image_by_type(value) or (size and _may_be_an_image(shape, size)):
        raise _ambiguous(shape, "masks", key)
    if len(shape) >= 2 or shape == (4,):
        for kind, pattern in _KEY_PATTERNS.items():
            if re.search(pattern, key):
                raise _ambiguous(shape, kind, key)
    if _holds_numbers(value):
        # Below a key such as boxes, the next may say what a number is. One number is no box.
        outer = [] if re.search("label|class|name|score|id$", key) else keys[:-1]
        is_count = isinstance(value, Real) and not re.search(r"(\b|_)c?[xy](min|max)?\d?$", key)
        for name in [*outer] if is_count else [*outer, key]:
            _refuse_tied_key(name, shape)
    if len(shape) >= 2 and shape[-1] in _KIND_BY_COLUMNS and (size or not key):
        raise _ambiguous(shape, _KIND_BY_COLUMNS[shape[-1]], key)
    if size and (is_second or 2 <= shape[-1] <= _MOST_COLUMNS):
        raise _ambiguous(shape, "masks" if shape[-1] > _MOST_COLUMNS else "keypoints", key)
    if not shape and is_list_of_numbers(value):  # of several lengths, as polygons are
        raise _ambiguous(shape, "keypoints", key)
    if not shape and not isinstance(value, type):  # an object, into which nothing can be put back
        for name, inner in getattr(value, "__dict__", {}).items():
            is_plane = len(shape_of(inner)) >= 2
            if not name.startswith("_") and (is_plane or _holds_numbers(inner, objects=False)):
                refuse_unnamed_target(inner, [name.lower()], (0, 0) if is_plane else None)


def refuse_keyword(name: str, value: Any, inner_keys: Sequence[str] = ()) -> None:
    """For a keyword of a call in albumentations' manner, which may hold no plane at all."""
    entries = None if is_list_of_numbers(value) else children(value)
    for key, child in entries or ():
        refuse_keyword(
            name, child, [*inner_keys, key.lower()] if isinstance(key, str) else inner_keys
        )
    if entries is not None:
        return
    try:
        if len(shape_of(value)) >= 2:
            raise _ambiguous(shape_of(value), "masks")
        refuse_unnamed_target(value, [name.lower(), *inner_keys], None)
    except PBAError:
        raise PBAError(
            f"{name}= could be tied to the image, and would not move. Give it among masks=, "
            "bboxes= or keypoints=, name it in label_fields, or keep it out."
        ) from None


def refuse_bare_box(value: Any, size: tuple[int, ...]) -> None:
    if may_be_a_box(value) and value[2] <= size[1] and value[3] <= size[0]:
        raise _ambiguous((4,), "boxes")


def _may_be_an_image(shape: tuple[int, ...], size: tuple[int, ...]) -> bool:
    """Whether it has an image's channels, or this image's proportions."""
    height, width = size[-2:]
    if len(shape) >= 3 and shape[-3] in (1, 3) and min(shape[-2:]) > _MOST_COLUMNS:
        return True
    for sides in (shape[-2:], shape[-3:-1]):
        is_large = len(sides) == 2 and min(sides) > _MOST_COLUMNS
        if sides == size[-2:] or (
            is_large and abs(sides[0] * width - sides[1] * height) <= max(size)
        ):
            return True
    return False


def _holds_numbers(value: Any, objects: bool = True) -> bool:
    """Whether it is a number, one as text, several, or some object that may hold any."""
    if isinstance(value, str):
        return bool(re.fullmatch(r"-?\d+\.?\d*([ ,]+-?\d+\.?\d*)*", value))
    if isinstance(value, bool | np.bool_ | bytes | os.PathLike) or children(value) == []:
        return False
    return objects or isinstance(value, Real | Tensor | np.ndarray) or is_list_of_numbers(value)


def _refuse_tied_key(key: str, shape: tuple[int, ...]) -> None:
    words = re.findall("[a-z]+", key)
    for kind, pattern in _TIED_WORDS.items():
        if words and words[0] not in _COUNTS and pattern.fullmatch(words[-1]):
            raise _ambiguous(shape, kind, key)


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
        if len(coordinates) > 1 or kind == "boxes":
            raise PBAError(message)
        warnings.warn(message, stacklevel=2)  # a single point may just lie there
    if kind == "boxes" and _are_reversed(coordinates):
        raise PBAError(
            "Some boxes end before they begin. Augment takes x1, y1, x2, y2. Give any other form "
            "as torchvision's BoundingBoxes, with its format."
        )


def _are_reversed(boxes: np.ndarray) -> bool:
    """Whether any of these XYXY boxes ends before it begins."""
    if len(boxes) > _FEW_BOXES:
        return bool((boxes[:, 2:] < boxes[:, :2]).any())
    return any(x2 < x1 or y2 < y1 for x1, y1, x2, y2 in boxes.tolist())


def _are_fractions(coordinates: np.ndarray) -> bool:
    if not len(coordinates) or coordinates.item(-1) > 1:  # settles nearly every call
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
    if shape:
        what += f", of shape {shape},"
    return PBAError(
        f"Augment cannot tell whether {what} must move with the image. "
        f"If so, pass it as {kind}=, under the key {kind!r} or as a tv_tensor; if not, keep it out."
    )
