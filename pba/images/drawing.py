"""The colours of classes, and boxes drawn on a picture."""

from collections.abc import Iterator, Sequence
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
    """A colour for each of 256 classes. Neighbours differ much, and they repeat after twenty."""
    from matplotlib import colormaps  # slow to import

    return colormaps["tab20"]((np.arange(256) * 7 + 11) % 20, bytes=True)[:, :3]


def class_colour(number: int) -> Colour:
    red, green, blue = class_colours()[number % 20].tolist()
    return red, green, blue


def outlined(picture: Image.Image, outlines: Sequence[Outline]) -> Image.Image:
    """Draw outlines on a copy. The first lies on top, and chooses its caption's place first."""
    result = picture.convert("RGB")
    pen = ImageDraw.Draw(result)
    line = max(1, round(min(result.size) / 200))
    for (left, top, right, bottom), colour, _ in reversed(outlines):
        box = (left, top, max(left, right - 1), max(top, bottom - 1))
        pen.rectangle(box, outline=colour, width=line)

    font = ImageFont.load_default(9 + 2 * line)
    height = 12 + 2 * line
    taken: list[_Place] = []
    for corners, colour, caption in outlines:
        if not caption:
            continue
        width = pen.textlength(caption, font) + 2
        for place in _places(corners, width, height, result.size):
            if not any(place.overlaps(other) for other in taken):
                taken.append(place)
                start = (place.left + 1, place.top)
                pen.text(start, caption, colour, font, stroke_width=1, stroke_fill="black")
                break
    return result


class _Place(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: "_Place") -> bool:
        across = self.left < other.right and other.left < self.right
        down = self.top < other.bottom and other.top < self.bottom
        return across and down


def _places(
    corners: list[float], width: float, height: int, size: tuple[int, int]
) -> Iterator[_Place]:
    """The places to try for a caption: above its box, then line by line down to just below it."""
    left, top, _, bottom = corners
    left = max(0, min(left, size[0] - width))
    first = max(0, round(top) - height)
    last = min(round(bottom), size[1] - height)
    for y in range(first, max(first, last) + 1, height):
        yield _Place(left, y, left + width, y + height)
