"""How the sites of a run differ, in pictures and in a few measures."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from pba.data.catalog import Catalog
from pba.data.pixels.reading import load_picture
from pba.data.pixels.resize import Resize

_SHOWN = 8
_MEASURED = 32
_SIZE = (128, 128)


class Site(NamedTuple):
    title: str
    pictures: list[Image.Image]
    colour: tuple[int, ...]  # the mean
    measures: dict[str, float]


def sites_of(catalog: Catalog, shows_test: bool) -> list[Site]:
    """The sites, with home first. The list is empty if all images are from home."""
    titles = {"train": "home", "val": "the validation site", "test": "the test site"}
    away = [split for split in catalog.away if catalog.spans[split]]
    if not shows_test:
        away = [split for split in away if split != "test"]
    return [_site(catalog, split, titles[split]) for split in ("train", *away)] if away else []


def _site(catalog: Catalog, split: str, title: str) -> Site:
    # A split is in the order of its labels, so all sites mostly show the same ones.
    span = catalog.spans[split]
    indices = np.linspace(span.start, span.stop - 1, min(len(span), _MEASURED)).round().astype(int)
    resize = Resize("stretch", _SIZE, catalog.levels)
    pixels = np.stack(
        [load_picture(catalog.source, row, resize) for row in catalog.rows[indices].tolist()]
    )
    shown = pixels[:: max(1, len(pixels) // _SHOWN)][:_SHOWN]
    greys = pixels.mean(1) / 255
    measures = {
        "brightness": greys.mean(),
        "contrast": greys.std((1, 2)).mean(),
        "saturation": np.ptp(pixels, axis=1).mean() / 255,
        "detail": np.abs(np.diff(greys)).mean(),
    }
    return Site(
        title,
        [Image.fromarray(image.transpose(1, 2, 0)) for image in shown],
        tuple(pixels.mean((0, 2, 3)).round().astype(int).tolist()),
        {name: float(value) for name, value in measures.items()},
    )
