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
from pba.augment.torch_primitives import PRIMITIVES, Group, choose, fill_box, framed, share_of, zoom
from pba.images import upload

# On a CPU, temporaries of this many pixels stay in the cache and out of the page-fault handler.
_CPU_CHUNK_PIXELS = 1 << 21


def apply_plan(images: Tensor, sizes: Tensor | None, window: Window, colours: Colours) -> Tensor:
    count, channels, height, width = images.shape
    rows = window.plan.rows[window.first : window.first + count]
    padded = sizes is not None
    sizes = torch.tensor([height, width]).expand(count, 2) if sizes is None else sizes.long()
    fill = constants(colours, channels, images.device)[0].byte().view(-1, 1, 1)
    out = torch.empty_like(images, dtype=colours.dtype)
    chunk = max(1, _CPU_CHUNK_PIXELS // (height * width)) if images.is_cpu else count
    for start in range(0, count, chunk):
        part = slice(start, start + chunk)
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
        batch.images = fill_box(batch, side, *plan[Column.CUTOUT_PLACE :][:2])
    return choose(batch.inside(), batch.images, given.images) if given.padded else batch.images


def _with_filled_padding(group: Group) -> Tensor:
    return choose(group.inside(), group.images, group.fill)


def _update(
    batch: Group, wanted: np.ndarray, function: Callable[..., Tensor], *per_image: Any
) -> None:
    """Replace the `wanted` images of the batch by what `function` makes of them."""
    (members,) = wanted.nonzero()
    if not len(members):
        return
    index = upload(members, batch.images.device)
    sizes = batch.sizes[: len(members)]
    if batch.padded:
        sizes = batch.sizes.index_select(0, upload(members, batch.sizes.device))
    group = Group(batch.images.index_select(0, index), sizes, batch.padded, batch.fill)
    group.images = function(group, *(values[members] for values in per_image))
    _put(batch.images, index, _with_filled_padding(group) if batch.padded else group.images)


def _put(images: Tensor, index: Tensor, new: Tensor) -> None:
    images, new = images.flatten(1), new.contiguous().flatten(1)
    if images.shape[1] % 8 == 0:  # index_copy_ moves one element at a time
        images, new = images.view(torch.int64), new.view(torch.int64)
    images.index_copy_(0, index, new)


def _shift_and_flip(batch: Group, rows: np.ndarray) -> Tensor:
    """Read each output row as one run of bytes from a framed copy of the batch."""
    count, channels, canvas_height, canvas_width = batch.images.shape
    device = batch.images.device
    (mirrored,) = rows[:, Column.MIRROR].nonzero()
    index = upload(mirrored, device)
    _put(batch.images, index, batch.images.index_select(0, index).flip(3))

    plan = batch.numbers(rows)
    height, width = batch.sizes.T
    reach = share_of(plan[Column.SHIFT], torch.stack([width, height]))
    dx, dy = (plan[Column.SHIFT_PLACE :][:2] * (2 * reach + 1)).floor() - reach
    # Mirroring the canvas has moved a padded image to its right edge.
    left = torch.where(plan[Column.MIRROR] > 0, canvas_width - width - dx, dx)
    top = torch.where(plan[Column.FLIP] > 0, height - 1 + dy, dy)
    left, top, direction = batch.spread(left, top, 1 - 2 * plan[Column.FLIP], dtype=torch.int64)

    margin = math.ceil(rows[:, Column.SHIFT].max() * canvas_width)
    canvas = framed(batch, margin, 1, margin + canvas_width * batch.padded, 1)
    source_y = (top + direction * batch.axes()[0].T + 1).clamp(0, canvas_height + 1)
    planes = torch.arange(count * channels, device=device).view(count, channels, 1)
    starts = (planes * canvas.shape[2] + source_y) * canvas.shape[3] + left + margin
    runs = canvas.flatten().unfold(0, canvas_width, 1)
    return runs.index_select(0, starts.flatten()).view_as(batch.images)


def _transpose(group: Group) -> Tensor:
    side = min(group.images.shape[2:])
    turned = group.images.clone()
    turned[..., :side, :side] = group.images[..., :side, :side].mT
    (square,) = group.spread(group.sizes[:, 0] == group.sizes[:, 1], dtype=torch.uint8)
    return choose(square[:, None], turned, group.images)
