"""The TIFFs of science, which Pillow misreads: planar, deep, inverted, with holes or more bands."""

import logging
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_INVERTED, _GREY, _RGB = range(3)  # photometric interpretations
_ORIENTATION_TAG = 274
_NO_DATA_TAG = 42113
_ALPHAS = (1, 2)  # kinds of extra sample


class CannotDecode(Exception):
    """The message is the reason. Without one, the image is too large."""


class Tiff(NamedTuple):
    pixels: np.ndarray  # HW or HW3, in their own type
    alpha: np.ndarray | None
    is_inverted: bool
    orientation: int
    extra_bands: int
    is_stack: bool


def scientific_tiff(file: IO[bytes], most_pixels: int) -> Tiff | None:
    """Decode a TIFF with tifffile, or return None for any file that Pillow reads rightly."""
    is_tiff = file.read(4) in _MAGICS
    file.seek(0)
    if not is_tiff:
        return None
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs every odd tag
    try:
        page: Any = tifffile.TiffFile(file).pages.first
    except Exception:  # Pillow may still read it, or else says why not
        return None
    finally:
        file.seek(0)
    if _is_ordinary(page):
        return None
    if page.size > 4 * most_pixels or page.imagewidth * page.imagelength > most_pixels:
        raise CannotDecode
    bands = _bands(page, file)
    used = 3 if bands.shape[2] >= 3 else 1
    pixels = bands[..., :used]
    alpha = _alpha(page, bands, used)
    with suppress(TypeError, ValueError):
        holes = pixels == pixels.dtype.type(float(page.tags.valueof(_NO_DATA_TAG)))
        pixels = np.where(holes, pixels[~holes].min(initial=0), pixels)
    extra = bands.shape[2] - used
    if alpha is not None:
        extra -= 1
    if used == 1:
        pixels = pixels[..., 0]
    orientation = int(page.tags.valueof(_ORIENTATION_TAG, 1))
    return Tiff(
        pixels,
        alpha,
        page.photometric == _INVERTED,
        orientation,
        extra,
        page.parent.pages.is_multipage and page.parent.pages[1].shape == page.shape,
    )


def _is_ordinary(page: Any) -> bool:
    if page.photometric not in (_INVERTED, _GREY, _RGB):
        return True
    if page.bitspersample not in (8, 16, 32, 64):
        return True
    usual_bands = 3 if page.photometric == _RGB else 1
    if _NO_DATA_TAG in page.tags or page.samplesperpixel != usual_bands:
        return False
    if page.photometric == _GREY:
        return page.dtype in (np.uint8, np.uint16, np.float32)
    is_interleaved_rgb = page.photometric == _RGB and page.planarconfig == 1
    return page.dtype == np.uint8 or (is_interleaved_rgb and page.dtype == np.uint16)


def _bands(page: Any, file: IO[bytes]) -> np.ndarray:
    """A page's pixels as HWC."""
    try:
        # Its axes are planar bands, depth, height, width and interleaved bands.
        pixels = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        return np.moveaxis(pixels, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
    except Exception as error:
        if "imagecodecs" not in str(error):
            raise
    # Pillow has LZW and JPEG, and gives the stored values for these.
    is_plain = page.dtype == np.uint8 and page.photometric != _INVERTED
    is_deep_grey = page.samplesperpixel == 1 and page.dtype.str[1:] in ("u2", "i2", "i4", "f4")
    if is_plain or is_deep_grey:
        with suppress(OSError):
            file.seek(0)
            if page.tags.valueof(_ORIENTATION_TAG, 1) == 1:
                return np.atleast_3d(np.asarray(Image.open(file, formats=["TIFF"])))
    raise CannotDecode(f"its compression, {page.compression.name}, needs: pip install imagecodecs")


def _alpha(page: Any, bands: np.ndarray, used: int) -> np.ndarray | None:
    """Programs mark any fourth band as alpha, so it must also look like it: opaque or clear."""
    if bands.shape[2] != used + 1 or not set(page.extrasamples) & set(_ALPHAS):
        return None
    band = bands[..., -1]
    if not looks_like_alpha(band):
        return None
    return (band / band.max() * 255).round().clip(0, 255).astype(np.uint8)


def looks_like_alpha(band: np.ndarray) -> bool:
    full = np.iinfo(band.dtype).max if band.dtype.kind in "iu" else 1
    opaque = band == full
    return bool(opaque.any() and np.mean(opaque | (band == 0)) >= 0.5)
