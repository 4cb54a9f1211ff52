"""COCO's average precision, in two halves.

Detections are matched once, image by image. The precision of any subset of the images then takes
a sort, which a jackknife can afford a hundred times over.
"""

import numpy as np
import torch
from torch import Tensor

from pba.evolution.scores import Evaluation
from pba.images.boxes import CLASS, ROLE, Role, area, iou, shared_area
from pba.tasks.detection.suppression import SCORE, USUAL_DETECTIONS

OVERLAPS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
# What became of a detection.
FALSE, TRUE, IGNORED = range(3)


def matched(detections: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """At each of OVERLAPS: every detection's outcome, and whether every true box was found.

    From the highest score down, a detection takes the free object of its class that it overlaps
    most. Failing that, it is ignored if it lies on a crowd or a difficult object.
    """
    found = detections.cpu().double()[:, :, None]
    true = boxes.cpu().double()[:, None]
    roles = true[..., ROLE]
    covered = shared_area(found, true) / area(found).clamp(min=1e-9)
    overlaps = torch.where(roles == Role.CROWD, covered, iou(found, true))
    overlaps = overlaps * (found[..., CLASS] == true[..., CLASS])
    is_excuse = (roles == Role.CROWD) | (roles == Role.DIFFICULT)
    is_excused = (overlaps * is_excuse).amax(2).numpy()[..., None] >= OVERLAPS
    outcomes = np.where(is_excused, IGNORED, FALSE).astype(np.int8)

    with_objects = (overlaps * (roles == Role.OBJECT)).numpy()
    is_taken = np.zeros((len(boxes), len(OVERLAPS), boxes.shape[1]), bool)
    for rank in np.flatnonzero((with_objects >= OVERLAPS[0]).any((0, 2))):
        free = with_objects[:, rank, None] * ~is_taken
        best = free.shape[2] - 1 - free[..., ::-1].argmax(2)  # of equals, COCO takes the last
        images, levels = np.nonzero(free.max(2) >= OVERLAPS)
        is_taken[images, levels, best[images, levels]] = True
        outcomes[images, rank, levels] = TRUE
    return torch.from_numpy(outcomes), torch.from_numpy(is_taken)


def evaluation_rows(detections: Tensor, boxes: Tensor, class_count: int) -> dict[str, Tensor]:
    outcomes, _ = matched(detections, boxes)
    objects = torch.zeros(len(boxes), class_count, dtype=torch.int32, device=boxes.device)
    is_object = boxes[..., ROLE] == Role.OBJECT
    objects.scatter_add_(1, boxes[..., CLASS].long() * is_object, is_object.int())
    return {
        "scores": detections[..., SCORE].float(),
        "classes": detections[..., CLASS].int(),
        "outcomes": outcomes,
        "objects": objects,
    }


def as_many_as_are_scored(detections: Tensor, most: int = USUAL_DETECTIONS) -> Tensor:
    """Empties the rows past each class's best."""
    if detections.shape[1] <= most:
        return detections
    classes = detections[..., CLASS].masked_fill(detections[..., SCORE] == 0, -1)
    ordered, order = classes.sort(dim=1, stable=True)
    ranks = torch.arange(classes.shape[1], device=classes.device) - torch.searchsorted(
        ordered, ordered
    )
    is_scored = torch.empty_like(ranks).scatter_(1, order, ranks) < most
    return detections * is_scored[..., None]


def average_precisions(evaluation: Evaluation) -> dict[int, np.ndarray]:
    """For each class that has an object: its average precision at each of OVERLAPS."""
    is_real = evaluation["scores"] > 0
    classes = evaluation["classes"][is_real]
    order = np.lexsort((-evaluation["scores"][is_real], classes))
    outcomes = evaluation["outcomes"][is_real][order]
    objects = evaluation["objects"].sum(0)
    starts = np.searchsorted(classes[order], np.arange(len(objects) + 1))
    return {
        number: _average_precision(outcomes[starts[number] : starts[number + 1]], objects[number])
        for number in np.flatnonzero(objects).tolist()
    }


def _average_precision(outcomes: np.ndarray, objects: int) -> np.ndarray:
    """`outcomes` is (detections, OVERLAPS), from the highest score down."""
    hits = np.cumsum(outcomes.T == TRUE, 1)
    counted = np.cumsum(outcomes.T != IGNORED, 1)
    precisions = np.pad(hits / counted.clip(min=1), ((0, 0), (0, 1)))  # 0 past the last detection
    best_from_here = np.maximum.accumulate(precisions[:, ::-1], 1)[:, ::-1]
    means = []
    for recalls, best in zip(hits / objects, best_from_here, strict=True):
        means.append(best[np.searchsorted(recalls, _RECALLS)].mean())
    return np.array(means)
