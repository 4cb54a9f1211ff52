"""What a model's file says of it, beside its weights, and the input that this asks for."""

from typing import Any

import torch
from torch import Tensor, nn

from pba.augment.engine.colours import Colours, normalise
from pba.core.errors import PBAError
from pba.core.records import Record
from pba.core.wording import counted
from pba.data.pixels.bands import Bands
from pba.data.pixels.levels import Levels
from pba.images.conversion import as_uint8

MODEL_FILE = "model.safetensors"


class ModelCard(Record):
    FORMAT = "pba-model"
    VERSION = 2

    model: str
    classes: list[str]
    image_size: tuple[int, int] | None
    resize: str
    patch_size: int | None = None
    # Either the levels of 8-bit pictures, or bands.
    white: float = 0
    black: float | None = None
    takes_any_bands: bool = True
    bands: Bands | None = None
    mean: tuple[float, ...]
    std: tuple[float, ...]
    task: str = "classification"
    details: dict[str, Any] = {}

    @property
    def levels(self) -> Levels | Bands:
        return self.bands or Levels(self.white, self.black, self.takes_any_bands)

    def lowest_version(self) -> int:
        return 2 if self.bands or self.patch_size else 1


class Normalise(nn.Module):
    """From a batch of a model's input to what its network takes."""

    low: Tensor
    span: Tensor

    def __init__(self, card: ModelCard) -> None:
        super().__init__()
        self._bands = card.bands
        self._channels = card.levels.channels
        self._colours = Colours.checked(0, card.mean, card.std)
        if card.bands:
            low, span = torch.tensor(card.bands.low_and_span(float), dtype=torch.float32)
            self.register_buffer("low", low.clone(), persistent=False)
            self.register_buffer("span", span.clone(), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or images.shape[1] != self._channels:
            what = f"images of {counted(self._channels, 'band')}" if self._bands else "RGB images"
            raise PBAError(f"Expected a batch of {what} as NCHW, not {tuple(images.shape)}.")
        if not self._bands:
            return normalise(as_uint8(images), self._colours).contiguous()
        values = images.float()
        if images.dtype == torch.uint8:
            values = values * (self._bands.white / 255)
        shares = ((values - self.low) / self.span).clamp(0, 1)
        return normalise(shares.masked_fill(values.isnan(), 0), self._colours).contiguous()
