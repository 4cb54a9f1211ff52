"""Checks that each mask fits its image."""

from collections.abc import Iterator

import numpy as np

from pba.core.questions import Question
from pba.core.wording import counted
from pba.data.pixels.mask_scan import MaskScan
from pba.data.pixels.mask_values import survives_jpeg
from pba.data.pixels.masks import MaskCode
from pba.formats.index import Skipped
from pba.formats.sources import Source


def unfit_masks(
    images: Source, facts: np.ndarray, masks: Source, scan: MaskScan, code: MaskCode
) -> dict[int, Skipped]:
    """The masks that cannot be used, by row. `facts` are those of a scan of the images."""
    sizes = facts["size"]
    own_sizes = scan.facts["size"]
    both_readable = (own_sizes[:, 0] > 0) & (sizes[:, 0] > 0)
    reasons = {}
    for row in np.flatnonzero(both_readable & (own_sizes != sizes).any(1)).tolist():
        own = _in_words(own_sizes[row])
        reasons[row] = f"it has {own}, and its image {images.name(row)} has {_in_words(sizes[row])}"
        if facts["orientation"][row] > 4 and (own_sizes[row, ::-1] == sizes[row]).all():
            reasons[row] += " once its EXIF orientation has turned it; turn the mask likewise"
    if not survives_jpeg(code):
        for row in np.flatnonzero(both_readable & scan.facts["is_lossy"]).tolist():
            reasons[row] = "as a JPEG, it cannot keep such close values apart; save it as PNG"
    return {row: Skipped(masks.name(row), reason) for row, reason in reasons.items()}


def doubts_of_orientation(images: Source, facts: np.ndarray, scan: MaskScan) -> Iterator[Question]:
    """Asks of EXIF orientations that masks may lack. Sizes only show an oblong's quarter turn."""
    sizes = facts["size"]
    orientations = facts["orientation"]
    keeps_size = (orientations <= 4) | (sizes[:, 0] == sizes[:, 1])
    is_turned = (orientations > 1) & (sizes[:, 0] > 0)
    rows = np.flatnonzero(is_turned & keeps_size & ~scan.facts["is_turned"])
    if len(rows):
        yield Question(
            f"An EXIF orientation turns or mirrors {counted(len(rows), 'image')}, such as "
            f"{images.name(rows[0])}, but not their masks.",
            "If the masks were drawn on the pixels as stored, remove that orientation.",
            "upright-masks",
        )


def _in_words(size: np.ndarray) -> str:
    height, width = size
    return f"{width} x {height} pixels"
