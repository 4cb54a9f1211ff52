"""The part of a task that builds the network, and gives its loss and its scores on a batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from pba.core.advice import user_code
from pba.core.errors import PBAError
from pba.models.footprint import Footprint
from pba.models.registry import Head, Outputs, Pretrained, build_model, is_custom, load_pretrained
from pba.tasks.parts.defaults import Defaults
from pba.tasks.parts.dry_run import footprint_on_blanks
from pba.tasks.parts.label_space import LabelSpace

FirstBatch = Callable[[int], tuple[Tensor, Any]]  # so many training images, and their targets


@dataclass(frozen=True)
class Learning(ABC):
    labels: LabelSpace
    task_name: str
    model_name: str
    size: tuple[int, int] | None  # of the network's input, if that is fixed

    DEFAULTS: ClassVar[Defaults] = Defaults()
    OUTPUTS: ClassVar[Outputs] = Outputs.EACH_IMAGE

    # Planning.

    def image_size(self, sizes: np.ndarray, targets: np.ndarray) -> tuple[int, int] | None:
        """The input size for these training images, if their labels call for one."""
        return None

    def size_warning(self, sizes: np.ndarray, targets: np.ndarray) -> str | None:
        """What is wrong with training images that reach the network at these sizes."""
        return None

    def footprint(self, size: tuple[int, int], first_batch: FirstBatch) -> Footprint:
        """What the network costs on images of `size`. Raises if it cannot train on them."""
        return footprint_on_blanks(self, self.outputs, size)

    # The network.

    def model(self) -> nn.Module:
        head = Head(self.OUTPUTS, self.task_name)
        return build_model(self.model_name, self.output_count(), self.size, head)

    def pretrained(self) -> Pretrained:
        head = Head(self.OUTPUTS, self.task_name)
        return load_pretrained(self.model_name, self.output_count(), self.size, head)

    def running(self) -> AbstractContextManager[None]:
        """Wraps the network's work, and reports a failure in the user's own network as theirs."""
        if is_custom(self.model_name):
            return user_code(f"--model {self.model_name}")
        return nullcontext()

    def output_count(self) -> int:
        return len(self.labels.names)

    def output_shape(self, images: Tensor) -> tuple[int | str, ...]:
        """The shape of one image's outputs. A name stands for any length."""
        return (self.output_count(),)

    def outputs(self, model: nn.Module, images: Tensor) -> Tensor:
        """Runs the network, and checks the shape of what it gives."""
        found = model(images)
        wanted = (images.shape[0], *self.output_shape(images))
        if isinstance(found, Mapping) and "out" in found:  # as torchvision's segmenters give it
            found = found["out"]
        if not isinstance(found, Tensor):
            raise _wrong_outputs(self.model_name, wanted, type(found).__name__)
        if found.ndim < len(wanted) and wanted[0] == 1:  # squeeze() also took the batch
            found = found[None]
        if not _fits(found.shape, wanted):
            raise _wrong_outputs(self.model_name, wanted, tuple(found.shape))
        return found

    # On a batch.

    @abstractmethod
    def loss(self, model: nn.Module, images: Tensor, targets: Any) -> Tensor:
        """One number to minimise."""

    @abstractmethod
    def score(self, model: nn.Module, images: Tensor, targets: Any) -> dict[str, Tensor]:
        """What the task's scorer needs, with a row for each image, and its loss as "losses"."""


def _wrong_outputs(model_name: str, wanted: tuple[int | str, ...], found: Any) -> PBAError:
    return PBAError(
        f"--model {model_name} must give outputs of shape "
        f"(images, {', '.join(map(str, wanted[1:]))}), not {found}."
    )


def _fits(shape: tuple[int, ...], wanted: tuple[int | str, ...]) -> bool:
    if len(shape) != len(wanted):
        return False
    sides = zip(shape, wanted, strict=True)
    return all(isinstance(length, str) or side == length for side, length in sides)
