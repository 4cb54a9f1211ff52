"""Everything that a process needs in order to train."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from pba.config.settings import RunConfig
from pba.data.catalog import Catalog
from pba.data.pixels.resize import Resize
from pba.data.pixels.store import Pixels
from pba.models.registry import load_pretrained
from pba.training.recipe import Recipe, plan_recipe
from pba.training.resources import Footprint

_LARGE_SIDE = 64


@dataclass(frozen=True, kw_only=True)
class Job:
    recipe: Recipe
    footprint: Footprint
    catalog: Catalog
    device: str
    threads: int
    cache_gb: float
    decode_threads: int | None
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    fill: tuple[int, ...] = ()
    pretrained_weights: dict[str, Tensor] | None = None
    device_bytes: int = 0  # how much of the device's memory the images may take

    @property
    def resize(self) -> Resize:
        return Resize(self.recipe.resize, self.recipe.image_size, self.catalog.white)

    def pixels(self) -> Pixels:
        """The first call on a machine fills its cache."""
        return self.catalog.pixels(self.resize, self.cache_gb, self.decode_threads)

    def lasting(self, epochs: int) -> "Job":
        return replace(self, recipe=replace(self.recipe, epochs=epochs))

    def training_bytes(self) -> float:
        return self.footprint.training_bytes(self.recipe.batch_size)

    def has_large_images(self) -> bool:
        sizes = self.resize.sizes(self.catalog.sizes[: self.catalog.counts["train"]])
        return bool(np.median(sizes.min(1)) > _LARGE_SIDE)

    def __str__(self) -> str:
        recipe, size = self.recipe, self.recipe.settings()["image_size"]
        return (
            f"{'pretrained ' * recipe.pretrained}{recipe.model} "
            f"{f'at {size} ({recipe.resize})' if size else 'on whole images'}, {recipe.epochs} "
            f"epochs, batch {recipe.batch_size}, {recipe.optimizer} from {recipe.lr:g}, "
            f"on {self.device}"
        )


def plan_job(config: RunConfig, catalog: Catalog, device: str, threads: int) -> Job:
    """Pretrained weights bring their own normalisation; otherwise it is the data's."""
    recipe, footprint = plan_recipe(config, catalog, device)
    job = Job(
        recipe=recipe, footprint=footprint, catalog=catalog, device=device, threads=threads,
        cache_gb=config.cache_gb, decode_threads=config.workers,
    )  # fmt: skip
    weights = own_mean = own_std = None
    if recipe.pretrained:
        outputs = len(catalog.task.names)
        weights, own_mean, own_std = load_pretrained(recipe.model, outputs, job.resize.canvas)
    mean, std = job.pixels().statistics(catalog.counts["train"])
    fill = tuple(round(255 * channel) for channel in mean)
    mean, std = tuple(own_mean or mean), tuple(own_std or std)
    return replace(job, mean=mean, std=std, fill=fill, pretrained_weights=weights)
