"""A class for each pixel. A target is a mask of class numbers, which streams like its image."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F

from pba.evolution.scores import Evaluation
from pba.formats.options import Wanted
from pba.images.tiling import Tiling
from pba.models.registry import Outputs
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.label_space import LabelSpace, Reading
from pba.tasks.parts.learning import Defaults, Learning, WholeLabel
from pba.tasks.parts.predicting import Extent, PictureFolder, Predicted, Predicting, Row
from pba.tasks.parts.reporting import Example, Part, Reporting
from pba.tasks.parts.scoring import Scorer

UNLABELLED = 255  # also padding, and whatever an augmentation uncovers
_STRIP = 128  # rows of a large mask that are scored at once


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
    CAN_TILE = True

    def output_shape(self, images: Tensor) -> tuple[int | str, ...]:
        return (self.output_count(), *images.shape[2:])

    def loss(self, model: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
        losses = _pixel_losses(self.outputs(model, images), targets)
        return losses.sum() / (targets != UNLABELLED).sum().clamp(min=1)

    def score(self, model: nn.Module, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        logits = self.outputs(model, images)
        return {
            **self._overlaps(logits.argmax(1), targets),
            "losses": _image_losses(logits, targets),
        }

    def score_whole(
        self, model: nn.Module, images: Tensor, targets: Tensor, labels: list[WholeLabel]
    ) -> dict[str, Tensor]:
        logits = self.outputs(model, images)
        rows = []
        for own, (resized, read) in zip(logits, labels, strict=True):
            mask = read().to(own.device)
            found = _enlarged(own, Extent((mask.shape[0], mask.shape[1]), resized))
            rows.append(self._overlaps(found[None].long(), mask[None]))
        overlaps = {key: torch.cat([row[key] for row in rows]) for key in rows[0]}
        return {**overlaps, "losses": _image_losses(logits, targets)}

    def stitched(self, tiles: Iterator[Tensor], tiling: Tiling) -> Tensor:
        """Each pixel's class. Only one row of tiles is held at a time."""
        side = tiling.side
        height, width = tiling.size
        tops = tiling.starts(0).tolist()
        first = next(tiles)
        tiles = chain([first], tiles)
        ramp = torch.arange(1.0, side + 1, device=first.device)
        ramp = ramp.minimum(ramp.flip(0))
        weights = ramp[:, None] * ramp
        sums = ramp.new_zeros(len(first), side, max(width, side))
        strips = []
        for top, following in zip(tops, [*tops[1:], height], strict=True):
            for left in tiling.starts(1).tolist():
                sums[:, :, left : left + side].addcmul_(next(tiles).float().softmax(0), weights)
            done = following - top
            strips.append(sums[:, :done, :width].max(0).indices.to(torch.uint8))
            sums = F.pad(sums[:, done:], (0, 0, 0, done))
        return torch.cat(strips)

    def score_stitched(self, found: Tensor, label: Tensor) -> dict[str, Tensor]:
        strips = zip(found[None].split(_STRIP, 1), label[None].split(_STRIP, 1), strict=True)
        rows = [self._overlaps(classes.long(), truth) for classes, truth in strips]
        return self.pooled({key: torch.cat([row[key] for row in rows]) for key in rows[0]})

    def pooled(self, rows: dict[str, Tensor]) -> dict[str, Tensor]:
        sums = {key: rows[key].sum(0, keepdim=True) for key in ("intersections", "unions")}
        return {**sums, "present": rows["present"].any(0, keepdim=True)}

    def _overlaps(self, found: Tensor, targets: Tensor) -> dict[str, Tensor]:
        counts = (targets != UNLABELLED).flatten(1)
        truth = targets.flatten(1).long() * counts
        found = found.flatten(1)

        def by_class(classes: Tensor, counted: Tensor) -> Tensor:
            shape = (len(targets), self.output_count())
            table = torch.zeros(shape, dtype=torch.int32, device=truth.device)
            return table.scatter_add_(1, classes, counted.int())

        both = by_class(truth, counts & (truth == found))
        true = by_class(truth, counts)
        unions = true + by_class(found, counts) - both
        return {"intersections": both, "present": true > 0, "unions": unions}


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
    STITCHING = (
        "weight each tile's softmax by a pixel's distance to the tile's nearest edge in x, times "
        "that in y, counted from 1. Add them up, and take the largest"
    )
    COVERS_IMAGE = True

    def prediction(self, output: Tensor, extent: Extent) -> np.ndarray:
        is_stitched = output.ndim == 2
        return (output if is_stitched else _enlarged(output, extent)).numpy()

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


def _enlarged(logits: Tensor, extent: Extent) -> Tensor:
    """Each pixel's class at the image's own size. Class by class, it needs little memory."""
    height, width = extent.resized
    best = torch.full(extent.original, -torch.inf, device=logits.device)
    classes = torch.zeros(extent.original, dtype=torch.uint8, device=logits.device)
    for number, plane in enumerate(logits[:, None, None, :height, :width].float()):
        scores = F.interpolate(plane, extent.original, mode="bilinear")[0, 0]
        classes.masked_fill_(scores > best, number)
        best = best.maximum(scores)
    return classes


def _image_losses(logits: Tensor, targets: Tensor) -> Tensor:
    labelled = (targets != UNLABELLED).sum((1, 2))
    return _pixel_losses(logits, targets).sum((1, 2)) / labelled.clamp(min=1)


def _pixel_totals(evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray]:
    """Each class's intersection and union, over all images."""
    return evaluation["intersections"].sum(0, np.int64), evaluation["unions"].sum(0, np.int64)


def _pixel_losses(logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(
        logits.float(), targets.long(), ignore_index=UNLABELLED, reduction="none"
    )
