"""Where a trained model fails: by class, by confusion, and image by image."""

from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from pba.core.wording import listing, printable
from pba.data.catalog import Catalog
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.images.conversion import to_pil
from pba.images.drawing import Colour
from pba.models.registry import model_stride
from pba.tasks.scores import Evaluation, Scores
from pba.tasks.scoring import Part
from pba.training.evaluator import Evaluator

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
    faults = task.faults(evaluation)
    worst = [n for n in np.argsort(-faults, kind="stable")[:_WORST] if faults[n] > 0]
    classes = task.true_and_found(evaluation)
    mistakes = [_mistake(evaluator, span[n], faults[n]) for n in worst]
    shows_labels = any(len(mistake.pictures) > 1 for mistake in mistakes)
    legend = evaluator.job.catalog.kind.legend() if shows_labels else []
    return Examination(
        len(span),
        task.scores(evaluation),
        sorted(task.parts(evaluation), key=lambda part: -part.error),
        mistakes,
        _confusion(task.names, *classes) if classes else None,
        evaluation,
        task.figures(evaluation),
        legend,
    )


def figures_in_words(figures: dict[str, float]) -> str:
    shown = [f"{name}: {value:.1%}" for name, value in figures.items()]
    return printable(listing(shown, _MOST_FIGURES)) + "."


def _confusion(names: list[str], true: np.ndarray, found: np.ndarray) -> Confusion:
    """Of the classes that take part in most mistakes, if there are many."""
    pairs = np.stack([true, found])
    involved = np.bincount(pairs[:, true != found].ravel(), minlength=len(names))
    shown = np.sort(np.argsort(-involved, kind="stable")[:_MOST_CONFUSED])
    counts = np.zeros((len(shown), len(shown)), int)
    both_shown = np.isin(pairs, shown).all(0)
    rows, columns = shown.searchsorted(pairs[:, both_shown])
    np.add.at(counts, (rows, columns), 1)
    return Confusion([names[n] for n in shown], counts, len(shown) == len(names))


def _mistake(evaluator: Evaluator, index: int, fault: float) -> Mistake:
    job = evaluator.job
    catalog = job.catalog
    task = job.task
    name = catalog.name(index)
    root = catalog.source.root
    if root and name.startswith(root):  # an image of another site keeps its whole path
        name = name.removeprefix(root).lstrip("/\\")
    truth = task.caption(catalog.targets[index])
    if not task.KNOWS_OUTPUTS:
        return Mistake(name, [_original(catalog, index)], truth, f"error {fault:.4g}")
    groups = [np.array([index])]
    stride = model_stride(task.model_name)
    pixels = next(job.pixels().batches(groups, stride))
    output = evaluator.output_for(pixels)
    if not catalog.kind.HAS_SHAPES:
        return Mistake(name, [_original(catalog, index)], truth, task.described(output))

    image = torch.tensor(pixels[0])
    true = torch.tensor(next(job.labels().batches(groups, stride))[0])
    height, width = job.pixels().sizes[index]
    marked = task.marked(to_pil(image[:, :height, :width], layout="CHW"), output, true)
    if marked:
        picture, words = marked
        return Mistake(name, [picture], truth, words)
    predicted = task.drawable(output)
    padded = [image, catalog.kind.drawn(image, true), catalog.kind.drawn(image, predicted)]
    pictures = [to_pil(each[:, :height, :width], layout="CHW") for each in padded]
    return Mistake(name, pictures, truth, "")


def _original(catalog: Catalog, index: int) -> Image.Image:
    pixels = load(catalog.source, int(catalog.rows[index]), Resize("none", _PICTURE, catalog.white))
    return to_pil(torch.from_numpy(pixels), layout="CHW")
