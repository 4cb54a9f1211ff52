"""Runs a detector in torchvision's convention: a list of images in, losses or detections out."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.images.boxes import as_dict
from pba.tasks.detection.suppression import MOST_DETECTIONS, SCORE

_KEYS = {"boxes", "labels", "scores"}


def loss(model: nn.Module, images: Tensor, boxes: Tensor, name: str) -> Tensor:
    found = model(list(images), [as_dict(own, first_label=1) for own in boxes])
    losses = list(found.values()) if isinstance(found, Mapping) else [found]
    if not losses or not all(isinstance(each, Tensor) for each in losses):
        raise PBAError(
            f"In training, --model {name} must map (images, targets) to a dict of losses, as "
            f"torchvision's detectors do, not to {brief(found)}."
        )
    return torch.stack([each.sum() for each in losses]).sum()


def detections(model: nn.Module, images: Tensor, class_count: int, name: str) -> Tensor:
    """In the form that the built-in detector gives."""
    found = model(list(images))
    if not _are_detections(found, len(images)):
        raise PBAError(
            f"In eval mode, --model {name} must give a dict of boxes, labels and scores for each "
            f"image, as torchvision's detectors do, not {brief(found)}."
        )
    lists = []
    for own in found:
        classes = own["labels"] - 1
        rows = torch.column_stack([own["boxes"], classes, own["scores"]]).float()
        rows = rows[(classes >= 0) & (classes < class_count)]
        rows = rows[rows[:, SCORE].argsort(descending=True, stable=True)][:MOST_DETECTIONS]
        lists.append(F.pad(rows, (0, 0, 0, MOST_DETECTIONS - len(rows))))
    return torch.stack(lists)


def _are_detections(found: Any, count: int) -> bool:
    if not isinstance(found, Sequence) or len(found) != count:
        return False
    return all(isinstance(own, Mapping) and own.keys() >= _KEYS for own in found)
