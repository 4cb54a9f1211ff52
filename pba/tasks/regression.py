"""One or more numbers for each image. The network learns them standardised."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from torch import Tensor, nn

from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.formats.labels import Labels
from pba.policy.starters import FOR_POSITIONS
from pba.tasks.defaults import Defaults
from pba.tasks.full import FullTask
from pba.tasks.reading import Reading, Translation
from pba.tasks.scores import Evaluation
from pba.tasks.scoring import Part

_STRATA = 10


@dataclass(frozen=True)
class Regression(FullTask):
    centres: tuple[float, ...] = ()
    scales: tuple[float, ...] = ()

    NAME = "regression"
    NOUNS = ("number", "numbers")
    DEFAULTS = Defaults(free_policies=(), starters=FOR_POSITIONS)
    ERROR = "the mean absolute error"
    IS_SHARE = False
    PART = "number"
    OUTPUT = "(batch, classes) of numbers, in the labels' units"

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
        targets = labels.spread(table.astype(np.float32), np.nan)
        return Reading(cls(names), targets, np.isfinite(targets).all(1))

    def fitted(self, train: np.ndarray) -> Self:
        if not len(train):
            return self
        centres = train.mean(0, float)
        scales = train.std(0, float)
        return replace(self, centres=tuple(centres.tolist()), scales=tuple(scales.tolist()))

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Ranges of the first number that hold equally many images."""
        count = min(_STRATA, len(targets) // 10)
        ranks = np.searchsorted(np.sort(targets[:, 0]), targets[:, 0])
        return ranks * count // max(1, len(targets))

    def in_users_units(self, outputs: Tensor) -> Tensor:
        """Column by column, since a tensor of the constants would be copied to the GPU."""
        result = outputs.float().clone()
        for column, (centre, scale) in enumerate(zip(self.centres, self.scales, strict=True)):
            result[:, column] = outputs[:, column].float() * scale + centre
        return result

    def _standardised(self, targets: Tensor) -> Tensor:
        result = targets.clone()
        for column, (centre, scale) in enumerate(zip(self.centres, self.scales, strict=True)):
            result[:, column] = (targets[:, column] - centre) / (scale or 1)
        return result

    def loss(self, model: nn.Module, images: Tensor, targets: Tensor) -> Tensor:
        return (self.outputs(model, images) - self._standardised(targets)).abs().mean()

    def score(self, model: nn.Module, images: Tensor, targets: Tensor) -> dict[str, Tensor]:
        outputs = self.outputs(model, images)
        return {
            "truths": targets,
            "numbers": self.in_users_units(outputs),
            "misses": (self.in_users_units(outputs) - targets).abs().mean(1),
            "losses": (outputs - self._standardised(targets)).abs().mean(1),
        }

    def error(self, scores: Evaluation) -> float:
        return float(scores["misses"].mean(dtype=float))

    def constant_error(self, targets: np.ndarray, metric: str) -> float:
        return float(np.abs(targets - np.median(targets, 0)).mean(dtype=float))

    def image_errors(self, evaluation: Evaluation, score: str) -> np.ndarray:
        return evaluation["losses" if score == "loss" else "misses"]

    def details(self) -> dict[str, Any]:
        return {"centres": self.centres, "scales": self.scales}

    def translated(self, other: FullTask, targets: np.ndarray) -> Translation:
        places = [0] if len(self.names) == len(other.names) == 1 else other.places(self.names)
        is_whole = min(places) >= 0
        return Translation(targets[:, places], np.full(len(targets), is_whole), [])

    def parts(self, evaluation: Evaluation) -> list[Part]:
        misses = np.abs(evaluation["numbers"] - evaluation["truths"])
        means = zip(self.names, misses.mean(0, float), strict=True)
        return [Part(name, len(misses), mean) for name, mean in means]

    def true_and_predicted(self, evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray]:
        return evaluation["truths"], evaluation["numbers"]

    def described(self, output: Tensor) -> str:
        return self.caption(self.in_users_units(output[None])[0].numpy())

    def predictions(self, outputs: Tensor) -> list[Any]:
        return self.in_users_units(outputs).squeeze(1).tolist()

    def csv_columns(self, outputs: Tensor) -> dict[str, list[str]]:
        columns = zip(self.names, self.in_users_units(outputs).T.tolist(), strict=True)
        return {name: [f"{value:.7g}" for value in column] for name, column in columns}

    def caption(self, target: np.ndarray) -> str:
        return ", ".join(f"{value:.4g}" for value in target)

    def sample_target(self, target: np.ndarray) -> Tensor:
        return Tensor(target.tolist())

    def for_own_task(self, targets: Tensor) -> Tensor:
        return targets.float()

    def tally(self, targets: np.ndarray) -> dict[str, str]:
        return {
            f"{words} {name}": f"{summary(column):.4g}" if len(column) else ""
            for name, column in zip(self.names, targets.T, strict=True)
            for words, summary in (("least", np.min), ("mean", np.mean), ("greatest", np.max))
        }

    def obstacle(self) -> str | None:
        if any(self.scales):
            return None
        return "The training images have no numbers that differ. Check --label-column."
