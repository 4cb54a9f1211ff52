"""From a mask as it is stored to a class number for each pixel."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pba.data.index.sources import Samples, Source
from pba.data.pixels.decode import UnreadableImage, decode_as_stored
from pba.data.pixels.reading import file_digest, opened, reading
from pba.data.pixels.resize import Resize
from pba.storage.files import short_digest
from pba.tasks.segmentation import UNLABELLED

GREY = 0x010101


class StoredMask(NamedTuple):
    values: np.ndarray  # whole numbers; 0xRRGGBB if `is_colour`
    is_colour: bool
    palette: np.ndarray | None  # the colour of each value
    is_lossy: bool
    digest: int

    def colours(self, values: np.ndarray) -> np.ndarray:
        if self.is_colour:
            return values
        if self.palette is None:
            return values.clip(0, 255) * GREY
        return self.palette[values]


@dataclass(frozen=True)
class MaskCode:
    """How a data set's masks spell their classes."""

    classes: tuple[int, ...]
    is_colour: bool = False
    ignored: tuple[int, ...] = ()
    is_soft: bool = False  # any other value belongs to the nearest of these

    def spell(self, value: int) -> str:
        return f"#{value:06x}" if self.is_colour else str(value)

    def names(self) -> list[str]:
        return list(map(self.spell, self.classes))

    def numbers(self, mask: StoredMask, values: np.ndarray) -> np.ndarray:
        """Of `values`, which are some of the mask's."""
        distinct, places = np.unique(values, return_inverse=True)
        if self.is_colour:
            distinct = mask.colours(distinct)
        elif self.is_soft and (mask.is_colour or mask.palette is not None):
            distinct = channels(mask.colours(distinct)).mean(1)
        known = np.array([*self.classes, *self.ignored])
        gaps = distances(distinct, known, self.is_colour)
        found = gaps.argmin(1)
        if not self.is_soft:
            found[gaps.min(1) != 0] = UNLABELLED
        found[found >= len(self.classes)] = UNLABELLED
        return found.astype(np.uint8)[places].reshape(values.shape)


def channels(colours: np.ndarray) -> np.ndarray:
    return colours[..., None] >> np.array([16, 8, 0]) & 255


def distances(these: np.ndarray, those: np.ndarray, is_colour: bool) -> np.ndarray:
    if not is_colour:
        return np.abs(these[:, None] - those)
    return np.linalg.norm(channels(these)[:, None] - channels(those), axis=2)


def read_mask(source: Source, row: int, digest: int | None = None) -> StoredMask:
    """Raises UnreadableImage."""
    if isinstance(source, Samples):
        mask = _stored(source.label(row), 0)
        return mask._replace(digest=short_digest(mask.values.tobytes()))
    with opened(source.name(row), digest) as file:
        image = decode_as_stored(file)
        if digest is None:
            digest = file_digest(file)
        return _stored(image, digest)


def load_mask(
    code: MaskCode, source: Source, row: int, resize: Resize, digest: int | None = None
) -> np.ndarray:
    """Class numbers as 1HW, resized and padded like the image."""
    with reading(source, row, digest is not None):
        mask = read_mask(source, row, digest)
    numbers = code.numbers(mask, resize.nearest(mask.values))
    stored = np.full((1, *(resize.canvas or numbers.shape)), UNLABELLED, np.uint8)
    stored[0, : numbers.shape[0], : numbers.shape[1]] = numbers
    return stored


def _stored(image: Any, digest: int) -> StoredMask:
    palette = None
    is_lossy = getattr(image, "format", None) in ("JPEG", "MPO", "AVIF")
    if isinstance(image, Image.Image) and image.mode == "P":
        palette = _palette(image)
    elif isinstance(image, Image.Image) and image.mode in ("1", "CMYK", "YCbCr", "PA"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    pixels = np.asarray(image)
    if pixels.ndim == 3 and len(pixels) == 1 and not isinstance(image, Image.Image):
        pixels = pixels[0]
    if pixels.ndim not in (2, 3) or (pixels.ndim == 3 and pixels.shape[2] > 4):
        raise UnreadableImage(f"a mask has one class a pixel, but its shape is {pixels.shape}")
    if pixels.dtype.kind == "f" and not np.array_equal(pixels, pixels.round()):
        raise UnreadableImage("a mask holds whole numbers, but this one has fractions")
    pixels = np.atleast_3d(pixels).astype(np.int32)
    if pixels.shape[2] in (2, 4):
        alpha = pixels[..., -1:]
        pixels = pixels[..., :-1]
        is_stencil = not pixels.any() and (alpha < 128).any()  # black paint on a clear sheet
        paint = 255 if is_stencil else pixels
        pixels = np.where(alpha >= 128, paint, 0)
    if (pixels == pixels[..., :1]).all():
        return StoredMask(pixels[..., 0], False, palette, is_lossy, digest)
    return StoredMask(_packed(pixels), True, None, is_lossy, digest)


def _palette(image: Image.Image) -> np.ndarray:
    """256 colours, of which those that the file leaves out are black."""
    levels = image.getpalette() or []
    padded = levels + [0] * 768
    return _packed(np.array(padded[:768]).reshape(256, 3))


def _packed(pixels: np.ndarray) -> np.ndarray:
    return (pixels[..., 0] << 16 | pixels[..., 1] << 8 | pixels[..., 2]).astype(np.int32)
