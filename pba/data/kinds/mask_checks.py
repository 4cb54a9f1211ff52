"""Checks that each mask fits its image."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from pba.core.questions import Question
from pba.core.wording import counted
from pba.data.pixels.mask_scan import MaskScan
from pba.data.pixels.mask_values import survives_jpeg
from pba.data.pixels.masks import MaskCode, are_inner, load_mask
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.formats.index import Skipped
from pba.formats.sources import Source

_PAIRS_JUDGED = 24
_CLEAR_LEAD = 1.5  # in the contrast along a mask's edges, of one way up over the other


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


def with_turns(
    code: MaskCode,
    images: Source,
    facts: np.ndarray,
    masks: Source,
    scan: MaskScan,
    assumed: Collection[str],
) -> tuple[MaskCode, list[str]]:
    """Finds which way up the masks of images with an EXIF orientation were drawn, or asks.

    Returns the code that reads them so, and notes. Sizes only show an oblong's quarter turn.
    """
    sizes = facts["size"]
    orientations = facts["orientation"]
    keeps_size = (orientations <= 4) | (sizes[:, 0] == sizes[:, 1])
    fits = (sizes[:, 0] > 0) & (sizes == scan.facts["size"]).all(1)
    rows = np.flatnonzero((orientations > 1) & keeps_size & fits & ~scan.facts["is_turned"])
    if not len(rows):
        return code, []
    finding = (
        f"An EXIF orientation turns or mirrors {counted(len(rows), 'image')}, such as "
        f"{images.name(rows[0])}, but not their masks."
    )
    turns = dict(zip(scan.facts["digest"][rows].tolist(), orientations[rows].tolist(), strict=True))
    turning = replace(code, turns=turns)
    if "upright-masks" not in assumed:
        judged = rows[:: -(-len(rows) // _PAIRS_JUDGED)].tolist()
        plain, turned = (
            np.array([_edge_contrast(each, images, masks, row) for row in judged])
            for each in (code, turning)
        )
        if np.mean(turned > _CLEAR_LEAD * plain) > 0.75:
            return turning, [f"{finding} By their edges, the masks must be turned too, and are."]
        if np.mean(plain > _CLEAR_LEAD * turned) > 0.75:
            return code, [f"{finding} By their edges, the masks fit the upright images."]
    remedy = "If the masks were drawn on the pixels as stored, remove that orientation."
    return code, [Question(finding, remedy, "upright-masks").ask(assumed)]


def _edge_contrast(code: MaskCode, images: Source, masks: Source, row: int) -> float:
    """How much the image changes where its mask does."""
    small = Resize("stretch", (64, 64))
    slopes = np.hypot(*np.gradient(load(images, row, small).astype(float), axis=(1, 2))).mean(0)
    is_edge = ~are_inner(load_mask(code, masks, row, small)[0])
    return float(slopes[is_edge].sum() / max(1, is_edge.sum()))


def _in_words(size: np.ndarray) -> str:
    height, width = size
    return f"{width} x {height} pixels"
