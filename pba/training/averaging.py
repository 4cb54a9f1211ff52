"""An average of the weights over the end of a span, which is scored in their place.

At a high learning rate, it predicts the final ranking far better than the last weights do.
Training goes on from the last weights.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

_SAMPLES = 20


class WeightAverage:
    """By hand, because torch's AveragedModel needs a model that can be deep-copied."""

    def __init__(
        self, epochs: range = range(0), share: float = 0, steps_per_epoch: int = 0
    ) -> None:
        """It covers the last `share` of these epochs."""
        count = round(share * len(epochs) * steps_per_epoch)
        last = epochs.stop * steps_per_epoch - 1
        self.steps = range(last, last - count, -max(1, count // _SAMPLES))  # that are sampled
        self._weights: list[Tensor] = []
        self._average: list[Tensor] = []
        self._samples = 0

    @torch.no_grad()
    def add(self, weights: list[Tensor]) -> None:
        """`weights` are the live tensors, and the same each time."""
        if not self._samples:
            self._weights = weights
            self._average = [torch.zeros_like(tensor) for tensor in weights]
        self._samples += 1
        torch._foreach_lerp_(self._average, self._weights, 1 / self._samples)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """The network holds the average within this block."""
        if not self._samples:
            yield
            return
        last = [tensor.detach().clone() for tensor in self._weights]
        self._load(self._average)
        try:
            yield
        finally:
            self._load(last)

    @torch.no_grad()
    def _load(self, values: list[Tensor]) -> None:
        torch._foreach_copy_(self._weights, values)
