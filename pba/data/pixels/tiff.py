"""The TIFFs of science, which Pillow misreads: planar, deep, inverted, with holes or more bands."""

import logging
import math
from contextlib import suppress
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from pba.data.pixels.raster import Alpha, Raster, Stacks, bands_come_first, looks_like_alpha

_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_INVERTED, _GREY, _RGB = range(3)  # photometric interpretations
_ORIENTATION_TAG = 274
NO_DATA_TAG = 42113
_ALPHAS = (1, 2)  # kinds of extra sample
# As tifffile names axes.
_BANDS = set("CSE")
_UNSTATED = set("QI")


class CannotDecode(Exception):
    """The message is the reason. Without one, the image is too large."""


class Tiff(NamedTuple):
    raster: Raster
    orientation: int
    is_stack: bool  # of which only the first plane was read


def scientific_tiff(file: IO[bytes], most_pixels: int, stacks: Stacks) -> Tiff | None:
    """Decode a TIFF with tifffile, or return None for any file that Pillow reads rightly."""
    is_tiff = file.read(4) in _MAGICS
    file.seek(0)
    if not is_tiff:
        return None
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs every odd tag
    try:
        tiff: Any = tifffile.TiffFile(file, _multifile=False)  # OME's XML may name other files
        page = tiff.pages.first
        has_more = tiff.pages.is_multipage and tiff.pages[1].shape == page.shape
    except Exception:  # Pillow may still read it, or else says why not
        return None
    finally:
        file.seek(0)
    if not _holds_plain_numbers(page) or (_is_ordinary(page) and not has_more):
        return None
    if page.size > 4 * most_pixels or page.imagewidth * page.imagelength > most_pixels:
        raise CannotDecode
    raster = _first_page(page, file)
    is_stack = False
    if has_more:
        raster, is_stack = _with_other_pages(raster, tiff, file, 4 * most_pixels, stacks)
    raster = raster._replace(
        no_data=page.tags.valueof(NO_DATA_TAG), is_inverted=page.photometric == _INVERTED
    )
    orientation = int(page.tags.valueof(_ORIENTATION_TAG, 1))
    return Tiff(raster.turned(orientation), orientation, is_stack)


def _holds_plain_numbers(page: Any) -> bool:
    return page.photometric in (_INVERTED, _GREY, _RGB) and page.bitspersample in (8, 16, 32, 64)


def _is_ordinary(page: Any) -> bool:
    usual_bands = 3 if page.photometric == _RGB else 1
    if NO_DATA_TAG in page.tags or page.samplesperpixel != usual_bands:
        return False
    if page.photometric == _GREY:
        return page.dtype in (np.uint8, np.uint16, np.float32)
    is_interleaved_rgb = page.photometric == _RGB and page.planarconfig == 1
    return page.dtype == np.uint8 or (is_interleaved_rgb and page.dtype == np.uint16)


def _first_page(page: Any, file: IO[bytes]) -> Raster:
    raster = Raster.of_array(_bands(page, 0, file))
    # Programs mark any fourth band as alpha, so it must also look like it.
    is_marked = raster.bands in (2, 4) and set(page.extrasamples) & set(_ALPHAS)
    if is_marked and looks_like_alpha(raster.values[..., -1]):
        raster = raster._replace(alpha=Alpha.CLEAR)
    return raster._replace(has_bands_first=page.planarconfig == 2 and raster.bands > 1)


def _with_other_pages(
    first: Raster, tiff: Any, file: IO[bytes], most_values: int, stacks: Stacks
) -> tuple[Raster, bool]:
    """All bands, by the file's own axes. Also says whether other planes are left out."""
    axes, shape = _axes(tiff)
    others = set(axes) - _BANDS - set("YX")
    are_bands = stacks == Stacks.ALL or (stacks == Stacks.UNSTATED and others <= _UNSTATED)
    is_stack = bool(others) and not are_bands
    if is_stack and not set(axes) & _BANDS - {"S"}:
        return first, True
    if math.prod(shape) > most_values:
        raise CannotDecode
    page = tiff.pages.first
    count = math.prod(shape) // page.size
    pages = np.stack([_bands(tiff.pages[number], number, file) for number in range(count)])
    in_order = np.moveaxis(pages, 3, 1) if page.planarconfig == 2 else pages
    values = in_order.reshape(shape)
    if axes == "QYX":  # an array that was saved as it lay in memory
        return Raster.of_array(values, bands_come_first(shape, True)[0]), False
    if is_stack:
        values = values[tuple(slice(1 if axis in others else None) for axis in axes)]
    values = np.moveaxis(values, (axes.index("Y"), axes.index("X")), (0, 1))
    raster = Raster.of_array(values.reshape(*values.shape[:2], -1))
    return raster._replace(has_bands_first=axes[0] != "Y", first_page=first.bands), is_stack


def _axes(tiff: Any) -> tuple[str, tuple[int, ...]]:
    """Of all pages together."""
    page = tiff.pages.first
    series = tiff.series[0]
    if page.size < series.size <= page.size * len(tiff.pages) and set("YX") <= set(series.axes):
        return series.axes, series.shape
    alike = 1
    while alike < len(tiff.pages) and tiff.pages[alike].shape == page.shape:
        alike += 1
    return "I" + page.axes, (alike, *page.shape)


def _bands(page: Any, number: int, file: IO[bytes]) -> np.ndarray:
    """A page's pixels as HWC."""
    key = page.keyframe
    try:
        # Its axes are planar bands, depth, height, width and interleaved bands.
        pixels = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        return np.moveaxis(pixels, 0, 2).reshape(key.imagelength, key.imagewidth, -1)
    except Exception as error:
        if "imagecodecs" not in str(error):
            raise
    # Pillow has LZW and JPEG, and gives the stored values for these.
    is_plain = key.dtype == np.uint8 and key.photometric != _INVERTED
    is_deep_grey = key.samplesperpixel == 1 and key.dtype.str[1:] in ("u2", "i2", "i4", "f4")
    if (is_plain or is_deep_grey) and key.tags.valueof(_ORIENTATION_TAG, 1) == 1:
        with suppress(OSError):
            file.seek(0)
            image = Image.open(file, formats=["TIFF"])
            image.seek(number)
            pixels = np.atleast_3d(np.asarray(image))
            if pixels.shape[2] == key.samplesperpixel:
                return pixels.astype(key.dtype)
    raise CannotDecode(f"its compression, {key.compression.name}, needs: pip install imagecodecs")
