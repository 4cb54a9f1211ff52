"""Boxes as the product batches them, and their geometry in shapes that never depend on values.

The boxes of an image are rows of six floats: x1, y1, x2, y2 in pixels, a class and a Role. A row
of zeros is no box. torchvision's own functions index by masks, which a CUDA graph cannot replay.
"""

from enum import IntEnum
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

CLASS = 4
ROLE = 5
BOX_WIDTH = 6
# A box of which less is left after a crop or a cutout is dropped.
MIN_VISIBILITY = 0.4

Boxes = TypeVar("Boxes", Tensor, np.ndarray)


class Role(IntEnum):
    NOTHING = 0
    OBJECT = 1
    DIFFICULT = 2  # as in Pascal VOC: trained on, but neither found nor missed in a score
    CROWD = 3  # as in COCO: a region in which nothing is right or wrong
    FRAME = 4  # the image itself, without its padding


def convert_boxes(boxes: Boxes, old: str, new: str) -> Boxes:
    """Convert (..., 4) boxes between "xyxy", "xywh" and "cxcywh". Arrays come back as float64."""
    if isinstance(boxes, np.ndarray):
        if old == new:
            return boxes.astype(float)
        with np.errstate(invalid="ignore"):  # a box with an infinite number becomes NaN
            return boxes @ _conversion_matrix(old, new)
    from torchvision.ops import box_convert  # slow to import

    return box_convert(boxes, old, new) if boxes.numel() else boxes


@cache
def _conversion_matrix(old: str, new: str) -> np.ndarray:
    """Each conversion is linear, and on a few boxes a product takes a tenth of torch's time."""
    return convert_boxes(torch.eye(4, dtype=torch.float64, device="cpu"), old, new).numpy()


def are_objects(boxes: Tensor) -> Tensor:
    return (boxes[..., ROLE] == Role.OBJECT) | (boxes[..., ROLE] == Role.DIFFICULT)


def as_dict(boxes: Tensor, first_label: int = 0) -> dict[str, Tensor]:
    """One image's objects, as torchvision has them."""
    objects = boxes[are_objects(boxes)]
    return {"boxes": objects[:, :4].contiguous(), "labels": objects[:, CLASS].long() + first_label}


def area(boxes: Tensor) -> Tensor:
    sides = (boxes[..., 2:4] - boxes[..., :2]).clamp(min=0)
    return sides[..., 0] * sides[..., 1]


def intersection(these: Tensor, those: Tensor) -> Tensor:
    """Intersect boxes pair by pair, with broadcasting. An empty result has an `area` of 0."""
    low = torch.maximum(these[..., :2], those[..., :2])
    high = torch.minimum(these[..., 2:4], those[..., 2:4])
    return torch.cat([low, high], -1)


def shared_area(these: Tensor, those: Tensor) -> Tensor:
    """The `area` of the `intersection`, one coordinate at a time, which is faster on many pairs."""

    def along(axis: int) -> Tensor:
        low = torch.maximum(these[..., axis], those[..., axis])
        high = torch.minimum(these[..., axis + 2], those[..., axis + 2])
        return (high - low).clamp(min=0)

    return along(0) * along(1)


def iou(these: Tensor, those: Tensor) -> Tensor:
    shared = shared_area(these, those)
    return shared / (area(these) + area(those) - shared).clamp(min=1e-9)


def generalised_iou(these: Tensor, those: Tensor) -> Tensor:
    """Rezatofighi et al. 2019: it still tells how near two boxes are that do not touch."""
    shared = shared_area(these, those)
    union = (area(these) + area(those) - shared).clamp(min=1e-6)
    low = torch.minimum(these[..., :2], those[..., :2])
    high = torch.maximum(these[..., 2:4], those[..., 2:4])
    hull = area(torch.cat([low, high], -1)).clamp(min=1e-6)
    return shared / union - (hull - union) / hull


def cut_to(boxes: Tensor, windows: Tensor) -> Tensor:
    """The corners of what the windows show of the boxes, or zeros if that is too little."""
    shown = intersection(boxes, windows)
    is_kept = (area(shown) > 0) & (area(shown) >= MIN_VISIBILITY * area(boxes))
    return shown * is_kept[..., None]


def with_corners(boxes: Tensor, corners: Tensor) -> Tensor:
    """Give the boxes new corners. A box whose new corners are zeros becomes a row of zeros."""
    moved = torch.cat([corners.to(boxes.dtype), boxes[..., CLASS:]], -1)
    return moved * (area(corners) > 0)[..., None]
