"""A Dataset's sample, taken apart by the names and rules that hold for a call of `Augment`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from pba.augment.call.inspection import IMAGE_KEYS, kind_of_label
from pba.augment.call.parser import Call
from pba.augment.engine.moving import Target
from pba.core.errors import PBAError
from pba.images.conversion import tensor_of_array
from pba.images.nesting import like, map_leaves, tv_kind

# Gives a sample's target in its own form again, from the moved parts and the image's new size.
Repack = Callable[[Sequence[Target], Sequence[int]], Any]


class Rest(tuple):
    """All that follows the image in a sample, as opposed to a label that is itself a tuple."""


def split_sample(sample: Any) -> tuple[Any, Any]:
    """The image, and all else: a dict's other keys, a pair's second, or a tuple's `Rest`."""
    if isinstance(sample, Mapping):
        keys = [key for name in IMAGE_KEYS for key in sample if str(key).lower() == name]
        keys += [key for key, value in sample.items() if tv_kind(value) == "Image"]
        if keys:
            return sample[keys[0]], {key: sample[key] for key in sample if key != keys[0]}
    elif isinstance(sample, tuple | list) and len(sample) >= 2:
        return sample[0], sample[1] if len(sample) == 2 else Rest(sample[1:])
    raise PBAError(
        "A sample must be (image, label), or a dict with its image under 'image', not "
        f"{list(sample) if isinstance(sample, Mapping) else type(sample).__name__}."
    )


def as_label_tensor(value: Any) -> Any:
    """Turn an array of numbers or a PIL mask into a tensor. A palette mask means its indices."""
    if isinstance(value, np.ndarray | Image.Image) and np.asarray(value).dtype.kind in "biuf":
        return tensor_of_array(np.asarray(value))
    return value


def _marked(value: Any, size: tuple[int, int]) -> Any:
    from torchvision.tv_tensors import Mask  # slow to import

    is_mask = type(value) is torch.Tensor and kind_of_label(None, value, size)
    return Mask(value) if is_mask else value


def unpack_target(target: Any, size: tuple[int, int]) -> tuple[list[Target], Repack]:
    """The masks, boxes and points in the target of an image of `size`, as the engine takes them."""
    target = map_leaves(lambda leaf: _marked(as_label_tensor(leaf), size), target)
    call = Call((torch.empty(3, *size, device="meta"), [target]), {})
    forms = call.target_forms()

    def repack(moved: Sequence[Target], new_size: Sequence[int]) -> Any:
        values = []
        for form, (_, tensor, _) in zip(forms, moved, strict=True):
            value = form.as_given(tensor)
            if hasattr(value, "canvas_size"):
                value = like(value, value, canvas_size=tuple(new_size))
            values.append(value)
        _, (packed,) = call.result(None, values)
        return packed

    return [form.target for form in forms], repack
