"""Applies a plan with vectorised torch, on any device.

The plan is on the host, so images are grouped by primitive there: each is touched only by its own
steps, and nothing is read back from the device.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pba.augment.colours import Colours, constants, normalise
from pba.augment.plan import Column
from pba.augment.steps import all_steps
from pba.augment.stream import Window
from pba.augment.torch_primitives import (
    PRIMITIVES,
    Group,
    choose,
    fill_box,
    framed,
    share_of,
    take_runs,
    zoom,
)
from pba.images import upload

# On a CPU, temporaries of this many pixels stay in the cache and out of the page-fault handler.
_CPU_CHUNK_PIXELS = 1 << 21
_CPU_GROUP_PIXELS = 1 << 19  # a primitive's temporaries take up to eight bytes a value


def apply_plan(images: Tensor, sizes: Tensor | None, window: Window, colours: Colours) -> Tensor:
    count, channels, height, width = images.shape
    rows = window.plan.rows[window.first : window.first + count]
    padded = sizes is not None
    sizes = torch.tensor([height, width]).expand(count, 2) if sizes is None else sizes.long()
    fill = constants(colours, channels, images.device)[0].byte().view(-1, 1, 1)
    out = torch.empty_like(images, dtype=colours.dtype)
    for part in _parts(images, count, _CPU_CHUNK_PIXELS):
        given = Group(images[part].contiguous(), sizes[part], padded, fill)
        with torch.inference_mode():  # small batches spend most of their time in dispatch
            augmented = _augment(given, rows[part])
        normalise(augmented, colours, out[part])
    return out


def _augment(given: Group, rows: np.ndarray) -> Tensor:
    batch = replace(
        given, images=_with_filled_padding(given) if given.padded else given.images.clone()
    )
    crops = rows[:, Column.ZOOM_PLACE : Column.ZOOM_HEIGHT + 1]
    _update(batch, crops[:, 2:].min(1) < 1, zoom, crops)
    for turn in range(2):
        steps = rows[:, Column.STEP + turn].astype(np.intp)
        places = rows[:, Column.BOX_PLACE + 2 * turn :][:, :2]
        primitives = all_steps().rows[steps, 0]
        for primitive, function in PRIMITIVES.items():
            _update(batch, primitives == primitive.value, function, steps, places)
    if rows[:, Column.SHIFT : Column.FLIP + 1].any():
        batch.images = _shift_and_flip(batch, rows)
    _update(batch, rows[:, Column.TRANSPOSE] > 0, _transpose)
    if rows[:, Column.CUTOUT].any():
        plan = batch.numbers(rows)
        side = share_of(plan[Column.CUTOUT], batch.sizes.amin(1))
        batch.images = fill_box(batch, side, plan[Column.CUTOUT_PLACE :][:2])
    return choose(batch.inside(), batch.images, given.images) if given.padded else batch.images


def _with_filled_padding(group: Group) -> Tensor:
    return choose(group.inside(), group.images, group.fill)


def _update(
    batch: Group, wanted: np.ndarray, function: Callable[..., Tensor], *per_image: Any
) -> None:
    """Replace the `wanted` images of the batch by what `function` makes of them."""
    (everyone,) = wanted.nonzero()
    for part in _parts(batch.images, len(everyone), _CPU_GROUP_PIXELS):
        members = everyone[part]
        index = upload(members, batch.images.device)
        sizes = batch.sizes[: len(members)]
        if batch.padded:
            sizes = batch.sizes.index_select(0, upload(members, batch.sizes.device))
        group = Group(batch.images.index_select(0, index), sizes, batch.padded, batch.fill)
        group.images = function(group, *(values[members] for values in per_image))
        _put(batch.images, index, _with_filled_padding(group) if batch.padded else group.images)


def _parts(like: Tensor, count: int, cpu_pixels: int) -> list[slice]:
    """Cuts `count` images of the size of `like` into parts. Only a CPU gains from several."""
    length = max(1, cpu_pixels // (like.shape[2] * like.shape[3]) if like.is_cpu else count)
    return [slice(start, start + length) for start in range(0, count, length)]


def _put(images: Tensor, index: Tensor, new: Tensor) -> None:
    images, new = images.flatten(1), new.contiguous().flatten(1)
    if images.shape[1] % 8 == 0:  # index_copy_ moves one element at a time
        images, new = images.view(torch.int64), new.view(torch.int64)
    images.index_copy_(0, index, new)


def _shift_and_flip(batch: Group, rows: np.ndarray) -> Tensor:
    """Read each output row as one run of bytes from a framed copy of the batch."""
    canvas_height, canvas_width = batch.images.shape[2:]
    (mirrored,) = rows[:, Column.MIRROR].nonzero()
    index = upload(mirrored, batch.images.device)
    _put(batch.images, index, batch.images.index_select(0, index).flip(3))

    plan, extent = batch.numbers(rows), batch.extent()
    width, height = extent
    reach = share_of(plan[Column.SHIFT], extent)
    dx, dy = (plan[Column.SHIFT_PLACE :][:2] * (2 * reach + 1)).floor() - reach
    # Mirroring the canvas has moved a padded image to its right edge.
    left = torch.where(plan[Column.MIRROR] > 0, canvas_width - width - dx, dx)
    top = torch.where(plan[Column.FLIP] > 0, height - 1 + dy, dy)
    lines = torch.stack([left, top, 1 - 2 * plan[Column.FLIP]])
    left, top, direction = batch.spread(lines, torch.int64)

    margin = math.ceil(rows[:, Column.SHIFT].max() * canvas_width)
    canvas = framed(batch, margin, 1, margin + canvas_width * batch.padded, 1)
    source_y = (top + direction * batch.axes()[0].T + 1).clamp(0, canvas_height + 1)
    return take_runs(canvas, source_y, left + margin, canvas_width)


def _transpose(group: Group) -> Tensor:
    side = min(group.images.shape[2:])
    turned = group.images.clone()
    turned[..., :side, :side] = group.images[..., :side, :side].mT
    square = group.spread(group.sizes[:, 0] == group.sizes[:, 1], torch.uint8)
    return choose(square[:, None], turned, group.images)
