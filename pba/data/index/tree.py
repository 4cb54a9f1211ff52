"""Lists the images below a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".mpo", ".png", ".apng", ".gif", ".webp", ".avif",
    ".avifs", ".bmp", ".dib", ".ppm", ".pgm", ".pbm", ".pnm", ".tif", ".tiff", ".heic", ".heif",
    ".hif",
})  # fmt: skip
# Hidden names, and what systems and NAS boxes keep among people's files.
_JUNK = re.compile(
    r"\..*|__macosx|__pycache__|lost\+found|recycler|found\.\d{3}|system volume information"
    r"|(network trash|temporary) (folder|items)|_vti_cnf|__thumb\w*"
    r"|[@#$~]_*(recycle|snapshot|recently|ea_?dir|thumb|tmp|sharebin|transcode|syno|upload).*",
    re.IGNORECASE | re.DOTALL,
)
_UNSUPPORTED = frozenset(
    [".arw", ".cr2", ".cr3", ".dcm", ".dng", ".exr", ".jxl", ".nef", ".nii", ".npy", ".psd", ".svg"]
)


class _Contents(NamedTuple):
    images: list[str]
    folders: list[str]


class Tree:
    """Lists images under a root, in sorted order, past junk and symbolic-link loops."""

    def __init__(self, root: Path) -> None:
        self.root = str(root.absolute())
        self.unreadable: dict[str, str] = {}
        self.unsupported: set[str] = set()

    def _entries(self, folder: str) -> Iterator[tuple[str, bool]]:
        """(name, whether it is a folder), in the file system's order."""
        path = os.path.join(self.root, folder)
        try:
            with os.scandir(path) as entries:
                for entry in entries:
                    if _JUNK.fullmatch(entry.name):
                        continue
                    suffix = os.path.splitext(entry.name)[1].lower()
                    is_link = entry.is_symlink()
                    is_folder = os.path.isdir(entry) if is_link else entry.is_dir()
                    if is_folder:
                        if not (is_link and self._leads_back(entry.path, folder)):
                            yield entry.name, True
                    elif suffix in SUFFIXES:
                        yield entry.name, False
                    elif suffix in _UNSUPPORTED:
                        self.unsupported.add(entry.path)
        except OSError as error:
            self.unreadable[path] = f"the folder cannot be listed ({error.strerror})"

    def _leads_back(self, link: str, folder: str) -> bool:
        target = Path(link).resolve()
        way_here = [Path(folder), *Path(folder).parents]
        return any(Path(self.root, step).resolve().is_relative_to(target) for step in way_here)

    def contents(self, folder: str) -> _Contents:
        contents = _Contents([], [])
        for name, is_folder in self._entries(folder):
            if is_folder:
                contents.folders.append(name)
            else:
                contents.images.append(name)
        contents.images.sort()
        contents.folders.sort()
        return contents

    def images(self, folder: str = "") -> Iterator[str]:
        """Paths relative to the root, at any depth. A folder linked twice is visited once."""
        waiting = [folder]
        seen = set()
        while waiting:
            current = waiting.pop()
            real = os.path.realpath(os.path.join(self.root, current))
            if real not in seen:
                seen.add(real)
                names, folders = self.contents(current)
                prefix = os.path.join(current, "")
                yield from (prefix + name for name in names)
                waiting += (prefix + name for name in reversed(folders))

    def has_loose_images(self, folder: str) -> bool:
        return any(not is_folder for _, is_folder in self._entries(folder))

    def filled_folders(self, folder: str) -> list[str]:
        """The subfolders that hold an image, at any depth."""
        inner = (os.path.join(folder, name) for name, is_dir in self._entries(folder) if is_dir)
        return sorted(f for f in inner if self.has_loose_images(f) or any(self.images(f)))
