"""The bounded cache folder. Every entry can be rebuilt, so any of them may be deleted."""

import mmap
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from pba.core.files import cache_folder
from pba.core.log import warn

# A new layout, or a change to what decoding gives, needs a new version.
MAGIC = b"pba-cache 5\n".ljust(52, b"\0")
_LONGEST_WAIT = 1200  # seconds, for another process to fill an entry
_HEADER_BYTES = len(MAGIC) + 12
_CHECKED_AT_ONCE = 64 << 20
# The folder may be one that holds other things too.
_OURS = re.compile(r"(pixels|scan|masks|stream)-[0-9a-f]{16,24}")


class Cache:
    """Named byte arrays, memory-mapped. The least recently used make room for new ones."""

    def __init__(self, gigabytes: float) -> None:
        self.folder = cache_folder()
        self.bound = int(gigabytes * 1e9)

    def read(self, name: str) -> np.ndarray | None:
        """None if the entry is missing, damaged or of another version."""
        if not self.bound:
            return None
        path = self.folder / f"{name}.entry"
        try:
            mapped = np.memmap(path, np.uint8, "r").view(np.ndarray)
        except (OSError, ValueError):
            return None
        content = mapped[_HEADER_BYTES:]
        checksum = 0
        for start in range(0, len(content), _CHECKED_AT_ONCE):
            checksum = zlib.crc32(content[start : start + _CHECKED_AT_ONCE].data, checksum)
            release(content)
        if mapped[:_HEADER_BYTES].tobytes() != _header(len(content), checksum):
            return None
        with suppress(OSError):
            os.utime(path)
        return content

    def read_or_build(
        self,
        name: str,
        size: int,
        build: Callable[[int], Iterable[np.ndarray]],
        *,
        replace: bool = False,
    ) -> np.ndarray | None:
        """`build(room)` yields the first at most `room` of `size` bytes. One process builds."""
        found = None if replace else self.read(name)
        if found is not None or not self.bound:
            return found
        try:
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with FileLock(self.folder / f"{name}.lock", timeout=_LONGEST_WAIT):
                if replace or self.read(name) is None:
                    self._write(name, size, build)
        except Timeout as error:  # without flock, the lock of a killed process stays
            warn(f"Going on without the cache. If nobody is filling it, delete {error.lock_file}.")
        except OSError as error:
            warn(f"Cannot write the cache in {self.folder} ({error.strerror}); going on without.")
        return self.read(name)

    def _write(self, name: str, size: int, build: Callable[[int], Iterable[np.ndarray]]) -> None:
        # A twentieth stays free, so that the pixels do not evict the scan that led to them.
        room = min(size, int(0.95 * self.bound) - _HEADER_BYTES)
        room = self._make_room(room + _HEADER_BYTES) - _HEADER_BYTES
        room = min(room, shutil.disk_usage(self.folder).free // 2)
        if room <= 0:
            return
        partial = self.folder / f"{name}.partial"
        try:
            # Plain writes: a full disk under a writable memory map kills the process.
            with partial.open("wb") as file:
                file.seek(_HEADER_BYTES)
                written = 0
                checksum = 0
                for part in build(room):
                    written += file.write(part.data)
                    checksum = zlib.crc32(part.data, checksum)
                file.seek(0)
                file.write(_header(written, checksum))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self.folder / f"{name}.entry")
        finally:
            partial.unlink(missing_ok=True)

    def _make_room(self, needed: int) -> int:
        """Returns how much of it there is, beside the iterables that are spooled here."""
        for partial in self._files("partial"):
            with suppress(Timeout), FileLock(partial.with_suffix(".lock"), timeout=0):
                partial.unlink(missing_ok=True)  # its builder was killed
        spooled = 0
        for path in self._files("partial"):
            if path.name.startswith("stream-"):
                with suppress(FileNotFoundError):
                    spooled += path.stat().st_size
        needed = min(needed, self.bound - spooled)
        entries = []
        for path in self._files("entry"):
            with suppress(FileNotFoundError):
                entries.append((path.stat().st_mtime_ns, path.stat().st_size, path))
        used = spooled + sum(size for _, size, _ in entries)
        for _, size, path in sorted(entries):
            if used + needed > self.bound:
                # A process that has it mapped keeps its pages. On Windows it keeps the file too.
                with suppress(PermissionError):
                    path.unlink(missing_ok=True)
                    used -= size
        return min(needed, self.bound - used)

    def _files(self, suffix: str) -> list[Path]:
        return [path for path in self.folder.glob(f"*.{suffix}") if _OURS.fullmatch(path.stem)]


def release(content: np.ndarray) -> None:
    """Gives back the memory of a large entry's pages, which are read again as they are needed."""
    mapping: Any = content
    while isinstance(mapping, np.ndarray):
        mapping = mapping.base
    if content.nbytes > _CHECKED_AT_ONCE and hasattr(mapping, "madvise"):  # Windows has not
        mapping.madvise(mmap.MADV_DONTNEED)


def _header(length: int, checksum: int) -> bytes:
    return MAGIC + length.to_bytes(8, "little") + checksum.to_bytes(4, "little")
