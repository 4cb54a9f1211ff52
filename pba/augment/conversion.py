"""Brings any kind of image into a uint8 NCHW batch, and gives the same kind back."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pba.augment.targets import Target, Unpacked, unpack
from pba.errors import PBAError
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
    sizes = None if sizes is None else _checked_sizes(sizes, batch)
    unpacked = [
        unpack(t, batch.shape[0], tuple(batch.shape[2:]), sizes is not None) for t in targets
    ]
    return restore(function(batch, sizes, unpacked))


def _through_list(
    function: BatchFunction, images: Sequence[Any], targets: Sequence[Target]
) -> list[Any]:
    unpacked = [_unpack(image) for image in images]
    if any(len(batch) != 1 for batch, _ in unpacked):
        raise PBAError("A list must hold single images, not batches.")
    singles = [batch[0] for batch, _ in unpacked]
    results = list(images)
    owned = defaultdict(list)
    for target in targets:
        if target.owner is None:
            raise PBAError(f"Beside a list of images, {target.kind}= must be a list as long.")
        owned[target.owner].append(unpack(target, 1, tuple(singles[target.owner].shape[1:]), False))
    for run in _runs(singles):
        own = [replace(t, owner=nth) for nth, number in enumerate(run) for t in owned[number]]
        if len(run) == 1:  # it may be huge, and needs no copy
            results[run[0]] = unpacked[run[0]][1](function(unpacked[run[0]][0], None, own))
            continue
        sizes = torch.tensor([singles[number].shape[1:] for number in run])
        batch = padded([singles[number] for number in run], sizes.amax(0).tolist())
        for number, out in zip(run, function(batch, sizes, own), strict=True):
            _, height, width = singles[number].shape
            results[number] = unpacked[number][1](out[None, :, :height, :width].clone())
    return results


def _runs(images: list[Tensor]) -> Iterator[list[int]]:
    """The numbers of the images, batch by batch, in the order in which they draw."""
    for kind in dict.fromkeys((len(image), image.device) for image in images):
        run: list[int] = []
        pixels = tallest = widest = 0
        for number, image in enumerate(images):
            channels, height, width = image.shape
            if (channels, image.device) != kind:
                continue
            canvas = (len(run) + 1) * max(tallest, height) * max(widest, width)
            if run and canvas > min(_MOST_PIXELS, 2 * (pixels + height * width)):
                yield run
                run = []
                pixels = 0
                tallest = 0
                widest = 0
            run.append(number)
            pixels += height * width
            tallest = max(tallest, height)
            widest = max(widest, width)
        yield run


def _unpack(image: Any) -> tuple[Tensor, Restore]:
    if isinstance(image, Image.Image):
        return _unpack_pil(image)
    return _unpack_array(image) if isinstance(image, np.ndarray) else _unpack_tensor(image)


def _unpack_pil(image: Image.Image) -> tuple[Tensor, Restore]:
    if image.mode.startswith(("I", "F")):
        raise PBAError(f"The range of a mode {image.mode} image is ambiguous. Convert it to L.")
    image = opaque(image) if image.has_transparency_data else image
    if image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    batch, restore = _unpack_array(np.asarray(image))
    # Normalised pixels have no PIL form.
    return (
        batch,
        lambda out: (
            out[0].contiguous() if out.is_floating_point() else Image.fromarray(restore(out))
        ),
    )


def _unpack_array(given: np.ndarray) -> tuple[Tensor, Restore]:
    """Axes move in NumPy, which takes a fifth of torch's time over it."""
    array = given[..., None] if given.ndim == 2 else given
    array = array[None] if array.ndim == 3 else array
    _check_shape(array.shape[:1] + array.shape[:0:-1], given.shape, "HWC or NHWC arrays")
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
    _check_shape(full := (1,) * (4 - len(shape)) + shape, shape, "CHW or NCHW tensors")
    return as_uint8(batch.view(full)), lambda out: like(_in_range_of(batch, out).view(shape), given)


def _check_shape(nchw: tuple[int, ...], given: tuple[int, ...], wanted: str) -> None:
    if len(nchw) != 4 or len(given) < 2 or nchw[1] not in (1, 3) or 0 in nchw[2:]:
        raise PBAError(
            f"Augment takes {wanted} of 1 or 3 channels, but the shape is {tuple(given)}."
        )


def _in_range_of(given: Tensor, out: Tensor) -> Tensor:
    is_rescaled = given.dtype.is_floating_point and out.dtype == torch.uint8
    return (out / 255).to(given.dtype) if is_rescaled else out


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
