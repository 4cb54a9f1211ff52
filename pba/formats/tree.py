"""Lists the files below a folder."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pba.formats.npy import images_among

SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".mpo", ".png", ".apng", ".gif", ".webp", ".avif",
    ".avifs", ".bmp", ".dib", ".ppm", ".pgm", ".pbm", ".pnm", ".tif", ".tiff", ".heic", ".heif",
    ".hif", ".npy",
})  # fmt: skip
# Hidden names, and what systems and NAS boxes keep among people's files.
_JUNK = re.compile(
    r"\..*|__macosx|__pycache__|lost\+found|recycler|found\.\d{3}|system volume information"
    r"|(network trash|temporary) (folder|items)|_vti_cnf|__thumb\w*"
    r"|[@#$~]_*(recycle|snapshot|recently|ea_?dir|thumb|tmp|sharebin|transcode|syno|upload).*",
    re.IGNORECASE | re.DOTALL,
)
VOLUME_SUFFIXES = (".nii", ".nii.gz", ".dcm", ".dicom", ".nrrd", ".mha", ".mhd")
VOLUMES_NEED_A_PROGRAM = (
    "NIfTI, DICOM and other files of volumes are not read. Search for those with a --program "
    "that reads them, as examples/volumes.py in pba-augment's source does."
)
_UNSUPPORTED = (
    ".arw", ".cr2", ".cr3", ".dng", ".exr", ".jxl", ".nef", ".psd", ".svg", *VOLUME_SUFFIXES,
)  # fmt: skip
# What lies among images without labelling them: notes, checksums, and what cameras, editors and
# map programs add to each.
_CLUTTER = re.compile(
    r"^(readme|licen[cs]e|attribution|citation|credits|changelog|copying|notice|thumbs\.db"
    r"|desktop\.ini|(md5|sha\d*)sums?|checksums?)"
    r"|\.(md|pdf|html?|py|ipynb|sh|log|cache|md5|sha\d*|xmp|aae|pp3|dop|thm|aux\.xml|[tjp][fg]w|wld"
    r"|prj|ovr|mov|mp4|arw|cr[23]|dng|nef|raf|orf|rw2|psd)$",
    re.IGNORECASE,
)


def names_image(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in SUFFIXES


def is_clutter(path: str) -> bool:
    return bool(_CLUTTER.search(os.path.basename(path)))


class _Listing(NamedTuple):
    """Sorted names. Those of files are joined by NUL, which saves an object for each."""

    images: str
    others: str
    folders: list[str]


class Tree:
    """Lists files under a root, in sorted order, past junk and symbolic-link loops.

    Paths are relative to the root. Each folder is read once.
    """

    def __init__(self, root: Path) -> None:
        self.root = str(root.absolute())
        self.unreadable: dict[str, str] = {}
        self.unsupported: Counter[str] = Counter()  # by suffix
        self._listings: dict[str, _Listing] = {}

    def whole(self, path: str) -> str:
        return os.path.join(self.root, path)

    def relative(self, path: Path) -> str:
        relative = os.path.relpath(path, self.root)
        return "" if relative == "." else relative

    def _listing(self, folder: str) -> _Listing:
        if folder not in self._listings:
            self._listings[folder] = self._read(folder)
        return self._listings[folder]

    def _read(self, folder: str) -> _Listing:
        images = []
        arrays = []
        others = []
        folders = []
        try:
            with os.scandir(self.whole(folder)) as entries:
                for entry in entries:
                    if _JUNK.fullmatch(entry.name):
                        continue
                    suffix = os.path.splitext(entry.name)[1].lower()
                    is_link = entry.is_symlink()
                    is_folder = os.path.isdir(entry) if is_link else entry.is_dir()
                    if is_folder:
                        if not (is_link and self._leads_back(entry.path, folder)):
                            folders.append(entry.name)
                    elif suffix == ".npy":
                        arrays.append(entry.name)
                    elif suffix in SUFFIXES:
                        images.append(entry.name)
                    elif os.path.isfile(entry) if is_link else entry.is_file():
                        others.append(entry.name)
                        self.unsupported.update(filter(entry.name.lower().endswith, _UNSUPPORTED))
        except OSError as error:
            self.unreadable[self.whole(folder)] = f"the folder cannot be listed ({error.strerror})"
        images += images_among(self.whole(folder), arrays, images, bool(folders))
        others += set(arrays).difference(images)
        return _Listing("\0".join(sorted(images)), "\0".join(sorted(others)), sorted(folders))

    def _leads_back(self, link: str, folder: str) -> bool:
        target = Path(link).resolve()
        way_here = [Path(folder), *Path(folder).parents]
        return any(Path(self.root, step).resolve().is_relative_to(target) for step in way_here)

    def subfolders(self, folder: str) -> list[str]:
        return [os.path.join(folder, name) for name in self._listing(folder).folders]

    def filled_folders(self, folder: str) -> list[str]:
        """The subfolders that hold an image, at any depth."""
        return [
            inner
            for inner in self.subfolders(folder)
            if any(self._listing(each).images for each in self.folders(inner))
        ]

    def folders(self, top: str = "") -> Iterator[str]:
        """`top`, and the folders at any depth below. One that is linked twice is visited once."""
        waiting = [top]
        seen = set()
        while waiting:
            current = waiting.pop()
            real = os.path.realpath(self.whole(current))
            if real not in seen:
                seen.add(real)
                yield current
                waiting += reversed(self.subfolders(current))

    def loose_images(self, folder: str) -> list[str]:
        """The images in the folder itself."""
        return _paths(folder, self._listing(folder).images)

    def images(self, top: str = "") -> Iterator[str]:
        for folder in self.folders(top):
            yield from self.loose_images(folder)

    @cached_property
    def others(self) -> list[str]:
        """Every file that is no image."""
        paths = []
        for folder in self.folders():
            paths += _paths(folder, self._listing(folder).others)
        return paths

    def ending_in(self, *suffixes: str) -> list[str]:
        return [path for path in self.others if path.lower().endswith(suffixes)]


def _paths(folder: str, names: str) -> list[str]:
    prefix = os.path.join(folder, "")
    return [prefix + name for name in names.split("\0")] if names else []
