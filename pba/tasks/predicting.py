"""A task's fourth job: to turn a trained network's outputs into what people take away."""

from typing import Any, ClassVar, NamedTuple, Self

from PIL import Image
from torch import Tensor

from pba.errors import PBAError


class Extent(NamedTuple):
    """An image's height and width: its own, and as the network saw it, without any padding."""

    original: tuple[int, int]
    resized: tuple[int, int]


class Predicting:
    NAME: ClassVar[str]
    OUTPUT: ClassVar[str]  # what a loaded model gives, in words
    WRITES_PICTURES: ClassVar[bool] = False  # `pba predict` writes `picture`, not `csv_columns`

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

    def picture(self, output: Tensor, extent: Extent) -> Image.Image:
        raise NotImplementedError

    def described(self, output: Tensor) -> str:
        """One image's prediction, as `caption` would put it."""
        return ""

    def drawable(self, output: Tensor) -> Tensor | None:
        """One image's prediction in the form of its label, if that can be drawn on it."""
        return None
