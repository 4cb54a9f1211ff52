"""Files that no reader explains, and that look like labels."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pba.core.wording import counted, listing
from pba.formats.doubts import Doubt, Topic
from pba.formats.index import Index
from pba.formats.matching import files_by_image, grouped, stem_of
from pba.formats.options import ReadOptions
from pba.formats.tree import Tree, is_clutter

_LEAST_SHARE = 0.2  # of the images, that have a file each
_MOST_OPENED = 30
_HEAD = 1 << 18  # bytes of a file that are looked through for the names of images
_LEAST_NAMED = 5
_TABLES = (".xlsx", ".xls", ".ods", ".parquet", ".mat", ".pkl", ".h5", ".npz", ".npy", ".db")
_READABLE = (
    "Boxes are read from YOLO's, COCO's and Pascal VOC's files, masks from images, and any other "
    "labels from a CSV with a header such as path,label."
)


def doubts_of_unread_labels(tree: Tree, index: Index, options: ReadOptions) -> Iterator[Doubt]:
    """A question where such files may be the labels that were meant, and otherwise a warning."""
    files = [path for path in tree.others if path not in index.explained and not is_clutter(path)]
    files = [path for path in files if "submission" not in path.lower()]
    by_suffix = grouped(files, lambda path: os.path.splitext(path)[1].lower())
    is_from_files = index.masks is not None or index.boxes is not None or bool(index.labels.columns)
    classes = index.labels.values
    sidecars = list(_sidecars(tree, by_suffix, len(index.source)))
    found = [*sidecars, *_lists_of_images(tree, by_suffix)]
    if not found and not is_from_files and len(classes) < 2 and not options.to_copy:
        found = list(_lists_of_images(tree, by_suffix, by_number=True))
        found = found or [path for path in files if path.lower().endswith(_TABLES)]
    if not found:
        return

    topic = Topic.UNREAD_LABELS
    unread = f"{tree.root} has files that look like labels, and are not read: {listing(found)}."
    if options.to_copy:
        text = f"These may be labels, and the copies do not get them: {listing(found)}."
        yield Doubt.warning(text, topic)
    elif is_from_files or options.has_own_task:
        text = f"{unread} To learn from a table, give it as DATA; for boxes, give --task detection."
        yield Doubt.warning(text, topic)
    elif len(classes) < 2:
        yield Doubt.question(f"{unread} {_READABLE}", topic)
    elif options.names_task or options.class_level or not sidecars:
        yield Doubt.warning(f"{unread} The classes are the folders.", topic)
    else:
        text = (
            f"{unread} Give --task classification to learn the folders {listing(classes)} "
            f"all the same, or --task detection if those files hold boxes. {_READABLE}"
        )
        yield Doubt.question(text, topic)


def _sidecars(tree: Tree, by_suffix: dict[str, list[str]], image_count: int) -> Iterator[str]:
    """In words, each kind of file of which there is about one for each image."""
    least = max(3, _LEAST_SHARE * image_count)
    for suffix, paths in by_suffix.items():
        if len(paths) < least:
            continue
        # A few notes among a few images are no pattern, unless they are named after them.
        are_many = len(paths) >= max(10, image_count / 2)
        if are_many or len(files_by_image(tree.images(), tree.ending_in(suffix))) >= least:
            yield f"{counted(len(paths), suffix + ' file')} such as {paths[0]}"


def _lists_of_images(
    tree: Tree, by_suffix: dict[str, list[str]], by_number: bool = False
) -> Iterator[str]:
    """The files that name images. Any may hold numbers, so a bare one counts only `by_number`."""
    few = [paths for paths in by_suffix.values() if len(paths) <= _MOST_OPENED]
    paths = [path for paths in few for path in paths][:_MOST_OPENED]
    if not paths:
        return
    stems = set(map(stem_of, tree.images()))
    for path in paths:
        words = set(re.findall(r"[^\s\"',;:=<>|/\\\[\]{}]+", _head(tree.whole(path))))
        names = {stem_of(word) for word in words if by_number or not word.isdecimal()}
        if len(names & stems) >= min(_LEAST_NAMED, len(stems)):
            yield path


def _head(path: str) -> str:
    """Names are all that is looked for, and they are mostly ASCII in any encoding."""
    try:
        with Path(path).open("rb") as file:
            return file.read(_HEAD).replace(b"\0", b"").decode(errors="replace")
    except OSError:
        return ""
