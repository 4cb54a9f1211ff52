"""A program's own scores: from what its function returns, to what a search ranks by."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import Tensor

from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.evolution.scores import Evaluation, Scores

ERRORS = "errors"  # the one key of an evaluation


def as_errors(returned: Any, higher_is_better: bool) -> np.ndarray:
    """One number, or one for each image. Lower is better."""
    try:
        values = _as_array(returned)
    except (TypeError, ValueError):
        values = np.empty(0)
    if not values.size or values.squeeze().ndim > 1:
        found = f"shape {values.shape}" if values.size else brief(returned)
        raise PBAError(
            f"The scoring function must return one number, or one for each image, not {found}."
        )
    return 1 - values.ravel() if higher_is_better else values.ravel()


def _as_array(value: Any) -> np.ndarray:
    if isinstance(value, Tensor):
        return value.cpu().double().numpy(force=True)
    if value is None or isinstance(value, str | Mapping):
        raise TypeError
    if isinstance(value, list | tuple):
        parts = list(map(_as_array, value))
        if isinstance(value, tuple) and len(parts) <= 3:  # such as (loss, accuracy)
            raise TypeError
        return np.concatenate([np.atleast_1d(part) for part in parts])
    return np.asarray(value, float)


class ProgramScoring:
    """Its error stands for every score. One number is given to all images alike."""

    @property
    def names(self) -> list[str]:
        return []

    def scores(self, evaluation: Evaluation) -> Scores:
        error = float(evaluation[ERRORS].mean())
        return Scores(error, error, error)

    def image_errors(self, evaluation: Evaluation, score: str) -> np.ndarray:
        return evaluation[ERRORS]

    def image_scores(self, evaluation: Evaluation, score: str, blocks: np.ndarray) -> np.ndarray:
        return evaluation[ERRORS]

    def smooth_score(self, metric: str) -> str:
        return "error"

    def smooth_scores(self, evaluation: Evaluation, metric: str, blocks: np.ndarray) -> np.ndarray:
        return evaluation[ERRORS]

    def true_and_found(self, evaluation: Evaluation) -> None:
        return None
