"""One or more numbers for each image. The network learns them standardised."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.evolution.scores import Evaluation
from pba.formats.labels import Labels
from pba.formats.options import Wanted
from pba.policy.starters import FOR_POSITIONS
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.label_space import LabelSpace, Reading
from pba.tasks.parts.learning import Defaults, Learning
from pba.tasks.parts.predicting import Extent, Predicting
from pba.tasks.parts.reporting import Example, Part, Reporting
from pba.tasks.parts.scoring import Scorer

_STRATA = 10


@dataclass(frozen=True)
class Numbers(LabelSpace):
    centres: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()

    NOUNS = ("number", "numbers")
    STORED = ("centres", "scales")
    DTYPE = torch.float32

    @classmethod
    def read(cls, labels: Labels, trained: np.ndarray) -> Reading:
        table = labels.table()
        names = labels.columns or ["number"]
        cells = labels.cells()
        not_numbers = np.argwhere(np.isinf(table))
        if len(not_numbers):
            row, column = not_numbers[0]
            raise PBAError(
                f"{brief(cells[row][column])} in the column {names[column]!r} is not a number. "
                "Mend or empty that cell, or name other columns with --label-column."
            )
        for name, column in zip(names, zip(*cells, strict=True), strict=False):
            _refuse_unclear_separators(name, column)
        targets = labels.spread(table.astype(np.float32), np.nan)
        return Reading(cls(names), targets, np.isfinite(targets).all(1))

    def fitted(self, train: np.ndarray) -> Self:
        if not len(train):
            return self
        centres = train.mean(0, float)
        scales = train.std(0, float)
        return replace(self, centres=tuple(centres.tolist()), scales=tuple(scales.tolist()))

    def translated(self, other: Self, targets: np.ndarray) -> Reading:
        columns = other.numbers_of(self.names)
        if len(self.names) == len(other.names) == 1:  # a single column may have any name
            columns[0] = 0
        return Reading(self, targets[:, columns], np.full(len(targets), columns.min() >= 0))

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Ranges of the first number that hold equally many images."""
        count = min(_STRATA, len(targets) // 10)
        ranks = np.searchsorted(np.sort(targets[:, 0]), targets[:, 0])
        return ranks * count // max(1, len(targets))

    def obstacle(self) -> str | None:
        if any(self.scales):
            return None
        return "The training images have no numbers that differ. Check --label-column."

    def summary(self, targets: np.ndarray) -> dict[str, str]:
        return {
            f"{words} {name}": f"{statistic(column):.4g}" if len(column) else ""
            for name, column in zip(self.names, targets.T, strict=True)
            for words, statistic in (("least", np.min), ("mean", np.mean), ("greatest", np.max))
        }

    def caption(self, target: np.ndarray) -> str:
        return ", ".join(f"{value:.4g}" for value in target)

    def standardised(self, targets: Tensor) -> Tensor:
        result = targets.clone()
        for column, (centre, scale) in enumerate(zip(self.centres, self.scales, strict=True)):
            result[:, column] = (targets[:, column] - centre) / (scale or 1)
        return result

    def unstandardised(self, outputs: Tensor) -> Tensor:
        # Column by column, since a tensor of the constants would be copied to the GPU.
        result = outputs.float().clone()
        for column, (centre, scale) in enumerate(zip(self.centres, self.scales, strict=True)):
            result[:, column] = outputs[:, column].float() * scale + centre
        return result


class NumberLearning(Learning):
    labels: Numbers

    DEFAULTS = Defaults(free_policies=(), starters=FOR_POSITIONS)
    # Half of the standardised numbers are negative, and a third lie beyond 1 or -1.
    WRONG_ENDS = {"Relu": "a ReLU", "Softplus": "a softplus", "Tanh": "a tanh", "Exp": "exp"}

    def loss(self, model: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
        return (self.outputs(model, images) - self.labels.standardised(targets)).abs().mean()

    def score(self, model: nn.Module, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        outputs = self.outputs(model, images)
        numbers = self.labels.unstandardised(outputs)
        return {
            "truths": targets,
            "numbers": numbers,
            "misses": (numbers - targets).abs().mean(1),
            "losses": (outputs - self.labels.standardised(targets)).abs().mean(1),
        }


class NumberScorer(Scorer):
    ERROR = "the mean absolute error"
    IS_SHARE = False

    def error(self, evaluation: Evaluation) -> float:
        return float(evaluation["misses"].mean(dtype=float))

    def constant_scores(self, targets: np.ndarray) -> dict[str, float]:
        return {"error": float(np.abs(targets - np.median(targets, 0)).mean(dtype=float))}

    def image_errors(self, evaluation: Evaluation, score: str) -> np.ndarray:
        return evaluation["losses" if score == "loss" else "misses"]


class NumberPredicting(Predicting):
    labels: Numbers

    OUTPUT = "(batch, classes) of numbers, in the labels' units"

    def model_outputs(self, outputs: Tensor) -> Tensor:
        return self.labels.unstandardised(outputs)

    def prediction(self, output: Tensor, extent: Extent) -> float | list[float]:
        return self.model_outputs(output[None]).squeeze().tolist()

    def cells(self, output: Tensor, extent: Extent) -> dict[str, str]:
        (numbers,) = self.model_outputs(output[None]).tolist()
        named = zip(self.labels.names, numbers, strict=True)
        return {name: f"{number:.7g}" for name, number in named}


class NumberReporting(Reporting):
    labels: Numbers

    PART = "number"

    def parts(self, evaluation: Evaluation) -> list[Part]:
        misses = np.abs(evaluation["numbers"] - evaluation["truths"])
        means = zip(self.labels.names, misses.mean(0, float), strict=True)
        return [Part(name, len(misses), mean) for name, mean in means]

    def true_and_predicted(self, evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray]:
        return evaluation["truths"], evaluation["numbers"]

    def mistake(self, example: Example) -> tuple[list[Image.Image], str]:
        (numbers,) = self.labels.unstandardised(example.output()[None]).numpy()
        return [example.original()], self.labels.caption(numbers)


class Regression(ComposedTask):
    NAME = "regression"
    WANTED = Wanted(amounts=True)
    LABELS = Numbers
    LEARNING = NumberLearning
    SCORING = NumberScorer
    PREDICTING = NumberPredicting
    REPORTING = NumberReporting


def _refuse_unclear_separators(name: str, column: Sequence[str]) -> None:
    commas = [cell for cell in column if "," in cell]
    if commas and all(re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        raise PBAError(
            f"In the column {name!r}, the comma of {commas[0]} could mark decimals or "
            "thousands. Save it with a decimal point, and no thousands separator."
        )
    points = [cell for cell in column if re.fullmatch(r"[+-]?[1-9]\d{0,2}\.\d{3}", cell)]
    if commas and points:
        raise PBAError(
            f"The column {name!r} has decimal commas, as in {commas[0]}, so the point of "
            f"{points[0]} may mark thousands. Save it with no thousands separator, and one "
            "kind of decimal mark."
        )
