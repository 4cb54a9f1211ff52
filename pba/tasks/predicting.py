"""A task's fourth job: to turn a trained network's outputs into what people take away."""

from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple, Self

import torch
from PIL import Image
from torch import Tensor

from pba.core.errors import PBAError
from pba.images.nesting import leaves


class Extent(NamedTuple):
    """An image's height and width: its own, and as the network saw it, without any padding."""

    original: tuple[int, int]
    resized: tuple[int, int]


class Predicted(NamedTuple):
    path: str
    output: Tensor
    extent: Extent


class Predicting:
    NAME: ClassVar[str]
    OUTPUT: ClassVar[str]  # what a loaded model gives, in words
    WRITES_PICTURES: ClassVar[bool] = False  # `pba predict` writes `picture`, not `csv_rows`
    CAN_DRAW: ClassVar[bool] = False  # it has `drawn_on`

    def details(self) -> dict[str, Any]:
        """Its fields beyond the names, for the model's file."""
        return {}

    @classmethod
    def resize_to_predict(cls, trained_with: str) -> str:
        return trained_with

    def check_can_predict(self) -> None:
        """Raises if not."""

    def with_top(self, top: int) -> Self:
        """The same task, giving so many of the likeliest answers."""
        if top > 1:
            raise PBAError(f"--top is for classification, and this model is for {self.NAME}.")
        return self

    def with_threshold(self, threshold: float) -> Self:
        """The same task, giving only what has at least this score."""
        raise PBAError(f"--threshold is for detection, and this model is for {self.NAME}.")

    def in_users_units(self, outputs: Tensor) -> Tensor:
        """As a loaded or exported model gives them."""
        return outputs

    def probabilities(self, outputs: Tensor) -> Tensor:
        raise PBAError(f"A model for {self.NAME} has no probabilities. Use `predict`.")

    def prediction(self, output: Tensor, extent: Extent) -> Any:
        """For one image, as a loaded model's `predict` gives it."""
        return self.predictions(output[None])[0]

    def predictions(self, outputs: Tensor) -> list[Any]:
        raise NotImplementedError

    def csv_columns(self, outputs: Tensor) -> dict[str, list[str]]:
        raise NotImplementedError

    def csv_rows(self, output: Tensor, extent: Extent) -> list[dict[str, str]]:
        """For one image."""
        return [{name: cell for name, (cell,) in self.csv_columns(output[None]).items()}]

    def as_coco(self, predictions: Iterable[Predicted]) -> dict[str, Any]:
        raise PBAError(f"--format coco is for detection, and this model is for {self.NAME}.")

    def drawn_on(self, original: Image.Image, output: Tensor, extent: Extent) -> Image.Image:
        raise NotImplementedError

    def picture(self, output: Tensor, extent: Extent) -> Image.Image:
        raise NotImplementedError

    def described(self, output: Tensor) -> str:
        """One image's prediction, as `caption` would put it."""
        return ""

    def drawable(self, output: Tensor) -> Tensor | None:
        """One image's prediction in the form of its label, if that can be drawn on it."""
        return None

    def marked(
        self, picture: Image.Image, output: Tensor, label: Tensor
    ) -> tuple[Image.Image, str] | None:
        """The network's input with the mistakes marked, if they can be, and those in words."""
        return None

    def gap(self, wanted: Any, found: Any) -> float:
        """How far an exported model's outputs are from the model's, relative to their size."""
        wanted = _flattened(wanted)
        largest_difference = (_flattened(found) - wanted).abs().max()
        largest_output = wanted.abs().max().clamp(min=1e-9)
        return float((largest_difference / largest_output).nan_to_num(1))


def _flattened(outputs: Any) -> Tensor:
    return torch.cat([torch.as_tensor(leaf).flatten().double() for leaf in leaves(outputs)])
