"""How a learner did on a split. Lower is better."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pba.core.wording import shown_error

# What a learner measured, with a row for each image. Only its own Scoring reads it.
Evaluation = dict[str, np.ndarray]

# The score that each --metric goes by.
METRICS = {"accuracy": "error", "balanced-accuracy": "balanced_error", "loss": "loss"}


def score_name(metric: str) -> str:
    return METRICS[metric].replace("_", " ")


@dataclass(frozen=True)
class Scores:
    loss: float
    error: float
    balanced_error: float

    def by(self, metric: str) -> float:
        return getattr(self, METRICS[metric])

    def shown(self, metric: str, is_share: bool, decimals: int = 1) -> str:
        return shown_error(self.by(metric), is_share and metric != "loss", decimals)

    def named(self, split: str) -> dict[str, Any]:
        """The scores under a summary's keys, such as val_error."""
        return {f"{split}_{name}": value for name, value in vars(self).items()}


class Scoring(Protocol):
    """Turns a learner's evaluations into scores. `score` names a field of Scores."""

    @property
    def names(self) -> list[str]:
        """The classes that `true_and_found` counts."""

    def scores(self, evaluation: Evaluation) -> Scores: ...

    def image_errors(self, evaluation: Evaluation, score: str) -> np.ndarray | None:
        """Values whose mean is the score, if that is a mean over images."""

    def image_scores(self, evaluation: Evaluation, score: str, blocks: np.ndarray) -> np.ndarray:
        """Values whose mean is the score, and whose spread between `blocks` shows its noise."""

    def smooth_score(self, metric: str) -> str:
        """The field of Scores that follows the metric with the least noise."""

    def smooth_scores(self, evaluation: Evaluation, metric: str, blocks: np.ndarray) -> np.ndarray:
        """The smooth score of each image."""

    def true_and_found(self, evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray] | None:
        """Each image's class and the predicted one, if an image has one class."""


def jackknife(
    error: Callable[[Evaluation], float], evaluation: Evaluation, blocks: np.ndarray
) -> np.ndarray:
    """Tukey's pseudo-values, which let any error be treated as a mean over images.

    Each image gets the value of its block, found by how the error moves when that is left out.
    """
    whole = error(evaluation)
    sizes = np.bincount(blocks)
    pulls = np.zeros(len(sizes))
    for block in np.flatnonzero((sizes > 0) & (sizes < len(blocks))):
        rest = error({key: rows[blocks != block] for key, rows in evaluation.items()})
        pulls[block] = (len(blocks) / sizes[block] - 1) * (whole - rest)
    return whole + pulls[blocks] - pulls[blocks].mean()
