"""The recipe of a training, with the settings that the user left open filled in.

It depends on the training images and the kind of device alone. It never depends on
timings or core counts, so the same command gives the same result.
"""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from pba.core.errors import PBAError
from pba.core.log import note
from pba.core.settings import RunConfig
from pba.data.catalog import Catalog
from pba.data.pixels.store import round_up
from pba.models.footprint import Footprint
from pba.models.registry import model_stride, native_size
from pba.training.feeds import first_batch
from pba.training.machine import GPU
from pba.training.patches import patches_per_epoch
from pba.training.resources import BFLOAT16_GENERATION
from pba.training.sizing import Sides, Sizes, plan_sizes


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings that shape a training, with nothing left to plan."""

    model: str
    pretrained: bool
    head: str
    image_size: tuple[int, int] | None
    resize: str
    patch_size: int | None
    epochs: int
    batch_size: int
    eval_batch_size: int
    optimizer: str
    lr: float
    weight_decay: float

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.image_size, self.resize, self.patch_size)

    def settings(self) -> dict[str, Any]:
        """The settings, as flags and config files spell them."""
        size = "x".join(map(str, self.image_size)) if self.image_size else None
        return {**asdict(self), "image_size": size}


class _DeviceDefaults(NamedTuple):
    sides: Sides
    batch_size: int
    # Forward multiplications that one training may spend. On a CPU that is about 3 minutes of a
    # core; those of GPUs are estimates for 20 seconds.
    budget: float


_CPU = _DeviceDefaults(Sides(32, 96), 64, 1.7e12)
_GPU = _DeviceDefaults(Sides(64, 512), 128, 1.0e14)
_OLDER_GPU = _GPU._replace(budget=3e13)  # without bfloat16, such as a T4
_MAC = _GPU._replace(budget=1e13)
_EPOCH_RANGE = (10, 200)
_FINE_TUNING_EPOCH_RANGE = (6, 30)
_STEP_BYTES = 6e9
_CARD_SHARE = 0.7
_SMALL_DATA = 20_000
# Fine-tuning's rate as a share of a typical weight: with batch normalisation, and without.
_RELATIVE_RATE_WITH_BATCH_NORM = 0.02
_RELATIVE_RATE_WITHOUT = 0.001
_LEAST_RATE_FOR_NEW_LAYERS = 1e-4


def plan_recipe(
    config: RunConfig, catalog: Catalog, device: str, card: GPU | None = None
) -> tuple[Recipe, Footprint]:
    defaults = _defaults(device, card)
    model = catalog.task.chosen_model(config.model, config.pretrained, device == "cpu")
    learning = catalog.task.learning(model)
    of_task = learning.DEFAULTS
    sizes = plan_sizes(config, catalog, defaults.sides, learning)
    if sizes.reason:
        note(f"      {sizes.reason}")
    try:
        footprint = _footprint(catalog, model, sizes, device)
    except PBAError:
        native = native_size(model)
        if config.size or isinstance(config.patch_size, int) or not native:
            raise
        # Some of timm's networks divide an image into windows that only their own size fills.
        if sizes.patch_size:
            sizes = sizes._replace(patch_size=min(native))
        else:
            sizes = sizes._replace(image_size=native)
        footprint = _footprint(catalog, model, sizes, device)

    count = samples_per_epoch(catalog, sizes.patch_size)
    divisor = max(of_task.batch_divisor, 2 if config.fine_tunes else 1)
    usual_batch = defaults.batch_size // divisor
    batch_size = config.batch_size or _batch_size(count, usual_batch, footprint, card)
    usual_optimizer = "adamw" if config.fine_tunes or of_task.adamw_rate else "sgd"
    optimizer = config.optimizer or usual_optimizer
    lr, weight_decay = _rate_and_decay(
        of_task.adamw_rate, count, footprint, optimizer, config.fine_tunes
    )

    can_probe = footprint.head is not None
    if config.head == "probe" and not can_probe:
        raise PBAError(
            f"--head probe needs one linear layer that gives each image's outputs, and {model} "
            f"has none for {catalog.task.NAME}. Leave --head out."
        )
    usual_head = "probe" if config.fine_tunes and can_probe else "random"

    affordable = defaults.budget / (count * footprint.multiplications)
    fewest, most = _FINE_TUNING_EPOCH_RANGE if config.fine_tunes else _EPOCH_RANGE
    epochs = np.clip(affordable, fewest, most)
    recipe = Recipe(
        model=model,
        pretrained=config.pretrained,
        head=config.head or usual_head,
        image_size=sizes.image_size,
        resize=sizes.resize,
        patch_size=sizes.patch_size,
        epochs=config.epochs or int(epochs),
        batch_size=batch_size,
        eval_batch_size=config.eval_batch_size
        or footprint.eval_batch_size(batch_size, device == "cpu"),
        optimizer=optimizer,
        lr=config.lr or lr,
        weight_decay=weight_decay if config.weight_decay is None else config.weight_decay,
    )
    return recipe, footprint


def samples_per_epoch(catalog: Catalog, patch_size: int | None) -> int:
    sizes = catalog.sizes[catalog.spans["train"]]
    return patches_per_epoch(sizes, patch_size) if patch_size else len(sizes)


def usual_sizes(catalog: Catalog) -> Sizes:
    """What a run with no flags does to the images on a CPU."""
    learning = catalog.task.learning(catalog.task.chosen_model(None, False, True))
    return plan_sizes(RunConfig(), catalog, _CPU.sides, learning)


def _footprint(catalog: Catalog, model: str, sizes: Sizes, device: str) -> Footprint:
    """Measures the network on the largest shape that a training batch can have."""
    resize = sizes.as_seen(catalog)
    shapes = round_up(resize.sizes(catalog.sizes[catalog.spans["train"]]), model_stride(model))
    largest = resize.canvas or tuple(shapes.max(0).tolist())
    learning = catalog.task.learning(model, resize.canvas, catalog.levels.channels)
    footprint = learning.footprint(largest, partial(first_batch, catalog, resize))
    (label,) = catalog.kind.blank(catalog.targets, 1, (1, 1))
    with_loss = footprint.activation_bytes + learning.loss_bytes(largest, label)
    footprint = footprint._replace(activation_bytes=with_loss)
    if device == "mps":  # where batch normalisation's gradient is wrong for channels last
        footprint = footprint._replace(is_channels_last=False)
    return footprint


def _rate_and_decay(
    task_rate: float | None, count: int, footprint: Footprint, optimizer: str, pretrained: bool
) -> tuple[float, float]:
    """The default learning rate and weight decay."""
    if optimizer == "adamw" and task_rate and not pretrained:
        lr = task_rate
        weight_decay = 0.05
    elif optimizer == "adamw":
        # Networks without batch normalisation, such as transformers, take smaller steps.
        lr = 5e-4 if footprint.has_batch_norm else 1e-4
        weight_decay = 0.05
    elif pretrained:
        lr = 0.01
        weight_decay = 1e-4
    else:
        lr = 0.05
        weight_decay = 5e-3 if count < _SMALL_DATA else 5e-4
    return lr, weight_decay


def fine_tuning_rate(recipe: Recipe, weights: dict[str, Tensor]) -> float:
    """A rate that follows the size of the published weights, which differs tenfold between
    models. AdamW moves every weight by about the rate, however large it is.
    """
    sizes = [t.float().square().mean().sqrt().item() for t in weights.values() if t.ndim > 1]
    typical = np.median(sizes or [0])
    if not typical > 0:
        return recipe.lr
    has_batch_norm = any(name.endswith("running_mean") for name in weights)
    relative_rate = _RELATIVE_RATE_WITH_BATCH_NORM if has_batch_norm else _RELATIVE_RATE_WITHOUT
    rate = float(f"{typical * relative_rate:.0e}")
    return rate if recipe.head == "probe" else max(rate, _LEAST_RATE_FOR_NEW_LAYERS)


def usual_work(device: str, card: GPU | None) -> float:
    return _defaults(device, card).budget


def _defaults(device: str, card: GPU | None) -> _DeviceDefaults:
    if device == "cpu":
        return _CPU
    if device == "mps":
        return _MAC
    if card and card.generation < BFLOAT16_GENERATION:
        return _OLDER_GPU
    return _GPU


def _batch_size(count: int, size: int, footprint: Footprint, card: GPU | None) -> int:
    def is_too_large() -> bool:
        if card:
            eval_size = footprint.eval_batch_size(size, is_on_cpu=False)
            return footprint.training_bytes(size, eval_size) > _CARD_SHARE * card.total
        return size * footprint.activation_bytes > _STEP_BYTES

    while size > 2 and ((size > 8 and 4 * size > count) or is_too_large()):
        size //= 2
    return size
