"""Everything that a process needs in order to train."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pba.augment.interop.own_operations import OwnOperation, own_operations
from pba.core.errors import PBAError
from pba.core.importing import TravellingCode
from pba.core.log import warn
from pba.core.settings import RunConfig, ScheduledConfig
from pba.core.wording import counted
from pba.data.catalog import Catalog
from pba.data.kinds.kind import Store
from pba.data.loader import steps_per_epoch
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.data.pixels.store import Pixels
from pba.evolution.learner import LARGE_SIDE
from pba.models.footprint import Footprint
from pba.models.registry import Pretrained, published_normalisation, stated_normalisation
from pba.tasks.composed import ComposedTask
from pba.tasks.parts.learning import Learning
from pba.training.machine import GPU, total_memory
from pba.training.recipe import Recipe, fine_tuning_rate, plan_recipe, samples_per_epoch
from pba.training.start_weights import StartWeights


class _ProcessCache(dict):
    """A cache that is pickled as empty, so that each worker fills its own."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _ProcessCache, ()


@dataclass(frozen=True, kw_only=True)
class Job:
    recipe: Recipe
    footprint: Footprint
    catalog: Catalog
    device: str
    threads: int
    cache_gb: float
    decode_threads: int | None
    metric: str = "accuracy"
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    fill: tuple[float, ...] = ()  # from 0 to 255
    pretrained_weights: dict[str, Tensor] | None = None
    device_bytes: int = 0  # how much of the device's memory the images may take
    operations: dict[str, OwnOperation] = field(default_factory=dict)
    own_model: TravellingCode | None = None  # takes a function of the user's to the workers
    _stores: dict[str, Any] = field(default_factory=_ProcessCache, compare=False, repr=False)

    @property
    def resize(self) -> Resize:
        return Resize(self.recipe.resize, self.recipe.image_size, self.catalog.levels)

    @property
    def as_seen(self) -> Resize:
        """With patches, `resize` keeps images whole, and this gives the one in their middle."""
        return self.recipe.sizes.as_seen(self.catalog)

    @property
    def least_width(self) -> int:
        """Of the images that the network is given."""
        if self.as_seen.canvas:
            return self.as_seen.canvas[1]
        return int(self.as_seen.sizes(self.catalog.sizes)[:, 1].min())

    @property
    def samples_per_epoch(self) -> int:
        return samples_per_epoch(self.catalog, self.recipe.patch_size)

    @property
    def steps_per_epoch(self) -> int:
        return steps_per_epoch(self.samples_per_epoch, self.recipe.batch_size)

    @property
    def task(self) -> ComposedTask:
        return self.catalog.task

    @cached_property
    def learning(self) -> Learning:
        channels = self.catalog.levels.channels
        learning = self.catalog.task.learning(self.recipe.model, self.as_seen.canvas, channels)
        return learning.favouring(self.metric, self.catalog.targets_of("train"))

    def pixels(self) -> Pixels:
        """The catalog's images, resized. The first call on a machine fills its cache."""
        return self._opened_once(self.catalog.pixels)

    def labels(self) -> Store:
        return self._opened_once(self.catalog.labels)

    def _opened_once(self, opener: Callable[[Resize, float, int | None], Any]) -> Any:
        """Keeps a store open, since opening a cache entry reads all of it for its checksum."""
        if opener.__name__ not in self._stores:
            self._stores[opener.__name__] = opener(self.resize, self.cache_gb, self.decode_threads)
        return self._stores[opener.__name__]

    def lasting(self, epochs: int) -> "Job":
        return replace(self, recipe=replace(self.recipe, epochs=epochs))

    def training_bytes(self) -> float:
        return self.footprint.training_bytes(self.recipe.batch_size, self.recipe.eval_batch_size)

    def has_large_images(self) -> bool:
        sizes = self.as_seen.sizes(self.catalog.sizes[: self.catalog.counts["train"]])
        return bool(np.median(sizes.min(1)) > LARGE_SIDE)

    def __str__(self) -> str:
        recipe = self.recipe
        size = recipe.settings()["image_size"]
        model = f"pretrained {recipe.model}" if recipe.pretrained else recipe.model
        if self.pretrained_weights and not recipe.pretrained:
            model += " with your weights,"
        start = "from a linear probe, " if recipe.head == "probe" else ""
        images = f"at {size} ({recipe.resize})" if size else "on whole images"
        if recipe.patch_size:
            images = f"on patches of {recipe.patch_size}x{recipe.patch_size}"
        return (
            f"{model} {start}{images}, "
            f"{counted(recipe.epochs, 'epoch')}, batch {recipe.batch_size}, "
            f"{recipe.optimizer} from {recipe.lr:g}, on {self.device}"
        )


def plan_job(
    config: RunConfig, catalog: Catalog, device: str, threads: int, card: GPU | None = None
) -> Job:
    """Plans a training. Images are normalised as for its first weights, where that is known."""
    start = StartWeights.read(config.weights) if config.weights else None
    if start:
        config = start.filled_in(config)
    recipe, footprint = plan_recipe(config, catalog, device, card)
    job = Job(
        recipe=recipe,
        footprint=footprint,
        catalog=catalog,
        device=device,
        threads=threads,
        cache_gb=_cache_bound(config, catalog, recipe),
        decode_threads=config.workers,
        metric=config.metric,
        own_model=TravellingCode(recipe.model),
        operations=_tried_operations(config, catalog, recipe.sizes.as_seen(catalog)),
    )
    job.learning.check_network()
    last_split = "test" if isinstance(config, ScheduledConfig) else "val"
    memory = card.total if card else total_memory()
    _check_sizes(job, last_split, memory)
    weights, own_mean, own_std = _first_weights(job, start)
    if config.fine_tunes and recipe.optimizer == "adamw" and not config.lr:
        job = replace(job, recipe=replace(recipe, lr=fine_tuning_rate(recipe, weights)))
    if not job.learning.DEFAULTS.is_normalised:
        own_mean = (0.0,) * catalog.levels.channels
        own_std = (1.0,) * catalog.levels.channels
    job.labels()  # so that workers find them in the cache
    mean, std = job.pixels().statistics(catalog.counts["train"])
    if recipe.patch_size and config.cache_gb and job.pixels().cached < catalog.counts["train"]:
        warn(
            "Not all training images fit in the cache, so the rest are decoded again for their "
            f"patches. That is slow. It needs {_gigabytes(catalog):.1f} GB of disk and --cache-gb."
        )
    fill = fill_of(mean, job.resize)
    mean = tuple(own_mean or mean)
    std = tuple(own_std or std)
    return replace(job, mean=mean, std=std, fill=fill, pretrained_weights=weights)


def fill_of(mean: Sequence[float], resize: Resize) -> tuple[float, ...]:
    return tuple(255 * each if resize.bands else round(255 * each) for each in mean)


def _cache_bound(config: RunConfig, catalog: Catalog, recipe: Recipe) -> float:
    """Patches are cut from the cache, so unless the user has bounded it, it holds all images."""
    if catalog.has_own_targets:
        return 0
    if recipe.patch_size and "cache_gb" not in config.model_fields_set:
        return max(config.cache_gb, _gigabytes(catalog))
    return config.cache_gb


def _gigabytes(catalog: Catalog) -> float:
    """That the images and masks take at their own size, with room to spare."""
    pixel = catalog.levels.channels * Resize(levels=catalog.levels).pad.itemsize + 1
    return 1.1 * pixel * float(catalog.sizes.prod(1, dtype=float).sum()) / 1e9


def _first_weights(job: Job, start: StartWeights | None) -> Pretrained:
    name = job.recipe.model
    weights, mean, std = job.learning.pretrained() if job.recipe.pretrained else ({}, None, None)
    if start:
        with torch.random.fork_rng(devices=[]):
            weights = weights | start.fitting(job.learning.model(), name)
        mean, std = published_normalisation(name) or (mean, std)
    if job.resize.bands:  # which are not as bright as the photos that the weights know
        mean = std = None
    channels = job.catalog.levels.channels
    mean, std = stated_normalisation(name, job.learning.model, channels) or (mean, std)
    if start and start.card and not start.card.bands and not job.resize.bands:
        return Pretrained(weights, start.card.mean, start.card.std)
    return Pretrained(weights, mean, std)


def _tried_operations(
    config: RunConfig, catalog: Catalog, resize: Resize
) -> dict[str, OwnOperation]:
    """Runs the user's operations on the CPU, so that a fault in one shows before any training."""
    operations = own_operations(config.operation)
    for name in config.forbid:
        operations.pop(name, None)
    for operation in operations.values():
        image = torch.from_numpy(load(catalog.source, int(catalog.rows[0]), resize))
        for count, strength in ((1, 1.0), (2, 0.5), (5, 0.1)):
            images = image.repeat(count, 1, 1, 1)
            operation.as_effect(images, np.full(count, strength), np.zeros((count, 1)))
        catalog.kind.transform.check_operation(operation)
        if catalog.has_own_targets:
            operation.refuse_if_it_moves()
    return operations


def _check_sizes(job: Job, last_split: str, memory: float) -> None:
    catalog = job.catalog
    sizes = job.resize.sizes(job.catalog.sizes)
    train = catalog.spans["train"]
    if job.as_seen.canvas is None:
        areas = sizes.prod(1, dtype=float)[: catalog.spans[last_split].stop]
        alone = job.footprint.activation_bytes * areas.max() / sizes[train].max(0).prod(dtype=float)
        needed = max(job.training_bytes(), alone)
        if needed > memory:
            largest = int(areas.argmax())
            raise PBAError(
                f"{catalog.name(largest)} has {sizes[largest, 1]} x {sizes[largest, 0]} pixels. "
                f"With --resize none that needs about {needed / 1e9:.0f} GB, and there are "
                f"{memory / 1e9:.0f}. Bound the images with --image-size, or remove that one."
            )
    detail = catalog.kind.smallest_detail(catalog.rows[train]) * np.median(sizes[train].max(1))
    warning = job.learning.size_warning(sizes[train], catalog.targets_of("train"), float(detail))
    if warning:
        warn(warning)
