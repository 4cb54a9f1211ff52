"""Images whose labels are in a table beside them, or in one table for each split."""

import os
from pathlib import Path

from pba.core.wording import listing
from pba.formats.label_files import one_for_each_split
from pba.formats.layouts.folder import Folder
from pba.formats.manifest import add_manifest
from pba.formats.split_names import split_in_name
from pba.tasks.choice import wanted_by


def fits(folder: Folder) -> bool:
    """Class folders are labels too. A file replaces them only where that was asked for."""
    has_class_folders = _has_class_folders(folder)
    if not folder.label_files:
        return False
    wanted = wanted_by(folder.config.task)
    accepts_classes = wanted.is_open or wanted.classes
    if folder.config.label_column or not accepts_classes:
        return True
    return not has_class_folders


def add_entries(folder: Folder) -> None:
    builder = folder.builder
    builder.warnings.clear()  # the tables, not the folders, say which images count
    for label_file in one_for_each_split(folder.label_files):
        add_manifest(label_file.table, builder, folder.files, folder.config, label_file.split)
    for label_file in folder.label_files:
        folder.explained.add(os.path.relpath(label_file.table.path, folder.tree.root))
    paths = [str(label_file.table.path) for label_file in folder.label_files]
    builder.notes.append(f"Labels are from {listing(paths)}.")


def _has_class_folders(folder: Folder) -> bool:
    """Folders such as images/ and train_images/ say nothing of what an image shows."""
    classes = set()
    for split_folder in folder.split_folders:
        for inner in folder.tree.filled_folders(split_folder):
            name = Path(inner).name
            if not split_in_name(name) and "image" not in name.lower():
                classes.add(name)
    return len(classes) >= 2
