"""Applies a plan with the Numba kernel, on as many threads as torch uses."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine.backends.cpu import jpeg, planes
from pba.augment.engine.backends.cpu.kernel import UNPADDED, augment_images, move_masks, new_scratch
from pba.augment.engine.backends.interface import Inputs, Outputs, dense
from pba.augment.engine.colours import constants
from pba.augment.engine.elastic import flat_fields
from pba.augment.engine.transforms import all_transforms

_ITEMS = {torch.uint8: np.uint8, torch.bfloat16: np.int16}  # other floats are made from float32
_PIXELS_PER_THREAD = 1 << 16  # less is done before another thread has woken


def apply(inputs: Inputs) -> Outputs:
    images, channels_last = dense(inputs.images)
    dtype = inputs.colours.dtype
    is_as_it_lies = not channels_last and inputs.sizes is None and dtype == torch.uint8
    if (
        is_as_it_lies
        and inputs.window.plan.is_plain
        and images.shape[1] == 3
        and inputs.masks is None
    ):
        return Outputs(_apply_plain(images, inputs), None)
    count, channels, height, width = images.shape
    canvas = (channels, height, width, channels_last)
    item = _ITEMS.get(dtype, np.float32)
    # NumPy asks for huge pages. Without them, page faults take longer than the kernel.
    if channels_last:
        pixels = np.empty((count, height, width, channels), item)
        out = torch.from_numpy(pixels.transpose(0, 3, 1, 2))
    else:
        pixels = np.empty((count, channels, height, width), item)
        out = torch.from_numpy(pixels)
    source = images.data_ptr()
    target = out.data_ptr()
    values_per_image = channels * height * width
    rows = inputs.window.rows(count)
    transforms = all_transforms()
    colours = constants(inputs.colours, channels)
    sizes = UNPADDED
    if inputs.sizes is not None:
        # The kernel trusts them with raw memory.
        sizes = np.array(inputs.sizes.cpu().numpy().clip(1, (height, width)), np.int64, order="C")
    masks = None
    moved = None
    if inputs.masks is not None:
        masks = np.ascontiguousarray(inputs.masks.numpy())
        moved = np.empty_like(masks) if inputs.sizes is None else masks.copy()

    def run(part: slice) -> None:
        scratch = new_scratch(height, width)
        first = part.start * values_per_image
        fields = flat_fields(rows[part]) if inputs.window.plan.is_elastic else None
        plan = sizes[part], rows[part], transforms.rows, inputs.may_reflect, scratch, fields
        addresses = source + first, target + first * pixels.itemsize
        augment_images(*addresses, canvas, pixels.itemsize, transforms.tables, colours, *plan)
        if masks is not None and moved is not None:
            addresses = masks[part].ctypes.data, moved[part].ctypes.data
            move_masks(*addresses, masks.shape[1:], masks.itemsize, inputs.mask_fill, *plan)

    in_parts(run, count, height * width)
    if out.dtype != dtype:
        out = out.view(dtype) if dtype in _ITEMS else out.to(dtype)
    return Outputs(out, None if moved is None else torch.from_numpy(moved))


def _apply_plain(images: Tensor, inputs: Inputs) -> Tensor:
    fill = constants(inputs.colours, 3)[0].astype(np.uint8)
    fills = np.broadcast_to(fill, (len(images), 3))
    return _on_planes(planes.apply_plain, images, inputs.window.rows(len(images)), fills)


def looked_up(images: Tensor, tables: np.ndarray) -> Tensor:
    return _on_planes(planes.look_up, images.flatten(2), tables).view(images.shape)


def dimmed(images: Tensor, losses: np.ndarray) -> Tensor:
    return _on_planes(planes.dim, images, losses)


def convolved(images: Tensor, weights: np.ndarray) -> Tensor:
    steps = -np.diff(weights.astype(np.int32), axis=2, prepend=0, append=0)
    return _on_planes(planes.convolve, images, steps.astype(np.int32), weights.sum((1, 2)))


def compressed(images: Tensor, qualities: np.ndarray) -> Tensor:
    tables = np.array([jpeg.tables_of(quality) for quality in qualities.tolist()], np.int32)
    return _on_planes(jpeg.compress, images, tables)


def _on_planes(kernel: Callable[..., None], images: Tensor, *others: np.ndarray) -> Tensor:
    """Each of the `others` has a row for each image."""
    arrays = [np.require(each, requirements=["C", "W"]) for each in (images.numpy(), *others)]
    out = np.empty_like(arrays[0])

    def run(part: slice) -> None:
        kernel(*(each[part] for each in arrays), out[part])

    in_parts(run, len(out), out[0, 0].size)
    return torch.from_numpy(out)


def in_parts(run: Callable[[slice], None], count: int, pixels: int) -> None:
    """Spreads `count` images of so many pixels over torch's threads."""
    parts = min(count, count * pixels // _PIXELS_PER_THREAD, torch.get_num_threads())
    if parts < 2:
        run(slice(0, count))
        return
    own, *others = (slice(count * n // parts, count * (n + 1) // parts) for n in range(parts))
    futures = [_pool(os.getpid()).submit(run, part) for part in others]
    try:
        run(own)
    finally:
        wait(futures)
    for future in futures:
        future.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork has none of its parent's threads.

    Numba's own threads would not survive a fork at all.
    """
    return ThreadPoolExecutor(os.cpu_count(), "pba-augment")
