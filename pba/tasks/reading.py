"""A task's first job: to make targets of the labels that the data has, and to describe them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from torch import Tensor

from pba.formats.labels import Labels

if TYPE_CHECKING:
    from pba.tasks.full import FullTask


class Wanted(NamedTuple):
    """Where to look for labels once --task has named this task."""

    masks: bool = False
    boxes: bool = False
    tags: bool = False
    text: bool = False  # and so a cell is never taken apart
    classes: bool = False  # and so folders will do
    columns: tuple[str, ...] = ()  # of a table, which are preferred to the others
    is_open: bool = False  # no built-in task was named


class Reading(NamedTuple):
    task: "FullTask"
    targets: np.ndarray  # a row for each image
    known: np.ndarray  # whether each has a target


class Translation(NamedTuple):
    targets: np.ndarray
    known: np.ndarray  # whether each image can be scored
    unknown_labels: list[str]  # that the model cannot give


class ReadsLabels:
    names: list[str]

    WANTED: ClassVar[Wanted] = Wanted()
    UNKNOWN_LABELS: ClassVar[str] = "are left out"  # what becomes of them in an evaluation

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

    def notes(self) -> list[str]:
        """How it has read the labels, where that is not plain."""
        return []

    def has_labels(self, targets: np.ndarray) -> bool:
        """Whether a split with these targets can be given an error."""
        return True

    def totals(self, targets: np.ndarray) -> dict[str, int]:
        """What `pba check` counts beside the images."""
        return {}

    def tally(self, targets: np.ndarray) -> dict[str, str]:
        """The rows of `pba check`, for one split."""
        return {}

    def caption(self, target: np.ndarray) -> str:
        return ""

    def sample_target(self, target: np.ndarray) -> Any:
        """As ImageDataset gives it."""
        return target.copy()

    def for_own_task(self, targets: Tensor) -> Any:
        """A batch's, from our compact types to those that torch's losses take."""
        return targets.long()

    def translated(self, other: "FullTask", targets: np.ndarray) -> Translation:
        """From targets that `other` read from other data, to this task's own numbering."""
        raise NotImplementedError

    def places(self, names: list[str]) -> np.ndarray:
        """Each name's number among this task's, or -1."""
        numbers = {name: number for number, name in enumerate(self.names)}
        return np.array([numbers.get(name, -1) for name in names], np.int32)

    def unknown_labels(self, other: "FullTask") -> list[str]:
        return sorted(set(other.names) - set(self.names))
