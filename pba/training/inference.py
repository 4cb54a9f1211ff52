"""The one way to run a trained network: for validation, evaluate, predict and export."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pba.augment.engine.colours import Colours, normalise
from pba.tasks.parts.learning import Learning


class Inference(NamedTuple):
    """The network computes in the dtype of `colours`, which also say how to normalise."""

    learning: Learning
    network: nn.Module
    colours: Colours
    layout: torch.memory_format = torch.contiguous_format

    def outputs(self, pixels: Tensor) -> Tensor:
        """The outputs for a batch of uint8 images."""
        with self._running(normalise(pixels, self.colours)) as images:
            return self.learning.outputs(self.network, images)

    def score(self, normalised: Tensor, targets: Any) -> dict[str, Tensor]:
        """A feed normalises with `colours` itself, since augmenting does so in the same pass."""
        with self._running(normalised) as images:
            return self.learning.score(self.network, images, targets)

    @contextmanager
    def _running(self, images: Tensor) -> Iterator[Tensor]:
        with ExitStack() as stack:
            stack.enter_context(self.learning.running())
            if self.colours.dtype != torch.float32:
                stack.enter_context(torch.autocast(images.device.type, self.colours.dtype))
            yield images.contiguous(memory_format=self.layout)
