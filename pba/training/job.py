"""Everything that a process needs in order to train."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from pba.config.settings import RunConfig, ScheduledConfig
from pba.data.catalog import Catalog
from pba.data.pixels.resize import Resize
from pba.data.pixels.store import Pixels
from pba.errors import PBAError
from pba.models.dense import TEXT_STRIDE
from pba.models.registry import is_custom
from pba.system.console import counted, warn
from pba.tasks.full import FullTask
from pba.tasks.own import OwnTask
from pba.tasks.text import steps_needed
from pba.training.footprint import Footprint
from pba.training.machine import GPU, total_memory
from pba.training.recipe import Recipe, fine_tuning_rate, plan_recipe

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

    @property
    def task(self) -> FullTask:
        return replace(self.catalog.task, model_name=self.recipe.model, size=self.resize.canvas)

    def masks(self) -> Pixels | None:
        return self.catalog.mask_pixels(self.resize, self.cache_gb, self.decode_threads)

    def pixels(self) -> Pixels:
        """The first call on a machine fills its cache."""
        return self.catalog.pixels(self.resize, self.cache_gb, self.decode_threads)

    def lasting(self, epochs: int) -> "Job":
        return replace(self, recipe=replace(self.recipe, epochs=epochs))

    def training_bytes(self) -> float:
        return self.footprint.training_bytes(self.recipe.batch_size, self.recipe.eval_batch_size)

    def has_large_images(self) -> bool:
        sizes = self.resize.sizes(self.catalog.sizes[: self.catalog.counts["train"]])
        return bool(np.median(sizes.min(1)) > _LARGE_SIDE)

    def __str__(self) -> str:
        recipe, size = self.recipe, self.recipe.settings()["image_size"]
        return (
            f"{'pretrained ' * recipe.pretrained}{recipe.model} "
            f"{'from a linear probe, ' * (recipe.head == 'probe')}"
            f"{f'at {size} ({recipe.resize})' if size else 'on whole images'}, "
            f"{counted(recipe.epochs, 'epoch')}, batch {recipe.batch_size}, "
            f"{recipe.optimizer} from {recipe.lr:g}, on {self.device}"
        )


def plan_job(
    config: RunConfig, catalog: Catalog, device: str, threads: int, card: GPU | None = None
) -> Job:
    """Pretrained weights bring their own normalisation; otherwise it is the data's."""
    recipe, footprint = plan_recipe(config, catalog, device, card)
    job = Job(
        recipe=recipe, footprint=footprint, catalog=catalog, device=device, threads=threads,
        cache_gb=0 if catalog.has_own_targets else config.cache_gb, decode_threads=config.workers,
    )  # fmt: skip
    _check_sizes(
        job,
        "test" if isinstance(config, ScheduledConfig) else "val",
        card.total if card else total_memory(),
    )
    weights = own_mean = own_std = None
    if recipe.pretrained:
        weights, own_mean, own_std = job.task.pretrained()
        if recipe.optimizer == "adamw" and not config.lr:
            job = replace(job, recipe=replace(recipe, lr=fine_tuning_rate(recipe, weights)))
    elif isinstance(catalog.task, OwnTask):
        own_mean, own_std = (0.0,) * 3, (1.0,) * 3
    job.masks()  # so that workers find them in the cache
    mean, std = job.pixels().statistics(catalog.counts["train"])
    fill = tuple(round(255 * channel) for channel in mean)
    mean, std = tuple(own_mean or mean), tuple(own_std or std)
    return replace(job, mean=mean, std=std, fill=fill, pretrained_weights=weights)


def _check_sizes(job: Job, last_split: str, memory: float) -> None:
    catalog, sizes = job.catalog, job.resize.sizes(job.catalog.sizes)
    if job.resize.canvas is None:
        areas, train = (
            sizes.prod(1, dtype=float)[: catalog.spans[last_split].stop],
            sizes[catalog.spans["train"]],
        )
        alone = job.footprint.activation_bytes * areas.max() / train.max(0).prod(dtype=float)
        if (needed := max(job.training_bytes(), alone)) > memory:
            largest = int(areas.argmax())
            raise PBAError(
                f"{catalog.name(largest)} has {sizes[largest, 1]} x {sizes[largest, 0]} pixels. "
                f"With --resize none that needs about {needed / 1e9:.0f} GB, and there are "
                f"{memory / 1e9:.0f}. Bound the images with --image-size, or remove that one."
            )
    if catalog.task.NAME == "text" and not is_custom(job.recipe.model):
        widths = job.resize.canvas[1] if job.resize.canvas else sizes[:, 1]
        too_long = (TEXT_STRIDE * steps_needed(catalog.targets) > widths)[catalog.spans["train"]]
        if too_long.any():
            warn(
                f"{too_long.sum():,} training images are too narrow for their text, at "
                f"{TEXT_STRIDE} pixels a character, and teach nothing. Give a wider --image-size."
            )
