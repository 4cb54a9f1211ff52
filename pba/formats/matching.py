"""Pairs names with images: a table's cells, the lines of lists, label files and masks."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TypeVar

from pba.formats.index import canonical
from pba.formats.split_names import other_words, split_in_path
from pba.formats.tree import names_image

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
# What people call a folder for the kind of its files, and not for what they show.
_KIND_OF_FILE = re.compile(
    "ann(ot|otation)?s?|box(es)?|bbox|gt|jpe?g|jpegimages|labels?|obj|photos?|pics|pictures?|png"
    "|txt|voc|xmls?|yolo"
)


def stem_of(name: str) -> str:
    """A file's name without its folders, its case and an image's suffix."""
    stem = _plain(name).rpartition("/")[2]
    while names_image(stem):
        stem = stem.rpartition(".")[0]
    return stem


class Matcher:
    """Images by their names. `key` gives the part of a name that must agree with an image's."""

    def __init__(self, images: Iterable[str], key: Callable[[str], Hashable] = stem_of) -> None:
        self._images = list(images)
        self._key = key
        self._by_key = grouped(self._images, key)

    def named(self, name: str) -> list[str]:
        """All images of that name, wherever they lie."""
        return self._by_key.get(self._key(name), [])

    def find(
        self,
        name: str,
        split: int | None = None,
        *,
        is_mask: bool = False,
        may_have_moved: bool = False,
        label_file: str | None = None,
    ) -> list[str]:
        """The images that a written path fits best. It may leave out outer folders and the suffix.

        With `may_have_moved`, its folders may be those of another machine. `split` and
        `label_file` say where the path was written, which decides among images of one name.
        """
        steps = _plain(name).removeprefix("./").split("/")
        images = self.named(name)
        candidates = images
        if len(images) > 1 and len(steps) > 1:
            candidates = self._by_folder.get(self._with_folder(name), [])
        found = [image for image in candidates if _ends_with(steps, image)]
        if may_have_moved and not found:
            found = [image for image in images if _ends_with(steps[-1:], image)]
        if len(found) < 2:
            return found

        # Kaggle numbers the images of train/ and of test/ alike.
        preferences = [lambda image: split is None or _split_of(image) in (split, None)]
        if label_file is not None:
            folder = os.path.dirname(label_file)
            beside = _plain(os.path.join(folder, name))
            preferences = [
                lambda image: _plain(image) == beside,
                *preferences,
                lambda image: _split_of(image) == split,
                lambda image: Path(image).is_relative_to(folder),
            ]
        preferences += [partial(_ends_with, steps[-depth:]) for depth in range(2, len(steps))]
        preferences.append(lambda image: ("mask" in image.lower()) == is_mask)
        for is_preferred in preferences:
            found = list(filter(is_preferred, found)) or found
        return found

    @cached_property
    def _by_folder(self) -> dict[Hashable, list[str]]:
        """Some sets have a folder for each image, and name all files alike."""
        return grouped(self._images, self._with_folder)

    def _with_folder(self, name: str) -> Hashable:
        return *_plain(name).split("/")[-2:-1], self._key(name)


def files_by_image(images: Iterable[str], files: Iterable[str]) -> dict[str, list[str]]:
    """The images that some of the files are named after, each with its nearest of those."""
    files_by_stem = grouped(files, lambda path: stem_of(os.path.splitext(path)[0]))
    if not files_by_stem:
        return {}
    matcher = Matcher(image for image in images if stem_of(image) in files_by_stem)
    found: dict[str, list[str]] = {}
    for stem, own_files in files_by_stem.items():
        found.update(_nearest(matcher.named(stem), own_files))
    return found


def _nearest(images: list[str], files: list[str]) -> dict[str, list[str]]:
    """Pair images and files that all have one stem, by ever looser likeness of their folders."""
    found: dict[str, list[str]] = defaultdict(list)
    for place_of in (os.path.dirname, _split_and_subjects, _split_of, lambda path: None):
        images_at = grouped((image for image in images if image not in found), place_of)
        unplaced = []
        for path in files:
            here = images_at.get(place_of(path), [])
            if len(here) == 1 and len({_split_of(path), _split_of(here[0])} - {None}) < 2:
                found[here[0]].append(path)
            else:
                unplaced.append(path)
        files = unplaced
        if not files:
            break
    return found


def lie_in_class_folders(images: Iterable[str]) -> bool:
    """Whether one split has several folders, which may be the labels that are meant."""
    places = set(map(_split_and_subjects, images))
    return len(places) > len({split for split, _ in places})


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _split_of(path: str) -> int | None:
    return split_in_path(path.rpartition(os.sep)[0])


def _split_and_subjects(path: str) -> tuple[int | None, tuple[str, ...]]:
    return _split_of(path), subjects_of(path.rpartition(os.sep)[0])


@lru_cache(maxsize=4096)
def subjects_of(folder: str) -> tuple[str, ...]:
    """What the parts of a folder's path say beyond the split and the kind of file."""
    subjects = []
    for name in Path(folder).parts:
        words = [word for word in other_words(name) if not _KIND_OF_FILE.fullmatch(word)]
        if words:
            subjects.append(" ".join(words))
    return tuple(subjects)


def _plain(path: str) -> str:
    return canonical(path).casefold().replace("\\", "/")


def _ends_with(steps: list[str], image: str) -> bool:
    """Whether the image's path ends in these steps, with its suffix or without."""
    path = "/" + _plain(image)
    tail = "/" + "/".join(steps)
    return path.endswith(tail) or path.rpartition(".")[0].endswith(tail)
