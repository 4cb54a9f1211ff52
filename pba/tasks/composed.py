"""A task as the product uses it: five small parts that share one label space."""

from dataclasses import dataclass
from typing import Any, ClassVar

from pba.formats.options import Wanted
from pba.tasks.parts.label_space import LabelSpace
from pba.tasks.parts.learning import Learning
from pba.tasks.parts.predicting import Predicting
from pba.tasks.parts.reporting import Reporting
from pba.tasks.parts.scoring import Scorer

_PRETRAINED_MODEL = "timm:resnet18.a1_in1k"


@dataclass(frozen=True)
class ComposedTask:
    """A task. A subclass names the class of each part, and an instance holds some data's labels."""

    labels: LabelSpace

    NAME: ClassVar[str]
    WANTED: ClassVar[Wanted] = Wanted()  # where readers look for its labels
    LABELS: ClassVar[type[LabelSpace]]
    LEARNING: ClassVar[type[Learning]]
    SCORING: ClassVar[type[Scorer]]
    PREDICTING: ClassVar[type[Predicting]]
    REPORTING: ClassVar[type[Reporting]] = Reporting

    def __str__(self) -> str:
        return f"{self.NAME}, {self.labels}"

    @property
    def names(self) -> list[str]:
        return self.labels.names

    def as_setting(self) -> Any:
        """The value of --task that reads other data as this task."""
        return self.NAME

    def chosen_model(self, given: str | None, pretrained: bool, is_on_cpu: bool) -> str:
        if given:
            return given
        if pretrained:
            return _PRETRAINED_MODEL
        defaults = self.LEARNING.DEFAULTS
        return defaults.cpu_model if is_on_cpu else defaults.gpu_model

    def learning(
        self, model_name: str, size: tuple[int, int] | None = None, channels: int = 3
    ) -> Learning:
        return self.LEARNING(self.labels, model_name, size, channels=channels)

    @property
    def scoring(self) -> Scorer:
        return self.SCORING(self.labels)

    def predicting(self, **options: Any) -> Predicting:
        return self.PREDICTING(self.labels, **options)

    @property
    def reporting(self) -> Reporting:
        return self.REPORTING(self.labels)
