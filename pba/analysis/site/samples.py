"""The images that a site is compared on, at about the size at which a model sees them."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pba.core.threads import read_ahead
from pba.data.catalog import HOME, Catalog
from pba.data.pixels.reading import load, threads_for
from pba.data.pixels.resize import Resize
from pba.data.site_images import FEWEST, SiteImages
from pba.formats.sources import Source

_MOST_AREA = 224**2
_PIXELS = 400 * 64**2  # of the training images, which each try changes and measures
_FEWEST_TRAINING, _MOST_TRAINING = 100, 400  # that are taken, if there are so many
FEWEST_AT_HOME = 8
_FEWEST_HELD_OUT = 3


class Samples(NamedTuple):
    """Each is uint8 NCHW, of one size."""

    training: Tensor
    held_out: Tensor  # at home
    site: Tensor


def samples_of(catalog: Catalog, site: SiteImages | None, resize: Resize) -> Samples | None:
    """Without `site`, the validation images stand for it if they are from elsewhere.

    None if there is no other site, or too few images to compare.
    """
    if not site and "val" not in catalog.away:
        return None
    resize = _without_padding(resize, catalog.sizes[catalog.spans["train"]])
    assert resize.size
    count = int(np.clip(_PIXELS // math.prod(resize.size), _FEWEST_TRAINING, _MOST_TRAINING))

    def shuffled(split: str) -> np.ndarray:
        span = catalog.spans[split]
        return catalog.rows[span][np.argsort(catalog.digests[span], stable=True)]

    training = shuffled("train")
    held_out = shuffled(HOME if "val" in catalog.away else "val")
    if len(held_out) < _FEWEST_HELD_OUT:
        held_out, training = np.split(training, [len(training) // 3])
    source, rows = (site.source, site.rows) if site else (catalog.source, shuffled("val"))
    if len(training) < FEWEST_AT_HOME or len(rows) < FEWEST:
        return None
    return Samples(
        _loaded(catalog.source, training[:count], resize),
        _loaded(catalog.source, held_out[: count // 2], resize),
        _loaded(source, rows[: count // 2], resize),
    )


def _without_padding(resize: Resize, sizes: np.ndarray) -> Resize:
    """Brings all images to the size of a usual training image."""
    if resize.mode == "middle":
        return resize
    size = np.median(resize.sizes(sizes), 0)
    size *= min(1, math.sqrt(_MOST_AREA / size.prod()))
    height, width = size.round().clip(min=1).astype(int).tolist()
    return Resize("stretch" if resize.mode == "stretch" else "crop", (height, width), resize.levels)


def _loaded(source: Source, rows: np.ndarray, resize: Resize) -> Tensor:
    def picture(row: int) -> np.ndarray:
        """On the scale that the knobs act on."""
        return resize.levels.picture(load(source, row, resize), is_stretched=False)

    images = read_ahead(picture, rows.tolist(), threads_for(source, None))
    return torch.from_numpy(np.stack(list(images)))
