"""The recipe of a training, with the settings that the user left open filled in.

It depends on the training images and the kind of device alone. It never depends on
timings or core counts, so the same command gives the same result.
"""

import math
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from pba.core.errors import PBAError
from pba.core.questions import Unanswered
from pba.core.settings import RunConfig
from pba.data.catalog import Catalog
from pba.data.pixels.resize import Resize
from pba.data.pixels.store import round_up
from pba.models.footprint import Footprint
from pba.models.registry import fits_size, model_stride, native_size, patch_size
from pba.tasks.parts.learning import Defaults, Learning
from pba.training.feeds import first_batch
from pba.training.machine import GPU
from pba.training.resources import BFLOAT16_GENERATION


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings that shape a training, with nothing left to plan."""

    model: str
    pretrained: bool
    head: str
    image_size: tuple[int, int] | None
    resize: str
    epochs: int
    batch_size: int
    eval_batch_size: int
    optimizer: str
    lr: float
    weight_decay: float

    def settings(self) -> dict[str, Any]:
        """The settings, as flags and config files spell them."""
        size = "x".join(map(str, self.image_size)) if self.image_size else None
        return {**asdict(self), "image_size": size}


class _DeviceDefaults(NamedTuple):
    side: int
    pretrained_side: int
    batch_size: int
    # Forward multiplications that one training may spend. On a CPU that is about 3 minutes of a
    # core; those of GPUs are estimates for 20 seconds.
    budget: float


_CPU = _DeviceDefaults(32, 96, 64, 1.7e12)
_GPU = _DeviceDefaults(64, 512, 128, 1.0e14)
_OLDER_GPU = _GPU._replace(budget=3e13)  # without bfloat16, such as a T4
_MAC = _GPU._replace(budget=1e13)
_EPOCH_RANGE = (10, 200)
_FINE_TUNING_EPOCH_RANGE = (6, 30)
_STEP_BYTES = 6e9
_CARD_SHARE = 0.7
_ELONGATED = 1.8
_MOST_GROWTH = 4  # of the usual side, for small objects
_SMALL_DATA = 20_000
# Fine-tuning's rate as a share of a typical weight: with batch normalisation, and without.
_RELATIVE_RATE_WITH_BATCH_NORM = 0.02
_RELATIVE_RATE_WITHOUT = 0.001
_LEAST_RATE_FOR_NEW_LAYERS = 1e-4


def plan_recipe(
    config: RunConfig, catalog: Catalog, device: str, card: GPU | None = None
) -> tuple[Recipe, Footprint]:
    defaults = _defaults(device, card)
    count = len(catalog.spans["train"])
    model = catalog.task.chosen_model(config.model, config.pretrained, device == "cpu")
    learning = catalog.task.learning(model)
    of_task = learning.DEFAULTS
    size, resize = _size_and_resize(config, catalog, defaults, learning)
    try:
        footprint = _footprint(catalog, model, Resize(resize, size, catalog.levels), device)
    except PBAError:
        native = native_size(model)
        if config.size or native in (None, size):
            raise
        # Some of timm's networks divide an image into windows that only their own size fills.
        size = native
        footprint = _footprint(catalog, model, Resize(resize, size, catalog.levels), device)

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
        image_size=size,
        resize=resize,
        epochs=config.epochs or int(epochs),
        batch_size=batch_size,
        eval_batch_size=config.eval_batch_size
        or footprint.eval_batch_size(batch_size, device == "cpu"),
        optimizer=optimizer,
        lr=config.lr or lr,
        weight_decay=weight_decay if config.weight_decay is None else config.weight_decay,
    )
    return recipe, footprint


def usual_resize(catalog: Catalog) -> Resize:
    """What a run with no flags does to the images on a CPU."""
    learning = catalog.task.learning(catalog.task.chosen_model(None, False, True))
    size, mode = _size_and_resize(RunConfig(), catalog, _CPU, learning)
    return Resize(mode, size, catalog.levels)


def _size_and_resize(
    config: RunConfig, catalog: Catalog, defaults: _DeviceDefaults, learning: Learning
) -> tuple[tuple[int, int] | None, str]:
    size = config.size
    resize = config.resize
    if not resize and catalog.has_own_targets and not size:
        resize = "none"
    if size is None and resize != "none":
        size = _image_size(catalog, defaults, learning, config.fine_tunes)
    return size, resize or _resize_mode(catalog, size, learning.DEFAULTS)


def _footprint(catalog: Catalog, model: str, resize: Resize, device: str) -> Footprint:
    """Measures the network on the largest shape that a training batch can have."""
    sizes = catalog.sizes[: len(catalog.spans["train"])]
    shapes = round_up(resize.sizes(sizes), model_stride(model))
    largest = resize.canvas or tuple(shapes.max(0).tolist())
    learning = catalog.task.learning(model, resize.canvas)
    footprint = learning.footprint(largest, partial(first_batch, catalog, resize))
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


def _image_size(
    catalog: Catalog, defaults: _DeviceDefaults, learning: Learning, pretrained: bool
) -> tuple[int, int]:
    sizes = catalog.sizes[catalog.spans["train"]]
    aspects = sizes[:, 1] / sizes[:, 0]
    own_size = learning.image_size(sizes, catalog.targets_of("train"))
    if own_size:
        return own_size
    model = learning.model_name
    sizing = catalog.kind.SIZING
    most = defaults.side * sizing.detail
    if pretrained and ":" in model:  # our own networks have no published size
        native = native_size(model) or (224, 224)
        side = min(*native, max(most, defaults.pretrained_side))
        if not fits_size(model, (side, side)):
            return native
    else:
        side = int(np.clip(np.median(sizes.min(1)) // 8 * 8, 16, most))
    side = _whole_patches(max(side, _side_for_detail(catalog, learning, most)), model)
    is_wide = np.median(aspects) > 1
    elongations = aspects if is_wide else 1 / aspects
    if np.median(elongations) < sizing.square_below:
        return side, side
    elongation = float(np.quantile(elongations, sizing.quantile))
    length = round(side * min(elongation, 8) / 8) * 8
    length = _whole_patches(length, model)
    return (side, length) if is_wide else (length, side)


def _side_for_detail(catalog: Catalog, learning: Learning, usual: int) -> int:
    """The least shorter side at which the labels' usual detail can be found, up to its own."""
    train = catalog.spans["train"]
    own, longer = np.median(np.sort(catalog.sizes[train], 1), 0)
    pixels = catalog.kind.smallest_detail(catalog.rows[train]) * longer
    side = math.ceil(min(own * learning.LEAST_DETAIL / pixels / 8, own // 8) - 1e-3) * 8
    if side > _MOST_GROWTH * usual:
        raise Unanswered(
            f"The objects are so small that the images need a shorter side of {side:,} pixels, "
            "which takes long to train. Cut them into tiles, or confirm a size with --image-size."
        )
    return side


def _whole_patches(side: int, model: str) -> int:
    patch = patch_size(model)
    return max(1, round(side / patch)) * patch


def _resize_mode(catalog: Catalog, size: tuple[int, int] | None, of_task: Defaults) -> str:
    """The task's usual mode, unless that would cut or bend many images much."""
    if not of_task.may_pad:
        return of_task.resize
    sizes = catalog.sizes[catalog.spans["train"]]
    height, width = size or (1, 1)
    mismatch = np.abs(np.log(sizes[:, 1] / sizes[:, 0] * height / width))
    is_elongated = max(height, width) >= _ELONGATED * min(height, width)
    if is_elongated or np.quantile(mismatch, 0.75) > np.log(_ELONGATED):
        return "pad"
    return of_task.resize


def _batch_size(count: int, size: int, footprint: Footprint, card: GPU | None) -> int:
    def is_too_large() -> bool:
        if card:
            eval_size = footprint.eval_batch_size(size, is_on_cpu=False)
            return footprint.training_bytes(size, eval_size) > _CARD_SHARE * card.total
        return size * footprint.activation_bytes > _STEP_BYTES

    while size > 2 and ((size > 8 and 4 * size > count) or is_too_large()):
        size //= 2
    return size
