"""YOLO: a text file for each image, with a class and a box in shares of the sides on each line."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from pba.core.errors import PBAError
from pba.core.wording import brief, listing
from pba.formats.box_table import Box, ImageBoxes, corners_around, written_values
from pba.formats.data_yaml import YAML_SUFFIXES, DataYaml, read_data_yaml
from pba.formats.doubts import Doubt
from pba.formats.given_splits import Splits, listed_images
from pba.formats.index import SPLITS, Copy, Index, Writer, canonical
from pba.formats.matching import Matcher, lie_in_class_folders
from pba.formats.options import ReadOptions
from pba.formats.sidecars import BadLabelFile, Sidecars, sidecar_path, split_lists
from pba.formats.tree import Tree

_NAME_FILES = ("classes.txt", "labels.txt", "obj.names", ".names", ".labels")
_ROW = re.compile(r"[^\s,]+([\s,]+[-+\d.e]+){4,}\s*", re.IGNORECASE)
_MOST_OVERHANG = 2  # no share of a side is larger, however carelessly it was drawn


def read(tree: Tree, options: ReadOptions) -> Index | None:
    sidecars = Sidecars(tree, ".txt")
    paths = [Path(tree.whole(path)) for path in tree.ending_in(*YAML_SUFFIXES)]
    may_be_classes = lie_in_class_folders(sidecars.by_image) and not paths
    if not options.accepts_boxes(may_be_classes) or not _hold_boxes(sidecars):
        return None
    found = list(filter(None, map(read_data_yaml, paths)))
    if any((each.names, each.entries) != (found[0].names, found[0].entries) for each in found):
        choices = listing([str(each.path) for each in found])
        raise PBAError(f"Which file describes the data: {choices}? Give that one as DATA.")
    return _index(tree, sidecars, found[0] if found else None)


def read_file(path: Path) -> tuple[Tree, Index]:
    """Read the folder that a data.yaml describes."""
    data_yaml = read_data_yaml(path)
    if data_yaml:
        tree = Tree(data_yaml.root())
        sidecars = Sidecars(tree, ".txt")
        if _hold_boxes(sidecars):
            return tree, _index(tree, sidecars, data_yaml)
    raise PBAError(
        f"{path} is no data.yaml of YOLO's, with names and the paths of labelled images. "
        "If it holds settings, give it as --config."
    )


def _hold_boxes(sidecars: Sidecars) -> bool:
    first_lines = [text.partition("\n")[0] for text in sidecars.sampled_texts()]
    return 2 * sum(bool(_ROW.fullmatch(line)) for line in first_lines) > len(first_lines)


def _index(tree: Tree, sidecars: Sidecars, data_yaml: DataYaml | None) -> Index:
    explained = tree.ending_in(*YAML_SUFFIXES)
    if data_yaml and data_yaml.names:
        names, names_file = data_yaml.names, str(data_yaml.path)
    else:
        names, names_file = _read_name_files(tree, sidecars)
        explained += tree.ending_in(*_NAME_FILES)
    given = _splits_by_yaml(tree, data_yaml, sidecars) if data_yaml else Splits({})
    usual = Splits({}) if given.by_image else sidecars.usual_splits()
    splits = Splits(
        given.by_image or usual.by_image,
        [*given.doubts, *usual.doubts],
        [*explained, *given.explained, *usual.explained],
    )

    parser = _Parser(names, names_file, has_keypoints=bool(data_yaml and data_yaml.has_keypoints))
    named = f", and the classes from {names_file}" if names else ""
    index = sidecars.read(f"The boxes are from YOLO's text files{named}.", splits, parser.parse)
    if index.boxes and names:
        index.boxes.ids = {name: number for number, name in sorted(names.items())}
    elif index.boxes:
        index.boxes.ids = {name: int(name) for name in index.boxes.names if name.isdecimal()}
    return replace(index, writer=Writer(write, "polygons or points" if parser.saw_shapes else ""))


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


def _splits_by_yaml(tree: Tree, data_yaml: DataYaml, sidecars: Sidecars) -> Splits:
    """An image that several splits name belongs to the first of train, val and test."""
    splits: dict[str, int] = {}
    doubts = []
    lists = []
    for split, entry in data_yaml.entries:
        place = data_yaml.located(entry)
        images: list[str] = []
        if place and place.is_file():
            images = list(listed_images(str(place), Matcher(tree.images())))
            lists.append(tree.relative(place))
        elif place and place.is_relative_to(os.path.abspath(tree.root)):
            images = list(tree.images(tree.relative(place)))
        if any(image in sidecars.by_image for image in images):
            splits = dict.fromkeys(images, split) | splits
        else:
            text = (
                f"{data_yaml.path} gives {entry} for {SPLITS[split]}, but no labelled images are "
                "there."
            )
            doubts.append(Doubt.warning(text))
    left_out = [image for image in sidecars.by_image if image not in splits]
    if splits and left_out:
        text = f"Images outside the splits of {data_yaml.path} are ignored: {listing(left_out)}."
        doubts.append(Doubt.warning(text))
    return Splits(dict(sorted(splits.items())), doubts, lists)


@dataclass
class _Parser:
    """Reads the lines of label files."""

    names: dict[int, str]
    names_file: str
    has_keypoints: bool
    saw_shapes: bool = False  # polygons or points

    def parse(self, text: str, path: str) -> ImageBoxes:
        boxes = []
        for number, line in enumerate(text.split("\n"), 1):
            words = _words(line) if "," in line else line.split()
            if not words or words[0].startswith("#"):
                continue
            try:
                boxes.append(self._box(words, path, number))
            except ValueError:
                raise BadLabelFile(
                    f"line {number} is not a class with a box or a polygon: {brief(line)}"
                ) from None
        return ImageBoxes(boxes, path, in_shares=True)

    def _box(self, words: list[str], path: str, line: int) -> Box:
        """A fifth number is a score or a track's."""
        values = [float(word) for word in words[1:]]
        is_box = len(values) in (4, 5) or (self.has_keypoints and len(values) > 4)
        if len(values) > 5:
            self.saw_shapes = True
        if is_box:
            values = values[:4]
        elif len(values) < 6 or len(values) % 2:
            raise ValueError
        sizes = values[2:] if is_box else values  # a stray centre is only a box outside the image
        if max(sizes) > _MOST_OVERHANG:
            raise PBAError(
                f"{path}, line {line} holds {max(values):g}, which looks like pixels. YOLO's "
                "values are the centre, width and height as shares of the image, from 0 to 1. "
                "Convert them, or list the boxes in a CSV with the columns path, class, xmin, "
                "ymin, xmax and ymax."
            )
        name = self._name(words[0], path)
        return (
            Box(values, name, box_format="cxcywh") if is_box else Box(corners_around(values), name)
        )

    def _name(self, word: str, path: str) -> str:
        digits = word if word.isdecimal() else re.sub(r"\.0*$", "", word)
        if not digits.isdecimal():
            return canonical(word)
        if not self.names:
            return str(int(digits))
        if int(digits) not in self.names:
            raise PBAError(
                f"{path} has the class {digits}, but {self.names_file} names only "
                f"{min(self.names)} to {max(self.names)}. Mend one of them."
            )
        return self.names[int(digits)]


def _words(line: str) -> list[str]:
    """Where spaces alone part the values, a comma is a decimal mark."""
    words = line.split()
    if len(words) > 1 and not any(word.endswith(",") for word in words):
        return [word.replace(",", ".") for word in words]
    return line.replace(",", " ").split()


def write(index: Index, copies: list[Copy]) -> Iterator[tuple[Path, str]]:
    assert index.boxes
    ids = index.boxes.all_ids(first=0)
    for copy in copies:
        lines = []
        rows = written_values(copy.boxes, "cxcywh", copy.size)
        for box, values in zip(copy.boxes, rows, strict=True):
            numbers = " ".join(f"{value:.6f}" for value in values)
            lines.append(f"{ids[box.name]} {numbers}\n")
        yield sidecar_path(copy, ".txt"), "".join(lines)

    document: dict[str, object] = {}
    for split, name in enumerate(SPLITS):
        folders = sorted({copy.path.parent.as_posix() for copy in copies if copy.split == split})
        if folders:
            document[name] = folders[0] if len(folders) == 1 else folders
    for name, text in split_lists(copies, lambda copy: f"./{copy.path.as_posix()}"):
        document[name] = f"{name}.txt"
        yield Path(f"{name}.txt"), text
    named = {number: name for name, number in ids.items()}
    document["names"] = {n: named.get(n, str(n)) for n in range(max(named, default=-1) + 1)}
    yield Path("data.yaml"), yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
