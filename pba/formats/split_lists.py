"""Files such as train.txt and val.txt, which name the images of a split, one a line."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from pba.core.errors import PBAError
from pba.core.files import MEGABYTE, read_text
from pba.core.wording import listing
from pba.formats.index import SPLITS, TRAIN, IndexBuilder, Rules, canonical
from pba.formats.split_names import split_named, split_of_folder
from pba.formats.tables import names_image
from pba.formats.tree import Tree

_MAX_BYTES = 500 * MEGABYTE


class Lister:
    """Finds the images that the lines of lists mean: by a path, a name or a stem."""

    def __init__(self, images: Iterable[str]) -> None:
        self._by_stem = defaultdict(list)
        for image in images:
            self._by_stem[_steps(image)[-1]].append(image)

    def images_in(self, path: Path) -> list[str]:
        found = []
        for line in read_text(path, "list of images", _MAX_BYTES).split("\n"):
            image = self._image(line.strip())
            if image is None and line.split():  # a mask's path may follow
                image = self._image(line.split()[0])
            if image is not None:
                found.append(image)
        return found

    def _image(self, line: str) -> str | None:
        """Of namesakes, the one whose folders agree furthest up. A list may be from elsewhere."""
        steps = _steps(line)
        images = self._by_stem.get(steps[-1], [])
        for depth in range(2, len(steps) + 1):
            if len(images) > 1:
                images = [image for image in images if _steps(image)[-depth:] == steps[-depth:]]
        return images[0] if len(images) == 1 else None


def _steps(path: str) -> list[str]:
    if names_image(path):
        path = os.path.splitext(path)[0]
    return canonical(path).casefold().replace("\\", "/").split("/")


def splits_of(tree: Tree, images: list[str], builder: IndexBuilder) -> dict[str, int]:
    """By the images' folders, or else by lists. An image that lists leave out has no entry."""
    by_folder = {image: split_of_folder(os.path.dirname(image)) for image in images}
    has_split_folders = len(set(by_folder.values())) > 1
    if not has_split_folders and builder.rules is not Rules.RELEASE_2:
        listed = _listed(tree, images, builder)
        if listed:
            return listed
    return {image: TRAIN if split is None else split for image, split in by_folder.items()}


def _listed(tree: Tree, images: list[str], builder: IndexBuilder) -> dict[str, int]:
    """Of several folders of lists, as VOC has for its tasks, the one that fits the images best."""
    by_folder: dict[str, dict[str, int]] = defaultdict(dict)
    for path in tree.ending_in(".txt"):
        name = os.path.basename(path)[: -len(".txt")]
        split = None if name[-1:].isdigit() else split_named(name)
        if name.lower() == "trainval":
            split = TRAIN
        if split is not None:
            by_folder[os.path.dirname(path)][path] = split
    if not by_folder:
        return {}
    builder.explained.update(path for lists in by_folder.values() for path in lists)
    lister = Lister(images)
    readings = [_read(tree, lister, lists) for lists in by_folder.values()]
    splits, lists, _ = max(readings, key=lambda reading: (len(reading[0]), -reading[2]))
    if TRAIN not in splits.values():
        if splits:
            builder.warnings.append(f"{listing(lists)} is not used, since no list is for training.")
        return {}
    builder.notes.append(f"The splits are from {listing(lists)}.")
    unlisted = [image for image in images if image not in splits]
    if unlisted:
        builder.warnings.append(f"Images that no list names are ignored: {listing(unlisted)}.")
    return splits


def _read(
    tree: Tree, lister: Lister, lists: dict[str, int]
) -> tuple[dict[str, int], list[str], int]:
    """Each image's split, the lists that gave them, and those lists' size."""
    splits: dict[str, int] = {}
    joined = [path for path in lists if Path(path).stem.lower() == "trainval"]
    used = [path for path in lists if path not in joined]
    for path in used:
        for image in lister.images_in(Path(tree.whole(path))):
            before = splits.setdefault(image, lists[path])
            if before == lists[path]:
                continue
            if TRAIN in (before, lists[path]):
                raise PBAError(
                    f"{tree.whole(path)} names {image}, which is also listed for {SPLITS[before]}. "
                    "Keep it in one of the lists."
                )
            splits[image] = min(before, lists[path])  # val often serves as test too
    if TRAIN not in splits.values():
        for path in joined:
            used.append(path)
            splits = dict.fromkeys(lister.images_in(Path(tree.whole(path))), TRAIN) | splits
    return splits, used, sum(os.path.getsize(tree.whole(path)) for path in used)
