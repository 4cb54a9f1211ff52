"""Indexes a folder: class folders, images beside masks, or images whose labels are in a file."""

import os
from collections import Counter
from pathlib import Path

from pba.config.settings import DataConfig
from pba.data.index.entries import TRAIN, Index, IndexBuilder, Skipped, source_of_copy
from pba.data.index.label_files import LabelFile, find_label_files, one_for_each_split
from pba.data.index.manifest import add_manifest
from pba.data.index.mask_folders import MaskPairs
from pba.data.index.sources import Files
from pba.data.index.split_names import split_in_name, split_named
from pba.data.index.tree import Tree
from pba.errors import PBAError
from pba.errors.wording import listing
from pba.tasks.choice import wanted_by


def index_folder(root: Path, config: DataConfig) -> Index:
    tree = Tree(root)
    builder = IndexBuilder()
    files = Files(tree.root)
    pairs = MaskPairs(tree)
    top = _unwrap(tree, "")
    if pairs.are_meant(config.task, builder):
        pairs.add_to(builder, files)
    else:
        parts = _split_folders(tree, top, builder) or {top: TRAIN}
        classes = {Path(f).name for part in parts for f in tree.filled_folders(part)}
        label_files = find_label_files(tree, [top, *parts], config)
        # Class folders are labels too. A file replaces them only where that was asked for.
        wanted = wanted_by(config.task)
        wants_file = config.label_column or not (wanted.is_open or wanted.classes)
        if label_files and (wants_file or _are_no_classes(classes)):
            builder.warnings.clear()
            for label_file in one_for_each_split(label_files):
                add_manifest(label_file.table, builder, files, config, label_file.split)
            builder.notes.append(
                f"Labels are from {listing([str(f.table.path) for f in label_files])}."
            )
        else:
            _add_classes(tree, parts, builder, files, config.class_level, pairs)
            if label_files:
                builder.warnings.append(
                    f"The classes are the folders. To use the labels in "
                    f"{label_files[0].table.path}, give that file as DATA."
                )
    if tree.unsupported:
        kinds = Counter(os.path.splitext(path)[1].lower() for path in tree.unsupported)
        found = listing([f"{count} {suffix}" for suffix, count in sorted(kinds.items())])
        builder.warnings.append(f"Files of unsupported formats are ignored: {found}.")
    builder.skipped += (Skipped(*item) for item in tree.unreadable.items())
    if not len(files):
        causes = builder.warnings[-1:] + [f"{s.path}: {s.reason}." for s in builder.skipped[:1]]
        archives = [f.name for f in root.glob("*") if f.suffix in (".zip", ".tar", ".gz", ".7z")]
        if archives:
            causes.append(f"Unpack {listing(sorted(archives))} first.")
        raise PBAError(
            " ".join(
                [f"No images found in {root}. Lay them out as {root}/CLASS/image.jpg.", *causes]
            )
        )
    return builder.finish(files)


def label_files_of(root: Path, config: DataConfig) -> list[LabelFile]:
    tree = Tree(root)
    top = _unwrap(tree, "")
    splits = [folder for folder in tree.filled_folders(top) if split_in_name(Path(folder).name)]
    return find_label_files(tree, [top, *splits], config)


def _are_no_classes(classes: set[str]) -> bool:
    """Folders such as images/ and train_images/ say nothing of what an image shows."""
    plain = {name for name in classes if not split_in_name(name) and "image" not in name.lower()}
    return len(plain) < 2


def _add_classes(
    tree: Tree, parts: dict[str, int], builder: IndexBuilder, files: Files, level: int | None,
    pairs: MaskPairs,
) -> None:  # fmt: skip
    def add(path: str, label: str | None, split: int) -> None:
        if not pairs.is_mask(path):
            files.append(path)
            builder.add(label, split, source_of_copy(path))

    labelled = any(tree.filled_folders(part) for part in parts)
    inside = {}
    for _ in range(1, level or 1):
        parts = {
            inner: split for part, split in parts.items() for inner in tree.filled_folders(part)
        }
    if not any(map(tree.filled_folders, parts)) and level:
        raise PBAError(f"{tree.root} has no folders at --class-level {level}. Give a lower one.")
    for part, split in parts.items():
        loose, classes = tree.contents(part)
        for name in classes:
            before = len(files)
            folder = os.path.join(part, name)
            inner = inside[folder] = [Path(each).name for each in tree.filled_folders(folder)]
            splits = {each: split_named(each) for each in inner}
            # CLASS/train and CLASS/test, where the splits are not above the classes.
            is_split = len(parts) == 1 and len(splits) > 1 and None not in splits.values()
            for path in tree.images(folder):
                own = splits.get(path[len(folder) + 1 :].split(os.sep)[0]) if is_split else None
                add(path, name, split if own is None else own)
            if is_split:
                inside[folder] = []
            if len(files) == before:
                del inside[folder]
                builder.warnings.append(f"{Path(tree.root, folder)} has no images and is ignored.")
        if not labelled:
            for name in loose:
                add(os.path.join(part, name), None, split)
        elif loose:
            builder.warnings.append(
                f"Images in {Path(tree.root, part)} outside any class folder are ignored: "
                f"{listing(loose)}."
            )
    names = sorted({Path(folder).name for folder in inside})
    shared = set.intersection(*map(set, inside.values())) if len(names) > 1 else set()
    if not level and len(shared) > max(1, max(map(len, inside.values()), default=0) / 2):
        builder.warnings.append(
            f"The folders {listing(names, 20)} are taken for the classes, but each of them holds "
            f"{listing(sorted(shared))}. If those are the classes, give --class-level 2. "
            "--class-level 1 confirms the first."
        )
    elif not level and len({found[0] for name in names if (found := split_in_name(name))}) > 1:
        like_splits = [name for name in names if split_in_name(name)]
        builder.warnings.append(
            f"The folders {listing(like_splits, 20)} are taken for classes, but sound like splits. "
            "If they are, name them train, val and test. If not, give --class-level 1."
        )


def _unwrap(tree: Tree, folder: str) -> str:
    """Step into wrappers, as unpacking an archive leaves them."""
    while len(inner := tree.filled_folders(folder)) == 1:
        below = tree.filled_folders(inner[0])
        if not below or (len(below) == 1 and tree.has_loose_images(inner[0])):
            break  # a single class
        folder = inner[0]
    return folder


def _split_folders(tree: Tree, top: str, builder: IndexBuilder) -> dict[str, int]:
    """Each split's folder, or nothing if the folders at the top are classes."""
    folders = tree.filled_folders(top)
    found = {f: named for f in folders if (named := split_in_name(Path(f).name))}
    # seg_train and seg_test are splits, but bullet_train and test_tube are not.
    rests = {rest for _, rest in found.values()}
    series = {r for r in rests if len({split for split, rest in found.values() if rest == r}) > 1}
    kept = {"", *series} if len(series) == 1 else {""}
    parts = {folder: split for folder, (split, rest) in found.items() if rest in kept}
    others = [Path(f).name for f in folders if f not in parts]
    nested = [part for part in parts if tree.filled_folders(part)]
    # "train" is also a vehicle.
    if not parts or (others and (not nested or (len(parts) == 1 and len(others) > 1))):
        return {}
    if TRAIN not in parts.values():
        raise PBAError(
            f"{os.path.join(tree.root, top)} has {listing(list(parts))} but no train folder with "
            "images. Add one, or give a folder that holds the class folders."
        )
    if others:
        builder.warnings.append(f"Folders beside the splits are ignored: {listing(others)}.")
    return {_past_wrapper(tree, part): split for part, split in parts.items()}


def _past_wrapper(tree: Tree, part: str) -> str:
    """As in train/train/CLASS and train/images/CLASS."""
    inner = tree.filled_folders(part)
    if len(inner) != 1:
        return part
    name = Path(inner[0]).name
    is_wrapper = split_in_name(name) or name.lower() in ("images", "imgs", "data")
    return (
        inner[0]
        if name == Path(part).name or (is_wrapper and tree.filled_folders(inner[0]))
        else part
    )
