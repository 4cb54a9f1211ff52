"""How a kind of label follows its image through augmentation."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch import Tensor

from pba.augment.engine.backends.interface import Inputs
from pba.augment.interop.own_operations import OwnOperation
from pba.augment.interop.pipelines import Pipeline
from pba.augment.module import Augment
from pba.policy.schedule import Schedule


class LabelTransform(ABC):
    """Each `by_` method augments images, and changes their labels to match."""

    @abstractmethod
    def by_engine(self, inputs: Inputs, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Augments a batch, on its device."""

    @abstractmethod
    def by_augment(
        self, augment: Augment, images: list[Tensor], shapes: list[Any]
    ) -> tuple[list[Tensor], list[Any]]:
        """Augments images of any sizes, each with its `LabelKind.shape`."""

    @abstractmethod
    def by_pipeline(self, pipeline: Pipeline, image: Tensor, label: Tensor) -> Tensor:
        """Runs another library's pipeline on one image. `label` is changed in place."""

    def mosaics(self, images: Tensor, labels: Tensor, plan: np.ndarray) -> tuple[Tensor, Tensor]:
        """Makes the mosaics that a training batch's plan asks for, if these labels can follow."""
        return images, labels

    def schedule_warnings(self, schedule: Schedule | None) -> Iterator[str]:
        """Names what a schedule asks for and these labels cannot follow."""
        if schedule and any(policy.mosaic for _, policy in schedule.stages):
            yield "The schedule's mosaics are left out, since only boxes can follow them."

    def check_operation(self, operation: OwnOperation) -> None:
        """Raises if the user's operation would leave these labels behind."""
        operation.refuse_if_it_moves()
