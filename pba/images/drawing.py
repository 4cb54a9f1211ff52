"""The colours of classes, and boxes drawn on a picture."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]


class Outline(NamedTuple):
    corners: list[float]  # XYXY
    colour: Colour
    caption: str = ""


@cache
def class_colours() -> np.ndarray:
    """(256, 3). Neighbours differ much, and the colours repeat after twenty."""
    from matplotlib import colormaps  # slow to import

    return colormaps["tab20"]((np.arange(256) * 7 + 11) % 20, bytes=True)[:, :3]


def class_colour(number: int) -> Colour:
    red, green, blue = class_colours()[number % 20].tolist()
    return red, green, blue


def outlined(picture: Image.Image, outlines: Iterable[Outline]) -> Image.Image:
    result = picture.convert("RGB")
    pen = ImageDraw.Draw(result)
    line = max(1, round(min(result.size) / 200))
    font = ImageFont.load_default(9 + 2 * line)
    for (left, top, right, bottom), colour, caption in outlines:
        box = (left, top, max(left, right - 1), max(top, bottom - 1))
        pen.rectangle(box, outline=colour, width=line)
        if caption:
            place = (left, max(0, top - 11 - 2 * line))
            pen.text(place, caption, colour, font, stroke_width=1, stroke_fill="black")
    return result
