"""The public Task: all that a search needs to know of what a network learns."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from torch import Tensor, nn


class Task(ABC):
    """Subclass it to search for a task of your own. docs/tasks.md has a whole example.

    `images` is a batch of floats from 0 to 1, as NCHW. `targets` holds what each sample has beside
    its image, moved along with it: one tensor if all are of one shape, and otherwise a list.
    """

    @abstractmethod
    def model(self) -> nn.Module:
        """A network that has not been trained yet."""

    @abstractmethod
    def loss(self, model: nn.Module, images: Tensor, targets: Any) -> Tensor:
        """One number to minimise, for a training batch."""

    @abstractmethod
    def score(self, model: nn.Module, images: Tensor, targets: Any) -> Tensor | dict[str, Tensor]:
        """Each image's error, lower being better. The model is in eval mode.

        For an error that is no mean over images, return what `error` needs instead: a tensor, or a
        dict of them, with one row for each image.
        """

    def error(self, scores: Any) -> float:
        """The error of many images, from their rows of `score` as NumPy arrays."""
        return float(np.mean(scores, dtype=float))
