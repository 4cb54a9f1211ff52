"""A sheet of images with their labels on them, which shows whether those were read right."""

import numpy as np
from PIL import Image

from pba.analysis.site.study import SiteStudy
from pba.data.catalog import HOME, Catalog
from pba.data.pixels.resize import Resize
from pba.images.conversion import to_pil
from pba.report.previews import loaded
from pba.report.sheets import sheet, with_legend
from pba.report.site_words import site_rows

_CELL = 192
_COLUMNS = 6
_ROWS = {"train": 3, HOME: 0, "val": 1, "test": 1}


def sheet_of_samples(catalog: Catalog, study: SiteStudy | None = None) -> Image.Image:
    resize = Resize("none", (_CELL, 2 * _CELL), catalog.levels)
    rows = []
    captions: list[list[list[str]]] = []
    titles = []
    for title, pictures in site_rows(study).items() if study else ():
        rows.append(pictures[:_COLUMNS])
        captions.append([[] for _ in rows[-1]])
        titles.append(title)
    for split, span in catalog.spans.items():
        # A split is in the order of its strata, so an even stride meets most classes.
        count = min(len(span), _ROWS[split] * _COLUMNS)
        indices = np.linspace(span.start, span.stop - 1, count).round().astype(int)
        for start in range(0, count, _COLUMNS):
            chosen = indices[start : start + _COLUMNS]
            rows.append([_drawn(catalog, index, resize) for index in chosen])
            captions.append([_caption(catalog, index) for index in chosen])
            titles.append(split)
    return with_legend(sheet(rows, _CELL, titles, captions), catalog.kind.legend())


def _drawn(catalog: Catalog, index: int, resize: Resize) -> Image.Image:
    return to_pil(catalog.kind.drawn(*loaded(catalog, index, resize)), layout="CHW")


def _caption(catalog: Catalog, index: int) -> list[str]:
    name = catalog.name(index).replace("\\", "/").rpartition("/")[2]
    return [catalog.task.labels.caption(catalog.targets[index]), name]
