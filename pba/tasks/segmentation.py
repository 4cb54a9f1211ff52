"""A class for each pixel. A target is a mask of class numbers, which streams like its image."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from pba.evolution.scores import Evaluation
from pba.formats.options import Wanted
from pba.models.registry import Outputs
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.label_space import LabelSpace, Reading
from pba.tasks.parts.learning import Defaults, Learning
from pba.tasks.parts.predicting import Extent, PictureFolder, Predicted, Predicting, Row
from pba.tasks.parts.reporting import Example, Part, Reporting
from pba.tasks.parts.scoring import Scorer

UNLABELLED = 255  # also padding, and whatever an augmentation uncovers


@dataclass(frozen=True)
class MaskClasses(LabelSpace):
    values: tuple[int, ...] = ()  # what the user's masks hold for each class
    is_colour: bool = False  # those are 0xRRGGBB
    ignored: tuple[int, ...] = ()  # what they hold for unlabelled
    palette: tuple[int, ...] = ()  # the colours of both, if the masks have one palette
    commonest: float = 0  # the share of the training pixels that the largest class has

    STORED = ("values", "is_colour", "ignored", "palette")

    def translated(self, other: Self, targets: np.ndarray) -> Reading:
        """The targets are only digests. Masks are translated as they are read."""
        theirs = set(other.values)
        if self.is_colour and not other.is_colour:
            theirs = {grey * 0x010101 for grey in other.values}
        names = dict(zip(sorted(theirs), other.names, strict=True))
        if self.palette and other.palette:  # these are matched by their colours
            theirs -= {
                value
                for value, colour in zip(other.values, other.palette, strict=False)
                if colour in self.palette
            }
        # A value that is a class there would be lost, even if it means unlabelled here.
        unknown = tuple(names[value] for value in sorted(theirs - set(self.values)))
        can_be_read = self.is_colour or not other.is_colour
        fits = can_be_read and len(unknown) < len(names) / 2
        return Reading(self, targets, np.full(len(targets), fits), unknown)

    def obstacle(self) -> str | None:
        if len(self.names) >= 2:
            return None
        found = f"only {self.names[0]}" if self.names else "no class"
        return (
            f"The training masks hold {found}. "
            "They need at least two. Save masks as PNG, and check --unlabelled."
        )


class MaskLearning(Learning):
    DEFAULTS = Defaults(cpu_model="unet-narrow", gpu_model="unet", adamw_rate=1e-2, batch_divisor=4)
    OUTPUTS = Outputs.EACH_PIXEL

    def output_shape(self, images: Tensor) -> tuple[int | str, ...]:
        return (self.output_count(), *images.shape[2:])

    def loss(self, model: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
        losses = _pixel_losses(self.outputs(model, images), targets)
        return losses.sum() / (targets != UNLABELLED).sum().clamp(min=1)

    def score(self, model: nn.Module, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        logits = self.outputs(model, images)
        counts = (targets != UNLABELLED).flatten(1)
        truth = targets.flatten(1).long() * counts
        found = logits.argmax(1).flatten(1)

        def by_class(classes: Tensor, counted: Tensor) -> Tensor:
            table = torch.zeros(
                len(images), self.output_count(), dtype=torch.int32, device=truth.device
            )
            return table.scatter_add_(1, classes, counted.int())

        both = by_class(truth, counts & (truth == found))
        true = by_class(truth, counts)
        return {
            "intersections": both,
            "present": true > 0,
            "unions": true + by_class(found, counts) - both,
            "losses": _pixel_losses(logits, targets).sum((1, 2)) / counts.sum(1).clamp(min=1),
        }


class MaskScorer(Scorer):
    labels: MaskClasses

    ERROR = "1 - mean IoU"

    def error(self, evaluation: Evaluation) -> float:
        """Pixels are summed over all images, for each class that is present or predicted."""
        both, either = _pixel_totals(evaluation)
        if not either.any():
            return 1  # nothing was found
        occurs = either > 0
        return 1 - float(np.mean(both[occurs] / either[occurs]))

    def constant_scores(self, targets: np.ndarray) -> dict[str, float]:
        return {"error": 1 - self.labels.commonest / len(self.names)}


@dataclass(frozen=True)
class MaskPredicting(Predicting):
    labels: MaskClasses
    out: str = field(default="results/masks", kw_only=True)

    OUTPUT = "(batch, classes, height, width) of logits; a pixel's class is its largest"
    COVERS_IMAGE = True

    def prediction(self, output: Tensor, extent: Extent) -> np.ndarray:
        # Class by class, so that a large image needs little memory.
        height, width = extent.resized
        best = torch.full(extent.original, -torch.inf)
        classes = torch.zeros(extent.original, dtype=torch.uint8)
        for number, plane in enumerate(output[:, None, None, :height, :width].float()):
            scores = F.interpolate(plane, extent.original, mode="bilinear")[0, 0]
            classes[scores > best] = number
            best = best.maximum(scores)
        return classes.numpy()

    def results(self, images: Iterable[Predicted], inputs: Sequence[Path]) -> Iterator[Row]:
        """Writes each mask in the user's values, and names its file."""
        labels = self.labels
        folder = PictureFolder(self.out, inputs)
        for image in images:
            classes = self.prediction(image.output, image.extent)
            mask = spelled(classes, labels.values, labels.is_colour, labels.ignored)
            path = folder.save(Image.fromarray(mask), image)
            yield Row(image.path, {"mask": str(path)})


class MaskReporting(Reporting):
    MISTAKES = "Each shows the image, its mask, and the predicted mask."

    def parts(self, evaluation: Evaluation) -> list[Part]:
        names = self.labels.names
        both, either = _pixel_totals(evaluation)
        images = evaluation["present"].sum(0)
        return [Part(names[n], images[n], 1 - both[n] / either[n]) for n in either.nonzero()[0]]

    def mistake(self, example: Example) -> tuple[list[Image.Image], str]:
        masks = [None, example.label(), example.output().argmax(0)]
        return [example.network_input(mask) for mask in masks], ""


class Segmentation(ComposedTask):
    NAME = "segmentation"
    WANTED = Wanted(masks=True)
    LABELS = MaskClasses
    LEARNING = MaskLearning
    SCORING = MaskScorer
    PREDICTING = MaskPredicting
    REPORTING = MaskReporting


def spelled(
    classes: np.ndarray, values: tuple[int, ...], is_colour: bool, ignored: tuple[int, ...]
) -> np.ndarray:
    """Turns a mask of class numbers into the values that the user's masks hold. Where they have
    no value for unlabelled, it becomes the first class.
    """
    void = next((value for value in ignored if value >= 0), values[0])
    table = np.full(256, void, np.int32)
    table[: len(values)] = values
    if is_colour:
        return (table[:, None] >> np.array([16, 8, 0]) & 255).astype(np.uint8)[classes]
    return table.astype(np.uint8 if table.max() < 256 else np.uint16)[classes]


def _pixel_totals(evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray]:
    """Each class's intersection and union, over all images."""
    return evaluation["intersections"].sum(0, np.int64), evaluation["unions"].sum(0, np.int64)


def _pixel_losses(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(
        logits.float(), targets.long(), ignore_index=UNLABELLED, reduction="none"
    )
