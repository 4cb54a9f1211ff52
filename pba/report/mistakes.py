"""Where a trained model fails: by class, by confusion, and image by image."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pba.core.wording import listing, printable
from pba.data.pixels.reading import load_picture
from pba.data.pixels.resize import Resize
from pba.evolution.scores import Evaluation, Scores
from pba.images.conversion import to_pil
from pba.images.drawing import Colour
from pba.tasks.parts.reporting import Part
from pba.training.evaluator import Evaluator, Shown

IMAGES_OF = {"train": "training images", "val": "validation images", "test": "test images"}
_WORST = 24
_MOST_CONFUSED = 40
_MOST_FIGURES = 22
_PICTURE = (256, 256)


class Mistake(NamedTuple):
    name: str
    pictures: list[Image.Image]  # for masks: the image, its mask, and the predicted one
    truth: str
    found: str


class Confusion(NamedTuple):
    names: list[str]
    counts: np.ndarray  # true classes down, and predicted ones across
    is_whole: bool


class Examination(NamedTuple):
    images: int
    scores: Scores
    parts: list[Part]  # the worst first
    mistakes: list[Mistake]
    confusion: Confusion | None
    evaluation: Evaluation
    figures: dict[str, float]
    legend: list[tuple[str, Colour]]


def examine(evaluator: Evaluator, split: str) -> Examination:
    task = evaluator.job.task
    span = evaluator.job.catalog.spans[split]
    evaluation = evaluator.evaluate(split)
    reporting = task.reporting
    faults = reporting.faults(evaluation)
    worst = [n for n in np.argsort(-faults, kind="stable")[:_WORST] if faults[n] > 0]
    classes = task.scoring.true_and_found(evaluation)
    mistakes = [_mistake(evaluator, span[n], faults[n]) for n in worst]
    shows_labels = any(len(mistake.pictures) > 1 for mistake in mistakes)
    legend = evaluator.job.catalog.kind.legend() if shows_labels else []
    return Examination(
        len(span),
        task.scoring.scores(evaluation),
        sorted(reporting.parts(evaluation), key=lambda part: -part.error),
        mistakes,
        _confusion(task.names, *classes) if classes else None,
        evaluation,
        reporting.figures(evaluation),
        legend,
    )


def figures_in_words(figures: dict[str, float]) -> str:
    shown = [f"{name}: {value:.1%}" for name, value in figures.items()]
    return printable(listing(shown, _MOST_FIGURES)) + "."


def _confusion(names: list[str], true: np.ndarray, found: np.ndarray) -> Confusion:
    """The confusion matrix. Of many classes, it keeps those that take part in most mistakes."""
    pairs = np.stack([true, found])
    involved = np.bincount(pairs[:, true != found].ravel(), minlength=len(names))
    shown = np.sort(np.argsort(-involved, kind="stable")[:_MOST_CONFUSED])
    counts = np.zeros((len(shown), len(shown)), int)
    both_shown = np.isin(pairs, shown).all(0)
    rows, columns = shown.searchsorted(pairs[:, both_shown])
    np.add.at(counts, (rows, columns), 1)
    return Confusion([names[n] for n in shown], counts, len(shown) == len(names))


def _mistake(evaluator: Evaluator, index: int, fault: float) -> Mistake:
    catalog = evaluator.job.catalog
    name = catalog.name(index)
    pictures, answer = catalog.task.reporting.mistake(_Example(evaluator, index, fault))
    return Mistake(name, pictures, catalog.task.labels.caption(catalog.targets[index]), answer)


@dataclass(frozen=True)
class _Example:
    """The `Example` that a task's reporting asks about: one image of the evaluator's job."""

    evaluator: Evaluator
    index: int
    fault: float

    def original(self) -> Image.Image:
        catalog = self.evaluator.job.catalog
        resize = Resize("none", _PICTURE, catalog.levels)
        pixels = load_picture(catalog.source, int(catalog.rows[self.index]), resize)
        return to_pil(pixels, layout="CHW")

    @cached_property
    def _shown(self) -> Shown:
        return self.evaluator.shown(self.index)

    def output(self) -> Tensor:
        return self.evaluator.outputs(torch.tensor(self._shown.pixels))[0].cpu()

    def label(self) -> Tensor:
        return torch.tensor(self._shown.label[0])

    def network_input(self, drawn: Tensor | None = None) -> Image.Image:
        catalog = self.evaluator.job.catalog
        image = torch.tensor(catalog.levels.picture(self._shown.pixels[0]))
        if drawn is not None:
            image = catalog.kind.drawn(image, drawn)
        height, width = self._shown.size
        return to_pil(image[:, :height, :width], layout="CHW")
