"""A folder for each class: CLASS/, SPLIT/CLASS/ or CLASS/SPLIT/. Without any, no labels."""

import os
from pathlib import Path

from pba.core.errors import PBAError
from pba.core.wording import listing
from pba.formats.layouts.folder import Folder
from pba.formats.split_names import split_in_name, split_named


def fits(folder: Folder) -> bool:
    """Any folder can be read this way, so this layout comes last."""
    return True


def add_entries(folder: Folder) -> None:
    tree = folder.tree
    warnings = folder.builder.warnings
    is_labelled = any(tree.filled_folders(each) for each in folder.split_folders)
    parents = _parents_of_classes(folder)
    subfolders = {}  # of each class folder that has images
    for parent, split in parents.items():
        loose_images, classes = tree.contents(parent)
        for name in classes:
            path = os.path.join(parent, name)
            count_before = len(folder.files)
            inner = _add_class(folder, path, split, may_hold_splits=len(parents) == 1)
            if len(folder.files) > count_before:
                subfolders[path] = inner
            else:
                warnings.append(f"{Path(tree.root, path)} has no images and is ignored.")
        if not is_labelled:
            for name in loose_images:
                folder.add_image(os.path.join(parent, name), None, split)
        elif loose_images:
            warnings.append(
                f"Images in {Path(tree.root, parent)} outside any class folder are ignored: "
                f"{listing(loose_images)}."
            )
    if not folder.config.class_level:
        _warn_of_doubtful_classes(subfolders, warnings)
    if folder.label_files:
        warnings.append(
            f"The classes are the folders. To use the labels in "
            f"{folder.label_files[0].table.path}, give that file as DATA."
        )


def _parents_of_classes(folder: Folder) -> dict[str, int]:
    """The folders just above --class-level, each with its split."""
    tree = folder.tree
    level = folder.config.class_level
    parents = folder.split_folders
    if not level:
        return parents
    for _ in range(level - 1):
        deeper = {}
        for parent, split in parents.items():
            for inner in tree.filled_folders(parent):
                deeper[inner] = split
        parents = deeper
    if not any(map(tree.filled_folders, parents)):
        raise PBAError(f"{tree.root} has no folders at --class-level {level}. Give a lower one.")
    return parents


def _add_class(folder: Folder, path: str, split: int, may_hold_splits: bool) -> list[str]:
    """Returns the names of the class's subfolders, unless they are its splits."""
    label = os.path.basename(path)
    subfolders = [Path(each).name for each in folder.tree.filled_folders(path)]
    splits = {name: split_named(name) for name in subfolders}
    holds_splits = may_hold_splits and len(splits) > 1 and None not in splits.values()
    if not holds_splits:
        for image in folder.tree.images(path):
            folder.add_image(image, label, split)
        return subfolders
    for image in folder.tree.images(path):
        subfolder = image[len(path) + 1 :].split(os.sep)[0]
        own_split = splits.get(subfolder)
        folder.add_image(image, label, split if own_split is None else own_split)
    return []


def _warn_of_doubtful_classes(subfolders: dict[str, list[str]], warnings: list[str]) -> None:
    classes = sorted({Path(path).name for path in subfolders})
    if len(classes) < 2:
        return
    shared = set.intersection(*map(set, subfolders.values()))
    most_subfolders = max(map(len, subfolders.values()))
    like_splits = {name: found[0] for name in classes if (found := split_in_name(name))}
    if len(shared) > max(1, most_subfolders / 2):
        warnings.append(
            f"The folders {listing(classes, 20)} are taken for the classes, but each of them holds "
            f"{listing(sorted(shared))}. If those are the classes, give --class-level 2. "
            "--class-level 1 confirms the first."
        )
    elif len(set(like_splits.values())) > 1:
        warnings.append(
            f"The folders {listing(list(like_splits), 20)} are taken for classes, but sound like "
            "splits. If they are, name them train, val and test. If not, give --class-level 1."
        )
