"""The one way to run a trained network: for validation, evaluate, predict and export."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pba.augment.engine.colours import Colours, normalise
from pba.tasks.full import FullTask


class Inference(NamedTuple):
    """The network computes in the dtype of `colours`, which also say how to normalise."""

    task: FullTask
    network: nn.Module
    colours: Colours
    layout: torch.memory_format = torch.contiguous_format

    def outputs(self, pixels: Tensor) -> Tensor:
        """For a batch of uint8."""
        with self._running(normalise(pixels, self.colours)) as images:
            return self.task.outputs(self.network, images)

    def score(self, normalised: Tensor, targets: Any) -> dict[str, Tensor]:
        """A feed normalises with `colours` itself, since augmenting does so in the same pass."""
        with self._running(normalised) as images:
            return self.task.score(self.network, images, targets)

    @contextmanager
    def _running(self, images: Tensor) -> Iterator[Tensor]:
        with ExitStack() as stack:
            stack.enter_context(self.task.running())
            if self.colours.dtype != torch.float32:
                stack.enter_context(torch.autocast(images.device.type, self.colours.dtype))
            yield images.contiguous(memory_format=self.layout)
