"""Brings any kind of image into a uint8 NCHW batch, and gives the same kind back."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pba.augment.call.targets import Target, Unpacked, unpack
from pba.core.errors import PBAError
from pba.images.conversion import as_uint8, opaque, tensor_of_array
from pba.images.nesting import like, rebuilt
from pba.images.padding import padded

BatchFunction = Callable[[Tensor, Tensor | None, Sequence[Unpacked]], Tensor]
Restore = Callable[[Tensor], Any]

# Images of a list share a batch while it stays this small, and no more than half padding.
_MOST_PIXELS = 1 << 22


def through_batch(
    function: BatchFunction, images: Any, sizes: Any = None, targets: Sequence[Target] = ()
) -> Any:
    """Run `function`, which knows only uint8 NCHW, on a batch, an image or a list of images."""
    if isinstance(images, list | tuple):
        if sizes is not None:
            raise PBAError("sizes belongs to a padded batch; the images of a list have their own.")
        return rebuilt(images, _through_list(function, images, targets))
    batch, restore = _unpack(images)
    if sizes is not None:
        sizes = _checked_sizes(sizes, batch)
    unpacked = [
        unpack(target, batch.shape[0], tuple(batch.shape[2:]), is_padded=sizes is not None)
        for target in targets
    ]
    return restore(function(batch, sizes, unpacked))


def _through_list(
    function: BatchFunction, images: Sequence[Any], targets: Sequence[Target]
) -> list[Any]:
    unpacked = [_unpack(image) for image in images]
    if any(len(batch) != 1 for batch, _ in unpacked):
        raise PBAError("A list must hold single images, not batches.")
    singles = [batch[0] for batch, _ in unpacked]
    targets_of = _targets_by_image(targets, singles)
    results = list(images)
    for group in _batch_groups(singles):
        group_targets = []
        for place, number in enumerate(group):
            for target in targets_of[number]:
                group_targets.append(replace(target, owner=place))
        if len(group) == 1:  # it may be huge, and needs no copy
            batch, restore = unpacked[group[0]]
            results[group[0]] = restore(function(batch, None, group_targets))
            continue
        sizes = torch.tensor([singles[number].shape[1:] for number in group])
        batch = padded([singles[number] for number in group], sizes.amax(0).tolist())
        for number, out in zip(group, function(batch, sizes, group_targets), strict=True):
            _, height, width = singles[number].shape
            _, restore = unpacked[number]
            results[number] = restore(out[None, :, :height, :width].clone())
    return results


def _targets_by_image(targets: Sequence[Target], images: list[Tensor]) -> dict[int, list[Unpacked]]:
    by_image = defaultdict(list)
    for target in targets:
        if target.owner is None:
            raise PBAError(f"Beside a list of images, {target.kind}= must be a list as long.")
        size = tuple(images[target.owner].shape[1:])
        by_image[target.owner].append(unpack(target, 1, size, is_padded=False))
    return by_image


def _batch_groups(images: list[Tensor]) -> Iterator[list[int]]:
    """The numbers of the images, batch by batch, in the order in which they draw."""
    kinds = dict.fromkeys((len(image), image.device) for image in images)
    for kind in kinds:
        group: list[int] = []
        pixels = tallest = widest = 0
        for number, image in enumerate(images):
            channels, height, width = image.shape
            if (channels, image.device) != kind:
                continue
            padded_pixels = (len(group) + 1) * max(tallest, height) * max(widest, width)
            if group and padded_pixels > min(_MOST_PIXELS, 2 * (pixels + height * width)):
                yield group
                group = []
                pixels = tallest = widest = 0
            group.append(number)
            pixels += height * width
            tallest = max(tallest, height)
            widest = max(widest, width)
        yield group


def _unpack(image: Any) -> tuple[Tensor, Restore]:
    if isinstance(image, Image.Image):
        return _unpack_pil(image)
    if isinstance(image, np.ndarray):
        return _unpack_array(image)
    return _unpack_tensor(image)


def _unpack_pil(image: Image.Image) -> tuple[Tensor, Restore]:
    if image.mode.startswith(("I", "F")):
        raise PBAError(f"The range of a mode {image.mode} image is ambiguous. Convert it to L.")
    if image.has_transparency_data:
        image = opaque(image)
    if image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    batch, restore_array = _unpack_array(np.asarray(image))

    def restore(out: Tensor) -> Tensor | Image.Image:
        if out.is_floating_point():  # normalised pixels have no PIL form
            return out[0].contiguous()
        return Image.fromarray(restore_array(out))

    return batch, restore


def _unpack_array(given: np.ndarray) -> tuple[Tensor, Restore]:
    """Axes move in NumPy, which takes a fifth of torch's time over it."""
    array = given
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim == 3:
        array = array[None]
    ncwh = array.shape[:1] + array.shape[:0:-1]  # the check does not mind which side comes first
    _check_shape(ncwh, given.shape, "HWC or NHWC arrays")
    if array.dtype == np.uint8 and array.flags.c_contiguous and array.flags.writeable:
        batch = torch.from_numpy(array.transpose(0, 3, 1, 2))
    else:
        batch = tensor_of_array(array).permute(0, 3, 1, 2)

    def restore(out: Tensor) -> np.ndarray:
        out = out.float() if out.dtype == torch.bfloat16 else _in_range_of(batch, out)
        return np.ascontiguousarray(out.numpy().transpose(0, 2, 3, 1)).reshape(given.shape)

    return as_uint8(batch), restore


def _unpack_tensor(given: Tensor) -> tuple[Tensor, Restore]:
    batch = given if type(given) is Tensor else given.as_subclass(Tensor)
    shape = batch.shape
    nchw = (1,) * (4 - len(shape)) + shape
    _check_shape(nchw, shape, "CHW or NCHW tensors")

    def restore(out: Tensor) -> Tensor:
        return like(_in_range_of(batch, out).view(shape), given)

    return as_uint8(batch.view(nchw)), restore


def _check_shape(nchw: tuple[int, ...], given: tuple[int, ...], wanted: str) -> None:
    if len(nchw) != 4 or len(given) < 2 or nchw[1] not in (1, 3) or 0 in nchw[2:]:
        raise PBAError(
            f"Augment takes {wanted} of 1 or 3 channels, but the shape is {tuple(given)}."
        )


def _in_range_of(given: Tensor, out: Tensor) -> Tensor:
    if given.dtype.is_floating_point and out.dtype == torch.uint8:
        return (out / 255).to(given.dtype)
    return out


def _checked_sizes(sizes: Any, batch: Tensor) -> Tensor:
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
