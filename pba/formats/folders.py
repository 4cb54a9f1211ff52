"""Indexes a folder by the first layout that fits it."""

import os
from collections import Counter
from pathlib import Path

from pba.core.errors import PBAError
from pba.core.settings import DataConfig
from pba.core.wording import listing
from pba.formats.index import Index, IndexBuilder, Skipped
from pba.formats.layouts import class_folders, with_label_files, with_masks
from pba.formats.layouts.boxes import coco, voc, yolo
from pba.formats.layouts.boxes.yolo_yaml import YAML_SUFFIXES, read_data_yaml
from pba.formats.layouts.folder import Folder, Layout
from pba.formats.leftovers import account_for_leftovers
from pba.formats.tree import Tree

# In order of precedence. The last fits any folder.
LAYOUTS = (
    Layout(with_masks.fits, with_masks.add_entries),
    Layout(coco.fits, coco.add_entries),
    Layout(yolo.fits, yolo.add_entries),
    Layout(voc.fits, voc.add_entries),
    Layout(with_label_files.fits, with_label_files.add_entries),
    Layout(class_folders.fits, class_folders.add_entries),
)
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".7z")


def index_folder(folder: Folder) -> Index:
    for layout in LAYOUTS:
        if layout.fits(folder):
            layout.add_entries(folder)
            break
    _report_unread(folder.tree, folder.builder)
    if not len(folder.files):
        raise _no_images(Path(folder.tree.root), folder.builder)
    index = folder.builder.finish(folder.files)
    if not folder.given:
        account_for_leftovers(folder, index)
    return index


def folder_described_by(path: Path, config: DataConfig) -> Folder | None:
    """If the file is YOLO's data.yaml or COCO's JSON."""
    if path.suffix.lower() in YAML_SUFFIXES:
        data_yaml = read_data_yaml(path)
        folder = Folder(data_yaml.root(), config, given=path) if data_yaml else None
        if not folder or not yolo.fits(folder):
            raise PBAError(
                f"{path} is no data.yaml of YOLO's, with names and the paths of labelled images. "
                "If it holds settings, give it as --config."
            )
        return folder
    if path.suffix.lower() != ".json":
        return None
    root = path.absolute().parent
    if next(Tree(root).images(), None) is None:  # as in annotations/ beside the images
        root = root.parent
    folder = Folder(root, config, given=path)
    return folder if coco.fits(folder) else None


def _report_unread(tree: Tree, builder: IndexBuilder) -> None:
    if tree.unsupported:
        kinds = Counter(os.path.splitext(path)[1].lower() for path in tree.unsupported)
        found = listing([f"{count} {suffix}" for suffix, count in sorted(kinds.items())])
        builder.warnings.append(f"Files of unsupported formats are ignored: {found}.")
    for path, reason in tree.unreadable.items():
        builder.skipped.append(Skipped(path, reason))


def _no_images(root: Path, builder: IndexBuilder) -> PBAError:
    """With the likely causes."""
    sentences = [f"No images found in {root}. Lay them out as {root}/CLASS/image.jpg."]
    if builder.warnings:
        sentences.append(builder.warnings[-1])
    if builder.skipped:
        first = builder.skipped[0]
        sentences.append(f"{first.path}: {first.reason}.")
    archives = [file.name for file in root.glob("*") if file.suffix in _ARCHIVE_SUFFIXES]
    if archives:
        sentences.append(f"Unpack {listing(sorted(archives))} first.")
    return PBAError(" ".join(sentences))
