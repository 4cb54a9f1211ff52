"""A trained model's error under each kind of change that another site may bring."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pba.augment.engine.colours import constants_on, normalise
from pba.augment.engine.source_effects import WORST_QUALITY, jpeg
from pba.augment.engine.stream import PlanStream
from pba.core.wording import listing
from pba.policy.knobs import RGB_KNOBS
from pba.policy.policy import Policy
from pba.tasks.parts.scoring import Scorer
from pba.training.evaluator import Evaluator

STRENGTHS = ("slight", "clear", "strong")
_WEAKEST = 3
_LEAST_RISE = 0.1  # of the plain error, to be worth a word
_BLURRED_SIDE = 64  # pixels; a larger image gets a wider blur


class Stress(NamedTuple):
    """A policy for each strength, or else a function of images and a level."""

    knobs: tuple[str, ...]  # that train a model for it
    policies: tuple[Policy, ...] = ()
    change: Callable[[Tensor, float], Tensor] | None = None
    levels: tuple[float, ...] = ()


def _policies(**levels: tuple[float, float, float]) -> tuple[Policy, ...]:
    each: list[dict[str, Any]] = [{k: own[n] for k, own in levels.items()} for n in range(3)]
    return tuple(Policy(**knobs, share=1, reflect=True, ellipse=True) for knobs in each)


def _blurred(images: Tensor, sigma: float) -> Tensor:
    from torchvision.transforms.v2.functional import gaussian_blur  # slow to import

    side = min(images.shape[2:])
    sigma *= max(1, side / _BLURRED_SIDE)
    reach = min(round(3 * sigma), side - 1)
    return gaussian_blur(images, [2 * reach + 1] * 2, [sigma] * 2)


def _compressed(images: Tensor, quality: float) -> Tensor:
    levels = np.full(len(images), (100 - quality) / (100 - WORST_QUALITY))
    return jpeg(images, levels, np.ones((len(images), 1)))


STRESSES = {
    "light": Stress(
        ("brightness", "contrast", "gamma"),
        _policies(brightness=(0.2, 0.4, 0.6), contrast=(0.2, 0.4, 0.6)),
    ),
    "colour": Stress(
        ("hue", "tint", "saturation"),
        _policies(hue=(0.03, 0.08, 0.15), tint=(0.1, 0.2, 0.3), saturation=(0.25, 0.5, 0.8)),
    ),
    "blur": Stress(("defocus", "blur"), change=_blurred, levels=(0.5, 1, 2)),
    "noise": Stress(("noise",), _policies(noise=(0.04, 0.1, 0.2))),
    "JPEG": Stress(("jpeg",), change=_compressed, levels=(60, 30, 10)),
    "scale": Stress(("scale", "zoom"), _policies(scale=(0.2, 0.5, 1))),
    "rotation": Stress(("rotate", "turn"), _policies(rotate=(10, 25, 45))),
}


def stressed_errors(evaluator: Evaluator, split: str) -> Iterator[tuple[str, list[float]]]:
    """Each kind of change, with the error at each of STRENGTHS. Masks and boxes move along."""
    images = np.array(evaluator.job.catalog.spans[split])
    is_rgb = evaluator.job.catalog.levels.channels == 3
    for name, stress in STRESSES.items():
        if not is_rgb and set(stress.knobs) <= set(RGB_KNOBS):
            continue
        evaluations = []
        for policy in stress.policies:
            evaluations.append(evaluator.score(images, PlanStream([(policy, 1)], key=(0,))))
        for level in stress.levels:
            changed = partial(_on_pixels, evaluator, stress, level)
            evaluations.append(evaluator.score(images, swap=changed))
        yield name, list(map(evaluator.job.task.scoring.error, evaluations))


def _on_pixels(evaluator: Evaluator, stress: Stress, level: float, images: Tensor) -> Tensor:
    """Changes a normalised batch as the pixels that it was."""
    assert stress.change
    constants = constants_on(evaluator.colours, images.shape[1], images.device)
    _, scale, offset = constants[:, :, None, None]
    pixels = ((images - offset) / scale).clamp(0, 255)
    pixels = pixels / 255 if evaluator.job.resize.bands else pixels.round().to(torch.uint8)
    return normalise(stress.change(pixels, level), evaluator.colours)


def weakest_points(scoring: Scorer, plain: float, errors: dict[str, list[float]]) -> list[str]:
    """A sentence on each change that raises the error most, the worst first."""
    means = {name: float(np.mean(own)) for name, own in errors.items()}
    weak = [name for name in errors if means[name] > plain + _LEAST_RISE * abs(plain)]
    lines = []
    for name in sorted(weak, key=lambda name: -means[name])[:_WEAKEST]:
        knobs = listing(list(STRESSES[name].knobs))
        lines.append(
            f"Weak under changes of {name}: the error goes from {scoring.shown(plain)} to "
            f"{scoring.shown(max(errors[name]))}. Train with more {knobs}."
        )
    return lines or ["None of these changes raises the error by a tenth."]
