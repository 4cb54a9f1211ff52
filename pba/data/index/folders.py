"""Indexes class folders, with or without train/, val/ and test/."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pba.data.index.entries import TRAIN, Index, IndexBuilder, Skipped, split_named
from pba.data.index.sources import Files
from pba.errors import PBAError, listing

_SUFFIXES = frozenset({
    ".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".mpo", ".png", ".apng", ".gif", ".webp", ".avif",
    ".avifs", ".bmp", ".dib", ".ppm", ".pgm", ".pbm", ".pnm", ".tif", ".tiff", ".heic", ".heif",
    ".hif",
})  # fmt: skip
_JUNK = frozenset({"__macosx", "__pycache__", "@eadir", "$recycle.bin", "lost+found"})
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
                    if entry.name.startswith(".") or entry.name.lower() in _JUNK:
                        continue
                    suffix = os.path.splitext(entry.name)[1].lower()
                    if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                        if not (entry.is_symlink() and self._leads_back(entry.path, folder)):
                            yield entry.name, True
                    elif suffix in _SUFFIXES:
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
            (contents.folders if is_folder else contents.images).append(name)
        contents.images.sort()
        contents.folders.sort()
        return contents

    def images(self, folder: str = "") -> Iterator[str]:
        """Paths relative to the root, at any depth. A folder linked twice is visited once."""
        waiting, seen = [folder], set()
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
        inner = (os.path.join(folder, name) for name, is_dir in self._entries(folder) if is_dir)
        return sorted(f for f in inner if self.has_loose_images(f) or any(self.images(f)))


def index_folder(root: Path) -> Index:
    tree, builder = Tree(root), IndexBuilder()
    files = Files(tree.root)
    top = _unwrap(tree, "")
    parts = _split_folders(tree, top, builder) or {top: TRAIN}
    labelled = any(tree.filled_folders(part) for part in parts)
    for part, split in parts.items():
        loose, classes = tree.contents(part)
        for name in classes:
            before = len(files)
            for path in tree.images(os.path.join(part, name)):
                files.append(path)
                builder.add(name, split)
            if len(files) == before:
                builder.warnings.append(f"{root / part / name} has no images and is ignored.")
        if not labelled:
            for name in loose:
                files.append(os.path.join(part, name))
                builder.add(None, split)
        elif loose:
            builder.warnings.append(
                f"Images in {root / part} outside any class folder are ignored: {listing(loose)}."
            )
    if tree.unsupported:
        kinds = Counter(os.path.splitext(path)[1].lower() for path in tree.unsupported)
        found = listing([f"{count} {suffix}" for suffix, count in sorted(kinds.items())])
        builder.warnings.append(f"Files of unsupported formats are ignored: {found}.")
    builder.skipped += (Skipped(*item) for item in tree.unreadable.items())
    if not len(files):
        causes = builder.warnings[-1:] + [f"{s.path}: {s.reason}." for s in builder.skipped[:1]]
        raise PBAError(
            " ".join(
                [f"No images found in {root}. Lay them out as {root}/CLASS/image.jpg.", *causes]
            )
        )
    return builder.finish(files)


def _unwrap(tree: Tree, folder: str) -> str:
    """Step into wrappers, as unpacking an archive leaves them."""
    while len(inner := tree.filled_folders(folder)) == 1:
        below = tree.filled_folders(inner[0])
        if not below or (len(below) == 1 and tree.has_loose_images(inner[0])):
            break  # a single class
        folder = inner[0]
    return folder


def _split_folders(tree: Tree, top: str, builder: IndexBuilder) -> dict[str, int]:
    """Each split's folder, or nothing if the folders at the top are classes."""
    folders = tree.filled_folders(top)
    parts = {f: split for f in folders if (split := split_named(Path(f).name)) is not None}
    others = [Path(f).name for f in folders if f not in parts]
    nested = [part for part in parts if tree.filled_folders(part)]
    # "train" is also a vehicle.
    if not parts or (others and (not nested or (len(parts) == 1 and len(others) > 1))):
        return {}
    if TRAIN not in parts.values():
        raise PBAError(
            f"{os.path.join(tree.root, top)} has {listing(list(parts))} but no train folder with "
            "images. Add one, or give a folder that holds the class folders."
        )
    if others:
        builder.warnings.append(f"Folders beside the splits are ignored: {listing(others)}.")
    return {_past_repeated_name(tree, part): split for part, split in parts.items()}


def _past_repeated_name(tree: Tree, part: str) -> str:
    inner = tree.filled_folders(part)
    repeated = len(inner) == 1 and Path(inner[0]).name == Path(part).name
    return inner[0] if repeated else part
