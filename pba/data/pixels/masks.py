"""From a mask as it is stored to a class number for each pixel."""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pba.core.files import short_digest
from pba.data.pixels.decode import UnreadableImage, decode_as_stored, turned
from pba.data.pixels.reading import file_digest, opened, reading
from pba.data.pixels.resize import Resize
from pba.formats.sources import Samples, Source
from pba.tasks.segmentation import UNLABELLED

GREY = 0x010101
_FAINTEST_PAINT = 16  # of 255


class StoredMask(NamedTuple):
    values: np.ndarray  # whole numbers; 0xRRGGBB if `is_colour`
    is_colour: bool
    palette: np.ndarray | None  # the colour of each value
    is_lossy: bool
    digest: int
    is_turned: bool = False  # by an EXIF orientation of its own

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
    is_of_instances: bool = False  # any other value belongs to the last class
    # The colours that train's palette gives `classes` and `ignored`. Another file's may differ.
    palette: tuple[int, ...] = ()
    # By a mask's digest: its image's EXIF orientation, if it was drawn on the pixels as stored.
    turns: dict[int, int] = field(default_factory=dict)

    def spell(self, value: int) -> str:
        return f"#{value:06x}" if self.is_colour else str(value)

    def names(self) -> list[str]:
        return list(map(self.spell, self.classes))

    def numbers(self, mask: StoredMask, values: np.ndarray) -> np.ndarray:
        """The class numbers of `values`, which are some of the mask's."""
        distinct, of_runs, lengths = runs(values)
        has_colours = mask.is_colour or mask.palette is not None
        colours = mask.colours(distinct) if has_colours else None
        numbers = self.numbers_of(distinct, colours, mask.is_lossy)
        return numbers[of_runs].repeat(lengths).reshape(values.shape)

    def numbers_of(
        self, values: np.ndarray, colours: np.ndarray | None, is_lossy: bool
    ) -> np.ndarray:
        """`colours` are those of the values, if the file has any."""
        is_soft = self.is_soft or is_lossy
        known = np.array([*self.classes, *self.ignored])
        if self.is_colour:
            values = values.clip(0, 255) * GREY if colours is None else colours
        elif colours is not None and is_soft:
            values = channels(colours).mean(1)
        elif colours is not None and self.palette:
            is_same = colours[:, None] == self.palette
            values = np.where(is_same.any(1), known[is_same.argmax(1)], values)
        if self.is_of_instances:
            is_object = distances(values, known[:1], self.is_colour)[:, 0] > (
                127 if is_lossy else 0
            )
            return np.where(np.isin(values, self.ignored), UNLABELLED, is_object).astype(np.uint8)
        if not len(known):
            return np.full(len(values), UNLABELLED, np.uint8)
        gaps = distances(values, known, self.is_colour)
        found = gaps.argmin(1)
        if not is_soft:
            found[gaps.min(1) != 0] = UNLABELLED
        found[found >= len(self.classes)] = UNLABELLED
        return found.astype(np.uint8)


def runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct values; and for each run of equal pixels, its place among them and its length.

    A mask has far fewer runs than pixels to sort.
    """
    flat = values.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    distinct, places = np.unique(flat[starts], return_inverse=True)
    return distinct, places, np.diff(starts, append=len(flat))


def are_inner(values: np.ndarray) -> np.ndarray:
    """Whether each pixel is like all four of its neighbours."""
    framed = np.pad(values, 1, "edge")
    sides = framed[:-2, 1:-1], framed[2:, 1:-1], framed[1:-1, :-2], framed[1:-1, 2:]
    return reduce(np.logical_and, (side == values for side in sides))


def channels(colours: np.ndarray) -> np.ndarray:
    return colours[..., None] >> np.array([16, 8, 0]) & 255


def distances(these: np.ndarray, those: np.ndarray, is_colour: bool) -> np.ndarray:
    if not is_colour:
        return np.abs(these[:, None] - those)
    return np.linalg.norm(channels(these)[:, None] - channels(those), axis=2)


def read_mask(source: Source, row: int, digest: int | None = None) -> StoredMask:
    """Read a mask's values as they are stored. Raises UnreadableImage."""
    if isinstance(source, Samples):
        mask = _stored(source.label(row), 0)
        return mask._replace(digest=short_digest(mask.values.tobytes()))
    with opened(source.name(row), digest) as file:
        image, orientation = decode_as_stored(file)
        if digest is None:
            digest = file_digest(file)
        return _stored(image, digest)._replace(is_turned=orientation > 1)


def load_mask(
    code: MaskCode, source: Source, row: int, resize: Resize, digest: int | None = None
) -> np.ndarray:
    """Class numbers as 1HW, resized and padded like the image."""
    with reading(source, row, digest is not None):
        mask = read_mask(source, row, digest)
    values = mask.values
    if mask.digest in code.turns:
        values = np.asarray(turned(Image.fromarray(values), code.turns[mask.digest]))
    numbers = code.numbers(mask, resize.nearest(values))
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
        is_painted = _is_painted(pixels[..., -1])[..., None]
        pixels = pixels[..., :-1]
        is_stencil = not pixels.any() and not is_painted.all()  # black paint on a clear sheet
        pixels = np.where(is_painted, 255 if is_stencil else pixels, 0)
    if (pixels == pixels[..., :1]).all():
        return StoredMask(pixels[..., 0], False, palette, is_lossy, digest)
    return StoredMask(_packed(pixels), True, None, is_lossy, digest)


def _is_painted(alpha: np.ndarray) -> np.ndarray:
    """Paint may be translucent. Its edges then fade from that level."""
    fills = alpha[are_inner(alpha) & (alpha > _FAINTEST_PAINT)]
    level = fills.min() if len(fills) else alpha.max()
    return 2 * alpha > level


def _palette(image: Image.Image) -> np.ndarray:
    """256 colours, of which those that the file leaves out are black."""
    levels = image.getpalette() or []
    padded = levels + [0] * 768
    return _packed(np.array(padded[:768]).reshape(256, 3))


def _packed(pixels: np.ndarray) -> np.ndarray:
    return (pixels[..., 0] << 16 | pixels[..., 1] << 8 | pixels[..., 2]).astype(np.int32)
