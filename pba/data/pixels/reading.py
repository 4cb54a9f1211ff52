"""From one row of a source to its pixels, or to the facts that a scan keeps."""

import hashlib
import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from PIL import Image

from pba.core.errors import PBAError
from pba.core.files import short_digest
from pba.data.pixels.decode import Decoded, UnreadableImage, decode, flatten_to_rgb
from pba.data.pixels.levels import OWN_LEVELS, Levels
from pba.data.pixels.resize import Resize
from pba.data.pixels.thumbnail import LEAST_DECODED_SIDE, noise_in_thumbnail, thumbnail_of
from pba.data.pixels.tiff import looks_like_alpha
from pba.formats.sources import Files, Samples, Source
from pba.images.conversion import as_uint8, to_pil, to_tensor

_READ_AT_ONCE = 16 << 20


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
        if isinstance(source, Samples):
            decoded = _decode_sample(source, row, resize.levels)
            return resize.apply(decoded.image, decoded.size)
        with opened(source.name(row), digest) as file:
            decoded = decode(file, resize.least_scale, resize.levels)
            return resize.apply(decoded.image, decoded.size)


def decoded_file(path: str, resize: Resize) -> Decoded:
    with reading(Files("", [path]), 0, is_resumable=False), opened(path) as file:
        return decode(file, resize.least_scale, resize.levels)


def inspect(source: Source, row: int) -> tuple[Any, ...]:
    """The FACTS of a scan that follow the stamp. Raises UnreadableImage."""
    digest = None
    if isinstance(source, Samples):
        found = _decode_sample(source, row, OWN_LEVELS)
    else:
        with opened(source.name(row)) as file:
            found = decode(file, lambda *size: LEAST_DECODED_SIDE / min(size))
            digest = file_digest(file)
    picture = short_digest(repr(found.size).encode() + found.image.tobytes())
    white, black = found.levels
    return (
        digest or picture,
        picture,
        found.size,
        white,
        black or 0,
        found.extra_bands,
        found.orientation,
        found.is_stack,
        noise_in_thumbnail(found.image),
        thumbnail_of(found.image),
    )


def threads_for(source: Source, wanted: int | None) -> int | None:
    """The __getitem__ of a user's Dataset may share a file handle."""
    return wanted if isinstance(source, Files) else 0


def decoded_in_memory(image: Any, levels: Levels = OWN_LEVELS) -> Decoded:
    if isinstance(image, Mapping) and image.get("bytes"):  # Hugging Face's undecoded image
        image = image["bytes"]
    if isinstance(image, bytes):
        try:
            return decode(io.BytesIO(image), levels=levels)
        except UnreadableImage as error:
            raise PBAError(f"The image's bytes cannot be read: {error}.") from None
    extra_bands = 0
    if not isinstance(image, Image.Image):
        tensor = to_tensor(image)
        if len(tensor) in (2, 4) and not looks_like_alpha(tensor[-1].numpy(force=True)):
            tensor = tensor[:-1]
            extra_bands = 1
        if tensor.is_floating_point():
            tensor = as_uint8(tensor)
        image = to_pil(tensor, layout="CHW")
    rgb, own = flatten_to_rgb(image, levels)
    return Decoded(rgb, (rgb.height, rgb.width), own, extra_bands)


def _decode_sample(source: Samples, row: int, levels: Levels) -> Decoded:
    image = source.sample(row)[0]
    try:
        return decoded_in_memory(image, levels)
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
