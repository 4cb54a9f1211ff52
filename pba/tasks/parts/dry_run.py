"""Runs a task's network on two images before any training, to check it and to measure it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from pba.core.errors import PBAError, UserCodeError
from pba.models.footprint import Footprint, measure
from pba.models.registry import is_custom

if TYPE_CHECKING:
    from pba.tasks.parts.learning import FirstBatch, Learning

_IMAGES = 2
# Cost is proportional to area, so larger images are measured at this side and scaled.
_LARGEST_SIDE = 512


def footprint_on_blanks(
    learning: "Learning", forward: Callable[[nn.Module, Tensor], Tensor], size: tuple[int, int]
) -> Footprint:
    """Measures a network that takes images alone. `forward` gives what its loss takes."""
    shape = size
    if not learning.size:
        shape = (min(size[0], _LARGEST_SIDE), min(size[1], _LARGEST_SIDE))
    scale = size[0] * size[1] / (shape[0] * shape[1])

    def attempt(layout: torch.memory_format) -> Footprint:
        images = torch.zeros(_IMAGES, learning.channels, *shape).contiguous(memory_format=layout)

        def run(model: nn.Module) -> Tensor:
            with learning.running():
                return forward(model, images)

        return _measured(learning, run, scale, layout)

    try:
        try:
            return attempt(torch.channels_last)
        except UserCodeError:
            return attempt(torch.contiguous_format)
    except Exception as error:
        if isinstance(error, PBAError) and not isinstance(error, UserCodeError):
            raise
        what = "RGB images"
        remedy = "Change --image-size or --model."
        if learning.channels != 3:
            what = f"{learning.channels}-band images"
            remedy = "Let your factory take in_chans, or choose three with --bands."
        raise PBAError(
            f"--model {learning.model_name} cannot train on {what} of {size[0]}x{size[1]}. "
            f"{remedy} {error}"
        ) from None


def footprint_of_loss(
    learning: "Learning", first_batch: "FirstBatch", size: tuple[int, int]
) -> Footprint:
    """Measures a network that needs targets to train. Its scores are tried too, so that a mistake
    in them does not wait for the first validation.
    """
    images, targets = first_batch(_IMAGES)

    def run(model: nn.Module) -> Tensor:
        return learning.loss(model, images, targets)

    scale = max(1, size[0] * size[1] / images[0, 0].numel())
    footprint = _measured(learning, run, scale, torch.contiguous_format)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        learning.score(learning.model().eval(), images, targets)
    return footprint


def _measured(
    learning: "Learning",
    run: Callable[[nn.Module], Tensor],
    scale: float,
    layout: torch.memory_format,
) -> Footprint:
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        footprint, output = measure(learning.model(), run, scale / _IMAGES, layout)
        if is_custom(learning.model_name):
            with learning.running():
                output.sum().backward()
    return footprint
