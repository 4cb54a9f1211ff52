"""A collate_fn for images of different sizes."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from pba.augment.call.dataset_samples import Rest, as_label_tensor, split_sample
from pba.augment.call.inspection import IMAGE_KEYS, kind_of_label
from pba.core.errors import PBAError
from pba.images.conversion import tensor_of_array, to_tensor
from pba.images.nesting import children, like, rebuilt, tv_kind
from pba.images.padding import Batch, holds, padded


def pad_collate(
    samples: Sequence[Any],
    multiple: int = 1,
    fill: float | Sequence[float] = 0,
    target_fill: float = -1,
    transforms: Sequence[Callable[[Batch], Any]] = (),
) -> Any:
    """Pad images, (image, target) pairs or dicts at the bottom and right into one `Batch`.

    Args:
        samples: images are HW or CHW tensors, PIL images or arrays, or CDHW volumes. A dict has
            its image under "image"; its other keys become the batch's `labels`.
        multiple: round the batch's sides up to a multiple of this.
        fill: the value of padded pixels; one number, or one for each channel.
        target_fill: the same for dense targets such as masks. Other targets collate as usual, or
            into a list if their shapes differ.
        transforms: applied to the batch in turn. An `Augment` is one.
    """
    if not samples or multiple < 1:
        raise PBAError("pad_collate needs at least one sample, and a multiple of at least 1.")
    given, targets = zip(*map(_image_and_target, samples), strict=True)
    images = [_as_tensor(image) for image in given]
    axes = 3 if images[0].ndim == 4 else 2
    forms = {(image.ndim, image.shape[:-axes], image.dtype) for image in images}
    if len(forms) > 1 or images[0].ndim not in (2, 3, 4):
        raise PBAError(
            "pad_collate takes HW, CHW or CDHW images that agree in channels and dtype, but got "
            f"{sorted({(tuple(image.shape), str(image.dtype)) for image in images})[:4]}."
        )
    own_sizes = [image.shape[-axes:] for image in images]
    sizes = torch.tensor(own_sizes)
    canvas = (-(-sizes.amax(0) // multiple) * multiple).tolist()
    pixels = padded(images, canvas, fill)
    labels = None
    if any(target is not None for target in targets):
        labels = _collated(targets, own_sizes, canvas, target_fill)
    batch = Batch(pixels, labels, sizes, _inside_images(sizes, canvas))
    for transform in transforms:
        batch = transform(batch)
    return batch


def _inside_images(sizes: Tensor, canvas: list[int]) -> Tensor:
    """For each image, True where the canvas is not padding."""
    axes = len(canvas)
    grids = torch.meshgrid(*map(torch.arange, canvas), indexing="ij")
    ends = sizes.T.view(axes, -1, *[1] * axes)
    inside_along_axes = (grid < end for grid, end in zip(grids, ends, strict=True))
    return reduce(torch.logical_and, inside_along_axes)


def _image_and_target(sample: Any) -> tuple[Any, Any]:
    if children(sample) is None:
        return sample, None
    image, target = split_sample(sample)
    if isinstance(sample, Mapping) and any(str(key).lower() in IMAGE_KEYS for key in target):
        raise PBAError(f"pad_collate needs one image, under 'image', among {list(sample)}.")
    return image, tuple(target) if isinstance(target, Rest) else target


def _as_tensor(image: Any) -> Tensor:
    if isinstance(image, np.ndarray) and image.ndim in (2, 4):
        return tensor_of_array(image)
    return image if isinstance(image, Tensor) else to_tensor(image)


def _collated(
    targets: Sequence[Any], sizes: list[torch.Size], canvas: list[int], fill: float, key: Any = None
) -> Any:
    first = targets[0]
    if kind_of_label(key, first, sizes[0]) in ("boxes", "keypoints") and isinstance(
        first, list | tuple
    ):
        return list(targets)
    inner = children(first)
    if inner is not None:
        names = dict(inner).keys()
        if any(dict(children(target) or ()).keys() != names for target in targets):
            return list(targets)
        parts = []
        for name in names:
            column = [target[name] for target in targets]
            parts.append(_collated(column, sizes, canvas, fill, name))
        # Plain tuples become lists, as they do in torch.
        return parts if type(first) is tuple else rebuilt(first, parts)
    return _collated_leaves(targets, sizes, canvas, fill)


def _collated_leaves(
    targets: Sequence[Any], sizes: list[torch.Size], canvas: list[int], fill: float
) -> Any:
    first = targets[0]
    targets = list(map(as_label_tensor, targets))
    if not all(isinstance(target, Tensor) for target in targets):
        try:
            return default_collate(targets)
        except TypeError:  # paths, None and other objects
            return targets
    if tv_kind(first) in ("BoundingBoxes", "KeyPoints"):
        targets = [like(target, target, canvas_size=tuple(canvas)) for target in targets]
        alike = all((t.shape, vars(t)) == (first.shape, vars(targets[0])) for t in targets)
        return like(torch.stack(targets), targets[0]) if alike else targets
    pairs = zip(targets, sizes, strict=True)
    if all(kind_of_label(None, target.as_subclass(Tensor), size) for target, size in pairs):
        dtype = targets[0].dtype if holds(targets[0].dtype, fill) else torch.int64
        if len({target.shape[: -len(canvas)] for target in targets}) == 1:
            return like(padded(targets, canvas, fill, dtype), targets[0])
        return [like(padded([target], canvas, fill, dtype)[0], target) for target in targets]
    if len({target.shape for target in targets}) == 1:
        return default_collate(targets)
    return targets
