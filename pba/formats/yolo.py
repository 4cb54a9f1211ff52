"""YOLO: a text file for each image, with a class and a box in shares of the sides on each line."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import yaml

from pba.core.errors import PBAError
from pba.core.questions import Question
from pba.core.wording import listing
from pba.formats.box_table import written_values
from pba.formats.data_yaml import YAML_SUFFIXES, DataYaml, read_data_yaml
from pba.formats.doubts import Doubt
from pba.formats.given_splits import Splits, listed_images
from pba.formats.index import SPLITS, TEST, TRAIN, VAL, Copy, Index, Writer, canonical
from pba.formats.matching import Matcher, lie_in_class_folders
from pba.formats.options import ReadOptions
from pba.formats.sidecars import Sidecars, sidecar_path, split_lists
from pba.formats.tree import Tree
from pba.formats.yolo_rows import RowParser

_NAME_FILES = ("classes.txt", "labels.txt", "obj.names", ".names", ".labels")
_ROW = re.compile(r"[^\s,]+([\s,]+[-+\d.e]+){4,}\s*", re.IGNORECASE)
_MOST_UNUSED_NUMBERS = 1000  # that data.yaml is made to name


def read(tree: Tree, options: ReadOptions) -> Index | None:
    sidecars = Sidecars(tree, ".txt", options)
    paths = [Path(tree.whole(path)) for path in tree.ending_in(*YAML_SUFFIXES)]
    may_be_classes = lie_in_class_folders(sidecars.by_image) and not paths
    if not options.accepts_boxes(may_be_classes) or not _hold_boxes(sidecars):
        return None
    found = list(filter(None, map(read_data_yaml, paths)))
    if any((each.names, each.entries) != (found[0].names, found[0].entries) for each in found):
        choices = listing([str(each.path) for each in found])
        raise PBAError(f"Which file describes the data: {choices}? Give that one as DATA.")
    if found and not found[0].root().is_relative_to(os.path.abspath(tree.root)):
        return read_file(found[0].path, options)[1]  # a split lies beside this folder
    return _index(tree, sidecars, found[0] if found else None, options)


def read_file(path: Path, options: ReadOptions) -> tuple[Tree, Index]:
    """Read the folder that a data.yaml describes."""
    data_yaml = read_data_yaml(path)
    if data_yaml:
        tree = Tree(data_yaml.root())
        sidecars = Sidecars(tree, ".txt", options)
        if _hold_boxes(sidecars):
            return tree, _index(tree, sidecars, data_yaml, options)
    raise PBAError(
        f"{path} is no data.yaml of YOLO's, with names and the paths of labelled images. "
        "If it holds settings, give it as --config."
    )


def _hold_boxes(sidecars: Sidecars) -> bool:
    first_lines = [text.partition("\n")[0] for text in sidecars.sampled_texts()]
    return 2 * sum(bool(_ROW.fullmatch(line)) for line in first_lines) > len(first_lines)


def _index(
    tree: Tree, sidecars: Sidecars, data_yaml: DataYaml | None, options: ReadOptions
) -> Index:
    explained = tree.ending_in(*YAML_SUFFIXES)
    if data_yaml and data_yaml.names:
        names, names_file = data_yaml.names, str(data_yaml.path)
    else:
        names, names_file = _read_name_files(tree, sidecars)
        explained += tree.ending_in(*_NAME_FILES)
    given = _splits_by_yaml(tree, data_yaml, sidecars, options) if data_yaml else Splits({})
    usual = Splits({}) if given.by_image else sidecars.usual_splits()
    parser = RowParser(names, names_file, bool(data_yaml and data_yaml.has_keypoints))
    splits = Splits(
        given.by_image or usual.by_image,
        [*given.doubts, *usual.doubts, *parser.learn_from(sidecars.sampled_texts(), tree.root)],
        [*explained, *given.explained, *usual.explained],
    )

    named = f", and the classes from {names_file}" if names else ""
    index = sidecars.read(f"The boxes are from YOLO's text files{named}.", splits, parser.parse)
    if index.boxes and names:
        index.boxes.ids = {name: number for number, name in sorted(names.items())}
    elif index.boxes:
        index.boxes.ids = {name: int(name) for name in index.boxes.names if name.isdecimal()}
    left_behind = "polygons or points" if parser.saw_shapes else ""
    return replace(index, writer=Writer(write, left_behind, needs_val=True))


def _read_name_files(tree: Tree, sidecars: Sidecars) -> tuple[dict[int, str], str]:
    """The classes by their numbers, and the file that names them."""
    names: dict[int, str] = {}
    names_file = ""
    for path in tree.ending_in(*_NAME_FILES):
        lines = sidecars.text(path).strip().split("\n")
        own = {number: canonical(line.strip()) for number, line in enumerate(lines)}
        if names and own != names:
            raise PBAError(
                f"{names_file} and {tree.whole(path)} name different classes. Make them alike, and "
                "the numbers in the label files with them."
            )
        names = own
        names_file = tree.whole(path)
    return names, names_file


def _splits_by_yaml(
    tree: Tree, data_yaml: DataYaml, sidecars: Sidecars, options: ReadOptions
) -> Splits:
    """An image that several splits name belongs to the first of train, val and test."""
    splits: dict[str, int] = {}
    doubts = []
    lists = []
    questions = []
    for split, entry, place in data_yaml.places():
        images: list[str] = []
        if place and place.is_file():
            images = list(listed_images(str(place), Matcher(tree.images())))
            lists.append(tree.relative(place))
        elif place and place.is_relative_to(os.path.abspath(tree.root)):
            images = list(tree.images(tree.relative(place)))
        given = f"{data_yaml.path} gives {entry} for {SPLITS[split]}"
        trained = sum(split != TRAIN and splits.get(image) == TRAIN for image in images)
        if not any(image in sidecars.by_image for image in images):
            finding = f"{given}, but no labelled images are there."
            if split == TEST and images:
                doubts.append(Doubt.warning(finding))
            else:
                questions.append(finding)
            continue
        if trained == len(images):
            questions.append(f"{given}, but all of those are training images.")
        elif trained:
            text = f"{given}. {trained:,} of those images are in train too, and count only there."
            doubts.append(Doubt.warning(text))
        splits = dict.fromkeys(images, split) | splits
    for finding in questions:
        if splits:
            question = Question(finding, "Mend or remove that line.", "made-splits")
            finding = question.ask(options.assume)
        doubts.append(Doubt.warning(finding))  # with all paths stale, the folders give the splits
    left_out = [image for image in sidecars.by_image if image not in splits]
    if splits and left_out:
        text = f"Images outside the splits of {data_yaml.path} are ignored: {listing(left_out)}."
        doubts.append(Doubt.warning(text))
    return Splits(dict(sorted(splits.items())), doubts, lists)


def write(index: Index, copies: list[Copy]) -> Iterator[tuple[Path, str]]:
    assert index.boxes
    ids = index.boxes.all_ids(first=0)
    if max(ids.values(), default=0) > len(ids) + _MOST_UNUSED_NUMBERS:  # such as article numbers
        ids = {name: number for number, name in enumerate(sorted(ids, key=ids.__getitem__))}
    named = {number: name for name, number in ids.items()}
    names = {n: named.get(n, str(n)) for n in range(max(named, default=-1) + 1)}
    for copy in copies:
        lines = []
        rows = written_values(copy.boxes, "cxcywh", copy.size)
        for box, values in zip(copy.boxes, rows, strict=True):
            numbers = " ".join(f"{value:.6f}" for value in values)
            lines.append(f"{ids[box.name]} {numbers}\n")
        yield sidecar_path(copy, ".txt"), "".join(lines)

    if not any(copy.split == VAL for copy in copies):  # without which data.yaml is not valid
        yield Path("classes.txt"), "".join(f"{name}\n" for name in names.values())
        return
    document: dict[str, object] = {}
    for split, name in enumerate(SPLITS):
        folders = sorted({copy.path.parent.as_posix() for copy in copies if copy.split == split})
        if folders:
            document[name] = folders[0] if len(folders) == 1 else folders
    for name, text in split_lists(copies, lambda copy: f"./{copy.path.as_posix()}"):
        document[name] = f"{name}.txt"
        yield Path(f"{name}.txt"), text
    document["names"] = names
    yield Path("data.yaml"), yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
