"""From an image file of any format, depth and colour mode to its upright pixels."""

import io
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, Any, NamedTuple, Self

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from pba.data.pixels.arrays import npy_raster, read_npy
from pba.data.pixels.levels import OWN_LEVELS, Levels
from pba.data.pixels.metadata import without_metadata
from pba.data.pixels.raster import MOST_BANDS, Alpha, Raster, Stacks, full_value, looks_like_alpha
from pba.data.pixels.tiff import CannotDecode, scientific_tiff
from pba.formats.tree import VOLUMES_NEED_A_PROGRAM
from pba.images.conversion import opaque

MAX_PIXELS = 256_000_000
# Pillow knows many more, some of which run other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "DIB", "TIFF", "PPM", "AVIF", "JPEG2000")
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")
_NIFTI_HEADER = 348  # bytes
_GZIP = b"\x1f\x8b"
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT, 3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM, 5: Image.Transpose.TRANSPOSE, 6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE, 8: Image.Transpose.ROTATE_90,
}  # fmt: skip
_TOO_LARGE = f"it has more than {MAX_PIXELS // 10**6} megapixels; reduce it"


class UnreadableImage(Exception):
    """The message is the reason, worded to follow the file's name."""


class Decoded(NamedTuple):
    """An upright image. It has a picture, a raster, or both."""

    size: tuple[int, int]  # (height, width), before any reduction
    picture: Image.Image | None = None  # RGB, if that is how Pillow gives it
    raster: Raster | None = None  # if it has more bits or other bands
    orientation: int = 1  # by EXIF, which has been applied
    is_stack: bool = False  # of several planes, of which this is the first

    @classmethod
    def of_raster(cls, raster: Raster, orientation: int = 1, is_stack: bool = False) -> Self:
        height, width, count = raster.values.shape
        if count > MOST_BANDS:
            raise UnreadableImage(f"it has {count:,} bands, and the limit is {MOST_BANDS:,}")
        return cls((height, width), None, raster, orientation, is_stack)

    @classmethod
    def of_image(cls, image: Image.Image) -> Self:
        size = (image.height, image.width)
        if image.mode.startswith(("I", "F")):
            return cls(size, raster=_deep_grey(image))
        raster = _with_alpha(np.asarray(image)) if image.mode in ("RGBA", "LA") else None
        return cls(size, _to_rgb(image), raster)

    def as_rgb(self, levels: Levels = OWN_LEVELS) -> tuple[Image.Image, Levels]:
        """In 8 bits. For deeper pixels, it also gives the levels that their range suggests."""
        if self.picture:
            return self.picture, OWN_LEVELS
        return self.as_raster().as_rgb(levels)

    def as_raster(self) -> Raster:
        return self.raster or Raster(np.asarray(self.picture))


def decode(
    file: IO[bytes],
    least_scale: Callable[[int, int], float] | None = None,
    stacks: Stacks = Stacks.NONE,
) -> Decoded:
    """Decode the first frame.

    `least_scale(height, width)` says how far the image may shrink, which lets a JPEG skip most of
    its work.
    """
    try:
        return _decode(file, least_scale, stacks)
    except UnreadableImage:
        for bare in without_metadata(file):
            with suppress(UnreadableImage):
                return _decode(bare, least_scale, stacks)
        raise


def decode_as_stored(file: IO[bytes]) -> tuple[Image.Image | np.ndarray, int]:
    """Decode a mask upright and in its own mode. Also returns the orientation that it had."""
    with _explained(file):
        array = read_npy(file, MAX_PIXELS)
        if array is not None:
            return array, 1
        image = _open(file)
        orientation = orientation_of(image)
        upright = _upright(image)
    upright.format = image.format
    return upright, orientation


def _decode(
    file: IO[bytes], least_scale: Callable[[int, int], float] | None, stacks: Stacks
) -> Decoded:
    with _explained(file):
        array = read_npy(file, MAX_PIXELS)
        if array is not None:
            raster, is_stack = npy_raster(array, stacks)
            return Decoded.of_raster(raster, 1, is_stack)
        tiff = scientific_tiff(file, MAX_PIXELS, stacks)
        if tiff:
            return Decoded.of_raster(*tiff)
        image = _open(file)
        if image.format in ("JPEG", "MPO"):
            size = _draft(image, least_scale)
            image.decodermaxblock = 1 << 20  # fewer, longer stretches without the GIL
            return Decoded(size, _to_rgb(_upright(image)), orientation=orientation_of(image))
        is_stack = image.format == "TIFF" and _has_second_slice(image)
        found = _with_low_bytes(image, file)
        return found._replace(orientation=orientation_of(image), is_stack=is_stack)


def _has_second_slice(image: ImageFile.ImageFile) -> bool:
    """A smaller second page is only a preview."""
    if not getattr(image, "is_animated", False):
        return False
    size = image.size
    image.seek(1)
    is_slice = image.size == size
    image.seek(0)
    return is_slice


def _open(file: IO[bytes]) -> ImageFile.ImageFile:
    image = Image.open(file, formats=_formats())
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableImage(_TOO_LARGE)
    return image


@contextmanager
def _explained(file: IO[bytes]) -> Iterator[None]:
    try:
        yield
    except (UnreadableImage, MemoryError):
        raise
    except CannotDecode as error:
        raise UnreadableImage(str(error) or _TOO_LARGE) from None
    except Image.DecompressionBombError:
        raise UnreadableImage(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise UnreadableImage(_why_unidentified(file)) from None
    except Exception as error:  # Pillow's decoders raise nearly every type
        raise UnreadableImage(f"it is damaged or half-written ({error})") from None


@cache
def _formats() -> tuple[str, ...]:
    # Pillow's own guard starts at 89 megapixels, below today's phones.
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
    Image.init()
    try:
        import pillow_heif
    except ImportError:
        return tuple(name for name in _FORMATS if name in Image.OPEN)
    pillow_heif.register_heif_opener()
    return tuple(name for name in (*_FORMATS, "HEIF") if name in Image.OPEN)


def _why_unidentified(file: IO[bytes]) -> str:
    file.seek(0)
    head = file.read(_NIFTI_HEADER)
    if not head:
        return "it is empty"
    if head[128:132] == b"DICM" or head[-4:] == b"n+1\0" or head.startswith(_GZIP):
        return VOLUMES_NEED_A_PROGRAM.rstrip(".")
    if head[4:8] == b"ftyp" and head[8:12] in _HEIF_BRANDS and "HEIF" not in _formats():
        return "HEIC needs the heif extra of pba-augment: pip install pillow-heif"
    return "it is damaged, or not in a format that can be read"


def _draft(image: Image.Image, least_scale: Callable[[int, int], float] | None) -> tuple[int, int]:
    sideways = orientation_of(image) in (5, 6, 7, 8)
    size = image.size if sideways else (image.height, image.width)
    if least_scale:
        scale = least_scale(*size)
        width = max(1, math.ceil(image.width * scale))
        height = max(1, math.ceil(image.height * scale))
        image.draft(None, (width, height))
    return size


def orientation_of(image: Image.Image) -> int:
    try:
        found = image.getexif().get(ExifTags.Base.Orientation, 1)
    except Exception:  # broken metadata does not spoil the pixels
        return 1
    return int(found) if found in tuple(_TURNS) else 1


def _upright(image: Image.Image) -> Image.Image:
    image.load()
    return turned(image, orientation_of(image))


def turned(image: Image.Image, orientation: Any) -> Image.Image:
    """Not by `exif_transpose`, which writes all tags anew and fails on any odd one."""
    return image.transpose(_TURNS[orientation]) if orientation in tuple(_TURNS) else image


def _with_low_bytes(image: ImageFile.ImageFile, file: IO[bytes]) -> Decoded:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data near black.

    Decoding once more with the byte order swapped yields the low byte.
    """
    tiles = image.tile
    raw_mode = str(_raw_mode(image))
    upright = _upright(image)
    mode, _, order = raw_mode.partition(";16")
    if mode not in ("RGB", "RGBA", "LA") or order not in ("B", "L", "N"):
        return Decoded.of_image(upright)
    is_little = order == "L" or (order == "N" and sys.byteorder == "little")
    swapped = f"{mode};16B" if is_little else f"{mode};16L"
    if mode == "LA":  # which Pillow has in one order only; its four bytes pass for RGBA
        swapped = "RGBA"
    file.seek(0)
    again = Image.open(file, formats=_formats())
    again.tile = [
        tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
        for tile in tiles
    ]
    high = np.asarray(upright, np.uint16)
    low = np.asarray(_upright(again))
    values = high[..., 2:] << 8 | low[..., 1::2] if mode == "LA" else high << 8 | low
    picture = _to_rgb(upright) if image.has_transparency_data else None
    raster = Raster(values) if mode == "RGB" else _with_alpha(values)
    return Decoded((upright.height, upright.width), picture, raster)


def _raw_mode(image: ImageFile.ImageFile) -> Any:
    """How the file stores its pixels, in Pillow's words."""
    for tile in image.tile:
        if tile.args:
            return tile.args if isinstance(tile.args, str) else tile.args[0]
    return None


def _deep_grey(image: Image.Image) -> Raster:
    raster = Raster.of_array(np.asarray(image))
    if "transparency" not in image.info:
        return raster
    values = raster.values
    alpha = (values != image.info["transparency"]) * values.dtype.type(full_value(values.dtype))
    return Raster(np.dstack([values, alpha]), Alpha.CLEAR)


def _with_alpha(values: np.ndarray) -> Raster:
    last = values[..., -1]
    is_clear = last.min() == last.max() or looks_like_alpha(last)
    return Raster(values, Alpha.CLEAR if is_clear else Alpha.DOUBTFUL)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        return _by_profile(image)
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    return opaque(image)


def _by_profile(image: Image.Image) -> Image.Image:
    from PIL import ImageCms

    try:
        profile = io.BytesIO(image.info["icc_profile"])
        screen = ImageCms.createProfile("sRGB")
        converted = ImageCms.profileToProfile(image, profile, screen, outputMode="RGB")
    except ImageCms.PyCMSError:
        converted = None
    return converted or image.convert("RGB")
