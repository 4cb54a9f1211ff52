"""A Task with all that check, predict and the reports need besides. Only the product has these."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from pba.tasks.network import HasNetwork
from pba.tasks.predicting import Predicting
from pba.tasks.reading import ReadsLabels
from pba.tasks.scoring import Scoring


@dataclass(frozen=True)
class FullTask(ReadsLabels, HasNetwork, Predicting, Scoring):
    """Each base class is one of a task's jobs, and has what most tasks do about it."""

    names: list[str]  # of the network's outputs
    model_name: str = field(default="", kw_only=True)
    size: tuple[int, int] | None = field(default=None, kw_only=True)  # of its input, if fixed

    NOUNS: ClassVar[tuple[str, str]]  # for one of the names, and for several

    def __str__(self) -> str:
        one, several = self.NOUNS
        return f"{self.NAME}, {len(self.names):,} {one if len(self.names) == 1 else several}"

    def with_model(self, name: str, size: tuple[int, int] | None) -> "FullTask":
        return replace(self, model_name=name, size=size)

    def as_setting(self) -> Any:
        """The value of --task that reads other data as this task."""
        return self.NAME

    def reader(self) -> "FullTask":
        """The task that read its labels."""
        return self

    def for_scoring(self, read: "FullTask") -> "FullTask":
        """The task that scores a model of this one, on data that was `read` as that."""
        return self
