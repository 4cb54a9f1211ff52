"""All that data, training, the search and the comparison know of a task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from pba.tasks.scores import METRICS, Scores

# What a task measured on each image of a split, in the catalog's order. Only that task reads it.
Evaluation = dict[str, np.ndarray]


@dataclass(frozen=True)
class Task(ABC):
    names: list[str]  # of the network's outputs

    @abstractmethod
    def targets(self, labels: list[str], numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The target of each image, whose label is `labels[number]`, and whether it has one."""

    @abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A number for each image. A split that is made takes its share of every stratum."""

    @abstractmethod
    def output_shape(self) -> tuple[int, ...]:
        """Of the network's output for one image."""

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Of a batch. It may run in a CUDA graph, so it must not read from the device."""

    @abstractmethod
    def measure(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """A batch's part of an Evaluation."""

    @abstractmethod
    def image_scores(self, evaluation: Evaluation, score: str) -> np.ndarray:
        """A value for each image, whose mean is that field of `Scores`."""

    def scores(self, evaluation: Evaluation) -> Scores:
        means = {s: self.image_scores(evaluation, s).mean(dtype=float) for s in METRICS.values()}
        return Scores(**{score: float(mean) for score, mean in means.items()})

    def smooth_scores(self, evaluation: Evaluation, metric: str) -> np.ndarray:
        """A loss for each image, whose mean follows the metric with less noise."""
        return self.image_scores(evaluation, "loss")

    def caption(self, target: np.ndarray) -> str:
        return str(target)

    def obstacle(self) -> str | None:
        """Why nothing can be learned from this data, if so."""
        return None

    def warnings(self, targets: dict[str, np.ndarray]) -> Iterator[str]:
        """What to know about the targets of each split."""
        return iter(())
