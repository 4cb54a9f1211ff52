"""Where images come from: files named by a flat list of paths, or a map-style dataset."""

import hashlib
import io
import os
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from pba.data.decode import Decoded, UnreadableImage, decode, flatten_to_rgb
from pba.data.jpeg import abridged
from pba.data.resize import Fit
from pba.errors import PBAError
from pba.images import as_uint8, to_pil, to_tensor

_READ_AT_ONCE = 16 << 20


class Facts(NamedTuple):
    digest: int  # 64 bits of a hash of the content
    height: int
    width: int
    white: float


class Source(ABC):
    """Numbered images. `inspect` and `_decode` raise UnreadableImage."""

    thread_safe = True

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def name(self, row: int) -> str: ...

    @abstractmethod
    def inspect(self, row: int) -> Facts: ...

    @abstractmethod
    def _decode(self, row: int, fit: Fit, digest: int | None) -> Decoded: ...

    def load(self, row: int, fit: Fit, digest: int | None = None) -> np.ndarray:
        """CHW pixels. With `digest`, a file whose content has changed is an error."""
        try:
            decoded = self._decode(row, fit, digest)
        except UnreadableImage as error:
            remedy = (
                "Mend or remove it."
                if digest is None
                else "Restore it and run the same command again to resume, or start a new run."
            )
            raise PBAError(f"Cannot read {self.name(row)}: {error}. {remedy}") from None
        return fit.apply(decoded.image, decoded.size)


class Files(Source):
    """Paths in two flat buffers: no object for each image, so forked workers copy nothing."""

    def __init__(self, root: str = "") -> None:
        self.root = root
        self._bytes = bytearray()
        self._ends = array("q", [0])

    def append(self, path: str) -> None:
        """`path` is absolute, or relative to the root."""
        self._bytes += os.fsencode(path)
        self._ends.append(len(self._bytes))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def relative(self, row: int) -> str:
        return os.fsdecode(bytes(self._bytes[self._ends[row] : self._ends[row + 1]]))

    def name(self, row: int) -> str:
        return os.path.join(self.root, self.relative(row))

    def stamp(self, row: int) -> int:
        """Changes whenever the file does. The change time catches a restored modification time."""
        try:
            stat = os.stat(path := self.name(row))
        except (OSError, ValueError):
            return 0
        return short_digest(repr((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())

    def inspect(self, row: int) -> Facts:
        with self._open(row) as file:
            decoded = decode(abridged(file), least_scale=lambda *_: 0)
            return Facts(_file_digest(file), *decoded.size, decoded.white)

    def _decode(self, row: int, fit: Fit, digest: int | None) -> Decoded:
        with self._open(row) as file:
            if digest is not None and _file_digest(file) != digest:
                raise UnreadableImage("it has changed since the run began")
            return decode(file, fit.least_scale, fit.white)

    @contextmanager
    def _open(self, row: int) -> Iterator[IO[bytes]]:
        try:
            if not os.path.isfile(self.name(row)):
                raise UnreadableImage("it is missing")
            with open(self.name(row), "rb", buffering=0) as file:
                # One read, because each system call hands the GIL to another thread and back.
                is_small = os.fstat(file.fileno()).st_size <= _READ_AT_ONCE
                yield io.BytesIO(file.read()) if is_small else io.BufferedReader(file)
        except OSError as error:
            raise UnreadableImage(f"it cannot be opened ({error.strerror})") from None


class Samples(Source):
    """Datasets of (image, label), one after the other."""

    thread_safe = False  # a stranger's __getitem__ may share a file handle

    def __init__(self, datasets: Sequence[Any]) -> None:
        self._datasets = datasets

    def __len__(self) -> int:
        return sum(map(len, self._datasets))

    def name(self, row: int) -> str:
        return f"dataset[{row}]"

    def sample(self, row: int) -> tuple[Any, Any]:
        for dataset in self._datasets:
            if row < len(dataset):
                break
            row -= len(dataset)
        sample = dataset[row]
        if not isinstance(sample, tuple | list) or len(sample) < 2:
            raise PBAError(f"A dataset must give (image, label), not {type(sample).__name__}.")
        return sample[0], sample[1]

    def inspect(self, row: int) -> Facts:
        image, size, white = self._decode(row, Fit(), None)
        return Facts(short_digest(repr(size).encode() + image.tobytes()), *size, white)

    def _decode(self, row: int, fit: Fit, digest: int | None) -> Decoded:
        try:
            return decoded_in_memory(self.sample(row)[0], fit.white)
        except PBAError as error:
            raise PBAError(f"{self.name(row)}: {error}") from None


def decoded_in_memory(image: Any, white: float = 0) -> Decoded:
    if not isinstance(image, Image.Image):
        tensor = to_tensor(image)
        image = to_pil(as_uint8(tensor) if tensor.is_floating_point() else tensor, layout="CHW")
    rgb, own_white = flatten_to_rgb(image, white)
    return Decoded(rgb, (rgb.height, rgb.width), own_white)


def short_digest(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def _file_digest(file: IO[bytes]) -> int:
    file.seek(0)
    digest = hashlib.sha256()
    while block := file.read(_READ_AT_ONCE):
        digest.update(block)
    file.seek(0)
    return int.from_bytes(digest.digest()[:8])
