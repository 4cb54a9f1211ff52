"""An index, and how one is collected."""

import unicodedata
from array import array
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pba.data.index.sources import Source

SPLITS = ("train", "val", "test")
TRAIN, VAL, TEST = range(3)
NO_LABEL = NO_GROUP = -1
_SPLIT_ALIASES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}


def split_named(name: str) -> int | None:
    return _SPLIT_ALIASES.get(name.strip().lower())


class Skipped(NamedTuple):
    path: str
    reason: str


@dataclass
class Index:
    """Flat arrays with one row for each image of `source`. Without given splits, all are TRAIN."""

    source: Source
    classes: list[str]
    labels: np.ndarray
    splits: np.ndarray
    groups: np.ndarray
    warnings: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


class IndexBuilder:
    """Collects rows, and matches labels by name across splits."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self.skipped: list[Skipped] = []
        self._class_numbers: dict[str, int] = {}
        self._group_numbers: dict[str, int] = {}
        self._labels, self._splits, self._groups = array("i"), array("b"), array("i")

    def add(self, label: str | None, split: int = TRAIN, group: str = "") -> None:
        self._labels.append(NO_LABEL if label is None else _number(self._class_numbers, label))
        self._splits.append(split)
        self._groups.append(_number(self._group_numbers, group) if group else NO_GROUP)

    def finish(self, source: Source, classes: list[str] | None = None) -> Index:
        """`classes` fixes their order, which is otherwise alphabetical."""
        classes = classes or sorted(self._class_numbers)
        numbers = {name: number for number, name in enumerate(classes)}
        renumber = np.array([*(numbers[name] for name in self._class_numbers), NO_LABEL], np.int32)
        labels, splits, groups = map(np.asarray, (self._labels, self._splits, self._groups))
        return Index(source, classes, renumber[labels], splits, groups, self.warnings, self.skipped)


def canonical(name: str) -> str:
    """macOS and Linux spell the same accented name with different code points."""
    return unicodedata.normalize("NFC", name)


def _number(numbers: dict[str, int], name: str) -> int:
    return numbers.setdefault(canonical(name), len(numbers))
