"""An index, and how one is collected."""

import os
import re
import unicodedata
from array import array
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from pba.formats.box_table import BoxTable
from pba.formats.labels import NO_LABEL, Labels
from pba.formats.sources import Source

SPLITS = ("train", "val", "test")
TRAIN, VAL, TEST = range(3)
NO_GROUP = -1


class Rules(Enum):
    """By which the files are read."""

    USUAL = auto()
    LENIENT = auto()  # unread files that look like labels raise no question
    # Also no boxes, masks by content, lists of splits or groups of copies. A run that began
    # without those must find its data as it did then.
    RELEASE_2 = auto()


class Skipped(NamedTuple):
    path: str
    reason: str


@dataclass
class Index:
    """Flat arrays with one row for each image of `source`. Without given splits, all are TRAIN."""

    source: Source
    labels: Labels
    splits: np.ndarray
    groups: np.ndarray
    masks: Source | None = None
    boxes: BoxTable | None = None
    group_names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # how the data was read
    warnings: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    # For a Dataset whose targets only the user's task understands: a digest of each.
    own_targets: np.ndarray | None = None


class IndexBuilder:
    """Collects rows, and matches labels by name across splits."""

    def __init__(self, rules: Rules = Rules.USUAL) -> None:
        self.rules = rules
        self.columns: list[str] = []
        self.masks: Source | None = None
        self.boxes: BoxTable | None = None
        self.explained: set[str] = set()  # the files beside the images that were used
        self.split_of_group: dict[str, int] = {}
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.skipped: list[Skipped] = []
        self._class_numbers: dict[str, int] = {}
        self._group_numbers: dict[str, int] = {}
        self._labels = array("i")
        self._splits = array("b")
        self._groups = array("i")

    def add(self, label: str | None, split: int = TRAIN, group: str = "") -> None:
        self._labels.append(NO_LABEL if label is None else _number(self._class_numbers, label))
        self._splits.append(split)
        self._groups.append(_number(self._group_numbers, group) if group else NO_GROUP)

    def finish(self, source: Source, classes: list[str] | None = None) -> Index:
        """`classes` fixes their order, which is otherwise alphabetical."""
        classes = classes or sorted(self._class_numbers)
        numbers = {name: number for number, name in enumerate(classes)}
        # The last place is for NO_LABEL, which is -1.
        renumber = np.array([*(numbers[name] for name in self._class_numbers), NO_LABEL], np.int32)
        return Index(
            source=source,
            labels=Labels(self.columns, classes, renumber[np.asarray(self._labels)]),
            splits=np.asarray(self._splits),
            groups=np.asarray(self._groups),
            masks=self.masks,
            boxes=self.boxes,
            group_names=list(self._group_numbers),
            notes=self.notes,
            warnings=self.warnings,
            skipped=self.skipped,
        )


def source_of_copy(path: str) -> str:
    """The group of the augmented copies that Roboflow names SOURCE.rf.HASH; empty for any other."""
    if ".rf." not in path:
        return ""
    found = re.match(r"(.+)\.rf\.[0-9a-zA-Z]{16,}", os.path.basename(path))
    return f"copies of {found[1]}" if found else ""


def canonical(name: str) -> str:
    """macOS and Linux spell the same accented name with different code points."""
    return unicodedata.normalize("NFC", name)


def _number(numbers: dict[str, int], name: str) -> int:
    return numbers.setdefault(canonical(name), len(numbers))
