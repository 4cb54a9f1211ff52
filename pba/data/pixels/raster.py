"""Pixels as a file has them: any number of bands, in their own type."""

from contextlib import suppress
from enum import IntEnum, StrEnum
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from pba.data.pixels.levels import OWN_LEVELS, Levels, as_bytes
from pba.images.conversion import PICTURE_CHANNELS, opaque

MOST_BANDS = 1024
_MOST_USUAL_CHANNELS = 4
_MOST_MULTISPECTRAL = 32
_LEAST_MARKER = 999  # such as -999, -9999 and -32768, which stand for "no data"
_HUGE = 1e30  # and so does anything beyond this


class Alpha(IntEnum):
    """Whether the last band is transparency."""

    NONE = 0
    CLEAR = 1
    DOUBTFUL = 2  # the format says so, but it looks like a measurement


class Stacks(StrEnum):
    """Which stacks of planes are read as bands. Of the others, the first plane is read."""

    NONE = "none"
    UNSTATED = "unstated"  # those whose axes the file does not name
    ALL = "all"


class Raster(NamedTuple):
    values: np.ndarray  # HWC
    alpha: Alpha = Alpha.NONE
    no_data: float | None = None  # the value that the file says it has for holes
    is_inverted: bool = False
    has_bands_first: bool = False  # in the file
    first_page: int = 0  # how many of the bands lie on a TIFF's first page, if it has more

    @classmethod
    def of_array(cls, array: np.ndarray, has_bands_first: bool = False) -> Self:
        values = np.moveaxis(array, 0, 2) if has_bands_first else np.atleast_3d(array)
        if values.dtype == bool:
            values = values * np.uint8(255)
        native = values.astype(values.dtype.newbyteorder("="), copy=False)
        return cls(native, has_bands_first=has_bands_first)

    @property
    def bands(self) -> int:
        return self.values.shape[2]

    @property
    def depth(self) -> str:
        """Its type, or the one that stands for it."""
        dtype = self.values.dtype
        if dtype.kind == "f":
            return "float32"
        return dtype.name if dtype.name in ("uint8", "uint16", "int16") else "int32"

    @property
    def has_picture_bands(self) -> bool:
        return self.bands - (self.alpha == Alpha.CLEAR) in PICTURE_CHANNELS

    @property
    def is_picture(self) -> bool:
        return self.has_picture_bands and self.depth == "uint8"

    def turned(self, orientation: int) -> Self:
        """Upright, by an EXIF orientation."""
        values = self.values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else self.values
        if orientation in (2, 3, 6, 7):
            values = values[:, ::-1]
        if orientation in (3, 4, 7, 8):
            values = values[::-1]
        return self._replace(values=values)

    def with_holes(self, dtype: type = np.float32) -> np.ndarray:
        """CHW floats, which are NaN where there is no data."""
        raw = np.moveaxis(self.values, 2, 0)
        with np.errstate(over="ignore"):
            values: np.ndarray = raw.astype(dtype, order="C")
        if raw.dtype.kind == "f":
            values[np.abs(values) > _HUGE] = np.nan
        marker = self.marker()
        if marker is not None:
            values[raw == marker] = np.nan
        if self.is_inverted:
            return full_value(raw.dtype) - values
        return values

    def marker(self) -> float | None:
        """What stands for holes: by the file's word, or a very negative value far below all."""
        values = self.values
        with suppress(TypeError, ValueError, OverflowError):
            return values.dtype.type(float(self.no_data))  # type: ignore[arg-type]
        least = np.fmin.reduce(values, None)
        if least <= -_LEAST_MARKER and not ((values > least) & (values < least / 2)).any():
            return least
        return None

    def as_rgb(self, levels: Levels) -> tuple[Image.Image, Levels]:
        """The first bands in 8 bits, and the levels that their range suggests."""
        used = 3 if (self.first_page or self.bands) >= 3 else 1
        pixels = self.values[..., :used]
        if self.no_data is not None:
            holes = pixels == self.marker()
            pixels = np.where(holes, pixels[~holes].min(initial=0), pixels)
        if used == 1:
            pixels = pixels[..., 0]
        own = OWN_LEVELS
        if pixels.dtype != np.uint8:
            pixels, own = as_bytes(pixels, levels, self.is_inverted)
        elif self.is_inverted:
            pixels = 255 - pixels
        image = Image.fromarray(pixels)
        if not self.alpha:
            return image.convert("RGB"), own
        alpha = self.values[..., -1] / full_value(self.values.dtype)
        image.putalpha(Image.fromarray((255 * alpha).round().clip(0, 255).astype(np.uint8)))
        return opaque(image), own

    def overview(self) -> Image.Image:
        """A grey picture of all bands, each stretched over its own range."""
        total = np.zeros(self.values.shape[:2], np.float32)
        bands = np.nan_to_num(self.with_holes(), copy=False)
        step = max(1, min(total.shape) // 128)
        lows, highs = np.quantile(bands[:, ::step, ::step], [0.01, 0.99], (1, 2))
        for band, low, high in zip(bands, lows, highs, strict=True):
            total += (band.clip(low, high) - low) / (high - low or 1)
        return Image.fromarray((total * (255 / self.bands)).round().astype(np.uint8))


def full_value(dtype: np.dtype) -> int:
    return np.iinfo(dtype).max if dtype.kind in "iu" else 1


def looks_like_alpha(band: np.ndarray) -> bool:
    is_opaque = band == full_value(band.dtype)
    return bool(is_opaque.any() and np.mean(is_opaque | (band == 0)) >= 0.5)


def bands_come_first(shape: tuple[int, ...], is_usual: bool) -> tuple[bool, bool]:
    """For three axes without names: whether the first holds the bands, and whether that is plain.

    Where both ends could hold them, `is_usual` decides.
    """
    first, middle, last = shape
    if max(first, last) <= _MOST_USUAL_CHANNELS or first == last:
        return is_usual, first <= _MOST_USUAL_CHANNELS
    fewest = min(first, last)
    if fewest <= _MOST_USUAL_CHANNELS:
        return first < last, True
    if middle in (first, last):  # a square
        is_first = middle == last
        return is_first, fewest < middle and fewest <= _MOST_MULTISPECTRAL
    return first < last, 2 * fewest <= middle and fewest <= _MOST_MULTISPECTRAL
