"""Applies a plan to a batch of images, and moves their masks, boxes and keypoints with them."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine.backends import apply_plan
from pba.augment.engine.backends.interface import Inputs
from pba.augment.engine.coordinates import moved_boxes, moved_points
from pba.augment.engine.elastic import bent_boxes, bent_points
from pba.core.errors import PBAError
from pba.images.devices import upload
from pba.images.padding import holds, padded, top_left

_AS_WIDE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


class Target(NamedTuple):
    """Masks end in their image's sides, boxes are (..., 4) as XYXY, and keypoints (..., 2 or 3)."""

    kind: str  # masks, boxes or keypoints
    tensor: Tensor
    owner: int | None  # the number of its image, or None if its first axis counts the images


def apply_with_targets(
    inputs: Inputs, targets: Sequence[Target], mask_fill: float = 0, min_visibility: float = 0
) -> tuple[Tensor, list[Tensor]]:
    """The augmented images, and each target's moved tensor. An empty one stays as it is."""
    if not all(target.kind == "masks" for target in targets):
        inputs = inputs._replace(may_reflect=False)  # a reflected object would have no label
    moved = [target.tensor for target in targets]
    groups: dict[Any, list[int]] = {}
    for number, (kind, tensor, _) in enumerate(targets):
        if tensor.numel():
            groups.setdefault(kind if kind == "masks" else (kind, tensor.device), []).append(number)
    images = None
    for key, numbers in groups.items():
        group = [targets[number] for number in numbers]
        if key == "masks":
            images, tensors = _apply_with_masks(inputs, group, mask_fill)
        else:
            tensors = _moved_coordinates(inputs, group, min_visibility)
        for number, tensor in zip(numbers, tensors, strict=True):
            moved[number] = tensor
    return apply_plan(inputs).images if images is None else images, moved


def as_coordinates(tensor: Tensor) -> Tensor:
    """`tensor` in the widest floats that its device has."""
    return tensor.to(torch.float32 if tensor.is_mps else torch.float64)


@lru_cache(maxsize=64)
def bits_of(fill: float, dtype: torch.dtype) -> int:
    """The signed integer that has the bits of `fill` in a mask of `dtype`."""
    if not holds(dtype, fill):
        raise PBAError(f"A {dtype} mask cannot hold mask_fill={fill}. Change one or the other.")
    return int(_as_integers(torch.tensor([fill], dtype=torch.float64).to(dtype)))


def _apply_with_masks(
    inputs: Inputs, masks: list[Target], fill: float
) -> tuple[Tensor, list[Tensor]]:
    """One mask for the whole batch goes through the back end. For any other assortment the pixels'
    indices do, and the masks are read at those.
    """
    count, _, *size = inputs.images.shape
    device = inputs.images.device
    fills = [bits_of(fill, mask.tensor.dtype) for mask in masks]
    planes = [_as_integers(mask.tensor.to(device)) for mask in masks]
    if len(masks) == 1 and (masks[0].owner is None or count == 1):
        whole = planes[0].view(count, -1, *size)
        images, moved = apply_plan(inputs._replace(masks=whole, mask_fill=fills[0]))
        assert moved is not None
        return images, [moved.view(masks[0].tensor.dtype).view(planes[0].shape)]

    indices = torch.arange(math.prod(size), dtype=torch.int32, device=device).view(size)
    images, moved = apply_plan(
        inputs._replace(masks=torch.stack([indices[None]] * count), mask_fill=-1)
    )
    assert moved is not None
    results = []
    for mask, values, bits in zip(masks, planes, fills, strict=True):
        sources = moved if mask.owner is None else moved[mask.owner, None]
        found = _read_at(values, sources, size, bits)
        results.append(found.view(mask.tensor.dtype).view_as(values))
    return images, results


def _as_integers(mask: Tensor) -> Tensor:
    """The same bits, in the signed type that back ends move."""
    return mask.contiguous().view(_AS_WIDE[mask.element_size()])


def _read_at(mask: Tensor, sources: Tensor, size: list[int], fill: int) -> Tensor:
    """`sources` holds each pixel's flat index into a canvas of `size`, or -1 for `fill`."""
    own = list(mask.shape[-len(size) :])
    index = sources[top_left(own)].flatten(2)
    planes = mask.view(len(index), -1, *own)
    if own != size:
        planes = padded(list(planes), size)
    flat = planes.flatten(2)
    found = flat.gather(2, index.clamp(min=0).long().expand(*flat.shape[:2], -1))
    return found.masked_fill_(index < 0, fill)


def _moved_coordinates(
    inputs: Inputs, targets: list[Target], min_visibility: float
) -> list[Tensor]:
    """All boxes or all points of a batch at once, on the device where they lie."""
    count = len(inputs.images)
    device = targets[0].tensor.device
    parts = [as_coordinates(tensor.reshape(-1, tensor.shape[-1])) for _, tensor, _ in targets]
    owners: list[Any] = []  # the number of each row's image
    for target, part in zip(targets, parts, strict=True):
        if target.owner is None:
            owners.append(np.arange(count).repeat(len(part) // count))
        else:
            owners.append([target.owner] * len(part))
    index = upload(np.concatenate(owners), device)
    sizes = inputs.own_sizes()
    sizes = upload(np.array(sizes.numpy()), device) if sizes.is_cpu else sizes.to(device)
    rows = inputs.window.rows(count)
    lengths = [len(part) for part in parts]

    if targets[0].kind == "boxes":
        boxes = moved_boxes(torch.cat(parts), index, rows, sizes, min_visibility)
        if inputs.window.plan.is_elastic:
            boxes = bent_boxes(boxes, index, rows, sizes, min_visibility)
        moved = boxes.split(lengths)
    else:
        points = moved_points(torch.cat([part[:, :2] for part in parts]), index, rows, sizes)
        if inputs.window.plan.is_elastic:
            points = bent_points(points, index, rows, sizes)
        inside = ((points >= -0.5) & (points <= sizes[index].flip(1) - 0.5)).all(1, keepdim=True)
        pieces = zip(parts, points.split(lengths), inside.split(lengths), strict=True)
        # A visibility, where there is one, becomes 0 outside the image.
        moved = tuple(torch.cat([new, old[:, 2:] * is_in], 1) for old, new, is_in in pieces)
    return [new.view(target.tensor.shape) for new, target in zip(moved, targets, strict=True)]
