"""The 15 operations, each as a mapping from a strength to a transform that back ends can apply."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

LEVELS = 10
TRIVIAL_MAGNITUDES = 31


class Primitive(IntEnum):
    """What a back end implements."""

    NONE = 0
    AFFINE = 1
    TABLE = 2
    BLEND_GREY = 3
    BLEND_BLUR = 4
    BOX = 5
    BLEND_MEAN = 6
    EQUALIZE = 7
    STRETCH = 8
    BLEND_BLACK = 9


class Affine(NamedTuple):
    """The output point (x, y) is read from (xx*x + xy*y, yx*x + yy*y), plus the offsets."""

    xx: float = 1
    xy: float = 0
    yx: float = 0
    yy: float = 1
    x_of_width: float = 0
    x_of_height: float = 0
    y_of_width: float = 0
    y_of_height: float = 0
    x_pixels: float = 0
    y_pixels: float = 0
    x_share: float = 0  # of the width, rounded towards zero to whole pixels
    y_share: float = 0


@dataclass(frozen=True)
class Transform:
    primitive: Primitive
    values: tuple[float, ...] = ()
    table: np.ndarray | None = None


_GREYS = np.arange(256)


def affine(**fields: float) -> Transform:
    return Transform(Primitive.AFFINE, Affine(**fields))


def rotate(degrees: float) -> Transform:
    radians = math.radians(degrees)
    cos = round(math.cos(radians), 15)
    sin = round(math.sin(radians), 15)
    about_the_centre = (1 - cos) / 2, sin / 2, -sin / 2, (1 - cos) / 2
    return Transform(Primitive.AFFINE, Affine(cos, -sin, sin, cos, *about_the_centre))


def lookup(table: np.ndarray) -> Transform:
    return Transform(Primitive.TABLE, table=table.clip(0, 255).astype(np.uint8))


def brightness(factor: float) -> Transform:
    return Transform(Primitive.BLEND_BLACK, (factor,))


def posterize(bits: int) -> Transform:
    return lookup(_GREYS >> (8 - bits) << (8 - bits))


def solarize(threshold: float) -> Transform:
    return lookup(np.where(threshold > _GREYS, _GREYS, 255 - _GREYS))


def color(factor: float) -> Transform:
    return Transform(Primitive.BLEND_GREY, (factor,))


def sharpness(factor: float) -> Transform:
    return Transform(Primitive.BLEND_BLUR, (factor,))


def contrast(factor: float) -> Transform:
    return Transform(Primitive.BLEND_MEAN, (factor,))


class Operation(NamedTuple):
    """`at_level` takes the paper's level 0 to 9 and a sign; `trivial` a magnitude -1 to 1."""

    at_level: Callable[[int, int], Transform]
    trivial: Callable[[float], Transform] | None = None
    has_level: bool = True


# The order is that of each half of the paper's 60 integers. `trivial` follows torchvision's
# TrivialAugmentWide, which has neither Invert nor Cutout.
# fmt: off
OPERATIONS: dict[str, Operation] = {
    "Rotate":       Operation(lambda n, sign: rotate(sign * n * 3),
                              lambda m: rotate(135 * m)),
    "TranslateX":   Operation(lambda n, sign: affine(x_share=sign * n / 32),
                              lambda m: affine(x_pixels=-int(32 * m))),
    "TranslateY":   Operation(lambda n, sign: affine(y_share=sign * n / 32),
                              lambda m: affine(y_pixels=-int(32 * m))),
    "Brightness":   Operation(lambda n, _: brightness(n * 0.18 + 0.1),
                              lambda m: brightness(1 + 0.99 * m)),
    "Color":        Operation(lambda n, _: color(n * 0.18 + 0.1),
                              lambda m: color(1 + 0.99 * m)),
    "Invert":       Operation(lambda n, _: lookup(255 - _GREYS), has_level=False),
    "Sharpness":    Operation(lambda n, _: sharpness(n * 0.18 + 0.1),
                              lambda m: sharpness(1 + 0.99 * m)),
    "Posterize":    Operation(lambda n, _: posterize(4 - n * 4 // 10),
                              lambda m: posterize(8 - round(6 * abs(m)))),
    "ShearX":       Operation(lambda n, sign: affine(xy=sign * n * 0.03),
                              lambda m: affine(xy=0.99 * m)),
    "Solarize":     Operation(lambda n, _: solarize(256 - n * 256 // 10),
                              lambda m: solarize(255 * (1 - abs(m)))),
    "ShearY":       Operation(lambda n, sign: affine(yx=sign * n * 0.03),
                              lambda m: affine(yx=0.99 * m)),
    "Equalize":     Operation(lambda n, _: Transform(Primitive.EQUALIZE),
                              lambda m: Transform(Primitive.EQUALIZE), has_level=False),
    "AutoContrast": Operation(lambda n, _: Transform(Primitive.STRETCH),
                              lambda m: Transform(Primitive.STRETCH), has_level=False),
    "Cutout":       Operation(lambda n, _: Transform(Primitive.BOX, (n / 32,))),
    "Contrast":     Operation(lambda n, _: contrast(n * 0.18 + 0.1),
                              lambda m: contrast(1 + 0.99 * m)),
}
# fmt: on

# Rows added after these join the `wide` preset, but not the paper's vector.
PAPER_OPERATIONS = tuple(OPERATIONS)[:15]
