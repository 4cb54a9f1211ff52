"""What paths say of where images come from: a patient's folder, a video's frames, a copy's name."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from pba.formats.doubts import Doubt, Topic
from pba.formats.index import NO_GROUP, TRAIN, Index, canonical, tie_of
from pba.formats.labels import NO_LABEL
from pba.formats.matching import subjects_of
from pba.formats.sources import Files
from pba.formats.split_names import other_words

SOURCE_WORDS = (
    "patient|pat|subject|subj|sub|participant|person|volunteer|donor|case|study|exam|visit|series"
    "|scan|volume|vol|slide|wsi|specimen|lesion|animal|mouse|writer|signer|video|vid|clip|movie"
    "|sequence|seq|scene|session|recording"
)
_NAMED_FOLDER = re.compile(rf"({SOURCE_WORDS}) \D*\d")
_NAMED_FILE = re.compile(rf"(?<![a-z])((?:{SOURCE_WORDS})[-_ ]?(?:id[-_ ]?)?[a-z]?\d+)[-_. a-z]")
_FRAME = re.compile(r"(.*?[^-_. ])[-_. ]*(?<![a-z])(?:frame|slice|mp4|mov|avi)[-_. ]*\d+")
_PART = re.compile(r"(.*?[^-_. ])[-_. ]*(?<![a-z])(?:tile|patch|crop|view)[-_. ]*\d+")
_NUMBERED = re.compile(r"(\D*\d[a-z\d]*)[-_. ].*\d")  # as in P017_03
_FILE_ID = r"(^|[^a-z\d])[a-z]+\d+$"
_DATE = re.compile(r"(?<!\d)(19|20)\d\d((0\d|1[0-2])[0-3]\d)?(?!\d)")
_EDIT = r"aug(ment(ed|ation)?)?|copy|flip(ped)?|[hv]flip|mirror(ed)?|rot(ated?)?"
_COPY = re.compile(rf"^(copy of |aug(mented)?[-_])|([-_ ]+({_EDIT})[-_ ]?\(?\d*\)?)+$")
_ROBOFLOW = re.compile(r"(_(jpe?g|png|bmp|webp))*\.rf\.[0-9a-z]{16,}")
_FEWEST_GROUPS = 4  # with fewer, names tell sites or batches apart
_FEWEST_IDS = 10
_MOST_RENUMBERED = 0.3  # of the held-out images, whose names train has too


class _Name(NamedTuple):
    """A path in lower case, without its split, its class and what marks it as a copy."""

    folders: tuple[str, ...]
    stem: str
    is_copy: bool


Keys = list[str]  # for each image, the name of its group, or ""


def with_groups_by_name(index: Index, may_guess: bool) -> Index:
    """Ties copies to their original. With `may_guess`, also the images of a patient or a video."""
    if not isinstance(index.source, Files):
        return index
    names = list(_names(index))
    ties = [_copies(index, names)]
    doubts = list(index.doubts)
    for keys in _guesses(index, names) if may_guess else ():
        rows = _first_pair(keys)
        if rows:
            ties.append(keys)
            one, other = map(index.source.name, rows)
            text = (
                f"By their paths, images such as {one} and {other} share a source, and stay in one "
                "split. If they are unrelated, give --assume independent."
            )
            doubts.append(Doubt.note(text, Topic.SPLITS))
    columns = [np.fromiter(map(tie_of, keys), np.uint64) for keys in ties if any(keys)]
    return replace(index, ties=[*index.ties, *columns], doubts=doubts)


def _names(index: Index) -> Iterator[_Name]:
    classes = [" ".join(other_words(value)) for value in index.labels.values]

    @cache
    def folders_of(folder: str, label: int) -> tuple[str, ...]:
        folders = list(subjects_of(folder))
        if label != NO_LABEL and classes[label] in folders:
            folders.remove(classes[label])
        return tuple(folders)

    inside = os.path.join(index.source.root, "")
    for row, label in enumerate(index.labels.numbers.tolist()):
        folder, _, name = index.source.name(row).removeprefix(inside).rpartition(os.sep)
        stem = canonical(name).casefold()
        stem, exports = _ROBOFLOW.subn("", stem.rpartition(".")[0] or stem)
        stem, edits = _COPY.subn("", re.sub(r"(_aug\d+)\.\w+$", r"\1", stem))
        yield _Name(folders_of(folder, label), stem, bool(stem and (exports or edits)))


def _copies(index: Index, names: list[_Name]) -> Keys:
    """Many sets number each class and each split from the start. So a copy belongs to an
    original of its class, and to that of its own split if there is one.
    """
    if not any(name.is_copy for name in names):
        return []
    labels = index.labels.numbers.tolist()
    splits = index.splits.tolist()
    keys = [repr((label, *name[:2])) for label, name in zip(labels, names, strict=True)]
    rows = list(zip(keys, names, splits, strict=True))
    copied = {key for key, name, _ in rows if name.is_copy}
    originals = {(key, split) for key, name, split in rows if not name.is_copy and key in copied}
    counts = Counter(key for key, _ in originals)
    return [f"{key} {split * (counts[key] > 1)}" * (key in copied) for key, _, split in rows]


def _guesses(index: Index, names: list[_Name]) -> Iterator[Keys]:
    is_renumbered = _is_renumbered(index, names)
    yield [_named_folder(name.folders) for name in names]
    named = _by_stem(index, names, _named_file)
    yield _within_splits(index, named) if is_renumbered else named
    if (index.groups != NO_GROUP).any():  # the user has said what the groups are
        return
    guesses = ((_other_folders(index, names), r"\d"), (_numbered_files(index, names), _FILE_ID))
    for keys, id_pattern in guesses:
        ids = {key for key in set(keys) if re.search(id_pattern, key)}
        are_ids = len(ids) >= _FEWEST_IDS and not is_renumbered
        # Other names, such as those of breeds, may well occur in every split.
        yield keys if are_ids else _within_splits(index, keys)


def _named_folder(folders: tuple[str, ...]) -> str:
    for depth, folder in enumerate(folders, 1):
        if _NAMED_FOLDER.match(folder):
            return "/".join(folders[:depth])
    return ""


def _named_file(stem: str) -> str:
    found = _NAMED_FILE.search(stem)
    if found:
        return stem[: found.end(1)]
    found = _FRAME.match(stem)
    return found[1] if found else ""


def _other_folders(index: Index, names: list[_Name]) -> Keys:
    """The outermost folders that are many, and are not just the classes by other names."""
    for depth in range(1, 1 + max(len(name.folders) for name in names)):
        keys = ["/".join(name.folders[:depth]) * (len(name.folders) >= depth) for name in names]
        if len(set(keys) - {""}) >= _FEWEST_GROUPS and _groups_a_label(index, keys) > 1:
            return keys
    return []


def _numbered_files(index: Index, names: list[_Name]) -> Keys:
    """Names such as P017_03 or roof_tile_4. A class's few prefixes are rather its subclasses."""

    def prefix(stem: str) -> str:
        found = _PART.match(stem) or _NUMBERED.match(stem)
        return found[1] if found and not _DATE.search(found[1]) else ""

    keys = _by_stem(index, names, prefix)
    return keys if _groups_a_label(index, keys) >= _FEWEST_GROUPS else []


def _by_stem(index: Index, names: list[_Name], prefix_of: Callable[[str], str]) -> Keys:
    """Each image's folders and prefix. The name of a class, such as person01, is no prefix."""
    classes = {value.casefold() for value in index.labels.values if not value.isdecimal()}
    keys = []
    for folders, stem, _ in names:
        prefix = prefix_of(stem)
        keys.append("/".join((*folders, prefix)) if prefix and prefix not in classes else "")
    return keys


def _groups_a_label(index: Index, keys: Keys) -> float:
    pairs = {pair for pair in zip(index.labels.numbers.tolist(), keys, strict=True) if pair[1]}
    return len(pairs) / max(1, len({label for label, _ in pairs}))


def _is_renumbered(index: Index, names: list[_Name]) -> bool:
    """Whether each split counts its files from the start, so that one name means two things."""
    is_trained = (index.splits == TRAIN).tolist()
    trained = {name for name, trains in zip(names, is_trained, strict=True) if trains}
    repeats = [
        name in trained for name, trains in zip(names, is_trained, strict=True) if not trains
    ]
    return sum(repeats) > _MOST_RENUMBERED * len(repeats)


def _within_splits(index: Index, keys: Keys) -> Keys:
    return [
        key and f"{split}:{key}" for key, split in zip(keys, index.splits.tolist(), strict=False)
    ]


def _first_pair(keys: Iterable[str]) -> tuple[int, int] | None:
    firsts: dict[str, int] = {}
    for row, key in enumerate(keys):
        if key and firsts.setdefault(key, row) != row:
            return firsts[key], row
    return None
