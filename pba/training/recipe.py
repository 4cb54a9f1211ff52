"""The recipe of a training, with the settings that the user left open filled in.

It depends on the training images and the kind of device alone. It never depends on
timings or core counts, so the same command gives the same result.
"""

import re
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from pba.config.settings import RunConfig
from pba.data.catalog import Catalog
from pba.data.pixels.resize import Resize
from pba.data.pixels.store import round_up
from pba.errors import PBAError
from pba.models.registry import model_stride, native_size
from pba.training.feeds import first_batch
from pba.training.footprint import IMAGES, Footprint, measure, measure_by_loss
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
        """As flags and config files spell them."""
        size = self.image_size and "x".join(map(str, self.image_size))
        return {**asdict(self), "image_size": size}


class _Defaults(NamedTuple):
    side: int
    pretrained_side: int
    batch_size: int
    # Forward multiplications that one training may spend. On a CPU that is about 3 minutes of a
    # core; those of GPUs are estimates for 20 seconds.
    budget: float


_CPU = _Defaults(32, 96, 64, 1.7e12)
_GPU = _Defaults(64, 512, 128, 1.0e14)
_OLDER_GPU = _GPU._replace(budget=3e13)  # without bfloat16, such as a T4
_MAC = _GPU._replace(budget=1e13)
_EPOCH_RANGE = (10, 200)
_FINE_TUNING_EPOCH_RANGE = (6, 30)
_STEP_BYTES = 6e9
_CARD_SHARE = 0.7
_ELONGATED = 1.8
_SMALL_DATA = 20_000
# Fine-tuning's rate as a share of a typical weight: with batch normalisation, and without.
_RELATIVE_RATES = (0.02, 0.001)
_LEAST_RATE_FOR_NEW_LAYERS = 1e-4


def plan_recipe(
    config: RunConfig, catalog: Catalog, device: str, card: GPU | None = None
) -> tuple[Recipe, Footprint]:
    defaults = _defaults(device, card)
    count = len(catalog.spans["train"])
    sizes = catalog.sizes[:count]
    model = catalog.task.chosen_model(config.model, config.pretrained, device == "cpu")
    of_task = catalog.task.DEFAULTS
    size = config.size
    resize = config.resize or ("none" if catalog.has_own_targets and not size else None)
    if size is None and resize != "none":
        size = _image_size(catalog, defaults, model, config.pretrained)
    resizing = Resize(resize := resize or _resize_mode(catalog, size), size, catalog.white)

    shapes = round_up(resizing.sizes(sizes), model_stride(model))
    largest = resizing.canvas or tuple(shapes.max(0).tolist())
    task = replace(catalog.task, model_name=model, size=resizing.canvas)
    if not task.KNOWS_OUTPUTS:
        footprint = measure_by_loss(task, *first_batch(catalog, resizing, IMAGES), largest)
    else:
        footprint = measure(task, largest)
    if device == "mps":  # where batch normalisation's gradient is wrong for channels last
        footprint = footprint._replace(is_channels_last=False)
    divisor = max(of_task.batch_divisor, 2 if config.pretrained else 1)
    usual_batch = defaults.batch_size // divisor
    batch_size = config.batch_size or _batch_size(count, usual_batch, footprint, card)
    optimizer = config.optimizer or ("adamw" if config.pretrained or of_task.adamw_rate else "sgd")
    if optimizer == "adamw" and of_task.adamw_rate and not config.pretrained:
        lr = of_task.adamw_rate
        weight_decay = 0.05
    elif optimizer == "adamw":
        # Networks without batch normalisation, such as transformers, take smaller steps.
        lr = 5e-4 if footprint.has_batch_norm else 1e-4
        weight_decay = 0.05
    elif config.pretrained:
        lr = 0.01
        weight_decay = 1e-4
    else:
        lr = 0.05
        weight_decay = 5e-3 if count < _SMALL_DATA else 5e-4
    can_probe = footprint.head is not None
    if config.head == "probe" and not can_probe:
        raise PBAError(
            f"--head probe needs one linear layer that gives each image's outputs, and {model} "
            f"has none for {task.NAME}. Leave --head out."
        )
    affordable = defaults.budget / (count * footprint.multiplications)
    epochs = np.clip(affordable, *(_FINE_TUNING_EPOCH_RANGE if config.pretrained else _EPOCH_RANGE))
    recipe = Recipe(
        model=model,
        pretrained=config.pretrained,
        head=config.head or ("probe" if config.pretrained and can_probe else "random"),
        image_size=size,
        resize=resize,
        epochs=config.epochs or int(epochs),
        batch_size=batch_size,
        eval_batch_size=config.eval_batch_size or batch_size * (2 if device == "cpu" else 4),
        optimizer=optimizer,
        lr=config.lr or lr,
        weight_decay=weight_decay if config.weight_decay is None else config.weight_decay,
    )
    return recipe, footprint


def fine_tuning_rate(recipe: Recipe, weights: dict[str, Tensor]) -> float:
    """AdamW moves every weight by about the rate, however large it is. Published weights differ
    tenfold in size, even for one architecture, so no one rate suits them all.
    """
    sizes = [t.float().square().mean().sqrt().item() for t in weights.values() if t.ndim > 1]
    typical = np.median(sizes or [0])
    if not typical > 0:
        return recipe.lr
    has_batch_norm = any(name.endswith("running_mean") for name in weights)
    rate = float(f"{typical * _RELATIVE_RATES[not has_batch_norm]:.0e}")
    return rate if recipe.head == "probe" else max(rate, _LEAST_RATE_FOR_NEW_LAYERS)


def usual_work(device: str, card: GPU | None) -> float:
    return _defaults(device, card).budget


def _defaults(device: str, card: GPU | None) -> _Defaults:
    is_older = card and card.generation < BFLOAT16_GENERATION
    return {"cpu": _CPU, "mps": _MAC}.get(device, _OLDER_GPU if is_older else _GPU)


def _image_size(
    catalog: Catalog, defaults: _Defaults, model: str, pretrained: bool
) -> tuple[int, int]:
    sizes = catalog.sizes[catalog.spans["train"]]
    aspects = sizes[:, 1] / sizes[:, 0]
    own_size = catalog.task.own_size(sizes, catalog.targets_of("train"))
    if own_size:
        return own_size
    is_dense = catalog.kind.IS_DENSE
    if pretrained:
        side = min(*(native_size(model) or (224, 224)), defaults.pretrained_side)
    else:
        most = defaults.side * (2 if is_dense else 1)  # masks need detail
        side = int(np.clip(np.median(sizes.min(1)) // 8 * 8, 16, most))
    side = _whole_patches(side, model)
    is_wide = np.median(aspects) > 1
    elongations = aspects if is_wide else 1 / aspects
    if np.median(elongations) < _ELONGATED and not is_dense:
        return side, side
    length = round(side * min(float(np.quantile(elongations, 0.5 if is_dense else 0.9)), 8) / 8) * 8
    length = _whole_patches(length, model)
    return (side, length) if is_wide else (length, side)


def _whole_patches(side: int, model: str) -> int:
    """A transformer never sees the pixels beyond its last whole patch."""
    patch = int(found[1]) if (found := re.match(r"timm:.*patch(\d+)", model)) else 1
    return max(1, round(side / patch)) * patch


def _resize_mode(catalog: Catalog, size: tuple[int, int] | None) -> str:
    """The task's own, unless that would cut or bend many images much."""
    of_task = catalog.task.DEFAULTS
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
            return footprint.training_bytes(size, 4 * size) > _CARD_SHARE * card.total
        return size * footprint.activation_bytes > _STEP_BYTES

    while size > 2 and ((size > 8 and 4 * size > count) or is_too_large()):
        size //= 2
    return size
