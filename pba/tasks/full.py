"""A Task with all that check, predict and the reports need besides. Only the product has these."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from torch import Tensor, nn

from pba.errors import PBAError
from pba.models.registry import Pretrained, build_model, load_pretrained
from pba.policy.starters import FOR_PICTURES, Starters
from pba.tasks.labels import Labels
from pba.tasks.scores import Evaluation, Scores, jackknife
from pba.tasks.task import Task


class Reading(NamedTuple):
    task: "FullTask"
    targets: np.ndarray  # a row for each image
    known: np.ndarray  # whether each has a target


class Part(NamedTuple):
    """A class, a tag, or whatever else an error can be broken down by."""

    name: str
    images: int
    error: float


class Translation(NamedTuple):
    targets: np.ndarray
    known: np.ndarray  # whether each image can be scored
    strangers: list[str]  # labels that the model cannot give


@dataclass(frozen=True)
class FullTask(Task):
    names: list[str]  # of the network's outputs
    model_name: str = field(default="", kw_only=True)
    size: tuple[int, int] | None = field(default=None, kw_only=True)  # of its input, if fixed

    NAME: ClassVar[str]
    NOUN: ClassVar[str]  # for the names
    PART: ClassVar[str] = "class"
    ERROR: ClassVar[str]  # what the error is, in words
    OUTPUT: ClassVar[str]  # what a loaded model gives, in words
    IS_SHARE: ClassVar[bool] = True  # the error is shown in percent
    MODELS: ClassVar[tuple[str, str]] = ("compact-narrow", "compact")  # for a CPU and a GPU
    CAN_GRAPH: ClassVar[bool] = True  # the loss never reads from the device
    BASELINES: ClassVar[tuple[str, ...]] = ("mild",)  # beside those that all tasks have
    STARTERS: ClassVar[Starters] = FOR_PICTURES

    # From the data.

    @classmethod
    def read(cls, labels: Labels, trained: np.ndarray) -> Reading:
        """`trained` marks the images whose labels may shape the task."""
        raise NotImplementedError

    def fitted(self, train: np.ndarray) -> Self:
        """With whatever it takes from the targets of the training split."""
        return self

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """A number for each image. A split that is made takes its share of every stratum."""
        return np.zeros(len(targets), int)

    def obstacle(self) -> str | None:
        """Why nothing can be learned from this data, if so."""
        return None

    def warnings(self, targets: dict[str, np.ndarray]) -> Iterator[str]:
        """What to know about the targets of each split."""
        return iter(())

    def tally(self, targets: np.ndarray) -> dict[str, str]:
        """The rows of `pba check`, for one split."""
        return {}

    def caption(self, target: np.ndarray) -> str:
        return ""

    def sample_target(self, target: np.ndarray) -> Any:
        """As ImageDataset gives it."""
        return target.copy()

    def __str__(self) -> str:
        noun = (
            self.NOUN if len(self.names) != 1 else self.NOUN.removesuffix("s").replace("sse", "ss")
        )
        return f"{self.NAME}, {len(self.names):,} {noun}"

    # The network.

    def model(self) -> nn.Module:
        return build_model(self.model_name, self.output_count(), self.size, self.NAME)

    def pretrained(self) -> Pretrained:
        return load_pretrained(self.model_name, self.output_count(), self.size, self.NAME)

    def output_count(self) -> int:
        return len(self.names)

    def output_shape(self, images: Tensor) -> tuple[int | str, ...]:
        """For one image. A name stands for any length."""
        return (self.output_count(),)

    def outputs(self, model: nn.Module, images: Tensor) -> Tensor:
        found, wanted = model(images), (images.shape[0], *self.output_shape(images))
        if isinstance(found, Mapping) and "out" in found:  # as torchvision's segmenters give it
            found = found["out"]
        if isinstance(found, Tensor):
            if found.ndim < len(wanted) and wanted[0] == 1:  # squeeze() also took the batch
                found = found[None]
            sides = zip(found.shape, wanted, strict=False)
            if found.ndim == len(wanted) and all(isinstance(b, str) or a == b for a, b in sides):
                return found
        raise PBAError(
            f"--model {self.model_name} must give outputs of shape "
            f"(images, {', '.join(map(str, wanted[1:]))}), not "
            f"{tuple(found.shape) if isinstance(found, Tensor) else type(found).__name__}."
        )

    # Scores. An evaluation has the rows of `score`, with each image's loss as "losses".

    @abstractmethod
    def score(self, model: nn.Module, images: Tensor, targets: Any) -> dict[str, Tensor]: ...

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

    def true_and_found(self, evaluation: Evaluation) -> tuple[np.ndarray, np.ndarray] | None:
        """Each image's class and the predicted one, if an image has one class."""
        return None

    def shown(self, error: float, decimals: int = 1) -> str:
        return f"{error:.{decimals}%}" if self.IS_SHARE else f"{error:.4g}"

    # A trained model.

    def details(self) -> dict[str, Any]:
        """Its fields beyond the names, for the model's file."""
        return {}

    def translated(self, other: "FullTask", targets: np.ndarray) -> Translation:
        """From targets that `other` read from other data, to this task's own numbering."""
        raise NotImplementedError

    def places(self, names: list[str]) -> np.ndarray:
        """Each name's number among this task's, or -1."""
        numbers = {name: number for number, name in enumerate(self.names)}
        return np.array([numbers.get(name, -1) for name in names], np.int32)

    def strangers(self, other: "FullTask") -> list[str]:
        return sorted(set(other.names) - set(self.names))

    def parts(self, evaluation: Evaluation) -> list[Part]:
        return []

    def faults(self, evaluation: Evaluation) -> np.ndarray:
        """How badly each image went: 0 where all is right."""
        return evaluation["losses"]

    def described(self, output: Tensor) -> str:
        """One image's prediction, as `caption` would put it."""
        return ""

    def predictions(self, outputs: Tensor) -> list[Any]:
        raise NotImplementedError

    def csv_columns(self, outputs: Tensor) -> dict[str, list[str]]:
        raise NotImplementedError
