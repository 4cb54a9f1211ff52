"""Indexes a folder by the first layout that fits it."""

import os
from collections import Counter
from pathlib import Path

from pba.config.settings import DataConfig
from pba.data.index.entries import Index, IndexBuilder, Skipped
from pba.data.index.label_files import LabelFile, find_label_files
from pba.data.index.layouts import class_folders, with_label_files, with_masks
from pba.data.index.layouts.folder import Folder, Layout
from pba.data.index.split_folders import unwrap
from pba.data.index.split_names import split_in_name
from pba.data.index.tree import Tree
from pba.errors import PBAError
from pba.errors.wording import listing

# In order of precedence. The last fits any folder.
LAYOUTS = (
    Layout(with_masks.fits, with_masks.add_entries),
    Layout(with_label_files.fits, with_label_files.add_entries),
    Layout(class_folders.fits, class_folders.add_entries),
)
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".7z")


def index_folder(root: Path, config: DataConfig) -> Index:
    folder = Folder(root, config)
    for layout in LAYOUTS:
        if layout.fits(folder):
            layout.add_entries(folder)
            break
    _report_unread(folder.tree, folder.builder)
    if not len(folder.files):
        raise _no_images(root, folder.builder)
    return folder.builder.finish(folder.files)


def label_files_of(root: Path, config: DataConfig) -> list[LabelFile]:
    tree = Tree(root)
    top = unwrap(tree)
    splits = [folder for folder in tree.filled_folders(top) if split_in_name(Path(folder).name)]
    return find_label_files(tree, [top, *splits], config)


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
