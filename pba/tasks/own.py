"""The user's own Task, fitted into the product, with what it returns checked."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from pba.core.advice import user_code
from pba.core.errors import PBAError, UserCodeError
from pba.core.importing import imported
from pba.core.wording import brief
from pba.evolution.scores import Evaluation, Scores
from pba.models.footprint import Footprint
from pba.models.registry import materialised
from pba.policy.starters import FOR_POSITIONS
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.dry_run import footprint_of_loss
from pba.tasks.parts.label_space import LabelSpace, Reading
from pba.tasks.parts.learning import Defaults, FirstBatch, Learning
from pba.tasks.parts.predicting import Predicting
from pba.tasks.parts.reporting import Reporting
from pba.tasks.parts.scoring import Scorer
from pba.tasks.task import Task

_PLAIN = ""  # the key of a score that is a bare tensor


def own_task(given: Any) -> Task:
    """The user's Task, from an object, a class, or its name as package.module:Class."""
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
class OwnLabels(LabelSpace):
    """The labels of the user's task, which are neither checked nor stratified by."""

    # The built-in label space that read the targets. A Dataset's own targets have none.
    reader: LabelSpace | None = None

    def translated(self, other: Self, targets: np.ndarray) -> Reading:
        if self.reader and other.reader:
            return self.reader.translated(other.reader, targets)
        # A model's file does not say how labels were read, so the data's own reader is kept.
        return Reading(other, targets, np.full(len(targets), other.names == self.names))

    def totals(self, targets: np.ndarray) -> dict[str, int]:
        return self.reader.totals(targets) if self.reader else {}

    def summary(self, targets: np.ndarray) -> dict[str, str]:
        return self.reader.summary(targets) if self.reader else {}

    def caption(self, target: np.ndarray) -> str:
        return self.reader.caption(target) if self.reader else ""

    def for_own_task(self, targets: Any) -> Any:
        return self.reader.for_own_task(targets) if self.reader else targets


@dataclass(frozen=True)
class OwnLearning(Learning):
    """Calls the user's Task, whose class `model_name` names."""

    own: Task

    DEFAULTS = Defaults(
        adamw_rate=1e-3,
        mixed_precision=False,
        cuda_graph=False,
        is_normalised=False,
        suggests_fine_tuning=False,
        starters=FOR_POSITIONS,
    )

    def footprint(self, size: tuple[int, int], first_batch: FirstBatch) -> Footprint:
        return footprint_of_loss(self, first_batch, size)

    def model(self) -> nn.Module:
        with user_code(f"{self.model_name}.model"):
            model = self.own.model()
            if not isinstance(model, nn.Module):
                raise UserCodeError(
                    f"{self.model_name}.model must return an nn.Module, not {brief(model)}."
                )
            return materialised(model, self.size, self.channels)

    def _check_outputs(self, model: nn.Module) -> None:
        """Only the user's loss knows what they should be."""

    def running(self) -> AbstractContextManager[None]:
        return user_code(self.model_name)

    def outputs(self, model: nn.Module, images: Tensor) -> Tensor:
        return model(images)

    def loss(self, model: nn.Module, images: Tensor, targets: Any) -> Tensor:
        with user_code(f"{self.model_name}.loss"):
            loss = self.own.loss(model, images, self.labels.for_own_task(targets))
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
            raise UserCodeError(
                f"{self.model_name}.loss must return one number as a tensor that has a gradient, "
                f"not {brief(loss)}."
            )
        return loss.reshape(())

    def score(self, model: nn.Module, images: Tensor, targets: Any) -> dict[str, Tensor]:
        with user_code(f"{self.model_name}.score"):
            found = self.own.score(model, images, self.labels.for_own_task(targets))
            rows = found if isinstance(found, dict) else {_PLAIN: found}
            rows = {key: torch.as_tensor(value) for key, value in rows.items()}
        for value in rows.values():
            if value.shape[:1] != (len(images),):
                raise UserCodeError(
                    f"{self.model_name}.score must return a row for each of the {len(images)} "
                    f"images, but its shape is {tuple(value.shape)}."
                )
        if _PLAIN not in rows and _error_is_a_mean(self.own):
            raise UserCodeError(
                f"{self.model_name}.score returns a dict, so it also needs `error`."
            )
        return rows


@dataclass(frozen=True)
class OwnScorer(Scorer):
    own: Task
    title: str

    ERROR = "the task's own"
    IS_SHARE = False

    def error(self, evaluation: Evaluation) -> float:
        with user_code(f"{self.title}.error"):
            return float(self.own.error(evaluation.get(_PLAIN, evaluation)))

    def scores(self, evaluation: Evaluation) -> Scores:
        error = self.error(evaluation)
        return Scores(error if math.isfinite(error) else math.nan, error, error)

    def image_errors(self, evaluation: Evaluation, score: str) -> np.ndarray | None:
        if not _error_is_a_mean(self.own):
            return None
        return evaluation[_PLAIN].reshape(len(evaluation[_PLAIN]), -1).mean(1, dtype=float)

    def smooth_score(self, metric: str) -> str:
        return "error"


@dataclass(frozen=True)
class OwnPredicting(Predicting):
    title: str

    OUTPUT = "whatever the task's model gives"

    def check_can_predict(self) -> None:
        raise PBAError(
            f"Only {self.title} knows what its outputs mean. In Python, call the model "
            "that `pba.load_model` gives."
        )


@dataclass(frozen=True)
class OwnReporting(Reporting):
    scorer: Scorer

    def faults(self, evaluation: Evaluation) -> np.ndarray:
        errors = self.scorer.image_errors(evaluation, "error")
        return np.zeros(0) if errors is None else errors - min(0, errors.min())


@dataclass(frozen=True)
class OwnTask(ComposedTask):
    own: Task
    title: str

    NAME = "own"

    def __str__(self) -> str:
        return f"your task {self.title}"

    def as_setting(self) -> Task:
        return self.own

    def chosen_model(self, given: str | None, pretrained: bool, is_on_cpu: bool) -> str:
        if pretrained or given not in (None, self.title):
            raise PBAError(
                f"{self.title} makes its own model, so leave out --model and --pretrained."
            )
        return self.title

    def learning(
        self, model_name: str, size: tuple[int, int] | None = None, channels: int = 3
    ) -> Learning:
        return OwnLearning(self.labels, self.title, size, self.own, channels=channels)

    @property
    def scoring(self) -> Scorer:
        return OwnScorer(self.labels, self.own, self.title)

    def predicting(self, **options: Any) -> Predicting:
        return OwnPredicting(self.labels, self.title, **options)

    @property
    def reporting(self) -> Reporting:
        return OwnReporting(self.labels, self.scoring)


def _error_is_a_mean(own: Task) -> bool:
    return type(own).error is Task.error
