"""Pairs images with masks, by default as images/ beside masks/ or NAME_mask beside NAME.

An image and its mask have one key: their path, without the words that only tell them apart.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

from pba.core.wording import counted, listing
from pba.formats.index import IndexBuilder, Skipped, canonical, source_of_copy
from pba.formats.sources import Files
from pba.formats.split_lists import splits_of
from pba.formats.split_names import other_words, split_in_name, words_of
from pba.formats.tree import Tree

Key = tuple[int | None, tuple[str, ...], str]  # the split, the other folders, and the stem

_MASK_FOLDER = re.compile(
    r"masks?|labels?|annot|ann|annotations?|gt|ground ?truths?|segmentations?( class| masks?)?"
)
_MASK_ENDING = re.compile(r"[-_. ](mask|seg|segmentation|gt|label)(_\d)?$", re.IGNORECASE)
_MAYBE_MASK = re.compile("mask|label|ann|gt|ground|seg", re.IGNORECASE)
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


def _usual_key(path: str) -> tuple[Key, bool]:
    """With whether the path is named like a mask's."""
    folder, name = os.path.split(path)
    place = _place(folder)
    stem = canonical(os.path.splitext(name)[0])
    stem, endings = _MASK_ENDING.subn("", stem)
    key = (place.split, place.folders, _IMAGE_ENDING.sub("", stem).casefold())
    return key, place.holds_masks or bool(endings)


class MaskPairs:
    """`key_of` gives None for a file that is neither an image nor a mask of this kind."""

    def __init__(
        self, tree: Tree, files: Iterable[str],
        key_of: Callable[[str], tuple[Key, bool] | None] = _usual_key,
    ) -> None:  # fmt: skip
        self._tree = tree
        self._key_of = key_of
        self._masks: dict[Key, list[str]] = defaultdict(list)
        self._images: list[tuple[str, Key]] = []
        for path in files:
            found = key_of(path)
            if found and found[1]:
                self._masks[found[0]].append(path)
            elif found:
                self._images.append((path, found[0]))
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

    def masks(self) -> list[str]:
        return sorted(self._left_out)

    def images(self) -> list[str]:
        """Those that have a mask."""
        return [path for path, _ in self._paired]

    def is_image(self, path: str) -> bool:
        """And no mask, of this kind or another."""
        return path in self._image_paths

    @cached_property
    def _image_paths(self) -> set[str]:
        return {path for path, _ in self._images}

    def example(self) -> str:
        image, key = self._paired[0]
        return f"{self._masks[key][0]} for {image}"

    def are_common(self) -> bool:
        return len(self._paired) >= max(1, _LEAST_PAIRED * len(self._images))

    def are_complete(self) -> bool:
        """Whether all images have a mask, in the splits that have any."""
        splits = {key[0] for _, key in self._paired}
        return len(self._paired) == sum(key[0] in splits for _, key in self._images) > 0

    def are_named_as_masks(self) -> bool:
        image, key = self._paired[0]
        own_words = set(words_of(self._masks[key][0])) - set(words_of(image))
        return any(map(_MAYBE_MASK.match, own_words))

    def lie_in_a_folder(self) -> bool:
        return _place(os.path.dirname(self._masks[self._paired[0][1]][0])).holds_masks

    def outer_folders(self) -> list[str]:
        """Those above the images that name neither a split nor a kind of file."""
        return sorted({"/".join(_place(os.path.dirname(path)).outer) for path, _ in self._images})

    def without(self, files: set[str]) -> "MaskPairs":
        own = dict.fromkeys(chain((path for path, _ in self._images), self._all_masks()))
        return MaskPairs(self._tree, [path for path in own if path not in files], self._key_of)

    def by_image(self) -> dict[str, str]:
        """Whole paths."""
        whole = self._tree.whole
        return {whole(path): whole(self._masks[key][0]) for path, key in self._paired}

    def unmatched(self) -> tuple[str, str] | None:
        """A file in a folder of masks and an image beside that, if no mask has an image."""
        in_folders = [
            path for path in self._all_masks() if _place(os.path.dirname(path)).holds_masks
        ]
        if self._paired or not in_folders:
            return None
        # A class may be called mask, but then no other is called images.
        mask_folders = _place(os.path.dirname(in_folders[0])).folders
        beside = [path for path, (_, folders, _) in self._images if folders == mask_folders]
        return (in_folders[0], beside[0]) if beside else None

    def add_to(self, builder: IndexBuilder, files: Files) -> None:
        masks = Files(files.root)
        builder.masks = masks
        splits_with_masks = {key[0] for _, key in self._paired}
        # Lists may leave out images, and so excuse them from having a mask.
        splits = splits_of(self._tree, self.images(), builder)
        has_lists = any(key[0] is None and splits.get(path) for path, key in self._paired)
        namesakes = Counter(key for _, key in self._paired)
        unlabelled: Counter[str] = Counter()
        for path, key in self._images:
            found = self._masks.get(key, [])
            whole = os.path.join(files.root, path)
            if key[0] not in splits_with_masks or (has_lists and not found):
                unlabelled[os.path.dirname(whole)] += 1
            elif not found:
                builder.skipped.append(Skipped(whole, "it has no mask"))
            elif len(found) > 1 or namesakes[key] > 1:
                reason = f"it is unclear whose mask {listing(found)} is; keep one of each"
                builder.skipped.append(Skipped(whole, reason))
            elif path in splits:
                files.append(path)
                masks.append(found[0])
                builder.add(None, splits[path], source_of_copy(path))
        for folder, count in unlabelled.items():
            builder.warnings.append(
                f"Ignored {counted(count, 'image')} in {folder}, which has no masks."
            )
        strays = [path for path in self._all_masks() if path not in self._left_out]
        if strays:
            builder.warnings.append(f"Masks without an image are ignored: {listing(strays)}.")


def named_pairs(tree: Tree) -> MaskPairs:
    """Those that the usual names give."""
    has_any = any(_usual_key(path)[1] for path in filter(_MAYBE_MASK.search, tree.images()))
    return MaskPairs(tree, tree.images() if has_any else ())
