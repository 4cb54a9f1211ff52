"""Finds masks by what they look like, and learns from one how they are named after their photos."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image

from pba.formats.index import canonical
from pba.formats.mask_pairs import MaskPairs, Name, split_of
from pba.formats.split_names import other_words, split_named
from pba.formats.tree import Tree

logging.getLogger("PIL.TiffImagePlugin").setLevel(logging.CRITICAL)  # it logs what it raises

_SAMPLED = 40  # so that a kind of file that makes up a fifth of all is as good as never missed
_MOST_PIXELS = 2e8  # that are decoded in all
_CANDIDATES = 6  # photos that are tried for one mask
_MOST_TRIES = 12
_MOST_BYTES_A_PIXEL = 0.3  # of a PNG or JPEG that is flat
_OVERHEAD = 4096  # bytes
_FEW_VALUES = 64


class _Words(NamedTuple):
    """A path's folders without the names of splits, and the parts of its file's name."""

    folders: tuple[str, ...]
    name: tuple[str, ...]

    def without(self, other: "_Words") -> "_Words":
        return _Words(_without(self.folders, other.folders), _without(self.name, other.name))

    def size(self) -> int:
        return len(self.folders) + len(self.name)


class _Rule(NamedTuple):
    """The words that only a mask's path has, and those that only its photo's has."""

    of_mask: _Words
    of_photo: _Words
    suffix: str  # of a mask, if nothing else tells it from its photo

    def name(self, path: str) -> Name | None:
        words = _words(path)
        sides = [(self.of_mask, True), (self.of_photo, False)]
        if self.suffix:
            sides = [(self.of_mask, path.lower().endswith(self.suffix))]
        for own, is_mask in sorted(sides, key=lambda side: -side[0].size()):
            rest = words.without(own)
            if rest.size() == words.size() - own.size():
                return Name(rest.folders, " ".join(rest.name), is_mask)
        return None


@lru_cache(maxsize=4096)
def _folder_words(folder: str) -> tuple[str, ...]:
    return tuple(filter(None, (" ".join(other_words(name)) for name in Path(folder).parts)))


def _words(path: str) -> _Words:
    folder, _, name = path.rpartition(os.sep)
    parts = re.findall(r"[^\W\d_]+|\d+", canonical(os.path.splitext(name)[0]).casefold())
    # 21_training and 01_test are named by one rule.
    parts = [
        "train" if part.isalpha() and split_named(part) is not None else part for part in parts
    ]
    return _Words(_folder_words(folder), tuple(parts))


def _without(words: tuple[str, ...], others: tuple[str, ...]) -> tuple[str, ...]:
    """Each of the others takes out its last occurrence."""
    rest = list(reversed(words))
    for word in others:
        if word in rest:
            rest.remove(word)
    return tuple(reversed(rest))


def _opened(path: str) -> Image.Image:
    if not path.lower().endswith(".npy"):
        return Image.open(path)
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.ndim != 2:
        raise ValueError("a mask has two axes")
    return Image.fromarray(array.astype(np.int32))


class _Inspector:
    """Looks at files, each once, and at no more pixels in all than a moment allows."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._pixels = 0
        self._values: dict[str, int] = {}
        self._sides: dict[str, list[int]] = {}

    def mask_values(self, path: str) -> int:
        """How many values it has if it is as flat as a mask, and otherwise 0."""
        if path not in self._values:
            try:
                self._values[path] = self._look(path)
            except Exception:  # the scan names whatever is wrong with the file
                self._values[path] = 0
        return self._values[path]

    def have_one_size(self, path: str, other: str) -> bool:
        """Both must have been looked at. Either may lie on its side.

        The size of an image of many bands, which Pillow cannot open, is left for the scan to check.
        """
        return other not in self._sides or self._sides.get(path) == self._sides[other]

    def _look(self, path: str) -> int:
        whole = self._tree.whole(path)
        if not os.path.isfile(whole):
            return 0
        with _opened(whole) as image:
            self._sides[path] = sorted(image.size)
            area = image.width * image.height
            is_compressed = image.format in ("PNG", "JPEG")
            if is_compressed and os.path.getsize(whole) > _OVERHEAD + _MOST_BYTES_A_PIXEL * area:
                return 0
            is_lossy = image.format == "JPEG"
            image.draft("RGB", (256, 256))
            self._pixels += image.width * image.height
            if self._pixels > _MOST_PIXELS:
                return 0
            rows = np.atleast_3d(np.asarray(image))[:: max(1, image.height // 64)]
        if is_lossy:  # only black and white survive in a way that can be told
            is_white = (rows > 223).all(2)
            is_plain = (is_white | (rows < 32).all(2)).mean() > 0.93
            return len(np.unique(is_white)) if is_plain else 0
        flatness = (rows[:, 1:] == rows[:, :-1]).all(2).mean() if image.width > 1 else 0
        if flatness < 0.7:
            return 0
        values = len(np.unique(rows @ np.array([1, 257, 65_537, 3])[: rows.shape[2]]))
        return values if values <= _FEW_VALUES or flatness > 0.93 else 0


def find_masks_by_content(tree: Tree, images: list[str], given: str | None) -> list[MaskPairs]:
    """Each kind of mask among the images. Files with `given` in their path are masks anyhow."""
    inspector = _Inspector(tree)
    rng = Random(0)
    named = [path for path in images if given and given in path]
    examples = rng.sample(named, min(len(named), _CANDIDATES))
    sampled = rng.sample(images, min(len(images), _SAMPLED))
    examples += [path for path in sampled if inspector.mask_values(path) > 1]
    if not named and all(map(inspector.mask_values, sampled)):
        return []  # drawings, with no photos that they could belong to
    similar = _SimilarNames(images if examples else [])
    kinds: list[MaskPairs] = []
    rules: set[_Rule] = set()
    for example in examples:
        if any(example in kind.masks for kind in kinds):
            continue
        for photo in similar.to(example):
            rule = _rule(example, photo)
            is_photo = not (given and given in photo) and not inspector.mask_values(photo)
            if not is_photo or rule in rules or len(rules) == _MOST_TRIES:
                continue
            rules.add(rule)
            pairs = MaskPairs(images, rule.name)
            masks = sorted(pairs.masks)
            others = rng.sample(masks, min(len(masks), _CANDIDATES))
            if not pairs.are_common() or len(masks) < 2:
                continue
            is_likely = inspector.have_one_size(example, photo) or pairs.are_named_as_masks()
            if example in named or (is_likely and all(map(inspector.mask_values, others))):
                kinds.append(pairs)
                break
    return kinds


def _rule(mask: str, photo: str) -> _Rule:
    mask_words = _words(mask)
    photo_words = _words(photo)
    suffix = os.path.splitext(mask)[1].lower() if mask_words == photo_words else ""
    return _Rule(mask_words.without(photo_words), photo_words.without(mask_words), suffix)


def _search_words(path: str) -> list[str]:
    """Some sets have a folder for each image, and name all files alike."""
    return sorted({*_words(path).name, os.path.dirname(path) + os.sep})


class _SimilarNames:
    """Proposes the photos that a mask may be named after, while the rule is still unknown."""

    def __init__(self, images: list[str]) -> None:
        self._with_word = defaultdict(list)
        for path in images:
            for word in _search_words(path):
                self._with_word[word].append(path)

    def to(self, path: str) -> Iterator[str]:
        """The files that share the rarest parts of its name, the most alike first."""
        words = _words(path)
        scores: dict[str, float] = defaultdict(float)
        for word in _search_words(path):
            for other in self._with_word[word]:
                scores[other] += 1 / len(self._with_word[word])
        scores.pop(path, None)
        likeliest = sorted(scores, key=lambda other: -scores[other])[: 10 * _CANDIDATES]
        split = split_of(path)

        def distance(other: str) -> tuple[int, bool, int, float]:
            own_words = _words(other).without(words)
            digits = sum(map(str.isdecimal, "".join(own_words.name)))
            is_elsewhere = split_of(other) != split
            return digits, is_elsewhere, own_words.size(), -scores[other]

        yield from sorted(likeliest, key=distance)[:_CANDIDATES]
