"""The part of a task that shows where a trained model fails."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from PIL import Image
from torch import Tensor

from pba.evolution.scores import Evaluation
from pba.tasks.parts.label_space import LabelSpace


class Part(NamedTuple):
    """A class, a tag, or whatever else an error can be broken down by."""

    name: str
    images: int
    error: float


class Example(Protocol):
    """An image that the model got wrong. Nothing is read or computed until it is asked for."""

    @property
    def fault(self) -> float: ...

    def original(self) -> Image.Image:
        """The whole image, made small."""

    def output(self) -> Tensor:
        """The network's outputs."""

    def label(self) -> Tensor:
        """The target, as a batch holds it."""

    def network_input(self, drawn: Tensor | None = None) -> Image.Image:
        """The image as the network saw it. `drawn` is a label to lay over it."""


@dataclass(frozen=True)
class Reporting:
    """Each method fills one section of a report. A section that stays empty is left out."""

    labels: LabelSpace

    PART: ClassVar[str] = "class"
    MISTAKES: ClassVar[str] = ""  # how to read the pictures of the mistakes
    MISTAKE_SIZE: ClassVar[tuple[int, int]] = (192, 96)

    def figures(self, evaluation: Evaluation) -> dict[str, float]:
        """Shares that the task's field reports beside the error, where higher is better."""
        return {}

    def parts(self, evaluation: Evaluation) -> list[Part]:
        return []

    def true_and_predicted(self, evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray] | None:
        """Each image's numbers and the predicted ones, for a scatter plot."""
        return None

    def faults(self, evaluation: Evaluation) -> np.ndarray:
        """How badly each image went: 0 where all is right."""
        return evaluation["losses"]

    def mistake(self, example: Example) -> tuple[list[Image.Image], str]:
        """The pictures that show a mistake, and the model's answer in words."""
        return [example.original()], f"error {example.fault:.4g}"
