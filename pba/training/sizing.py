"""The size at which a network sees the images: shrunk, whole, or in patches."""

import math
from typing import NamedTuple

import numpy as np

from pba.core.errors import PBAError
from pba.core.settings import RunConfig
from pba.data.catalog import Catalog
from pba.data.pixels.resize import Resize
from pba.models.registry import fits_size, native_size, patch_size
from pba.tasks.parts.learning import Defaults, Learning

_ELONGATED = 1.8
# For small objects the usual side may grow so many times: before patches take over, and at all.
_USUAL_GROWTH, _MOST_GROWTH = 2, 4
_OBJECTS_ACROSS = 4  # a patch, so that most fit into the overlap of two tiles


class Sides(NamedTuple):
    """What a kind of device can afford for classes."""

    usual: int
    pretrained: int


class Sizes(NamedTuple):
    image_size: tuple[int, int] | None
    resize: str
    patch_size: int | None = None
    reason: str = ""  # for patches that were not asked for

    def as_seen(self, catalog: Catalog) -> Resize:
        """What makes an image like those that the network sees."""
        if self.patch_size:
            return Resize("middle", (self.patch_size, self.patch_size), catalog.levels)
        return Resize(self.resize, self.image_size, catalog.levels)


def plan_sizes(config: RunConfig, catalog: Catalog, sides: Sides, learning: Learning) -> Sizes:
    size = config.size
    resize = config.resize
    if isinstance(config.patch_size, int):
        _check_patches(config, catalog, learning)
        return Sizes(None, "none", config.patch_size)
    if not resize and catalog.has_own_targets and not size:
        resize = "none"
    if size is None and resize != "none":
        may_cut = learning.CAN_TILE and not resize and not config.patch_size
        size, patches = _planned_size(catalog, sides, learning, config.fine_tunes)
        if patches and may_cut:
            return patches
    return Sizes(size, resize or _resize_mode(catalog, size, learning.DEFAULTS))


def _check_patches(config: RunConfig, catalog: Catalog, learning: Learning) -> None:
    if not learning.CAN_TILE:
        raise PBAError(
            f"--patch-size is for segmentation and detection, and this is {catalog.task}. "
            "Leave it out, and give a larger --image-size."
        )
    if config.size or config.resize not in (None, "none"):
        raise PBAError(
            "--patch-size keeps the images at their own resolution. Leave out --image-size and "
            "--resize, or give --patch-size none."
        )


def _planned_size(
    catalog: Catalog, sides: Sides, learning: Learning, pretrained: bool
) -> tuple[tuple[int, int], Sizes | None]:
    """The size to shrink to, and patches in its place if that would erase the labels."""
    train = catalog.spans["train"]
    sizes = catalog.sizes[train]
    own_size = learning.image_size(sizes, catalog.targets_of("train"))
    if own_size:
        return own_size, None
    model = learning.model_name
    usual = sides.usual * catalog.kind.SIZING.detail
    side = int(np.clip(np.median(sizes.min(1)) // 8 * 8, 16, usual))
    native = None
    if pretrained and ":" in model:  # our own networks have no published size
        published = native_size(model) or (224, 224)
        side = min(*published, max(usual, sides.pretrained))
        native = None if fits_size(model, (side, side)) else published

    needed = _side_for_detail(catalog, learning)
    size = native or _shaped(catalog, max(side, min(needed, _MOST_GROWTH * usual)), model)
    if needed > (min(native) if native else _USUAL_GROWTH * usual):
        loss = f"At the usual size, half of the boxes would be under {learning.LEAST_DETAIL} pixels"
    else:
        loss = catalog.kind.lost_at(catalog.rows[train], sizes, size)
    if not loss:
        return size, None
    patch = min(native) if native else _patch_side(catalog, side, model)
    reason = (
        f"{loss}, so training takes patches of {patch} px at the images' own resolution. "
        "--patch-size none shrinks them all the same."
    )
    return size, Sizes(None, "none", patch, reason)


def _shaped(catalog: Catalog, side: int, model: str) -> tuple[int, int]:
    """A size with this shorter side, and with the images' usual proportions."""
    sizes = catalog.sizes[catalog.spans["train"]]
    sizing = catalog.kind.SIZING
    side = _in_whole_tokens(side, model)
    aspects = sizes[:, 1] / sizes[:, 0]
    is_wide = np.median(aspects) > 1
    elongations = aspects if is_wide else 1 / aspects
    if np.median(elongations) < sizing.square_below:
        return side, side
    elongation = float(np.quantile(elongations, sizing.quantile))
    length = round(side * min(elongation, 8) / 8) * 8
    length = _in_whole_tokens(length, model)
    return (side, length) if is_wide else (length, side)


def _side_for_detail(catalog: Catalog, learning: Learning) -> int:
    """The least shorter side at which the labels' usual detail can be found, up to its own."""
    train = catalog.spans["train"]
    own, longer = np.median(np.sort(catalog.sizes[train], 1), 0)
    pixels = catalog.kind.smallest_detail(catalog.rows[train]) * longer
    return math.ceil(min(own * learning.LEAST_DETAIL / pixels / 8, own // 8) - 1e-3) * 8


def _patch_side(catalog: Catalog, usual: int, model: str) -> int:
    wanted = _OBJECTS_ACROSS * catalog.kind.large_object(catalog.rows[catalog.spans["train"]])
    side = np.clip(32 * math.ceil(wanted / 32), usual, _MOST_GROWTH * usual)
    return _in_whole_tokens(int(side), model)


def _in_whole_tokens(side: int, model: str) -> int:
    token = patch_size(model)
    return max(1, round(side / token)) * token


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
