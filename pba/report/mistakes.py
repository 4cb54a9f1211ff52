"""Where a trained model fails: by class, by confusion, and image by image."""

from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from pba.data.catalog import Catalog
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.images.conversion import to_pil
from pba.models.registry import model_stride
from pba.report.previews import overlaid
from pba.tasks.full import Part
from pba.tasks.own import OwnTask
from pba.tasks.scores import Evaluation, Scores
from pba.training.trainer import Trainer

IMAGES_OF = {"train": "training images", "val": "validation images", "test": "test images"}
_WORST, _MOST_CONFUSED = 24, 40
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


def examine(trainer: Trainer, split: str) -> Examination:
    task, span = trainer.task, trainer.job.catalog.spans[split]
    evaluation = trainer.evaluate(split, exact=True)
    faults = task.faults(evaluation)
    worst = [n for n in np.argsort(-faults, kind="stable")[:_WORST] if faults[n] > 0]
    return Examination(
        len(span),
        task.scores(evaluation),
        sorted(task.parts(evaluation), key=lambda part: -part.error),
        [_mistake(trainer, span[n], faults[n]) for n in worst],
        _confusion(task.names, evaluation) if task.NAME == "classification" else None,
        evaluation,
    )


def _confusion(names: list[str], evaluation: Evaluation) -> Confusion:
    """Of the classes that take part in most mistakes, if there are many."""
    pairs = np.stack([evaluation["labels"], evaluation["found"]])
    involved = np.bincount(pairs[:, evaluation["wrong"]].ravel(), minlength=len(names))
    shown = np.sort(np.argsort(-involved, kind="stable")[:_MOST_CONFUSED])
    counts = np.zeros((len(shown), len(shown)), int)
    np.add.at(counts, tuple(shown.searchsorted(pairs[:, np.isin(pairs, shown).all(0)])), 1)
    return Confusion([names[n] for n in shown], counts, len(shown) == len(names))


def _mistake(trainer: Trainer, index: int, fault: float) -> Mistake:
    catalog, task = trainer.job.catalog, trainer.task
    name = catalog.name(index).removeprefix(catalog.source.root).lstrip("/\\")
    truth = task.caption(catalog.targets[index])
    if isinstance(task, OwnTask):
        return Mistake(name, [_original(catalog, index)], truth, f"error {fault:.4g}")
    batch = [np.array([index])], model_stride(task.model_name)
    pixels = next(trainer.pixels.batches(*batch))
    output = trainer.output_for(pixels)
    if not trainer.masks:
        return Mistake(name, [_original(catalog, index)], truth, task.described(output))
    image, (height, width) = torch.tensor(pixels[0]), trainer.pixels.sizes[index]
    masks = torch.tensor(next(trainer.masks.batches(*batch))[0, 0]), output.argmax(0)
    padded = image, *(overlaid(image, mask) for mask in masks)
    return Mistake(name, [to_pil(p[:, :height, :width], layout="CHW") for p in padded], truth, "")


def _original(catalog: Catalog, index: int) -> Image.Image:
    pixels = load(catalog.source, int(catalog.rows[index]), Resize("none", _PICTURE, catalog.white))
    return to_pil(torch.from_numpy(pixels), layout="CHW")
