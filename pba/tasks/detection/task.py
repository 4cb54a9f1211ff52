"""The task. A batch's targets are rows of boxes, as images/boxes.py describes them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from pba.core.wording import listing
from pba.images.boxes import CLASS, ROLE, Role, as_dict
from pba.images.drawing import Outline, outlined
from pba.models.detector import CELL
from pba.models.registry import Outputs, is_custom
from pba.policy.starters import FOR_BOXES
from pba.tasks.classification import spelling_warnings
from pba.tasks.defaults import Defaults
from pba.tasks.detection import own_model
from pba.tasks.detection.loss import detection_losses
from pba.tasks.detection.precision import FALSE, TRUE, average_precisions, evaluation_rows, matched
from pba.tasks.detection.predicting import USUAL_THRESHOLD, PredictsBoxes
from pba.tasks.detection.suppression import MOST_DETECTIONS, SCORE, detections_of, within
from pba.tasks.detection.targets import counts_of, with_classes
from pba.tasks.full import FullTask
from pba.tasks.reading import Translation, Wanted
from pba.tasks.scores import Evaluation
from pba.tasks.scoring import Part

_FOUND = (40, 200, 90)
_MISSED = (255, 210, 0)
_WRONG = (255, 50, 70)
_ZOOM = 2  # of a picture of mistakes, so that its lines are thin


@dataclass(frozen=True)
class Detection(PredictsBoxes, FullTask):
    category_ids: tuple[int, ...] = ()  # each class's number in the user's files
    threshold: float = USUAL_THRESHOLD
    usual_box: float = 1  # the median of the boxes' longer sides, as a share of the image's

    NAME = "detection"
    NOUNS = ("class", "classes")
    WANTED = Wanted(boxes=True)
    DEFAULTS = Defaults(
        cpu_model="detector-narrow",
        gpu_model="detector",
        adamw_rate=6e-3,
        batch_divisor=4,
        free_policies=("mild", "yolo"),
        starters=FOR_BOXES,
    )
    OUTPUTS = Outputs.EACH_CELL
    ERROR = "1 - COCO mAP"
    MISTAKES = "Green boxes were found, yellow ones were missed, and red ones are false."
    MISTAKE_SIZE = (320, 256)

    def with_model(self, name: str, size: tuple[int, int] | None) -> FullTask:
        kind = OwnDetection if is_custom(name) else Detection
        return kind(**vars(replace(self, model_name=name, size=size)))

    # Its labels.

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Each image's rarest class."""
        is_present = counts_of(targets) > 0
        strata = np.zeros(len(targets), int)
        for rank, number in enumerate(np.argsort(-is_present.sum(0), kind="stable"), 1):
            strata[is_present[:, number]] = rank
        return strata

    def obstacle(self) -> str | None:
        return None if self.names else "No training image has a box. Check the label files."

    def warnings(self, targets: dict[str, np.ndarray]) -> Iterator[str]:
        yield from spelling_warnings(self.names)
        for split, rows in targets.items():
            absent = [repr(self.names[n]) for n in np.flatnonzero(~counts_of(rows).any(0))]
            if len(rows) and absent:
                yield f"{split} has no box of {listing(absent)}."
            crowded = int((counts_of(rows).sum(1) > MOST_DETECTIONS).sum())
            if crowded:
                yield (
                    f"{crowded:,} images of {split} have more than the {MOST_DETECTIONS} objects "
                    "that a model reports for one. Cut them into tiles."
                )

    def has_labels(self, targets: np.ndarray) -> bool:
        return bool(counts_of(targets).any())

    def tally(self, targets: np.ndarray) -> dict[str, str]:
        totals = counts_of(targets).sum(0)
        return {name: f"{count:,}" for name, count in zip(self.names, totals, strict=True)}

    def totals(self, targets: np.ndarray) -> dict[str, int]:
        return {"boxes": int(counts_of(targets).sum())}

    def for_own_task(self, targets: Tensor) -> list[dict[str, Tensor]]:
        return list(map(as_dict, targets))

    def translated(self, other: FullTask, targets: np.ndarray) -> Translation:
        """Only their counts: the boxes themselves are translated as they are read."""
        places = self.places(other.names)
        ours = with_classes(targets, len(self.names))
        counts_of(ours)[:, places[places >= 0]] = counts_of(targets)[:, places >= 0]
        fits = bool(counts_of(ours).any())
        return Translation(ours, np.full(len(targets), fits), self.unknown_labels(other))

    def details(self) -> dict[str, Any]:
        return {"category_ids": self.category_ids}

    # Its network.

    def size_warning(self, sizes: np.ndarray, targets: np.ndarray) -> str | None:
        side = self.usual_box * float(np.median(sizes.max(1)))
        if side >= CELL:
            return None
        return (
            f"Half of the boxes are under {side:.0f} pixels long at this size, which is too small "
            "to find. Give a larger --image-size, or cut the images into tiles."
        )

    def unreduced_outputs(self, model: nn.Module, images: Tensor) -> Tensor:
        return model(images).logits

    def outputs(self, model: nn.Module, images: Tensor) -> Tensor:
        return detections_of(model(images), *images.shape[2:])

    def loss(self, model: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
        losses, weights = detection_losses(model(images), targets)
        return losses.sum() / weights.sum().clamp(min=1)

    # Its score.

    def score(self, model: nn.Module, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        proposals = model(images)
        losses, weights = detection_losses(proposals, targets)
        detections = detections_of(proposals, *images.shape[2:])
        return {**self._rows(detections, targets), "losses": losses / weights.clamp(min=1)}

    def _rows(self, detections: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return evaluation_rows(within(detections, _frames(targets)), targets, len(self.names))

    def error(self, scores: Evaluation) -> float:
        """Over the classes that have an object. Without any, nothing was found."""
        precisions = list(average_precisions(scores).values())
        return 1 - float(np.mean(precisions or 0))

    def constant_error(self, targets: np.ndarray, metric: str) -> float:
        return 1

    def figures(self, evaluation: Evaluation) -> dict[str, float]:
        precisions = average_precisions(evaluation)
        if not precisions:
            return {}
        table = np.array(list(precisions.values()))
        figures = {"mAP": table.mean(), "AP at 0.5": table[:, 0].mean()}
        for number, own in precisions.items():
            figures[f"AP of {self.names[number]}"] = own.mean()
        return {name: float(value) for name, value in figures.items()}

    def parts(self, evaluation: Evaluation) -> list[Part]:
        images = (evaluation["objects"] > 0).sum(0)
        precisions = average_precisions(evaluation).items()
        return [Part(self.names[n], images[n], 1 - float(own.mean())) for n, own in precisions]

    def faults(self, evaluation: Evaluation) -> np.ndarray:
        """The number of missed and false boxes."""
        outcomes = evaluation["outcomes"][..., 0]
        is_shown = evaluation["scores"] >= self.threshold
        found = (is_shown & (outcomes == TRUE)).sum(1)
        false = (is_shown & (outcomes == FALSE)).sum(1)
        return evaluation["objects"].sum(1) - found + false

    def marked(
        self, picture: Image.Image, output: Tensor, label: Tensor
    ) -> tuple[Image.Image, str]:
        shown = within(output, _frames(label))
        shown = shown * (shown[:, SCORE:] >= self.threshold)
        outcomes, is_taken = matched(shown[None], label[None])
        outcomes = outcomes[0, :, 0]
        groups = {
            _FOUND: shown[outcomes == TRUE],
            _MISSED: label[(label[:, ROLE] == Role.OBJECT) & ~is_taken[0, 0]],
            _WRONG: shown[(outcomes == FALSE) & (shown[:, SCORE] > 0)],
        }
        outlines = []
        for colour, boxes in groups.items():
            for box in boxes:
                name = "" if colour == _FOUND else self.names[int(box[CLASS])]
                outlines.append(Outline((_ZOOM * box[:4]).tolist(), colour, name))
        large = picture.resize((_ZOOM * picture.width, _ZOOM * picture.height))
        found, missed, false = map(len, groups.values())
        return outlined(large, outlines[::-1]), f"{found} found, {missed} missed, {false} false"


class OwnDetection(Detection):
    """With the user's own detector, which follows torchvision's convention."""

    DEFAULTS = replace(
        Detection.DEFAULTS, adamw_rate=1e-3, mixed_precision=False, is_normalised=False
    )
    CAN_GRAPH = False
    TRAINS_ON_IMAGES_ALONE = False

    def output_count(self) -> int:
        return 1 + len(self.names)  # the first is the background

    def outputs(self, model: nn.Module, images: Tensor) -> Tensor:
        with self.running():
            return own_model.detections(model, images, len(self.names), self.model_name)

    def loss(self, model: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
        with self.running():
            return own_model.loss(model, images, targets, self.model_name)

    def score(self, model: nn.Module, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Such a model gives no loss in eval mode. The share of objects missed stands in."""
        rows = self._rows(self.outputs(model, images), targets)
        objects = rows["objects"].sum(1).cpu()
        found = (rows["outcomes"] == TRUE).sum(1).float().mean(1)
        return {**rows, "losses": (objects - found) / objects.clamp(min=1)}


def _frames(boxes: Tensor) -> Tensor:
    is_frame = boxes[..., ROLE, None] == Role.FRAME
    return torch.amax(boxes[..., :4] * is_frame, -2, keepdim=True)
