"""From every cell's proposal to an image's detections, in shapes that can be exported."""

import torch
from torch import Tensor
from torch.nn import functional as F

from pba.images.boxes import ROLE, Role, area, intersection, iou
from pba.models.detector import Proposals

# A detection is x1, y1, x2, y2, its class and its score. Rows of zeros fill an image's list.
SCORE = 5
USUAL_DETECTIONS = 100  # as many as COCO scores for each class of an image
MOST_DETECTIONS = 300
_SPARE_CANDIDATES = 100
_LEAST_SCORE = 0.001
_MOST_OVERLAP = 0.5
_PASSES = 10  # only a longer chain of overlapping boxes can end otherwise than in plain NMS


def detections_of(proposals: Proposals, count: int, height: int, width: int) -> Tensor:
    """(images, count, 6), from the highest score down."""
    candidates = 3 * count + _SPARE_CANDIDATES
    _, _, class_count = proposals.logits.shape
    all_scores = F.pad(proposals.logits.sigmoid().flatten(1), (0, candidates))
    scores, places = all_scores.topk(candidates)
    is_likely = scores >= _LEAST_SCORE
    places = places * is_likely
    classes = places % class_count
    boxes = proposals.boxes.gather(1, (places // class_count)[..., None].expand(-1, -1, 4))
    xs = boxes[..., 0::2].clamp(0, width)
    ys = boxes[..., 1::2].clamp(0, height)
    boxes = torch.stack([xs, ys], 3).flatten(2)
    scores = scores * (is_likely & (area(boxes) > 0) & _survivors(boxes, classes))
    found = torch.cat([boxes, classes[..., None].float(), scores[..., None]], 2)
    best = scores.topk(count).indices
    found = found.gather(1, best[..., None].expand(-1, -1, found.shape[2]))
    return found * (found[..., SCORE:] > 0)


def _survivors(boxes: Tensor, classes: Tensor) -> Tensor:
    """Cluster-NMS (Zheng et al. 2020): each pass frees those whose suppressor is itself gone."""
    is_close = iou(boxes[:, :, None], boxes[:, None]) > _MOST_OVERLAP
    suppresses = (is_close & (classes[:, :, None] == classes[:, None])).float().triu(1)
    is_kept = torch.ones_like(classes, dtype=torch.bool)
    for _ in range(_PASSES):
        is_kept = (is_kept[:, None].float() @ suppresses)[:, 0] == 0
    return is_kept


def within(detections: Tensor, frame: Tensor) -> Tensor:
    """Cuts detections to an image's own XYXY frame, so that none lies in its padding."""
    corners = intersection(detections, frame)
    return torch.cat([corners, detections[..., 4:]], -1) * (area(corners) > 0)[..., None]


def frames_of(targets: Tensor) -> Tensor:
    """The corners of each image's frame, from among its rows of boxes."""
    is_frame = targets[..., ROLE, None] == Role.FRAME
    return torch.amax(targets[..., :4] * is_frame, -2, keepdim=True)
