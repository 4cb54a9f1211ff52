"""Refuses a rival that would lose only because its steps do not act when images are scored."""

import re
from contextlib import suppress
from typing import Any

from torch import Tensor

from pba.augment.interop.pipelines import Pipeline, fixed_steps
from pba.augment.interop.probing import seeded
from pba.core.errors import PBAError

_RESIZES = re.compile("Resize|MaxSize|Sized")
_CUTS = re.compile("Pad|(Random|Center)?Crop")
# Their amounts are random, but none leaves an image as it was.
_PREPARES = ("CLAHE", "Equalize", "ToGray", "AutoContrast", "Sharpen")
_LEAST_CHANGE = 2  # in grey levels, on average
_MOST_RATIO = 1.3  # between the side that a pipeline was written for, and ours


def check_fairness(pipeline: Pipeline, images: Tensor, has_own_size: bool = False) -> None:
    """`images` are some of those to train on, as uint8 NCHW. A program `has_own_size`."""
    steps = list(fixed_steps(pipeline.transform))
    _check_size(pipeline, steps, images[0], has_own_size)
    for step in steps:
        if _always_changes(step, images):
            raise PBAError(
                f"In {pipeline.name}, {type(step).__name__} changes every image, so you would "
                "score with it too, and the comparison does not. Apply it to your files first, "
                "and take it out of the pipeline."
            )


def _check_size(pipeline: Pipeline, steps: list[Any], image: Tensor, has_own_size: bool) -> None:
    """Pads and crops count in pixels, which mean something else at another size."""
    names = (type(step).__name__ for step in steps)
    first = next((name for name in names if _RESIZES.search(name) or _CUTS.match(name)), "")
    theirs = min(pipeline.output_size(image))
    ours = min(image.shape[1:])
    is_padded = theirs > _MOST_RATIO * ours and not _RESIZES.search(first)
    if first and (is_padded or theirs * _MOST_RATIO < ours):
        remedy = "Change" if has_own_size else f"Give --image-size {theirs}, or change"
        raise PBAError(
            f"{pipeline.name} makes images of {theirs} pixels, but the network takes {ours}. "
            f"{remedy} the pipeline's sizes."
        )


def _always_changes(step: Any, images: Tensor) -> bool:
    name = type(step).__name__
    if _RESIZES.search(name) or _CUTS.match(name) or "Normalize" in name or "Flip" in name:
        return False
    alone = Pipeline(step, name)
    with suppress(PBAError):  # it may need what an earlier step gives
        results = []
        for seed in range(3):
            with seeded(seed, images.device):
                results.append(alone.on_batch(images))
        is_fixed = name in _PREPARES or all(each.equal(results[0]) for each in results)
        return is_fixed and bool((results[0].float() - images).abs().mean() > _LEAST_CHANGE)
    return False
