"""A task's third job: to sum up an evaluation, and to break it down for a report."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from pba.tasks.scores import Evaluation, Scores, jackknife
from pba.tasks.task import Task


class Part(NamedTuple):
    """A class, a tag, or whatever else an error can be broken down by."""

    name: str
    images: int
    error: float


class Scoring(Task):
    ERROR: ClassVar[str]  # what the error is, in words
    IS_SHARE: ClassVar[bool] = True  # the error is shown in percent
    HAS_ACCURACY: ClassVar[bool] = False  # which is 1 - error, and can be balanced by class
    PART: ClassVar[str] = "class"
    MISTAKES: ClassVar[str] = ""  # how to read the pictures of a report's mistakes
    MISTAKE_SIZE: ClassVar[tuple[int, int]] = (192, 96)

    @abstractmethod
    def score(self, model: nn.Module, images: Tensor, targets: Any) -> dict[str, Tensor]:
        """The rows of an evaluation, with each image's loss as "losses"."""

    def scores(self, evaluation: Evaluation) -> Scores:
        error = self.error(evaluation)
        return Scores(float(evaluation["losses"].mean(dtype=float)), error, error)

    def image_errors(self, evaluation: Evaluation, score: str) -> np.ndarray | None:
        """Values whose mean is that field of Scores, if it is a mean over images."""
        return evaluation["losses"] if score == "loss" else None

    def image_scores(self, evaluation: Evaluation, score: str, blocks: np.ndarray) -> np.ndarray:
        """Values whose mean is the score, and whose spread between `blocks` shows its noise."""
        exact = self.image_errors(evaluation, score)
        return jackknife(self.error, evaluation, blocks) if exact is None else exact

    def smooth_score(self, metric: str) -> str:
        """The field of Scores that follows the metric with the least noise."""
        return "loss" if metric == "loss" else "error"

    def smooth_scores(self, evaluation: Evaluation, metric: str, blocks: np.ndarray) -> np.ndarray:
        return self.image_scores(evaluation, self.smooth_score(metric), blocks)

    def constant_error(self, targets: np.ndarray, metric: str) -> float | None:
        """Of giving all of these images the commonest answer, if that is known."""
        return None

    def figures(self, evaluation: Evaluation) -> dict[str, float]:
        """Shares that the task's field reports beside the error, where higher is better."""
        return {}

    def shown(self, error: float, decimals: int = 1) -> str:
        return f"{error:.{decimals}%}" if self.IS_SHARE else f"{error:.4g}"

    # The sections of a report. One that a task leaves empty is left out.

    def parts(self, evaluation: Evaluation) -> list[Part]:
        return []

    def faults(self, evaluation: Evaluation) -> np.ndarray:
        """How badly each image went: 0 where all is right."""
        return evaluation["losses"]

    def true_and_found(self, evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray] | None:
        """Each image's class and the predicted one, if an image has one class."""
        return None

    def true_and_predicted(self, evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray] | None:
        """Each image's numbers and the predicted ones, if it has any."""
        return None
