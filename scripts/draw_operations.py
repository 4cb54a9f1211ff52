"""Draws docs/operations.png: every operation at five levels, and docs/knobs.png: five draws of each
knob, on a synthetic picture.
"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import pba
from pba.policy.knobs import KNOBS
from pba.policy.operations import OPERATIONS
from pba.report.sheets import sheet

SIDE = 96
LEVELS = (1, 3, 5, 7, 9)


def picture() -> Image.Image:
    y, x = np.mgrid[:SIDE, :SIDE] / SIDE
    sky = np.stack([70 + 110 * y, 110 + 60 * y, 200 - 50 * x], 2)
    image = Image.fromarray(sky.astype(np.uint8))
    draw = ImageDraw.Draw(image)
    draw.ellipse((62, 8, 86, 32), (215, 190, 70))
    draw.polygon([(0, 96), (0, 76), (36, 56), (96, 82), (96, 96)], (60, 125, 70))
    draw.text((40, 46), "R", (180, 55, 55), ImageFont.load_default(60), "mm", stroke_width=1)
    return image


def example(original: Image.Image, name: str, level: int) -> Image.Image:
    """One image in five draws no operation, so take the first that changed."""
    draws = pba.Augment(pba.Policy(slots=[(name, 1, level)]), seed=0)([original] * 8)
    return next((draw for draw in draws if draw != original), original)


def draws(original: Image.Image, name: str) -> list[Image.Image]:
    """At half of the knob's range, on every image."""
    knob = KNOBS[name]
    is_whole = knob.is_share or isinstance(knob.off, bool)
    settings = {name: knob.most if is_whole else (knob.off + knob.most) / 2, "share": 1}
    settings |= {"reflect": {"rotate": 45}, "shift": {"shift": 0.25}}.get(name, {})
    return pba.Augment(pba.Policy.from_dict(settings), seed=1)([original] * len(LEVELS))


if __name__ == "__main__":
    original, docs = picture(), Path(__file__).parents[1] / "docs"
    rows = [
        [original, *(example(original, name, level) for level in LEVELS)] for name in OPERATIONS
    ]
    sheet(rows, SIDE, list(OPERATIONS)).save(docs / "operations.png", optimize=True)
    names = [name for name, knob in KNOBS.items() if not knob.is_for_boxes and name != "borrow"]
    rows = [[original, *draws(original, name)] for name in names]
    sheet(rows, SIDE, names).save(docs / "knobs.png", optimize=True)
