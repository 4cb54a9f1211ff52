"""From an image file of any format, depth and colour mode to upright 8-bit RGB."""

import io
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from pba.data.pixels.levels import OWN_LEVELS, Levels, as_bytes
from pba.data.pixels.metadata import without_metadata
from pba.data.pixels.tiff import CannotDecode, scientific_tiff
from pba.images.conversion import opaque

MAX_PIXELS = 256_000_000
# Pillow knows many more, some of which run other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "DIB", "TIFF", "PPM", "AVIF", "JPEG2000")
_HEIF_BRANDS = (b"heic", b"heix", b"hevc", b"heim", b"heis", b"mif1", b"msf1")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT, 3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM, 5: Image.Transpose.TRANSPOSE, 6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE, 8: Image.Transpose.ROTATE_90,
}  # fmt: skip
_TOO_LARGE = f"it has more than {MAX_PIXELS // 10**6} megapixels; reduce it"


class UnreadableImage(Exception):
    """The message is the reason, worded to follow the file's name."""


class Decoded(NamedTuple):
    image: Image.Image
    size: tuple[int, int]  # (height, width) when upright, before any reduction
    levels: Levels = OWN_LEVELS  # that the range of an image deeper than 8 bits suggests
    extra_bands: int = 0  # that were left out
    orientation: int = 1  # by EXIF, which has been applied
    is_stack: bool = False  # a TIFF of several pages, of which this is the first


def decode(
    file: IO[bytes],
    least_scale: Callable[[int, int], float] | None = None,
    levels: Levels = OWN_LEVELS,
) -> Decoded:
    """Decode the first frame.

    `least_scale(height, width)` says how far the image may shrink, which lets a JPEG skip most of
    its work. `levels` are those that a set of images deeper than 8 bits shares.
    """
    try:
        return _decode(file, least_scale, levels)
    except UnreadableImage:
        for bare in without_metadata(file):
            with suppress(UnreadableImage):
                return _decode(bare, least_scale, levels)
        raise


def decode_as_stored(file: IO[bytes]) -> tuple[Image.Image, int]:
    """Decode a mask upright and in its own mode. Also returns the orientation that it had."""
    with _explained(file):
        image = _open(file)
        orientation = orientation_of(image)
        upright = _upright(image)
    upright.format = image.format
    return upright, orientation


def _decode(
    file: IO[bytes], least_scale: Callable[[int, int], float] | None, levels: Levels
) -> Decoded:
    with _explained(file):
        tiff = scientific_tiff(file, MAX_PIXELS)
        if tiff:
            rgb, own = flatten_to_rgb(tiff.pixels, levels, tiff.is_inverted)
            if tiff.alpha is not None:
                rgb.putalpha(Image.fromarray(tiff.alpha))
            rgb = turned(_to_rgb(rgb), tiff.orientation)
            size = (rgb.height, rgb.width)
            return Decoded(rgb, size, own, tiff.extra_bands, tiff.orientation, tiff.is_stack)
        image = _open(file)
        if image.format in ("JPEG", "MPO"):
            size = _draft(image, least_scale)
            image.decodermaxblock = 1 << 20  # fewer, longer stretches without the GIL
            return Decoded(_to_rgb(_upright(image)), size, orientation=orientation_of(image))
        is_stack = image.format == "TIFF" and _has_second_slice(image)
        rgb, own = flatten_to_rgb(_with_low_bytes(image, file), levels)
        return Decoded(rgb, (rgb.height, rgb.width), own, 0, orientation_of(image), is_stack)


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
    head = file.read(12)
    if not head:
        return "it is empty"
    if head[4:8] == b"ftyp" and head[8:] in _HEIF_BRANDS and "HEIF" not in _formats():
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


def _with_low_bytes(image: ImageFile.ImageFile, file: IO[bytes]) -> Image.Image | np.ndarray:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data near black.

    Decoding once more with the byte order swapped yields the low byte.
    """
    tiles = image.tile
    raw_mode = _raw_mode(image)
    if raw_mode not in ("RGB;16B", "RGB;16L", "RGB;16N") or image.has_transparency_data:
        return _upright(image)
    is_little = raw_mode[-1] == "L" or (raw_mode[-1] == "N" and sys.byteorder == "little")
    swapped = "RGB;16B" if is_little else "RGB;16L"
    high = np.asarray(_upright(image), np.uint16)
    file.seek(0)
    low = Image.open(file, formats=_formats())
    low.tile = [
        tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
        for tile in tiles
    ]
    return high << 8 | np.asarray(_upright(low))


def _raw_mode(image: ImageFile.ImageFile) -> Any:
    """How the file stores its pixels, in Pillow's words."""
    for tile in image.tile:
        if tile.args:
            return tile.args if isinstance(tile.args, str) else tile.args[0]
    return None


def flatten_to_rgb(
    image: Image.Image | np.ndarray, levels: Levels = OWN_LEVELS, is_inverted: bool = False
) -> tuple[Image.Image, Levels]:
    """Return 8-bit RGB and, for deeper pixels, the levels that their range suggests."""
    if isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):
        return _to_rgb(image), OWN_LEVELS
    raw = np.asarray(image)
    if raw.dtype == np.uint8:
        return _to_rgb(Image.fromarray(255 - raw if is_inverted else raw)), OWN_LEVELS
    pixels, own = as_bytes(raw, levels, is_inverted)
    result = Image.fromarray(pixels)
    if isinstance(image, Image.Image) and "transparency" in image.info:
        result.putalpha(Image.fromarray(raw != image.info["transparency"]).convert("L"))
    return _to_rgb(result), own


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
