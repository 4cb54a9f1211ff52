"""Mosaics (Bochkovskiy et al. 2020): an image made of parts of four from its batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pba.augment.call.ambiguity import check_units
from pba.augment.call.target_forms import box_format_of
from pba.core.errors import PBAError
from pba.images.boxes import BOX_WIDTH, CLASS, ROLE, Role, convert_boxes, cut_to, with_corners
from pba.images.devices import upload

_PARTS = 4
_CENTRE = (0.25, 0.75)  # where the four parts meet, as shares of the sides


def mosaic(
    images: Tensor, targets: Sequence[Mapping[str, Any]], share: float = 1
) -> tuple[Tensor, list[dict[str, Tensor]]]:
    """Turn about `share` of a batch's images into mosaics. It draws from torch's generator.

    Args:
        images: NCHW, of any type.
        targets: for each image, "boxes" as XYXY in pixels or as `BoundingBoxes`, and their
            "labels" as whole numbers. Only these two keys come back, as XYXY, and without the
            boxes that have no area or are mostly cut.
        share: such as `augment.policy.mosaic`.
    """
    if not isinstance(images, Tensor) or images.ndim != 4 or len(targets) != len(images):
        raise PBAError("mosaic takes a batch of images as NCHW, and a target for each.")
    rows = []
    for target in targets:
        corners = torch.as_tensor(target["boxes"]).as_subclass(Tensor).reshape(-1, 4).float()
        corners = convert_boxes(corners, box_format_of(target["boxes"]), "xyxy")
        if corners.is_cpu:
            check_units(corners.numpy(force=True))
        classes = torch.as_tensor(target["labels"]).reshape(-1, 1).to(corners)
        rows.append(torch.cat([corners, classes, torch.full_like(classes, Role.OBJECT)], 1))
    boxes = pad_sequence(rows, batch_first=True).to(images.device)
    seeds = torch.randint(1, 1 << 31, (len(images),)) * (torch.rand(len(images)) < share)
    images, boxes = with_mosaics(images, with_corners(boxes, boxes[..., :4]), seeds.numpy())
    kept = [own[own[:, ROLE] == Role.OBJECT] for own in boxes]
    return images, [{"boxes": own[:, :4], "labels": own[:, CLASS].long()} for own in kept]


def with_mosaics(images: Tensor, boxes: Tensor, seeds: np.ndarray) -> tuple[Tensor, Tensor]:
    """Make a mosaic of each image whose seed is not 0. Each gets four times the rows of boxes."""
    count, _, height, width = images.shape
    parts = np.stack([_parts(row, int(seeds[row]), count, width, height) for row in range(count)])
    on_device = upload(parts, boxes.device)
    result = pasted(images, parts) if images.is_cpu else gathered(images, on_device)
    sources = boxes[on_device[..., 0]]
    windows = on_device[:, :, None, 1:5].to(boxes.dtype)
    steps = on_device[:, :, None, 5:].to(boxes.dtype) - windows[..., :2]
    moved = with_corners(sources, cut_to(sources, windows) + steps.repeat(1, 1, 1, 2))
    return result, moved.view(count, _PARTS * boxes.shape[1], BOX_WIDTH)


def pasted(images: Tensor, parts: np.ndarray) -> Tensor:
    result = torch.empty_like(images)
    for image, own in zip(result, parts.tolist(), strict=True):
        for source, left, top, right, bottom, x, y in own:
            part = images[source, :, top:bottom, left:right]
            image[:, y : y + bottom - top, x : x + right - left] = part
    return result


def gathered(images: Tensor, parts: Tensor) -> Tensor:
    """The same in one gather, since on a GPU each copy would be a launch."""
    count, _, height, width = images.shape
    ys = torch.arange(height, device=images.device)[:, None]
    xs = torch.arange(width, device=images.device)
    _, left, top, right, bottom, _, _ = parts[:, 0, :, None, None].unbind(1)
    numbers = 2 * (xs >= right - left) + (ys >= bottom - top)
    rows = torch.arange(count, device=images.device)[:, None, None]
    steps = torch.cat([parts[..., :1], parts[..., 1:3] - parts[..., 5:]], 2)
    sources, across, down = steps[rows, numbers].unbind(3)
    return images[sources, :, ys + down, xs + across].permute(0, 3, 1, 2)


def _parts(row: int, seed: int, count: int, width: int, height: int) -> np.ndarray:
    """The four parts: each one's source image, its window there as XYXY, and its corner here."""
    parts = np.zeros((_PARTS, 7), np.int64)
    if not seed:
        parts[0, :5] = row, 0, 0, width, height
        return parts
    rng = np.random.default_rng(seed)
    sides = np.array([width, height])
    centre = (rng.uniform(*_CENTRE, 2) * sides).astype(int)
    for number, is_far in enumerate(np.ndindex(2, 2)):
        corner = np.where(is_far, centre, 0)
        size = np.where(is_far, sides - centre, centre)
        start = rng.integers(sides - size + 1)
        source = rng.integers(count) if number else row
        parts[number] = source, *start, *(start + size), *corner
    return parts
