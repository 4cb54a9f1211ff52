"""From one row of a source to its pixels, or to the facts that a scan keeps."""

import hashlib
import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import torch
from PIL import Image

from pba.core.errors import PBAError
from pba.core.files import short_digest
from pba.core.threads import usable_cores
from pba.data.pixels.arrays import raster_in_memory
from pba.data.pixels.decode import Decoded, UnreadableImage, decode
from pba.data.pixels.raster import Alpha, Stacks
from pba.data.pixels.resize import Resize
from pba.data.pixels.thumbnail import LEAST_DECODED_SIDE, noise_in_thumbnail, thumbnail_of
from pba.formats.sources import Files, Samples, Source
from pba.images.conversion import check_range

_READ_AT_ONCE = 16 << 20
_PIXELS_AT_ONCE = 3e7
_DIM = 16  # grey levels; a thumbnail with fewer would look like any other


@contextmanager
def reading(source: Source, row: int, is_resumable: bool) -> Iterator[None]:
    try:
        yield
    except UnreadableImage as error:
        resume = "Restore it and run the same command again to resume, or start a new run."
        remedy = resume if is_resumable else "Mend or remove it."
        raise PBAError(f"Cannot read {source.name(row)}: {error}. {remedy}") from None


def load(source: Source, row: int, resize: Resize, digest: int | None = None) -> np.ndarray:
    """CHW pixels. With `digest`, a file whose content has changed is an error."""
    with reading(source, row, digest is not None):
        return resize.apply(decoded(source, row, resize, digest))


def load_picture(source: Source, row: int, resize: Resize) -> np.ndarray:
    """The same as 8-bit RGB, for people to look at."""
    return resize.levels.picture(load(source, row, resize))


def load_given(image: Any, resize: Resize) -> tuple[np.ndarray, tuple[int, int]]:
    """The pixels of a path or of an image in memory, and its own size."""
    if isinstance(image, str | os.PathLike):
        file = Files("", [os.fspath(image)])
        with reading(file, 0, is_resumable=False):
            found = decoded(file, 0, resize)
            return resize.apply(found), found.size
    found = decoded_in_memory(image, resize.stacks)
    is_float = found.raster and found.raster.depth == "float32" and hasattr(image, "shape")
    if is_float and not resize.bands and not resize.levels.white:
        check_range(torch.as_tensor(image))
    try:
        return resize.apply(found), found.size
    except UnreadableImage as error:
        raise PBAError(f"The image does not fit the model: {error}.") from None


def decoded(source: Source, row: int, resize: Resize, digest: int | None = None) -> Decoded:
    """Raises UnreadableImage."""
    if isinstance(source, Samples):
        return _decode_sample(source, row, resize.stacks)
    with opened(source.name(row), digest) as file:
        return decode(file, resize.least_scale, resize.stacks)


def inspect(source: Source, row: int, stacks: Stacks = Stacks.NONE) -> tuple[Any, ...]:
    """The FACTS of a scan that follow the stamp. Raises UnreadableImage."""
    digest = None
    if isinstance(source, Samples):
        found = _decode_sample(source, row, stacks)
    else:
        with opened(source.name(row)) as file:
            found = decode(file, lambda *size: LEAST_DECODED_SIDE / min(size), stacks)
            digest = file_digest(file)
    image, levels = found.as_rgb()
    raster = found.raster
    content = image.tobytes()
    if raster and not raster.is_picture:
        content = raster.values.tobytes()
        if not raster.has_picture_bands or np.ptp(thumbnail_of(image)) < _DIM:
            image = raster.overview()
    picture = short_digest(repr(found.size).encode() + content)
    return (
        digest or picture,
        picture,
        found.size,
        levels.white,
        levels.black or 0,
        raster.bands if raster else 3,
        raster.alpha if raster else Alpha.NONE,
        raster.depth if raster else "uint8",
        found.orientation,
        found.is_stack,
        noise_in_thumbnail(image),
        thumbnail_of(image),
    )


def threads_for(source: Source, wanted: int | None, sizes: np.ndarray | None = None) -> int | None:
    """Few for images of huge `sizes`. A Dataset gets none, since it may share a file handle."""
    if not isinstance(source, Files):
        return 0
    if wanted is None and sizes is not None and len(sizes):
        largest = max(1, sizes.prod(1, dtype=float).max())
        return int(np.clip(_PIXELS_AT_ONCE // largest, 1, min(usable_cores(), 16)))
    return wanted


def decoded_in_memory(image: Any, stacks: Stacks = Stacks.NONE) -> Decoded:
    if isinstance(image, Mapping) and image.get("bytes"):  # Hugging Face's undecoded image
        image = image["bytes"]
    if isinstance(image, bytes):
        try:
            return decode(io.BytesIO(image), stacks=stacks)
        except UnreadableImage as error:
            raise PBAError(f"The image's bytes cannot be read: {error}.") from None
    if isinstance(image, Image.Image):
        return Decoded.of_image(image)
    return Decoded.of_raster(raster_in_memory(image))


def _decode_sample(source: Samples, row: int, stacks: Stacks) -> Decoded:
    image = source.sample(row)[0]
    try:
        return decoded_in_memory(image, stacks)
    except PBAError as error:
        raise PBAError(f"{source.name(row)}: {error}") from None


@contextmanager
def opened(path: str, digest: int | None = None) -> Iterator[IO[bytes]]:
    try:
        if not os.path.isfile(path):
            raise UnreadableImage("it is missing")
        with open(path, "rb", buffering=0) as file:
            # One read, because each system call hands the GIL to another thread and back.
            is_small = os.fstat(file.fileno()).st_size <= _READ_AT_ONCE
            content: IO[bytes] = io.BytesIO(file.read()) if is_small else io.BufferedReader(file)
            if digest is not None and file_digest(content) != digest:
                raise UnreadableImage("it has changed since the run began")
            yield content
    except OSError as error:
        raise UnreadableImage(f"it cannot be opened ({error.strerror})") from None


def file_digest(file: Any) -> int:
    file.seek(0)
    digest = hashlib.file_digest(file, "sha256")
    file.seek(0)
    return int.from_bytes(digest.digest()[:8])
