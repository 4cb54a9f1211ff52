"""Files that are no sample, no label that was read and no clutter. Some look like labels."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pba.core.errors import PBAError
from pba.core.wording import counted, listing
from pba.formats.columns import find_columns
from pba.formats.index import Index, Rules
from pba.formats.layouts.folder import Folder
from pba.formats.namesakes import stem_of

_LEAST_SHARE = 0.2  # of the images, that have a file each
_MOST_OPENED = 30
_HEAD = 1 << 18  # bytes of a file that are looked through for the names of images
_LEAST_NAMED = 5
_TABLES = (".xlsx", ".xls", ".ods", ".parquet", ".mat", ".pkl", ".h5", ".npz", ".npy", ".db")
_READABLE = (
    "Boxes are read from YOLO's, COCO's and Pascal VOC's files, masks from images, and any other "
    "labels from a CSV with a header such as path,label."
)


def account_for_leftovers(folder: Folder, index: Index) -> None:
    """Stops where they may be the labels that were meant, and otherwise warns of them."""
    config = folder.config
    labels = index.labels
    is_from_files = index.masks is not None or index.boxes is not None or bool(labels.columns)
    has_classes = len(labels.values) > 1
    found = unread_labels(folder, len(folder.files))
    if not is_from_files and not has_classes:
        found = found or list(_lists_of_images(folder, by_number=True))
        found = found or [path for path in _leftovers(folder) if path.lower().endswith(_TABLES)]
    if not found:
        return
    unread = (
        f"{folder.tree.root} has files that look like labels, and are not read: {listing(found)}."
    )
    is_settled = folder.rules is not Rules.USUAL or config.has_own_task
    if is_from_files or is_settled:
        index.warnings.append(
            f"{unread} To learn from a table, give it as DATA; for boxes, give --task detection."
        )
    elif not has_classes:
        raise PBAError(f"{unread} {_READABLE}")
    elif config.task or config.class_level or not any(_a_file_for_each(folder, len(folder.files))):
        index.warnings.append(f"{unread} The classes are the folders.")
    else:
        raise PBAError(
            f"{unread} Give --task classification to learn the folders {listing(labels.values)} "
            f"all the same, or --task detection if those files hold boxes. {_READABLE}"
        )


def unread_labels(folder: Folder, image_count: int) -> list[str]:
    """In words."""
    return [*_a_file_for_each(folder, image_count), *_lists_of_images(folder)]


def _leftovers(folder: Folder) -> list[str]:
    others = [path for path in folder.tree.others if path not in folder.explained]
    others = [path for path in others if not folder.is_clutter(path)]
    if not others:
        return []
    # A layout reads or names a table of labels, unless it took masks or boxes from other files.
    tables = set()
    for table, _ in folder.label_files:
        lists_masks = find_columns(table, folder.config).mask is not None
        if lists_masks or not (folder.builder.masks or folder.builder.boxes):
            tables.add(os.path.relpath(table.path, folder.tree.root))
    return [path for path in others if path not in tables and "submission" not in path.lower()]


def _by_suffix(paths: list[str]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for path in paths:
        found[os.path.splitext(path)[1].lower()].append(path)
    return found


def _a_file_for_each(folder: Folder, image_count: int) -> Iterator[str]:
    least = max(3, _LEAST_SHARE * image_count)
    for suffix, paths in _by_suffix(folder.remembered(_leftovers)).items():
        if len(paths) < least:
            continue
        # A few notes among a few images are no pattern, unless they are named after them.
        if len(paths) >= max(10, image_count / 2) or len(folder.files_by_image(suffix)) >= least:
            yield f"{counted(len(paths), suffix + ' file')} such as {paths[0]}"


def _lists_of_images(folder: Folder, by_number: bool = False) -> Iterator[str]:
    """Any file may hold numbers, so a bare one names an image only `by_number`."""
    by_suffix = _by_suffix(folder.remembered(_leftovers))
    few = [paths for paths in by_suffix.values() if len(paths) <= _MOST_OPENED]
    paths = [path for paths in few for path in paths][:_MOST_OPENED]
    if not paths:
        return
    stems = set(map(stem_of, folder.tree.images()))
    for path in paths:
        words = set(re.findall(r"[^\s\"',;:=<>|/\\\[\]{}]+", _head(folder.tree.whole(path))))
        names = {stem_of(word + ".txt") for word in words if by_number or not word.isdecimal()}
        if len(names & stems) >= min(_LEAST_NAMED, len(stems)):
            yield path


def _head(path: str) -> str:
    """Names are all that is looked for, and they are mostly ASCII in any encoding."""
    try:
        with Path(path).open("rb") as file:
            return file.read(_HEAD).replace(b"\0", b"").decode(errors="replace")
    except OSError:
        return ""
