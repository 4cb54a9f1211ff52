"""Pairs images with masks, by default as images/ beside masks/ or NAME_mask beside NAME."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from pba.core.wording import counted
from pba.formats.doubts import Doubt, Topic
from pba.formats.index import canonical
from pba.formats.matching import Matcher
from pba.formats.split_names import other_words, split_in_name, split_in_path, words_of
from pba.formats.tree import Tree

_MASK_FOLDER = re.compile(
    r"masks?|labels?|annot|ann|annotations?|gt|ground ?truths?|segmentations?( class| masks?)?"
)
_MASK_ENDING = re.compile(r"[-_. ](mask|seg|segmentation|gt|label)(_\d)?$", re.IGNORECASE)
_MAYBE_MASK = re.compile("mask|label|ann|gt|ground|seg", re.IGNORECASE)
_IMAGE_ENDING = re.compile(r"[-_. ](image|img|sat)$", re.IGNORECASE)
_LEAST_PAIRED = 0.2  # of the images; fewer pairs are more likely an accident of naming


class Name(NamedTuple):
    """A path without the words that name a split, or that only tell a mask from its image."""

    folders: tuple[str, ...]
    stem: str
    is_mask: bool


class _Place(NamedTuple):
    folders: tuple[str, ...]  # but for those that name a split, images or masks
    outer: tuple[str, ...]  # those of them above images/ or masks/, which may be classes
    holds_masks: bool


@lru_cache(maxsize=1024)
def _place(folder: str) -> _Place:
    folders = []
    outer = None
    holds_masks = False
    for name in filter(None, folder.split(os.sep)):
        names_split = split_in_name(name) is not None
        rest = " ".join(other_words(name))
        is_masks = bool(_MASK_FOLDER.fullmatch(rest))
        if is_masks:
            holds_masks = True
        elif rest and words_of(name) != ["jpegimages"]:
            folders.append(rest if names_split else canonical(name))
            continue
        if outer is None and (is_masks or not names_split):
            outer = tuple(folders)
    return _Place(tuple(folders), tuple(folders) if outer is None else outer, holds_masks)


def _usual_name(path: str) -> Name:
    folder, name = os.path.split(path)
    place = _place(folder)
    stem, endings = _MASK_ENDING.subn("", canonical(os.path.splitext(name)[0]))
    stem = _IMAGE_ENDING.sub("", stem).casefold()
    return Name(place.folders, stem, place.holds_masks or bool(endings))


def split_of(path: str) -> int | None:
    return split_in_path(os.path.dirname(path))


def lies_among_masks(path: str) -> bool:
    return _place(os.path.dirname(path)).holds_masks


class MaskPairs:
    """One kind of mask. `naming` gives None for a file that is neither such a mask nor an image."""

    def __init__(
        self, files: Iterable[str], naming: Callable[[str], Name | None] = _usual_name
    ) -> None:
        self._naming = naming
        self._names = {path: name for path in files if (name := naming(path))}
        self.images = [path for path, name in self._names.items() if not name.is_mask]
        named_as_masks = [path for path, name in self._names.items() if name.is_mask]
        matcher = Matcher(self.images, lambda path: self._names[path][:2])
        own = defaultdict(list)
        shared = defaultdict(list)  # one folder of masks may serve all splits
        for mask in named_as_masks:
            images = matcher.named(mask)
            for image in images:
                if split_of(image) == split_of(mask):
                    own[image].append(mask)
                elif split_of(mask) is None and len(images) == 1:
                    shared[image].append(mask)
        found = shared | own
        self.masks_of = {image: found[image] for image in self.images if image in found}
        self.masks = set(chain.from_iterable(self.masks_of.values()))  # those that have an image
        self.strays = [mask for mask in named_as_masks if mask not in self.masks]

    def without(self, files: set[str]) -> "MaskPairs":
        return MaskPairs((path for path in self._names if path not in files), self._naming)

    def first(self) -> tuple[str, str]:
        """The first image that has a mask, and that mask."""
        image, masks = next(iter(self.masks_of.items()))
        return image, masks[0]

    def example(self) -> str:
        image, mask = self.first()
        return f"{mask} for {image}"

    def are_common(self) -> bool:
        return len(self.masks_of) >= max(1, _LEAST_PAIRED * len(self.images))

    def are_complete(self) -> bool:
        """Whether all images have a mask, in the splits that have any."""
        splits = set(map(split_of, self.masks_of))
        return len(self.masks_of) == sum(split_of(image) in splits for image in self.images) > 0

    def are_named_as_masks(self) -> bool:
        image, mask = self.first()
        return any(map(_MAYBE_MASK.match, set(words_of(mask)) - set(words_of(image))))

    def outer_folders(self) -> list[str]:
        """The folders above the images that name neither a split nor a kind of file."""
        return sorted({"/".join(_place(os.path.dirname(image)).outer) for image in self.images})

    def unmatched(self) -> tuple[str, str] | None:
        """A file in a folder of masks and an image beside that, if no mask has an image."""
        mask = next(filter(lies_among_masks, self.strays), None)
        if self.masks or mask is None:
            return None
        # A class may be called mask, but then no other is called images.
        folders = self._names[mask].folders
        beside = [image for image in self.images if self._names[image].folders == folders]
        return (mask, beside[0]) if beside else None

    def left_out(self, topic: Topic = Topic.FILES) -> Iterator[Doubt]:
        """What a reader of other labels says of these masks."""
        if self.masks:
            text = f"Left out {counted(len(self.masks), 'mask')}, such as {self.example()}."
            yield Doubt.warning(text, topic)


def named_pairs(tree: Tree) -> MaskPairs:
    """The masks that the usual names give."""
    has_any = any(_usual_name(path).is_mask for path in filter(_MAYBE_MASK.search, tree.images()))
    return MaskPairs(tree.images() if has_any else ())
