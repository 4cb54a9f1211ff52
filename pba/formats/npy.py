"""Which of NumPy's files hold images."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

_LOOKED_AT = 3  # files of a folder


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def is_image(self) -> bool:
        return len(self.shape) in (2, 3) and min(self.shape) > 0 and self.dtype.kind in "biuf"


def npy_header(file: IO[bytes]) -> Header | None:
    """None for a file of another format."""
    is_npy = file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX
    file.seek(0)
    if not is_npy:
        return None
    is_old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = npy.read_array_header_1_0(file) if is_old else npy.read_array_header_2_0(file)
    file.seek(0)
    return Header(shape, dtype)


def images_among(
    folder: str, arrays: Sequence[str], images: Sequence[str], has_folders: bool
) -> list[str]:
    """Those of a folder's `arrays` that are images, and not labels or features beside them."""
    if not arrays or (has_folders and len(arrays) <= _LOOKED_AT):
        return []
    stems = {os.path.splitext(name)[0] for name in images}
    own = sorted(name for name in arrays if os.path.splitext(name)[0] not in stems)
    if any(_holds_an_image(os.path.join(folder, name)) for name in own[:_LOOKED_AT]):
        return own
    return []


def _holds_an_image(path: str) -> bool:
    with suppress(OSError, ValueError, SyntaxError), open(path, "rb") as file:
        header = npy_header(file)
        # A table of boxes or points has two axes too, of which one is short.
        return bool(header and header.is_image and sorted(header.shape)[-2] >= 8)
    return False
