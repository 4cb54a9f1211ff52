"""What every reader returns: samples, the files that they explain, and its doubts."""

import os
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pba.core.files import short_digest
from pba.formats.box_table import Box, BoxTable, ImageBoxes
from pba.formats.doubts import Doubt, Level
from pba.formats.labels import NO_LABEL, Labels
from pba.formats.sources import Files, Source

SPLITS = ("train", "val", "test")
TRAIN, VAL, TEST = range(3)
NO_GROUP = -1


class Sample(NamedTuple):
    """An image with its labels. Paths are absolute, or relative to the index's root."""

    image: str
    split: int = TRAIN
    label: str | None = None
    group: str = ""
    mask: str | None = None
    boxes: ImageBoxes | None = None
    ties: tuple[str, ...] = ()  # the names of other groups that it is in, such as its patient's


class Skipped(NamedTuple):
    path: str
    reason: str
    split: int = TRAIN  # for one that a reader has skipped


Entry = Sample | Skipped | Doubt


class Copy(NamedTuple):
    """An augmented copy of a sample. Paths are relative to the folder of all copies."""

    row: int  # of its original
    path: Path
    split: int
    size: tuple[int, int]  # height and width
    label_file: Path  # its mask, or the place that its original's file of boxes has
    boxes: list[Box]  # corners, in pixels


class Writer(NamedTuple):
    """How a format labels augmented copies."""

    # Gives the path and the text of every label file.
    write: Callable[["Index", list[Copy]], Iterator[tuple[Path, str]]]
    left_behind: str = ""  # what else the originals' files hold, in words
    place_columns: Sequence[str] = ()  # copied as they are, and so wrong once pixels move
    needs_val: bool = False  # its trainer refuses data without that split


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
    # Images share a source if they have one number in any of these arrays, other than 0.
    ties: list[np.ndarray] = field(default_factory=list)
    places: Sequence[str] = ()  # the labels that mark places in the image, but are plain numbers
    doubts: list[Doubt] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    explained: Collection[str] = ()  # the files beside the images that were used or named
    writer: Writer | None = None  # class folders need none
    # For a Dataset whose targets only the user's task understands: a digest of each.
    own_targets: np.ndarray | None = None

    def without_splits(self) -> "Index":
        skipped = [each._replace(split=TRAIN) for each in self.skipped]
        return replace(self, splits=np.full_like(self.splits, TRAIN), skipped=skipped)

    def all_ties(self) -> list[np.ndarray]:
        """The ties, with one for the groups."""
        named = np.array([*(tie_of(f"group {name}") for name in self.group_names), 0], np.uint64)
        return [named[self.groups], *self.ties]

    @property
    def notes(self) -> list[str]:
        return [doubt.text for doubt in self.doubts if doubt.level is Level.NOTE]

    @property
    def warnings(self) -> list[str]:
        return [doubt.text for doubt in self.doubts if doubt.level is Level.WARNING]


def collect(
    root: str,
    entries: Iterable[Entry],
    explained: Collection[str] = (),
    writer: Writer | None = None,
    columns: Sequence[str] = (),
) -> Index:
    """Pack a reader's entries as they come. `columns` name the cells of the samples' labels."""
    images = Files(root)
    masks = Files(root)
    boxes = BoxTable(root)
    labels = []
    splits = array("b")
    groups = array("i")
    group_numbers: dict[str, int] = {}
    ties: dict[int, array[int]] = defaultdict(lambda: array("Q"))
    doubts = []
    skipped = []
    for entry in entries:
        if isinstance(entry, Doubt):
            doubts.append(entry)
        elif isinstance(entry, Skipped):
            skipped.append(entry)
        else:
            images.append(entry.image)
            labels.append(entry.label)
            splits.append(entry.split)
            name = canonical(entry.group)
            for place, tie in enumerate(entry.ties):
                _fill_up(ties[place], len(groups)).append(tie_of(tie and f"{place}:{tie}"))
            groups.append(group_numbers.setdefault(name, len(group_numbers)) if name else NO_GROUP)
            if entry.mask is not None:
                masks.append(entry.mask)
            if entry.boxes is not None:
                boxes.add(entry.boxes)
    return Index(
        source=images,
        labels=numbered(labels, columns),
        splits=np.asarray(splits),
        groups=np.asarray(groups),
        masks=masks if len(masks) else None,
        boxes=boxes if len(boxes.label_files) else None,
        group_names=list(group_numbers),
        ties=[np.asarray(_fill_up(column, len(groups)), np.uint64) for column in ties.values()],
        doubts=doubts,
        skipped=skipped,
        explained=explained,
        writer=writer,
    )


def numbered(
    labels: Sequence[str | None], columns: Sequence[str] = (), order: Sequence[str] = ()
) -> Labels:
    """Labels are matched by name, and numbered alphabetically unless an `order` is given."""
    names = {label: canonical(label) for label in set(labels) if label is not None}
    values = list(order) or sorted(set(names.values()))
    places = {name: place for place, name in enumerate(values)}
    numbers = [NO_LABEL if label is None else places[names[label]] for label in labels]
    return Labels(list(columns), values, np.array(numbers, np.int32))


def tie_of(name: str) -> int:
    return short_digest(os.fsencode(name)) if name else 0


def _fill_up(column: "array[int]", length: int) -> "array[int]":
    column.extend([0] * (length - len(column)))
    return column


def canonical(name: str) -> str:
    """macOS and Linux spell the same accented name with different code points."""
    return unicodedata.normalize("NFC", name)
