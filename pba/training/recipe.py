"""The recipe of a training, with the settings that the user left open filled in.

It depends on the training images and the kind of device alone. It never depends on
timings or core counts, so the same command gives the same result.
"""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from pba.config.settings import RunConfig
from pba.data.catalog import Catalog
from pba.data.pixels.resize import Resize
from pba.data.pixels.store import round_up
from pba.models.registry import model_stride, native_size
from pba.training.resources import Footprint, measure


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


class _Defaults(NamedTuple):
    model: str
    side: int
    pretrained_side: int
    batch_size: int
    # Forward multiplications that one training may spend. Sixteen of them take about 20 minutes
    # on 2 cores, or 5 on a mid-range GPU.
    budget: float


_CPU = _Defaults("compact-narrow", 32, 96, 64, 1.7e12)
_GPU = _Defaults("compact", 64, 512, 128, 1.0e14)
_PRETRAINED_MODEL = "timm:resnet18.a1_in1k"
_EPOCH_RANGE, _FINE_TUNING_EPOCH_RANGE = (10, 200), (6, 30)
_STEP_BYTES = 6e9
_ELONGATED = 1.8
_SMALL_DATA = 20_000


def plan_recipe(config: RunConfig, catalog: Catalog, device: str) -> tuple[Recipe, Footprint]:
    defaults = _defaults(device)
    count = len(catalog.spans["train"])
    sizes = catalog.sizes[:count]
    model = config.model or (_PRETRAINED_MODEL if config.pretrained else defaults.model)
    size = config.size
    if size is None and config.resize != "none":
        size = _image_size(sizes, defaults, model, config.pretrained)
    resize = config.resize or _resize_mode(sizes, size)

    shapes = round_up(Resize(resize, size).sizes(sizes), model_stride(model))
    largest = size if size and resize != "none" else tuple(shapes.max(0).tolist())
    footprint = measure(model, catalog.task, largest, any_size=resize == "none")
    batch_size = config.batch_size or _batch_size(count, defaults, footprint, config.pretrained)
    optimizer = config.optimizer or ("adamw" if config.pretrained else "sgd")
    if optimizer == "adamw":
        # Networks without batch normalisation, such as transformers, take smaller steps.
        lr, weight_decay = 5e-4 if footprint.has_batch_norm else 1e-4, 0.05
    elif config.pretrained:
        lr, weight_decay = 0.01, 1e-4
    else:
        lr, weight_decay = 0.05, 5e-3 if count < _SMALL_DATA else 5e-4
    affordable = defaults.budget / (count * footprint.multiplications)
    epochs = np.clip(affordable, *(_FINE_TUNING_EPOCH_RANGE if config.pretrained else _EPOCH_RANGE))
    recipe = Recipe(
        model=model,
        pretrained=config.pretrained,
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


def usual_work(device: str) -> float:
    return _defaults(device).budget


def _defaults(device: str) -> _Defaults:
    return _CPU if device == "cpu" else _GPU


def _image_size(
    sizes: np.ndarray, defaults: _Defaults, model: str, pretrained: bool
) -> tuple[int, int]:
    if pretrained:
        side = min(*(native_size(model) or (224, 224)), defaults.pretrained_side)
    else:
        side = int(np.clip(np.median(sizes.min(1)) // 8 * 8, 16, defaults.side))
    aspects = sizes[:, 1] / sizes[:, 0]
    is_wide = np.median(aspects) > 1
    elongations = aspects if is_wide else 1 / aspects
    if np.median(elongations) < _ELONGATED:
        return side, side
    length = round(side * min(float(np.quantile(elongations, 0.9)), 8) / 8) * 8
    return (side, length) if is_wide else (length, side)


def _resize_mode(sizes: np.ndarray, size: tuple[int, int] | None) -> str:
    """Crop, unless that would cut much from many images, or cut words."""
    height, width = size or (1, 1)
    mismatch = np.abs(np.log(sizes[:, 1] / sizes[:, 0] * height / width))
    is_elongated = max(height, width) >= _ELONGATED * min(height, width)
    return "pad" if is_elongated or np.quantile(mismatch, 0.75) > np.log(_ELONGATED) else "crop"


def _batch_size(count: int, defaults: _Defaults, footprint: Footprint, pretrained: bool) -> int:
    size = defaults.batch_size // (2 if pretrained else 1)
    while size > 2 and (
        (size > 8 and 4 * size > count) or size * footprint.activation_bytes > _STEP_BYTES
    ):
        size //= 2
    return size
