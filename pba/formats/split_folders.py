"""Finds a folder's train, val and test folders, past any folders that only wrap them."""

import os
from collections import defaultdict
from pathlib import Path

from pba.core.errors import PBAError
from pba.core.wording import listing
from pba.formats.index import TRAIN, IndexBuilder
from pba.formats.split_names import split_in_name
from pba.formats.tree import Tree


def unwrap(tree: Tree) -> str:
    """Step from the root into wrappers, as unpacking an archive leaves them."""
    folder = ""
    while len(inner := tree.filled_folders(folder)) == 1:
        below = tree.filled_folders(inner[0])
        if not below or (len(below) == 1 and tree.has_loose_images(inner[0])):
            break  # a single class
        folder = inner[0]
    return folder


def find_split_folders(tree: Tree, top: str, builder: IndexBuilder) -> dict[str, int]:
    """Each split's folder, or nothing if the folders at the top are classes."""
    folders = tree.filled_folders(top)
    splits = _named_like_splits(folders)
    if not splits:
        return {}
    others = [Path(folder).name for folder in folders if folder not in splits]
    with_subfolders = [folder for folder in splits if tree.filled_folders(folder)]
    is_one_among_many = len(splits) == 1 and len(others) > 1
    if others and (is_one_among_many or not with_subfolders):
        return {}  # "train" is also a vehicle
    if TRAIN not in splits.values():
        raise PBAError(
            f"{os.path.join(tree.root, top)} has {listing(list(splits))} but no train folder with "
            "images. Add one, or give a folder that holds the class folders."
        )
    if others:
        builder.warnings.append(f"Folders beside the splits are ignored: {listing(others)}.")
    return {_past_wrapper(tree, folder): split for folder, split in splits.items()}


def _named_like_splits(folders: list[str]) -> dict[str, int]:
    """seg_train and seg_test are splits, but bullet_train and test_tube are not."""
    found = {folder: named for folder in folders if (named := split_in_name(Path(folder).name))}
    splits_by_rest = defaultdict(set)
    for split, rest in found.values():
        splits_by_rest[rest].add(split)
    shared_rests = [rest for rest, splits in splits_by_rest.items() if len(splits) > 1]
    allowed_rests = {""}
    if len(shared_rests) == 1:
        allowed_rests.add(shared_rests[0])
    return {folder: split for folder, (split, rest) in found.items() if rest in allowed_rests}


def _past_wrapper(tree: Tree, folder: str) -> str:
    """As in train/train/CLASS and train/images/CLASS."""
    inner = tree.filled_folders(folder)
    if len(inner) != 1:
        return folder
    name = Path(inner[0]).name
    if name == Path(folder).name:
        return inner[0]
    is_wrapper = split_in_name(name) or name.lower() in ("images", "imgs", "data")
    if is_wrapper and tree.filled_folders(inner[0]):
        return inner[0]
    return folder
