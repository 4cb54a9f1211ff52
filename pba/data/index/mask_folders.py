"""Pairs images with masks: images/ beside masks/ at any depth, or NAME_mask beside NAME.

An image and its mask have one key: their path, without the words that only tell them apart.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

from pba.data.index.entries import TRAIN, IndexBuilder, Skipped, canonical, source_of_copy
from pba.data.index.sources import Files
from pba.data.index.split_names import other_words, split_in_name, words_of
from pba.data.index.tree import Tree
from pba.errors import PBAError
from pba.errors.wording import listing
from pba.system.console import counted
from pba.tasks.choice import wanted_by

_MASK_FOLDER = re.compile(
    r"masks?|labels?|annot|ann|annotations?|gt|ground ?truths?|segmentations?( class| masks?)?"
)
_MASK_ENDING = re.compile(r"[-_. ](mask|seg|segmentation|gt|label)(_\d)?$", re.IGNORECASE)
_MAYBE_MASK = re.compile("mask|label|ann|gt|ground|seg", re.IGNORECASE)  # a quick first sieve
_IMAGE_ENDING = re.compile(r"[-_. ](image|img|sat)$", re.IGNORECASE)
_LEAST_PAIRED = 0.2  # of the images; fewer pairs are more likely an accident of naming


class _Place(NamedTuple):
    split: int | None
    folders: tuple[str, ...]  # but for those that name a split, images or masks
    outer: tuple[str, ...]  # those of them above images/ or masks/, which may be classes
    holds_masks: bool


@lru_cache(maxsize=1024)
def _place(folder: str) -> _Place:
    split = None
    folders = []
    outer = None
    holds_masks = False
    for name in filter(None, folder.split(os.sep)):
        found = split_in_name(name)
        rest = " ".join(other_words(name))
        if found:
            split = found[0]
        is_masks = bool(_MASK_FOLDER.fullmatch(rest))
        if is_masks:
            holds_masks = True
        elif rest and words_of(name) != ["jpegimages"]:
            folders.append(rest if found else canonical(name))
            continue
        if outer is None and (is_masks or not found):
            outer = tuple(folders)
    if outer is None:
        outer = tuple(folders)
    return _Place(split, tuple(folders), outer, holds_masks)


def _key(path: str) -> tuple[tuple[Any, ...], bool]:
    """(split, folders, stem), and whether the path is named like a mask's."""
    folder, name = os.path.split(path)
    place = _place(folder)
    stem = canonical(os.path.splitext(name)[0])
    stem, endings = _MASK_ENDING.subn("", stem)
    key = (place.split, place.folders, _IMAGE_ENDING.sub("", stem).casefold())
    return key, place.holds_masks or bool(endings)


class MaskPairs:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._masks = defaultdict(list)
        for path in filter(_MAYBE_MASK.search, tree.images()):
            key, is_mask = _key(path)
            if is_mask:
                self._masks[key].append(path)
        self._images: list[tuple[str, tuple[Any, ...]]] = []
        if self._masks:
            for path in tree.images():
                key, is_mask = _key(path)
                if not is_mask:
                    self._images.append((path, key))
        self._share_masks_among_splits()
        self._paired = [(path, key) for path, key in self._images if key in self._masks]
        self._left_out: set[str] = set()
        for _, key in self._paired:
            self._left_out.update(self._masks[key])

    def _share_masks_among_splits(self) -> None:
        """One folder of masks may serve all splits, if no two of their images share a name."""
        uses = Counter(key[1:] for _, key in self._images)
        for _, key in self._images:
            if key in self._masks:
                continue
            name = key[1:]
            without_split = (None, *name)
            if uses[name] == 1 and without_split in self._masks:
                self._masks[key] = self._masks[without_split]

    def _all_masks(self) -> Iterator[str]:
        return chain.from_iterable(self._masks.values())

    def is_mask(self, path: str) -> bool:
        """Beyond doubt: it has an image."""
        return path in self._left_out

    def by_image(self) -> dict[str, str]:
        """Whole paths. Empty if so few images have a mask that it may be an accident."""
        if len(self._paired) < _LEAST_PAIRED * len(self._images):
            return {}
        whole = partial(os.path.join, self._tree.root)
        return {whole(path): whole(self._masks[key][0]) for path, key in self._paired}

    def are_meant(self, task: Any, builder: IndexBuilder) -> bool:
        """Whether the masks are the labels."""
        if not self._paired:
            self._refuse_unmatched(task)
            return False
        image, key = self._paired[0]
        example = f"such as {self._masks[key][0]} for {image}"
        is_rare = len(self._paired) < _LEAST_PAIRED * len(self._images)
        outer = sorted({_place(os.path.dirname(path)).outer for path, _ in self._images})
        has_classes = len(outer) > 1
        in_folder = _place(os.path.dirname(self._masks[key][0])).holds_masks
        wanted = wanted_by(task)
        if wanted.masks:
            return True
        if wanted.is_open and not has_classes and (in_folder or not is_rare):
            return True
        if wanted.is_open and not is_rare:
            raise PBAError(
                f"{self._tree.root} has masks, {example}, and also folders that may be classes: "
                f"{listing(['/'.join(each) for each in outer])}. Give --task segmentation to learn "
                "the masks, or --task classification to leave them out."
            )
        builder.warnings.append(f"Left out {counted(len(self._left_out), 'mask')}, {example}.")
        return False

    def _refuse_unmatched(self, task: Any) -> None:
        in_folders = [
            path for path in self._all_masks() if _place(os.path.dirname(path)).holds_masks
        ]
        if not in_folders:
            return
        # A class may be called mask, but then no other is called images.
        mask_folders = _place(os.path.dirname(in_folders[0])).folders
        beside = [path for path, (_, folders, _) in self._images if folders == mask_folders]
        if beside and (task is None or wanted_by(task).masks):
            raise PBAError(
                f"In {self._tree.root}, no mask has the name of an image: compare {in_folders[0]} "
                f"with {beside[0]}. Name them alike, or list them in a CSV with the columns path "
                "and mask."
            )

    def add_to(self, builder: IndexBuilder, files: Files) -> None:
        masks = Files(files.root)
        builder.masks = masks
        splits_with_masks = {key[0] for _, key in self._paired}
        namesakes = Counter(key for _, key in self._paired)
        unlabelled: Counter[str] = Counter()
        for path, key in self._images:
            found = self._masks.get(key, [])
            whole = os.path.join(files.root, path)
            split = key[0]
            if split not in splits_with_masks:
                unlabelled[os.path.dirname(whole)] += 1
            elif not found:
                builder.skipped.append(Skipped(whole, "it has no mask"))
            elif len(found) > 1 or namesakes[key] > 1:
                reason = f"it is unclear whose mask {listing(found)} is; keep one of each"
                builder.skipped.append(Skipped(whole, reason))
            else:
                files.append(path)
                masks.append(found[0])
                builder.add(None, TRAIN if split is None else split, source_of_copy(path))
        for folder, count in unlabelled.items():
            builder.warnings.append(
                f"Ignored {counted(count, 'image')} in {folder}, which has no masks."
            )
        strays = [path for path in self._all_masks() if path not in self._left_out]
        if strays:
            builder.warnings.append(f"Masks without an image are ignored: {listing(strays)}.")
