"""Reads a folder or a label file in the first format that fits it."""

import os
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from pba.core.errors import PBAError
from pba.core.questions import ASSUMPTIONS
from pba.core.wording import listing
from pba.formats import class_folders, coco, mask_files, voc, yolo
from pba.formats.data_yaml import YAML_SUFFIXES
from pba.formats.doubts import Doubt, Topic, ask_first_question
from pba.formats.group_names import with_groups_by_name
from pba.formats.index import TRAIN, Entry, Index, Sample, Skipped, collect
from pba.formats.mask_pairs import named_pairs
from pba.formats.options import ReadOptions
from pba.formats.sources import Files, Source
from pba.formats.split_names import split_in_path
from pba.formats.tables import label_rows
from pba.formats.tables.parsing import is_table
from pba.formats.tree import VOLUME_SUFFIXES, VOLUMES_NEED_A_PROGRAM, Tree
from pba.formats.unread import doubts_of_unread_labels

# In order of precedence. Each gives None for a folder that is not in its format.
READERS: tuple[Callable[[Tree, ReadOptions], Index | None], ...] = (
    mask_files.read,
    coco.read,
    yolo.read,
    voc.read,
    label_rows.read,
    class_folders.read,
)
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".7z")


def read(path: Path, options: ReadOptions, passing_over: Collection[Topic] = ()) -> Index:
    """Index a folder or a label file. It stops at the first question that is not passed over."""
    if path.is_dir():
        index = _read_folder(Tree(path), options)
    else:
        index = _read_box_file(path, options) or label_rows.read_file(path, options)
    doubts = [doubt for doubt in index.doubts if doubt.topic not in passing_over]
    ask_first_question(doubts)
    if not len(index.source):
        raise _no_images(path, index)
    return replace(index, doubts=doubts)


def read_originals(path: Path, options: ReadOptions) -> Index:
    """Index each image that is to be copied once, with whatever labels can go along."""
    if not path.is_dir() and _is_image(path):
        return collect(str(path.parent), [Sample(path.name)])
    index = read(path, replace(options, to_copy=True), [Topic.LABELS])
    index = with_groups_by_name(index, "independent" not in options.assume)
    if index.boxes:
        return index
    if options.wanted.boxes:
        raise PBAError(f"--task is detection, but {path} has no boxes that can be read.")
    samples: dict[str, Sample] = {}
    rows: dict[str, int] = {}
    for row, split in enumerate(index.splits.tolist()):
        image = index.source.name(row)
        mask = index.masks.name(row) if index.masks else None
        first = samples.setdefault(os.path.abspath(image), Sample(image, split, mask=mask))
        rows.setdefault(os.path.abspath(image), row)
        if Path(first.mask or "") != Path(mask or ""):
            raise PBAError(f"{path} gives {image} several masks. Keep one for each.")
    if path.is_dir() and not index.masks:  # images without a label are copied too
        tree = Tree(path)
        for image in tree.images():
            unlabelled = Sample(image, split_in_path(os.path.dirname(image)) or TRAIN)
            samples.setdefault(os.path.abspath(tree.whole(image)), unlabelled)
    entries: list[Entry] = [*index.doubts, *index.skipped, *samples.values()]
    originals = collect(index.source.root, entries, index.explained, index.writer)
    added = (0, len(samples) - len(rows))
    ties = [np.pad(column[list(rows.values())], added) for column in index.all_ties()]
    return replace(originals, ties=ties)


def list_images(path: Path, path_column: str | None = None) -> Source:
    """The images that a folder or a label file has, whatever their labels, and no masks."""
    if path.is_dir():
        tree = Tree(path)
        pairs = named_pairs(tree)
        images = Files(str(path), pairs.images if pairs.are_common() else tree.images())
        if not len(images):
            remedy = _unsupported(tree) if tree.unsupported else "Check the path."
            raise PBAError(f"No images found in {path}. {remedy}")
        return images
    if _is_image(path):
        return Files(str(path.parent) if path.parent.parts else "", [path.name])
    index = _read_box_file(path, ReadOptions(assume=tuple(ASSUMPTIONS)))
    source = index.source if index else label_rows.list_images(path, path_column)
    if not len(source):
        raise _no_images(path, index)
    return source


def _is_image(path: Path) -> bool:
    return not is_table(path) and path.suffix.lower() not in YAML_SUFFIXES


def _read_folder(tree: Tree, options: ReadOptions) -> Index:
    found = (reader(tree, options) for reader in READERS)
    index = _with_unlisted(tree, next(filter(None, found)))
    if not len(index.source):
        return index
    return replace(index, doubts=[*index.doubts, *doubts_of_unread_labels(tree, index, options)])


def _read_box_file(path: Path, options: ReadOptions) -> Index | None:
    """Read YOLO's data.yaml or COCO's JSON, if the file is one of them."""
    found = None
    if path.suffix.lower() in YAML_SUFFIXES:
        found = yolo.read_file(path, options)
    elif path.suffix.lower() == ".json":
        found = coco.read_file(path, options)
    if not found:
        return None
    if not (options.wanted.boxes or options.wanted.is_open or options.to_copy):
        raise PBAError(f"{path} holds boxes. Give --task detection, or give the folder as DATA.")
    return _with_unlisted(*found)


def _with_unlisted(tree: Tree, index: Index) -> Index:
    """Add what the tree could not list: images of unsupported formats, and unreadable folders."""
    doubts = list(index.doubts)
    if tree.unsupported:
        doubts.append(Doubt.warning(_unsupported(tree)))
    unreadable = [Skipped(path, reason) for path, reason in tree.unreadable.items()]
    return replace(index, doubts=doubts, skipped=[*index.skipped, *unreadable])


def _unsupported(tree: Tree) -> str:
    kinds = tree.unsupported
    found = listing([f"{count} {suffix}" for suffix, count in sorted(kinds.items())])
    text = f"Files of unsupported formats are ignored: {found}."
    return f"{text} {VOLUMES_NEED_A_PROGRAM}" if kinds.keys() & VOLUME_SUFFIXES else text


def _no_images(path: Path, index: Index | None) -> PBAError:
    """The error for data without images, with its likely causes."""
    if index is None or (path.is_file() and path.suffix.lower() not in (".json", *YAML_SUFFIXES)):
        return PBAError(f"{path} lists no image below its header.")
    root = Path(index.source.root)
    if index.skipped and index.explained:
        first = listing([f"{name} ({reason})" for name, reason, _ in index.skipped], 3)
        return PBAError(f"No image in {root} has a label that can be used: {first}.")
    sentences = [f"No images found in {root}. Lay them out as {root}/CLASS/image.jpg."]
    sentences += index.warnings[-1:]
    sentences += [f"{name}: {reason}." for name, reason, _ in index.skipped[:1]]
    archives = [file.name for file in root.glob("*") if file.suffix in _ARCHIVE_SUFFIXES]
    if archives:
        sentences.append(f"Unpack {listing(sorted(archives))} first.")
    return PBAError(" ".join(sentences))
