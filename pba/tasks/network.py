"""A task's second job: to choose its network and its input, and to check what that gives."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import numpy as np
from torch import Tensor, nn

from pba.core.advice import user_code
from pba.core.errors import PBAError
from pba.models.registry import Head, Outputs, Pretrained, build_model, is_custom, load_pretrained
from pba.tasks.defaults import Defaults

_PRETRAINED_MODEL = "timm:resnet18.a1_in1k"


class HasNetwork:
    names: list[str]
    model_name: str
    size: tuple[int, int] | None

    NAME: ClassVar[str]
    DEFAULTS: ClassVar[Defaults] = Defaults()
    OUTPUTS: ClassVar[Outputs] = Outputs.EACH_IMAGE
    CAN_GRAPH: ClassVar[bool] = True  # the loss never reads from the device
    # Whether the network can be run on images alone, and its outputs understood.
    KNOWS_OUTPUTS: ClassVar[bool] = True
    TRAINS_ON_IMAGES_ALONE: ClassVar[bool] = True  # so its work can be measured without labels

    def chosen_model(self, given: str | None, pretrained: bool, is_on_cpu: bool) -> str:
        if given:
            return given
        if pretrained:
            return _PRETRAINED_MODEL
        return self.DEFAULTS.cpu_model if is_on_cpu else self.DEFAULTS.gpu_model

    def own_size(self, sizes: np.ndarray, targets: np.ndarray) -> tuple[int, int] | None:
        """The size for these training images, if their labels call for one."""
        return None

    def size_warning(self, sizes: np.ndarray, targets: np.ndarray) -> str | None:
        """What is wrong with training images that reach the network at these sizes."""
        return None

    def model(self) -> nn.Module:
        return build_model(self.model_name, self.output_count(), self.size, self._head())

    def pretrained(self) -> Pretrained:
        return load_pretrained(self.model_name, self.output_count(), self.size, self._head())

    def running(self) -> AbstractContextManager[None]:
        """Around the network's work, which may be the user's code."""
        if is_custom(self.model_name):
            return user_code(f"--model {self.model_name}")
        return nullcontext()

    def output_count(self) -> int:
        return len(self.names)

    def output_shape(self, images: Tensor) -> tuple[int | str, ...]:
        """For one image. A name stands for any length."""
        return (self.output_count(),)

    def outputs(self, model: nn.Module, images: Tensor) -> Tensor:
        found = model(images)
        wanted = (images.shape[0], *self.output_shape(images))
        if isinstance(found, Mapping) and "out" in found:  # as torchvision's segmenters give it
            found = found["out"]
        if not isinstance(found, Tensor):
            raise self._wrong_outputs(wanted, type(found).__name__)
        if found.ndim < len(wanted) and wanted[0] == 1:  # squeeze() also took the batch
            found = found[None]
        if not _fits(found.shape, wanted):
            raise self._wrong_outputs(wanted, tuple(found.shape))
        return found

    def unreduced_outputs(self, model: nn.Module, images: Tensor) -> Tensor:
        """What a training step keeps the gradient of."""
        return self.outputs(model, images)

    def _head(self) -> Head:
        return Head(self.OUTPUTS, self.NAME)

    def _wrong_outputs(self, wanted: tuple[int | str, ...], found: Any) -> PBAError:
        return PBAError(
            f"--model {self.model_name} must give outputs of shape "
            f"(images, {', '.join(map(str, wanted[1:]))}), not {found}."
        )


def _fits(shape: tuple[int, ...], wanted: tuple[int | str, ...]) -> bool:
    if len(shape) != len(wanted):
        return False
    sides = zip(shape, wanted, strict=True)
    return all(isinstance(length, str) or side == length for side, length in sides)
