"""Hands bands back, in memory or as a file, in the type and the units that they came in."""

import io
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from pba.data.pixels.bands import Bands
from pba.data.pixels.raster import Raster
from pba.data.pixels.reading import decoded, load, reading
from pba.data.pixels.resize import Resize
from pba.data.pixels.tiff import NO_DATA_TAG
from pba.formats.sources import Source

_ROUNDING = 1e-12  # of a band's range: what scaling there and back leaves of a zero


class Form(NamedTuple):
    """How a file holds its bands."""

    dtype: np.dtype
    marker: float | None  # of holes
    has_bands_first: bool

    @classmethod
    def of(cls, raster: Raster, bands: Bands) -> Self:
        dtype = raster.values.dtype if raster.depth == bands.dtype else np.dtype(bands.dtype)
        return cls(dtype, raster.marker(), raster.has_bands_first)


def can_hold(suffix: str, bands: Bands) -> bool:
    if suffix == ".png":  # of which Pillow writes no deep colour
        return (bands.dtype, bands.channels) in (("uint16", 1), ("uint8", 1), ("uint8", 3))
    return suffix in (".npy", ".tif", ".tiff")


def encoded(shares: np.ndarray, bands: Bands, form: Form, suffix: str) -> bytes:
    """`shares` are CHW, as `bands` has scaled them."""
    values = bands.from_shares(shares)
    values[np.abs(values) < _ROUNDING * bands.low_and_span(float)[1]] = 0
    pixels = _as_type(values, form.dtype, form.marker)
    if len(pixels) == 1:
        pixels = pixels[0]
    elif not form.has_bands_first:
        pixels = np.moveaxis(pixels, 0, 2)
    file = io.BytesIO()
    if suffix == ".npy":
        np.save(file, np.ascontiguousarray(pixels))
    elif suffix == ".png":
        Image.fromarray(pixels).save(file, "PNG")
    else:
        _write_tiff(file, pixels, bands.channels, form)
    return file.getvalue()


def load_as_stored(source: Source, row: int, resize: Resize) -> np.ndarray:
    """As `load`, but bands keep their type and units."""
    bands = resize.bands
    if not bands:
        return load(source, row, resize)
    with reading(source, row, is_resumable=False):
        found = decoded(source, row, resize)
        values = resize.of_floats(bands.values(found), found.size, 0)
    return _as_type(values, np.dtype("float32" if bands.dtype == "int32" else bands.dtype))


def _as_type(values: np.ndarray, dtype: np.dtype, marker: float | None = None) -> np.ndarray:
    """Holes get the `marker`. Without one they stay NaN, or in whole numbers become 0."""
    if marker is not None:
        values = np.where(np.isnan(values), marker, values)
    if dtype.kind in "iu":
        values = np.nan_to_num(values).round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def _write_tiff(file: io.BytesIO, pixels: np.ndarray, channels: int, form: Form) -> None:
    import tifffile

    layout = "separate" if form.has_bands_first else "contig"
    tifffile.imwrite(
        file,
        pixels,
        photometric="rgb" if channels == 3 else "minisblack",
        planarconfig=layout if channels > 1 else None,
        extratags=[] if form.marker is None else [(NO_DATA_TAG, "s", 0, str(form.marker), True)],
    )
