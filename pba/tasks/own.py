"""The user's own Task, fitted into the product, with what it returns checked."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pba.core.advice import user_code
from pba.core.errors import PBAError, UserCodeError
from pba.core.importing import imported
from pba.core.wording import brief
from pba.models.registry import materialised
from pba.policy.starters import FOR_POSITIONS
from pba.tasks.defaults import Defaults
from pba.tasks.full import FullTask
from pba.tasks.reading import Translation
from pba.tasks.scores import Evaluation, Scores
from pba.tasks.task import Task

_PLAIN = ""  # the key of a score that is a bare tensor


def own_task(given: Any) -> Task:
    """From an object, a class, or its name as package.module:Class."""
    with user_code(f"--task {task_name(given)}"):
        task = imported(given, "--task") if isinstance(given, str) else given
        if isinstance(task, type) and issubclass(task, Task):
            task = task()
    if not isinstance(task, Task):
        raise PBAError(f"--task must be a subclass of pba.Task, not {brief(task)}.")
    return task


def task_name(given: Any) -> str:
    if isinstance(given, str):
        return given
    kind = given if isinstance(given, type) else type(given)
    return f"{kind.__module__}:{kind.__qualname__}"


@dataclass(frozen=True)
class OwnTask(FullTask):
    own: Task
    title: str
    labels: FullTask | None = None  # that read the targets, unless they are a Dataset's own

    NAME = "own"
    DEFAULTS = Defaults(
        adamw_rate=1e-3,
        mixed_precision=False,
        is_normalised=False,
        suggests_fine_tuning=False,
        starters=FOR_POSITIONS,
    )
    CAN_GRAPH = False
    KNOWS_OUTPUTS = False
    TRAINS_ON_IMAGES_ALONE = False
    ERROR = "the task's own"
    IS_SHARE = False
    OUTPUT = "whatever the task's model gives"

    def __str__(self) -> str:
        return f"your task {self.title}"

    def as_setting(self) -> Task:
        return self.own

    def reader(self) -> FullTask:
        return self.labels or self

    def for_scoring(self, read: FullTask) -> FullTask:
        """Only that one knows how the data's labels were read."""
        return read

    def chosen_model(self, given: str | None, pretrained: bool, is_on_cpu: bool) -> str:
        if pretrained or given not in (None, self.title):
            raise PBAError(
                f"{self.title} makes its own model, so leave out --model and --pretrained."
            )
        return self.title

    def running(self) -> AbstractContextManager[None]:
        return user_code(self.title)

    def outputs(self, model: nn.Module, images: Tensor) -> Tensor:
        return model(images)

    def check_can_predict(self) -> None:
        raise PBAError(
            f"Only {self.title} knows what its outputs mean. In Python, call the model "
            "that `pba.load_model` gives."
        )

    def caption(self, target: np.ndarray) -> str:
        return self.labels.caption(target) if self.labels else ""

    def totals(self, targets: np.ndarray) -> dict[str, int]:
        return self.labels.totals(targets) if self.labels else {}

    def tally(self, targets: np.ndarray) -> dict[str, str]:
        return self.labels.tally(targets) if self.labels else {}

    def model(self) -> nn.Module:
        with user_code(f"{self.title}.model"):
            model = self.own.model()
            if not isinstance(model, nn.Module):
                raise UserCodeError(
                    f"{self.title}.model must return an nn.Module, not {brief(model)}."
                )
            return materialised(model, self.size)

    def loss(self, model: nn.Module, images: Tensor, targets: Any) -> Tensor:
        with user_code(f"{self.title}.loss"):
            loss = self.own.loss(model, images, self._as_expected(targets))
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
            raise UserCodeError(
                f"{self.title}.loss must return one number as a tensor that has a gradient, not "
                f"{brief(loss)}."
            )
        return loss.reshape(())

    def score(self, model: nn.Module, images: Tensor, targets: Any) -> dict[str, Tensor]:
        with user_code(f"{self.title}.score"):
            found = self.own.score(model, images, self._as_expected(targets))
            rows = found if isinstance(found, dict) else {_PLAIN: found}
            rows = {key: torch.as_tensor(value) for key, value in rows.items()}
        for value in rows.values():
            if value.shape[:1] != (len(images),):
                raise UserCodeError(
                    f"{self.title}.score must return a row for each of the {len(images)} images, "
                    f"but its shape is {tuple(value.shape)}."
                )
        if _PLAIN not in rows and self._is_mean():
            raise UserCodeError(f"{self.title}.score returns a dict, so it also needs `error`.")
        return rows

    def error(self, scores: Evaluation) -> float:
        with user_code(f"{self.title}.error"):
            return float(self.own.error(scores.get(_PLAIN, scores)))

    def scores(self, evaluation: Evaluation) -> Scores:
        error = self.error(evaluation)
        return Scores(error if math.isfinite(error) else math.nan, error, error)

    def image_errors(self, evaluation: Evaluation, score: str) -> np.ndarray | None:
        if not self._is_mean():
            return None
        return evaluation[_PLAIN].reshape(len(evaluation[_PLAIN]), -1).mean(1, dtype=float)

    def smooth_score(self, metric: str) -> str:
        return "error"

    def translated(self, other: FullTask, targets: np.ndarray) -> Translation:
        return Translation(targets, np.full(len(targets), other.names == self.names), [])

    def faults(self, evaluation: Evaluation) -> np.ndarray:
        errors = self.image_errors(evaluation, "error")
        return np.zeros(0) if errors is None else errors - min(0, errors.min())

    def _is_mean(self) -> bool:
        return type(self.own).error is Task.error

    def _as_expected(self, targets: Any) -> Any:
        return self.labels.for_own_task(targets) if self.labels else targets
