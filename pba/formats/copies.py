"""Augmented copies: how they are named, and how their names keep them in one split."""

import os
import re
from dataclasses import replace
from pathlib import Path

from pba.core.outputs import mirrored
from pba.formats.box_table import Box
from pba.formats.doubts import Doubt, Topic
from pba.formats.index import NO_GROUP, Copy, Index, roboflow_source
from pba.formats.sources import Files

# Pillow's names of the formats that copies keep. Any other becomes PNG.
COPY_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP", ".bmp": "BMP"}
_ENDING = re.compile(r"(_aug\d+)+(\.\w+)*$")


def copy_of(index: Index, row: int, number: int, size: tuple[int, int], boxes: list[Box]) -> Copy:
    """A copy and its label file lie where the original's do, in a tree of their own."""
    root = index.source.root
    original = mirrored(index.source.name(row), root)
    extra = "" if original.suffix.lower() in COPY_FORMATS else ".png"
    path = original.with_name(f"{original.stem}_aug{number}{original.suffix}{extra}")
    label_file = Path()
    if index.boxes:
        label_file = mirrored(index.boxes.label_files.name(row), root)
    elif index.masks:
        mask = mirrored(index.masks.name(row), root)
        ending = "_mask" if mask.parent == path.parent else ""
        label_file = mask.with_name(f"{path.stem}{ending}.png")
    return Copy(row, path, int(index.splits[row]), size, label_file, boxes)


def with_copies_grouped(index: Index) -> Index:
    """Group copies with each other and their original. Groups that a table gives stay."""
    files = index.source
    if not isinstance(files, Files) or not (files.mention("_aug") or files.mention(".rf.")):
        return index
    groups = index.groups.copy()
    first_free = groups.max() + 1
    firsts: dict[str, int] = {}
    apart = []
    for row in range(len(files)):
        path = files.name(row)
        source, endings = _ENDING.subn("", path)
        if not endings:
            source = roboflow_source(path) or os.path.splitext(path)[0]
        first = firsts.setdefault(source, row)
        if first == row:
            continue
        is_copy = endings or roboflow_source(path) or _ENDING.search(files.name(first))
        if is_copy and index.splits[first] != index.splits[row]:
            apart.append((first, row))
        elif is_copy and groups[row] == NO_GROUP:
            if groups[first] == NO_GROUP:
                groups[first] = first_free + first
            groups[row] = groups[first]
    doubts = list(index.doubts)
    if apart:
        one, other = map(files.name, apart[0])
        text = (
            "By their names, copies of one image lie in different splits, which flatters the "
            f"scores ({len(apart):,} in all): {one} and {other}."
        )
        doubts.append(Doubt.warning(text, Topic.SPLITS))
    return replace(index, groups=groups, doubts=doubts)
