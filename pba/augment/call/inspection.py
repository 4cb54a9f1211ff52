"""What one value of a sample is, judged by its key, type and shape."""

from numbers import Number
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pba.images.nesting import tv_kind

IMAGE_KEYS = ("image", "images", "img", "pixel_values")
TARGET_KEYS = {"mask": "masks", "masks": "masks", "boxes": "boxes", "keypoints": "keypoints"}
_KIND_OF_TV_TENSOR = {"Mask": "masks", "BoundingBoxes": "boxes", "KeyPoints": "keypoints"}


def kind_by_type(value: Any) -> str | None:
    """The kind of target that a tv_tensor is."""
    return _KIND_OF_TV_TENSOR.get(tv_kind(value))


def kind_of_label(key: Any, value: Any, size: tuple[int, ...]) -> str | None:
    """The kind of target that a part of a Dataset's label is. One of the image's size is a mask."""
    has_size = shape_of(value)[-len(size) :] == size
    return kind_by_type(value) or TARGET_KEYS.get(key) or ("masks" if has_size else None)


def is_image_by_type(value: Any) -> bool:
    return isinstance(value, Image.Image) or tv_kind(value) in ("Image", "Video")


def may_be_a_box(value: Any) -> bool:
    """Whether it is four numbers in the order of a box's corners, and not on a GPU."""
    if shape_of(value) != (4,) or not getattr(value, "is_cpu", True):
        return False
    corners = value.tolist() if hasattr(value, "tolist") else value
    if not all(isinstance(corner, Number) for corner in corners):
        return False
    left, top, right, bottom = corners
    are_flags = set(corners) <= {0, 1}
    return 0 <= left < right and 0 <= top < bottom and not are_flags


def is_marked_as_image(key: str, value: Any) -> bool:
    return key in IMAGE_KEYS or is_image_by_type(value)


def looks_like_sizes(value: Any, images: Any) -> bool:
    """Whether it holds whole (height, width) pairs, or beside volumes the three sides."""
    shape = shape_of(value)
    sides = 3 if getattr(images, "ndim", 0) == 5 else 2
    if len(shape) != 2 or shape[1] != sides or tv_kind(value) or isinstance(value, Image.Image):
        return False
    return not torch.as_tensor(value).is_floating_point()


def could_be_images(value: Any) -> bool:
    """Whether it could be an image, a batch, or a list of nothing else."""
    if isinstance(value, list | tuple):
        return all(map(_could_be_image, value))
    return _could_be_image(value)


def _could_be_image(value: Any) -> bool:
    if isinstance(value, Tensor | np.ndarray):
        return value.ndim >= 2 and not kind_by_type(value)
    return isinstance(value, Image.Image)


def is_list_of_numbers(value: Any) -> bool:
    """Whether it holds numbers alone, at any depth, as `tolist` gives them."""
    while isinstance(value, list | tuple) and value:
        if isinstance(value[0], Number):
            return all(isinstance(each, Number) for each in value)
        if not all(isinstance(each, list | tuple) for each in value):
            return False
        value = value[0]
    return False


def shape_of(value: Any) -> tuple[int, ...]:
    """The shape of an image, a tensor, an array or a list of numbers, and else ()."""
    if isinstance(value, Image.Image):
        return value.height, value.width
    if isinstance(value, Tensor | np.ndarray) or is_list_of_numbers(value):
        try:
            return tuple(np.shape(value))
        except ValueError:  # ragged
            return ()
    return ()


def size_of(image: Any) -> tuple[int, ...]:
    """An image's height and width, or a volume's three sides. An array's channels come last."""
    shape = shape_of(image)
    sides = 3 if len(shape) == 5 else 2
    if isinstance(image, np.ndarray) and image.ndim > 2:
        return shape[-sides - 1 : -1]
    return shape[-sides:]
