"""Finds the image that a label file is named after, beside it or in a folder of its own."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import lru_cache
from pathlib import Path

from pba.formats.index import canonical
from pba.formats.split_names import other_words, split_of_folder
from pba.formats.tables import names_image
from pba.formats.tree import Tree

# What people call a folder for the kind of its files, and not for what they show.
_KINDS_OF_FILE = {
    "annot", "annots", "ann", "anns", "annotation", "annotations", "box", "boxes", "bbox", "gt",
    "jpegimages", "jpeg", "jpg", "label", "labels", "obj", "photo", "photos", "pics", "picture",
    "pictures", "png", "txt", "voc", "xml", "xmls", "yolo",
}  # fmt: skip


def stem_of(path: str) -> str:
    """Of a.jpg, a.txt and a.jpg.txt alike."""
    stem = os.path.splitext(path.rpartition(os.sep)[2])[0]
    if names_image(stem):
        stem = os.path.splitext(stem)[0]
    return canonical(stem).casefold()


@lru_cache(maxsize=4096)
def subjects_of(folder: str) -> tuple[str, ...]:
    """What the parts of its path say beyond the split and the kind of file."""
    subjects = []
    for name in Path(folder).parts:
        words = [word for word in other_words(name) if word not in _KINDS_OF_FILE]
        if words:
            subjects.append(" ".join(words))
    return tuple(subjects)


# From the most exact way to tell two files of one stem apart, to the least.
_PLACES: tuple[Callable[[str], Hashable], ...] = (
    lambda folder: folder,
    lambda folder: (split_of_folder(folder), subjects_of(folder)),
    split_of_folder,
    lambda folder: None,
)


def files_by_image(tree: Tree, files: Iterable[str]) -> dict[str, list[str]]:
    """The images that some of the files are named after, each with its nearest of those."""
    waiting = [(path, path.rpartition(os.sep)[0], stem_of(path)) for path in files]
    stems = {stem for _, _, stem in waiting}
    images = []
    for path in tree.images() if stems else ():
        stem = stem_of(path)
        if stem in stems:
            images.append((path, path.rpartition(os.sep)[0], stem))

    found: dict[str, list[str]] = {}
    for place_of in _PLACES:
        images_at = defaultdict(list)
        for path, folder, stem in images:
            images_at[place_of(folder), stem].append((path, folder))
        nearest = defaultdict(list)
        unplaced = []
        for path, folder, stem in waiting:
            candidates = images_at.get((place_of(folder), stem), [])
            if len(candidates) == 1 and _may_share_split(folder, candidates[0][1]):
                nearest[candidates[0][0]].append(path)
            else:
                unplaced.append((path, folder, stem))
        found.update(nearest)
        waiting = unplaced
        images = [image for image in images if image[0] not in found]
    return found


def _may_share_split(folder: str, other: str) -> bool:
    splits = {split_of_folder(folder), split_of_folder(other)} - {None}
    return len(splits) < 2
