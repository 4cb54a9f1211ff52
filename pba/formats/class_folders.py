"""A folder for each class: CLASS/, SPLIT/CLASS/ or CLASS/SPLIT/. Without any, no labels."""

import os
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from pba.core.errors import PBAError
from pba.core.wording import listing
from pba.formats.doubts import Doubt, Topic
from pba.formats.given_splits import SplitFolders, find_split_folders
from pba.formats.group_names import SOURCE_WORDS
from pba.formats.index import Entry, Index, Sample, collect
from pba.formats.mask_pairs import MaskPairs, named_pairs
from pba.formats.options import ReadOptions
from pba.formats.split_names import split_in_name, split_named
from pba.formats.tables.label_rows import find_label_tables
from pba.formats.tables.rows import LabelTable, rows_of
from pba.formats.tree import Tree

_ROWS_COMPARED = 20_000


def read(tree: Tree, options: ReadOptions) -> Index:
    """Any folder can be read this way, so this reader comes last."""
    folders = find_split_folders(tree)
    masks = named_pairs(tree)
    doubts = [*masks.left_out(Topic.LABELS), *folders.doubts]
    if folders.others:
        text = f"Folders beside the splits are ignored: {listing(folders.others)}."
        doubts.append(Doubt.warning(text, Topic.SPLITS))
    tables = find_label_tables(tree, options)
    unused = [_doubt_of_table(found, options) for found in tables[:1]]
    entries = chain(doubts, _entries(tree, folders, masks, options.class_level), unused)
    return collect(tree.root, entries, {tree.relative(found.table.path) for found in tables})


def _doubt_of_table(source: LabelTable, options: ReadOptions) -> Doubt:
    """A table beside class folders may repeat them, or hold the labels that are meant."""
    rows = islice(rows_of(source), _ROWS_COMPARED)
    pairs = {
        (Path(row.image).parent.name, tuple(row.cells[n] for n in source.columns.labels))
        for row in rows
    }
    folders, labels = map(set, zip(*pairs, strict=True))
    text = f"To use the labels in {source.table.path}, give that file as DATA."
    if options.class_level or len(folders) == len(labels) == len(pairs):
        return Doubt.warning(f"The classes are the folders. {text}", Topic.LABELS)
    return Doubt.question(
        f"The folders and a table give different labels. {text} To take the folders for the "
        "classes, give --class-level 1.",
        Topic.LABELS,
    )


def _entries(
    tree: Tree, folders: SplitFolders, masks: MaskPairs, level: int | None
) -> Iterator[Entry]:
    is_labelled = any(map(tree.filled_folders, folders.splits))
    parents = _parents_of_classes(tree, folders.splits, level) if level else folders.splits
    subfolders = {}  # of each class folder that has images, unless they are its splits
    for parent, split in parents.items():
        for folder in tree.subfolders(parent):
            images = [image for image in tree.images(folder) if image not in masks.masks]
            if not images:
                text = f"{tree.whole(folder)} has no images and is ignored."
                yield Doubt.warning(text, Topic.LABELS)
                continue
            inner = [Path(each).name for each in tree.filled_folders(folder)]
            splits = _splits_in_class(inner) if len(parents) == 1 else {}
            subfolders[folder] = [] if splits else inner
            label = os.path.basename(folder)
            for image in images:
                subfolder = image[len(folder) + 1 :].partition(os.sep)[0]
                yield Sample(image, splits.get(subfolder, split), label)
        loose = tree.loose_images(parent)
        if not is_labelled:
            yield from (Sample(image, split) for image in loose if image not in masks.masks)
        elif loose:
            names = listing([os.path.basename(image) for image in loose])
            yield Doubt.warning(
                f"Images in {Path(tree.root, parent)} outside any class folder are ignored: "
                f"{names}.",
                Topic.LABELS,
            )
    if not level:
        yield from _doubts_of_classes(subfolders)


def _parents_of_classes(tree: Tree, parents: dict[str, int], level: int) -> dict[str, int]:
    """The folders just above --class-level, each with its split."""
    for _ in range(level - 1):
        deeper = {}
        for parent, split in parents.items():
            for inner in tree.filled_folders(parent):
                deeper[inner] = split
        parents = deeper
    if not any(map(tree.filled_folders, parents)):
        raise PBAError(f"{tree.root} has no folders at --class-level {level}. Give a lower one.")
    return parents


def _splits_in_class(subfolders: list[str]) -> dict[str, int]:
    """The splits of a class's subfolders, if there are several and all are named like one."""
    splits = {name: split for name in subfolders if (split := split_named(name)) is not None}
    return splits if len(splits) == len(subfolders) > 1 else {}


def _doubts_of_classes(subfolders: dict[str, list[str]]) -> Iterator[Doubt]:
    classes = sorted({Path(path).name for path in subfolders})
    if len(classes) < 2:
        return
    shared = set.intersection(*map(set, subfolders.values()))
    shared = {name for name in shared if not re.match(rf"(?i)({SOURCE_WORDS})\D?\d", name)}
    most_subfolders = max(map(len, subfolders.values()))
    like_splits = {name: found[0] for name in classes if (found := split_in_name(name))}
    if len(shared) > max(1, most_subfolders / 2):
        yield Doubt.question(
            f"Each of the folders {listing(classes, 20)} holds {listing(sorted(shared))}. Give "
            "--class-level 1 if the outer ones are the classes, or --class-level 2 for the inner.",
            Topic.LABELS,
        )
    elif len(set(like_splits.values())) > 1:
        yield Doubt.question(
            f"The folders {listing(list(like_splits), 20)} sound like splits. If they are, name "
            "them train, val and test. If they are classes, give --class-level 1.",
            Topic.LABELS,
        )
