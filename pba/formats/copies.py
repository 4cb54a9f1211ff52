"""Where the copies of `pba apply` go, and what they are called."""

from pathlib import Path

from pba.core.outputs import mirrored
from pba.formats.box_table import Box
from pba.formats.index import Copy, Index

# Pillow's names of the formats that copies of 8 bits keep. Any other becomes PNG.
COPY_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".webp": "WEBP", ".bmp": "BMP"}


def copy_of(
    index: Index, row: int, ending: str, added_suffix: str, size: tuple[int, int], boxes: list[Box]
) -> Copy:
    """A copy and its label file lie where the original's do, in a tree of their own."""
    root = index.source.root
    original = mirrored(index.source.name(row), root)
    path = original.with_name(f"{original.stem}{ending}{original.suffix}{added_suffix}")
    label_file = Path()
    if index.boxes:
        label_file = mirrored(index.boxes.label_files.name(row), root)
    elif index.masks:
        mask = mirrored(index.masks.name(row), root)
        ending = "_mask" if mask.parent == path.parent else ""
        label_file = mask.with_name(f"{path.stem}{ending}.png")
    return Copy(row, path, int(index.splits[row]), size, label_file, boxes)
