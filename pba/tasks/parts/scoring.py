"""The part of a task that sums up an evaluation. It needs no network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pba.core.errors import PBAError
from pba.core.wording import shown_error
from pba.evolution.scores import Evaluation, Scores, jackknife
from pba.tasks.parts.label_space import LabelSpace


@dataclass(frozen=True)
class Scorer(ABC):
    """The `Scoring` of a search or a comparison. `score` names a field of Scores."""

    labels: LabelSpace

    ERROR: ClassVar[str]  # what the error is, in words
    IS_SHARE: ClassVar[bool] = True  # the error's unit: a share of 1, or else the labels' own

    @property
    def names(self) -> list[str]:
        return self.labels.names

    def check_metric(self, metric: str) -> None:
        """Raises if this task cannot go by that --metric."""
        if metric == "balanced-accuracy":
            raise PBAError(f"--metric {metric} is for classification. Leave it out, or give loss.")

    @abstractmethod
    def error(self, evaluation: Evaluation) -> float: ...

    def scores(self, evaluation: Evaluation) -> Scores:
        error = self.error(evaluation)
        return Scores(float(evaluation["losses"].mean(dtype=float)), error, error)

    def constant_scores(self, targets: np.ndarray) -> dict[str, float]:
        """The scores of giving every image the commonest answer, as far as they are known."""
        return {}

    # Image by image, which shows how noisy a score is.

    def image_errors(self, evaluation: Evaluation, score: str) -> np.ndarray | None:
        """Values whose mean is the score, if that is a mean over images."""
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

    def true_and_found(self, evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray] | None:
        """Each image's class and the predicted one, if an image has one class."""
        return None

    # For people.

    def shown(self, error: float, decimals: int = 1) -> str:
        return shown_error(error, self.IS_SHARE, decimals)

    def explanation(self) -> list[str]:
        """The lines to print after an error, where its meaning is not plain."""
        return [f"The error is {self.ERROR}."]

    def curves(self, scores: Scores) -> dict[str, float]:
        """What TensorBoard plots beside the loss, by the names that the task's field uses."""
        return {"error": scores.error}
