"""The part of a task that builds the network, and gives its loss and its scores on a batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pba.core.advice import user_code
from pba.core.errors import PBAError
from pba.images.tiling import Tiling
from pba.models.footprint import Footprint
from pba.models.registry import Outputs, Pretrained, build_model, is_custom, load_pretrained
from pba.policy.starters import FOR_PICTURES, Starters
from pba.tasks.parts.dry_run import footprint_on_blanks
from pba.tasks.parts.label_space import LabelSpace
from pba.tasks.parts.own_network import refuse_other_state, refuse_squashed_outputs

FirstBatch = Callable[[int], tuple[Tensor, Any]]  # so many training images, and their targets


class WholeLabel(NamedTuple):
    """An image's label at its own size."""

    resized: tuple[int, int]  # the image's height and width in the batch, without padding
    read: Callable[[], Tensor]


@dataclass(frozen=True, kw_only=True)
class Defaults:
    """How a task trains where no flag says otherwise."""

    cpu_model: str = "compact-narrow"
    gpu_model: str = "compact"
    # From scratch it trains with AdamW at this rate, or without one with SGD.
    adamw_rate: float | None = None
    # A mask or a text is many labels, and such networks learn by the number of steps.
    batch_divisor: int = 1
    resize: str = "stretch"  # since a crop could cut off what a label speaks of
    may_pad: bool = True  # instead, where many images would be bent out of shape
    mixed_precision: bool = True
    cuda_graph: bool = True  # which needs a loss that never reads from the device
    is_normalised: bool = True  # by the data's mean and deviation. Otherwise pixels run from 0 to 1
    suggests_fine_tuning: bool = True
    free_policies: tuple[str, ...] = ("mild",)  # beside those that every comparison has
    starters: Starters = FOR_PICTURES


@dataclass(frozen=True)
class Learning(ABC):
    labels: LabelSpace
    model_name: str
    size: tuple[int, int] | None  # of the network's input, if that is fixed
    channels: int = field(default=3, kw_only=True)

    DEFAULTS: ClassVar[Defaults] = Defaults()
    OUTPUTS: ClassVar[Outputs] = Outputs.EACH_IMAGE
    LEAST_DETAIL: ClassVar[int] = 0  # the pixels that an object needs in order to be found
    CAN_TILE: ClassVar[bool] = False  # it can train on patches, and has the methods for those
    WRONG_ENDS: ClassVar[dict[str, str]] = {}  # last steps that would spoil this task alone

    # Planning.

    def image_size(self, sizes: np.ndarray, targets: np.ndarray) -> tuple[int, int] | None:
        """The input size for these training images, if their labels call for one."""
        return None

    def size_warning(self, sizes: np.ndarray, targets: np.ndarray, detail: float) -> str | None:
        """What is wrong with training images at these sizes, whose labels have this `detail`."""
        return None

    def favouring(self, metric: str, targets: np.ndarray) -> Self:
        """A copy whose loss serves this --metric on these training targets."""
        return self

    def check_network(self) -> None:
        """Raises if the user's own network would train without an error, and yet wrongly."""
        if is_custom(self.model_name):
            with torch.random.fork_rng(devices=[]), self.running():
                model = self.model()
                refuse_other_state(model, self.model_name)
                self._check_outputs(model)

    def _check_outputs(self, model: nn.Module) -> None:
        images = torch.zeros(2, self.channels, *(self.size or (64, 64)))
        refuse_squashed_outputs(
            model, partial(self.outputs, images=images), self.model_name, self.WRONG_ENDS
        )

    def footprint(self, size: tuple[int, int], first_batch: FirstBatch) -> Footprint:
        """What the network costs on images of `size`. Raises if it cannot train on them."""
        return footprint_on_blanks(self, self.outputs, size)

    def loss_bytes(self, size: tuple[int, int], label: np.ndarray) -> float:
        """What the loss needs beside the outputs, for one image with the largest such label."""
        return 0

    # The network.

    def model(self) -> nn.Module:
        count = self.output_count()
        return build_model(self.model_name, count, self.size, self.OUTPUTS, self.channels)

    def pretrained(self) -> Pretrained:
        count = self.output_count()
        return load_pretrained(self.model_name, count, self.size, self.OUTPUTS, self.channels)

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
        found = self.called(model, images)
        wanted = (images.shape[0], *self.output_shape(images))
        is_tensor = isinstance(found, Tensor)
        if is_tensor and found.ndim < len(wanted) and wanted[0] == 1:  # squeeze() took the batch
            found = found[None]
        if not is_tensor or not _fits(found.shape, wanted):
            shape = ", ".join(map(str, wanted[1:]))
            raise PBAError(
                f"--model {self.model_name} must give outputs of shape (images, {shape}), not "
                f"{tuple(found.shape) if is_tensor else type(found).__name__}."
            )
        return found

    def called(self, model: nn.Module, images: Tensor) -> Any:
        found = model(images)
        if isinstance(found, Mapping) and "out" in found:  # as torchvision's segmenters give it
            return found["out"]
        logits = getattr(found, "logits", None)  # as Hugging Face's models do
        if logits is None:
            return found
        if self.OUTPUTS is Outputs.EACH_PIXEL and logits.ndim == 4:  # theirs are often coarser
            return F.interpolate(logits, images.shape[2:], mode="bilinear")
        return logits

    def candidates(self) -> Callable[[nn.Module, Tensor], Any] | None:
        """If `outputs` picks among candidates, what gives all of them."""
        return None

    # With patches.

    def stitched(self, tiles: Iterator[Tensor], tiling: Tiling) -> Tensor:
        """One image's answer, from the `outputs` for each of its tiles in turn."""
        raise NotImplementedError

    def score_stitched(self, found: Tensor, label: Tensor) -> dict[str, Tensor]:
        """As `score` for that one image, but without a loss."""
        raise NotImplementedError

    def pooled(self, rows: dict[str, Tensor]) -> dict[str, Tensor]:
        """The same, from the rows that `score` gave for some of its patches."""
        raise NotImplementedError

    # On a batch.

    def score_whole(
        self, model: nn.Module, images: Tensor, targets: Any, labels: list[WholeLabel]
    ) -> dict[str, Tensor]:
        """As `score`, for labels that lose detail when they are resized."""
        return self.score(model, images, targets)

    @abstractmethod
    def loss(self, model: nn.Module, images: Tensor, targets: Any) -> Tensor:
        """One number to minimise."""

    @abstractmethod
    def score(self, model: nn.Module, images: Tensor, targets: Any) -> dict[str, Tensor]:
        """What the task's scorer needs, with a row for each image, and its loss as "losses"."""


def _fits(shape: tuple[int, ...], wanted: tuple[int | str, ...]) -> bool:
    if len(shape) != len(wanted):
        return False
    sides = zip(shape, wanted, strict=True)
    return all(isinstance(length, str) or side == length for side, length in sides)
