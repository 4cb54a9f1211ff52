"""How a detector learns: the built-in one, and the user's own in torchvision's convention."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.images.boxes import CLASS, are_objects, as_dict
from pba.images.tiling import Tiling
from pba.models.detector import CELL
from pba.models.footprint import Footprint
from pba.models.registry import Outputs
from pba.policy.starters import FOR_BOXES
from pba.tasks.detection.box_classes import BoxClasses
from pba.tasks.detection.loss import detection_losses
from pba.tasks.detection.precision import TRUE, as_many_as_are_scored, evaluation_rows
from pba.tasks.detection.suppression import (
    SCORE,
    USUAL_DETECTIONS,
    detections_of,
    frames_of,
    within,
)
from pba.tasks.parts.dry_run import footprint_of_loss, footprint_on_blanks
from pba.tasks.parts.learning import Defaults, FirstBatch, Learning

_BYTES_OF_A_PAIR = 16
_KEYS = {"boxes", "labels", "scores"}


class BoxLearning(Learning):
    labels: BoxClasses

    DEFAULTS = Defaults(
        cpu_model="detector-narrow",
        gpu_model="detector",
        adamw_rate=6e-3,
        batch_divisor=4,
        free_policies=("mild", "yolo"),
        starters=FOR_BOXES,
    )
    OUTPUTS = Outputs.EACH_CELL

    LEAST_DETAIL = CELL
    CAN_TILE = True

    def size_warning(self, sizes: np.ndarray, targets: np.ndarray, detail: float) -> str | None:
        if round(detail) >= CELL:
            return None
        return (
            f"Half of the boxes are under {detail:.0f} pixels long at this size, which is too "
            "small to find. Give a larger --image-size, or leave the size to the plan."
        )

    def candidates(self) -> Callable[[nn.Module, Tensor], Any] | None:
        return _proposals

    def footprint(self, size: tuple[int, int], first_batch: FirstBatch) -> Footprint:
        return footprint_on_blanks(self, lambda model, images: model(images).logits, size)

    def loss_bytes(self, size: tuple[int, int], label: np.ndarray) -> float:
        """Each cell is held against each box."""
        return _BYTES_OF_A_PAIR * len(label) * size[0] * size[1] / CELL**2

    def outputs(self, model: nn.Module, images: Tensor) -> Tensor:
        return detections_of(model(images), self.labels.detections, *images.shape[2:])

    def loss(self, model: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
        losses, weights = detection_losses(model(images), targets)
        return losses.sum() / weights.sum().clamp(min=1)

    def score(self, model: nn.Module, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        proposals = model(images)
        losses, weights = detection_losses(proposals, targets)
        detections = detections_of(proposals, self.labels.detections, *images.shape[2:])
        return {**self._rows(detections, targets), "losses": losses / weights.clamp(min=1)}

    def _rows(self, detections: Tensor, targets: Tensor) -> dict[str, Tensor]:
        inside = as_many_as_are_scored(within(detections, frames_of(targets)))
        return evaluation_rows(inside, targets, len(self.labels.names))

    def stitched(self, tiles: Iterator[Tensor], tiling: Tiling) -> Tensor:
        from pba.tasks.detection.seams import merged  # SciPy is slow to import

        return merged(tiles, tiling)

    def score_stitched(self, found: Tensor, label: Tensor) -> dict[str, Tensor]:
        """As COCO scores, unless the image has more objects of a class than that could find."""
        crowd = int(label[are_objects(label), CLASS].long().bincount(minlength=1).max())
        most = 2 * crowd if crowd > USUAL_DETECTIONS else USUAL_DETECTIONS
        scored = as_many_as_are_scored(found[None], most)[0]
        scored = F.pad(scored[scored[:, SCORE] > 0], (0, 0, 0, 1))  # never an empty list
        return evaluation_rows(scored[None], label[None], len(self.labels.names))

    def pooled(self, rows: dict[str, Tensor]) -> dict[str, Tensor]:
        joined = {key: rows[key].flatten(0, 1)[None] for key in ("scores", "classes", "outcomes")}
        return {**joined, "objects": rows["objects"].sum(0, keepdim=True)}


class OwnDetectorLearning(BoxLearning):
    """The network takes a list of images. It gives losses in training, and otherwise detections."""

    DEFAULTS = replace(
        BoxLearning.DEFAULTS,
        adamw_rate=1e-3,
        mixed_precision=False,
        cuda_graph=False,
        is_normalised=False,
    )

    def footprint(self, size: tuple[int, int], first_batch: FirstBatch) -> Footprint:
        return footprint_of_loss(self, first_batch, size)

    def _check_outputs(self, model: nn.Module) -> None:
        """Its scores are its own affair."""

    def candidates(self) -> None:
        return None

    def output_count(self) -> int:
        return 1 + len(self.labels.names)  # the first is the background

    def outputs(self, model: nn.Module, images: Tensor) -> Tensor:
        with self.running():
            found = model(list(images))
            if not _are_detections(found, len(images)):
                raise PBAError(
                    f"In eval mode, --model {self.model_name} must give a dict of boxes, labels "
                    f"and scores for each image, as torchvision's detectors do, not {brief(found)}."
                )
            rows = [_as_rows(each, self.labels) for each in found]
            return pad_sequence(rows, batch_first=True)

    def loss(self, model: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
        with self.running():
            found = model(list(images), [as_dict(boxes, first_label=1) for boxes in targets])
            losses = list(found.values()) if isinstance(found, Mapping) else [found]
            if not losses or not all(isinstance(each, Tensor) for each in losses):
                raise PBAError(
                    f"In training, --model {self.model_name} must map (images, targets) to a dict "
                    f"of losses, as torchvision's detectors do, not to {brief(found)}."
                )
            return torch.stack([each.sum() for each in losses]).sum()

    def score(self, model: nn.Module, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Such a model gives no loss in eval mode. The share of objects missed stands in."""
        rows = self._rows(self.outputs(model, images), targets)
        objects = rows["objects"].sum(1).cpu()
        found = (rows["outcomes"] == TRUE).sum(1).float().mean(1)
        return {**rows, "losses": (objects - found) / objects.clamp(min=1)}


def _are_detections(found: Any, count: int) -> bool:
    if not isinstance(found, Sequence) or len(found) != count:
        return False
    return all(isinstance(own, Mapping) and own.keys() >= _KEYS for own in found)


def _proposals(model: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
    proposals = model(images)
    return proposals.boxes, proposals.logits


def _as_rows(found: Mapping[str, Tensor], labels: BoxClasses) -> Tensor:
    """One image's detections, in the form that the built-in detector gives."""
    classes = found["labels"] - 1
    rows = torch.column_stack([found["boxes"], classes, found["scores"]]).float()
    rows = rows[(classes >= 0) & (classes < len(labels.names))]
    rows = rows[rows[:, SCORE].argsort(descending=True, stable=True)]
    return F.pad(rows, (0, 0, 0, max(0, labels.detections - len(rows))))
