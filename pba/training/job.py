"""Everything that a process needs in order to train."""

from dataclasses import asdict, dataclass, field
from typing import Any

from torch import Tensor

from pba.data.catalog import Catalog
from pba.data.pixels import Pixels
from pba.data.resize import Fit


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings that shape a training, with nothing left to plan."""

    model: str
    pretrained: bool
    image_size: tuple[int, int] | None
    resize: str
    epochs: int
    batch_size: int
    eval_batch_size: int
    optimizer: str
    lr: float
    weight_decay: float

    def settings(self) -> dict[str, Any]:
        """As flags and config files spell them."""
        size = self.image_size and "x".join(map(str, self.image_size))
        return {**asdict(self), "image_size": size}


@dataclass(frozen=True, kw_only=True)
class Job:
    recipe: Recipe
    catalog: Catalog
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    fill: tuple[int, ...] = ()
    pretrained_weights: dict[str, Tensor] = field(default_factory=dict)
    device: str = "cpu"
    threads: int = 1
    cache_gb: float = 0
    workers: int | None = 0
    device_bytes: int = 0  # how much of the device's memory the images may take

    @property
    def fit(self) -> Fit:
        return Fit(self.recipe.resize, self.recipe.image_size, self.catalog.white)

    def pixels(self) -> Pixels:
        """The first call on a machine fills its cache."""
        return Pixels(self.catalog, self.fit, self.cache_gb, self.workers)
