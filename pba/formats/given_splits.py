"""The splits that a folder gives: by folders such as train/, or by lists such as train.txt."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pba.core.files import MEGABYTE, read_text
from pba.core.wording import listing
from pba.formats.doubts import Doubt, Topic
from pba.formats.index import SPLITS, TRAIN
from pba.formats.matching import Matcher, grouped
from pba.formats.split_names import split_in_name, split_in_path, split_named
from pba.formats.tree import Tree, names_image

_MAX_LIST_BYTES = 500 * MEGABYTE


class SplitFolders(NamedTuple):
    top: str  # past any folders that only wrap the data
    splits: dict[str, int]  # by folder; without split folders, the top is for training
    others: Sequence[str] = ()  # the names of the folders beside them
    doubts: Sequence[Doubt] = ()


class Splits(NamedTuple):
    by_image: dict[str, int]  # an image that lists leave out has no entry
    doubts: Sequence[Doubt] = ()
    explained: Collection[str] = ()


class _Lists(NamedTuple):
    splits: dict[str, int]
    used: list[str]  # the files that gave them
    shared: dict[int, list[str]]  # the images of each other split that train has too


def find_split_folders(tree: Tree) -> SplitFolders:
    """The folders at the top that are splits, unless they are classes."""
    top = _unwrapped(tree)
    folders = tree.filled_folders(top)
    splits = _named_like_splits(folders)
    others = [Path(folder).name for folder in folders if folder not in splits]
    is_one_among_many = len(splits) == 1 and len(others) > 1
    has_subfolders = any(map(tree.filled_folders, splits))
    if not splits or (others and (is_one_among_many or not has_subfolders)):
        return SplitFolders(top, {top: TRAIN})  # "train" is also a vehicle
    doubts = []
    if TRAIN not in splits.values():
        text = (
            f"{tree.whole(top)} has {listing(list(splits))} but no train folder with images. Add "
            "one, or give a folder that holds the class folders."
        )
        doubts.append(Doubt.question(text, Topic.SPLITS))
    inner = {_past_wrapper(tree, folder): split for folder, split in splits.items()}
    return SplitFolders(top, inner, others, doubts)


def _unwrapped(tree: Tree) -> str:
    """Step from the root into wrappers, as unpacking an archive leaves them."""
    folder = ""
    while len(inner := tree.filled_folders(folder)) == 1:
        below = tree.filled_folders(inner[0])
        if not below or (len(below) == 1 and tree.loose_images(inner[0])):
            break  # a single class
        folder = inner[0]
    return folder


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
    """Step into the inner folder of train/train/CLASS and train/images/CLASS."""
    inner = tree.filled_folders(folder)
    if len(inner) != 1:
        return folder
    name = Path(inner[0]).name
    is_wrapper = split_in_name(name) or name.lower() in ("images", "imgs", "data")
    if name == Path(folder).name or (is_wrapper and tree.filled_folders(inner[0])):
        return inner[0]
    return folder


def splits_of(tree: Tree, images: list[str]) -> Splits:
    """The split of each image by its folders, or else by lists."""
    named = {image: split_in_path(os.path.dirname(image)) for image in images}
    by_folders = {image: TRAIN if split is None else split for image, split in named.items()}
    lists = [path for path in tree.ending_in(".txt") if _split_of_list(path) is not None]
    if len(set(named.values())) > 1 or not lists:
        return Splits(by_folders)

    # VOC has a folder of lists for each of its tasks. The one that fits the images best is meant.
    def fit(lists: _Lists) -> tuple[int, int]:
        return len(lists.splits), -sum(os.path.getsize(tree.whole(path)) for path in lists.used)

    matcher = Matcher(images)
    folders = grouped(lists, os.path.dirname).values()
    by_lists, used, shared = max((_read_lists(tree, matcher, own) for own in folders), key=fit)
    if not by_lists:
        return Splits(by_folders, (), lists)
    if TRAIN not in by_lists.values():  # then the rest is for training
        by_lists = dict.fromkeys(images, TRAIN) | by_lists
    doubts = [Doubt.note(f"The splits are from {listing(used)}.")]
    for split, both in shared.items():
        text = (
            f"{len(both):,} images are listed for both train and {SPLITS[split]}, such as "
            f"{both[0]}."
        )
        if split in by_lists.values():
            doubts.append(Doubt.warning(f"{text} They count only in train."))
        else:
            doubts.append(Doubt.question(f"{text} Keep each in one of the lists."))
    unlisted = [image for image in images if image not in by_lists]
    if unlisted:
        doubts.append(Doubt.warning(f"Images that no list names are ignored: {listing(unlisted)}."))
    return Splits(by_lists, doubts, lists)


def listed_images(path: str, matcher: Matcher) -> Iterator[str]:
    """The images that a file names, one a line, by a path, a name or a stem."""
    for line in read_text(Path(path), "list of images", _MAX_LIST_BYTES).split("\n"):
        for name in (line.strip(), *line.split()[:1]):  # a mask's path may follow
            stem = os.path.splitext(name)[0] if names_image(name) else name
            found = matcher.find(stem, may_have_moved=True)
            if len(found) == 1:
                yield found[0]
                break


def _split_of_list(path: str) -> int | None:
    name = Path(path).stem
    if name.lower() == "trainval":
        return TRAIN
    return None if name[-1:].isdigit() else split_named(name)


def _read_lists(tree: Tree, matcher: Matcher, lists: list[str]) -> _Lists:
    """Reads one folder's lists. trainval.txt only stands in for train."""
    splits: dict[str, int] = {}
    shared = defaultdict(list)
    trainval = [path for path in lists if Path(path).stem.lower() == "trainval"]
    used = [path for path in lists if path not in trainval]
    for path in used:
        split = _split_of_list(path) or TRAIN
        for image in listed_images(tree.whole(path), matcher):
            before = splits.setdefault(image, split)
            if before != split and TRAIN in (before, split):
                shared[max(before, split)].append(image)
            splits[image] = min(before, split)  # val often serves as test too
    if TRAIN not in splits.values():
        for path in trainval:
            used.append(path)
            splits = dict.fromkeys(listed_images(tree.whole(path), matcher), TRAIN) | splits
    return _Lists(splits, used, shared)
