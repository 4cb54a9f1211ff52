"""YOLO: a text file for each image, with a class and a box in shares of the sides on each line."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from pba.core.errors import PBAError
from pba.core.wording import brief, listing
from pba.formats.box_table import Box, BoxTable, Copy, around, from_centre
from pba.formats.index import SPLITS, canonical
from pba.formats.layouts.boxes import sidecars
from pba.formats.layouts.boxes.sidecars import BadLabelFile, Parsed
from pba.formats.layouts.boxes.yolo_yaml import YAML_SUFFIXES, DataYaml, read_data_yaml
from pba.formats.layouts.folder import Folder
from pba.formats.split_lists import Lister, splits_of

_NAME_FILES = ("classes.txt", "labels.txt", "obj.names", ".names", ".labels")
_ROW = re.compile(r"[^\s,]+([\s,]+[-+\d.e]+){4,}\s*", re.IGNORECASE)
_MOST_OVERHANG = 2  # no share of a side is larger, however carelessly it was drawn


def fits(folder: Folder) -> bool:
    files_of = folder.files_by_image(".txt")
    if not files_of:
        return False
    is_doubtful = sidecars.lie_in_class_folders(files_of) and not _yaml_files(folder)
    if not folder.may_have_boxes(is_doubtful):
        return False
    first_lines = [text.partition("\n")[0] for text in sidecars.sampled_texts(folder, files_of)]
    return 2 * sum(bool(_ROW.fullmatch(line)) for line in first_lines) > len(first_lines)


def add_entries(folder: Folder) -> None:
    files_of = folder.files_by_image(".txt")
    data_yaml = _data_yaml(folder)
    folder.explained.update(folder.tree.ending_in(*YAML_SUFFIXES))
    rows = _Rows({}, "", has_keypoints=bool(data_yaml and data_yaml.has_keypoints))
    if data_yaml and data_yaml.names:
        rows.names = data_yaml.names
        rows.names_file = str(data_yaml.path)
    else:
        _read_name_file(folder, rows)
    named = f", and the classes from {rows.names_file}" if rows.names else ""
    folder.builder.notes.append(f"The boxes are from YOLO's text files{named}.")

    splits = _splits_by_yaml(folder, data_yaml, files_of) if data_yaml else {}
    if not splits:
        splits = splits_of(folder.tree, sidecars.labelled_images(folder, files_of), folder.builder)
        folder.warn_of_unlabelled_folders(files_of)
    table = BoxTable(folder.tree.root, write, in_shares=True)
    sidecars.add_images(folder, table, files_of, splits, rows.parse)
    sidecars.warn_of_strays(folder, files_of, ".txt")
    table.ids = {name: number for number, name in sorted(rows.names.items())}
    if not rows.names:
        table.ids = {name: int(name) for name in table.names if name.isdecimal()}
    if rows.has_more_than_boxes:
        table.left_behind = "polygons or points"


def _yaml_files(folder: Folder) -> list[Path]:
    if folder.given:
        return [folder.given]
    return [Path(folder.tree.whole(path)) for path in folder.tree.ending_in(*YAML_SUFFIXES)]


def _data_yaml(folder: Folder) -> DataYaml | None:
    found = list(filter(None, map(read_data_yaml, _yaml_files(folder))))
    if any((each.names, each.entries) != (found[0].names, found[0].entries) for each in found):
        paths = listing([str(each.path) for each in found])
        raise PBAError(f"Which file describes the data: {paths}? Give that one as DATA.")
    return found[0] if found else None


def _read_name_file(folder: Folder, rows: "_Rows") -> None:
    for path in folder.tree.ending_in(*_NAME_FILES):
        lines = sidecars.text_of(folder, path).strip().split("\n")
        names = {number: canonical(line.strip()) for number, line in enumerate(lines)}
        whole = folder.tree.whole(path)
        if rows.names and names != rows.names:
            raise PBAError(
                f"{rows.names_file} and {whole} name different classes. Make them alike, and the "
                "numbers in the label files with them."
            )
        folder.explained.add(path)
        rows.names = names
        rows.names_file = whole


def _splits_by_yaml(
    folder: Folder, data_yaml: DataYaml, files_of: dict[str, list[str]]
) -> dict[str, int]:
    """An image that several splits name belongs to the first of train, val and test."""
    tree = folder.tree
    warnings = folder.builder.warnings
    splits: dict[str, int] = {}
    for split, entry in data_yaml.entries:
        place = data_yaml.located(entry)
        images: list[str] = []
        if place and place.is_file():
            images = Lister(tree.images()).images_in(place)
            folder.explained.add(os.path.relpath(place, tree.root))
        elif place and place.is_relative_to(os.path.abspath(tree.root)):
            relative = os.path.relpath(place, tree.root)
            images = list(tree.images("" if relative == "." else relative))
        if any(image in files_of for image in images):
            splits = dict.fromkeys(images, split) | splits
        else:
            warnings.append(
                f"{data_yaml.path} gives {entry} for {SPLITS[split]}, but no labelled images are "
                "there."
            )
    left_out = [image for image in files_of if image not in splits]
    if splits and left_out:
        warnings.append(
            f"Images outside the splits of {data_yaml.path} are ignored: {listing(left_out)}."
        )
    return dict(sorted(splits.items()))


@dataclass
class _Rows:
    """Reads the lines of label files."""

    names: dict[int, str]
    names_file: str
    has_keypoints: bool
    has_more_than_boxes: bool = False

    def parse(self, text: str, path: str) -> Parsed:
        boxes = []
        for number, line in enumerate(text.split("\n"), 1):
            words = _words(line) if "," in line else line.split()
            if not words or words[0].startswith("#"):
                continue
            try:
                corners = self._corners([float(word) for word in words[1:]], path, number)
            except ValueError:
                raise BadLabelFile(
                    f"line {number} is not a class with a box or a polygon: {brief(line)}"
                ) from None
            boxes.append(Box(corners, self._name(words[0], path)))
        return Parsed(boxes)

    def _corners(
        self, values: list[float], path: str, line: int
    ) -> tuple[float, float, float, float]:
        """A fifth number is a score or a track's."""
        is_box = len(values) in (4, 5) or (self.has_keypoints and len(values) > 4)
        if len(values) > 5:
            self.has_more_than_boxes = True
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
        return from_centre(*values) if is_box else around(values)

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


def write(table: BoxTable, copies: list[Copy]) -> Iterator[tuple[Path, str]]:
    ids = dict(table.ids)
    for name in table.names:
        ids.setdefault(name, max(ids.values(), default=-1) + 1)
    for copy in copies:
        height, width = copy.size
        lines = []
        for (left, top, right, bottom), name, _ in copy.boxes:
            centre = ((left + right) / 2 / width, (top + bottom) / 2 / height)
            sides = ((right - left) / width, (bottom - top) / height)
            numbers = " ".join(f"{value:.6f}" for value in (*centre, *sides))
            lines.append(f"{ids[name]} {numbers}\n")
        yield sidecars.label_path(copy, ".txt"), "".join(lines)

    document: dict[str, object] = {}
    for split, name in enumerate(SPLITS):
        folders = sorted({copy.path.parent.as_posix() for copy in copies if copy.split == split})
        if folders:
            document[name] = folders[0] if len(folders) == 1 else folders
    for name, text in sidecars.split_lists(copies, lambda copy: f"./{copy.path.as_posix()}"):
        document[name] = f"{name}.txt"
        yield Path(f"{name}.txt"), text
    named = {number: name for name, number in ids.items()}
    document["names"] = {n: named.get(n, str(n)) for n in range(max(named, default=-1) + 1)}
    yield Path("data.yaml"), yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
