"""What the built-in detector learns. Every shape here is fixed, so a CUDA graph can replay it."""

import torch
from torch import Tensor
from torch.nn import functional as F

from pba.images.boxes import CLASS, ROLE, Role, are_objects, generalised_iou, iou
from pba.models.detector import CELL, Proposals

_MIDDLE = 0.25  # cells answer for an object up to this share of its sides from its centre
_BOX_WEIGHT = 2


def detection_losses(proposals: Proposals, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Each image's summed loss, and the number of its objects that a cell answers for.

    A cell's score learns the overlap of its box with the true one (Li et al. 2020), so that the
    best box comes first.
    """
    owner, weights = _assigned(proposals.centres, boxes)
    true = boxes.gather(1, owner[..., None].expand(-1, -1, boxes.shape[2]))
    box_losses = weights * (1 - generalised_iou(proposals.boxes, true))

    logits = proposals.logits
    is_answering = weights > 0
    quality = iou(proposals.boxes.detach(), true) * is_answering
    classes = torch.arange(logits.shape[2], device=logits.device)
    wanted = (true[..., CLASS, None] == classes) * quality[..., None]
    misses = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    score_losses = (misses * (logits.sigmoid() - wanted).square()).sum(2)
    score_losses = score_losses * (is_answering | ~_in_crowds(proposals.centres, boxes))
    return (score_losses + _BOX_WEIGHT * box_losses).sum(1), weights.sum(1)


def _assigned(centres: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """For each cell, the row of the object whose middle is nearest, and the cell's weight."""

    def distance_along(axis: int) -> Tensor:
        low = boxes[:, None, :, axis]
        high = boxes[:, None, :, axis + 2]
        reach = (_MIDDLE * (high - low)).clamp(min=CELL / 2)
        return (centres[:, axis, None] - (low + high) / 2).abs() / reach

    distances = torch.maximum(distance_along(0), distance_along(1))
    distance, owner = distances.masked_fill(~are_objects(boxes)[:, None], torch.inf).min(2)
    return owner, (distance <= 1).float()


def _in_crowds(centres: Tensor, boxes: Tensor) -> Tensor:
    inside = (boxes[..., ROLE] == Role.CROWD)[:, None]
    for axis in range(2):
        place = centres[:, axis, None]
        inside = (
            inside & (place >= boxes[:, None, :, axis]) & (place <= boxes[:, None, :, axis + 2])
        )
    return inside.any(2)
