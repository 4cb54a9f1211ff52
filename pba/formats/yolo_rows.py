"""The lines of YOLO's label files: a class, and then a box, a polygon, or a box with more."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.formats.box_table import Box, ImageBoxes, corners_around
from pba.formats.doubts import Doubt
from pba.formats.index import canonical
from pba.formats.labels import plain_number
from pba.formats.sidecars import BadLabelFile

_MOST_OVERHANG = 2  # no share of a side is larger, however carelessly it was drawn
_SLACK = 0.02
_MOST_DIGITS = 18

Numbers = list[float]


@dataclass
class RowParser:
    names: dict[int, str]
    names_file: str
    has_keypoints: bool
    score_comes_first: bool = False
    saw_shapes: bool = False  # polygons or points

    def learn_from(self, texts: Iterable[str], root: str) -> list[Doubt]:
        """Finds out from some files what any numbers beyond a box's four are."""
        rows = [row for text in texts for row in _rows_of_numbers(text)]
        longer = [row for row in rows if len(row) > 5]
        if longer and not self.has_keypoints:
            self.has_keypoints = _have_visibilities(longer)
            if not self.has_keypoints and _are_poses(longer):
                raise PBAError(
                    f"The label files in {root} seem to hold boxes with keypoints, and not "
                    "polygons. Say so with a line such as `kpt_shape: [17, 2]` in data.yaml."
                )
        fives = [row for row in rows if len(row) == 5]
        if not fives or self.has_keypoints:
            return []
        self.score_comes_first = _is_score_first(fives, root)
        where = "first" if self.score_comes_first else "last"
        text = f"Of five numbers after a class, the {where} is taken for a score or a track's."
        return [Doubt.note(text)]

    def parse(self, text: str, path: str) -> ImageBoxes:
        boxes = []
        for number, line in enumerate(text.split("\n"), 1):
            words = _words(line)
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
        values = [float(word) for word in words[1:]]
        is_box = len(values) in (4, 5) or (self.has_keypoints and len(values) > 4)
        if len(values) > 5:
            self.saw_shapes = True
        if len(values) == 5 and self.score_comes_first:
            values = values[1:]
        elif is_box:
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
        if is_box:
            return Box(values, name, box_format="cxcywh")
        return Box(corners_around(values), name)

    def _name(self, word: str, path: str) -> str:
        digits = plain_number(word)
        if not digits.isdecimal():
            return canonical(word)
        if len(digits) > _MOST_DIGITS:
            raise ValueError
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
    if "," not in line:
        return words
    if len(words) > 1 and not any(word.endswith(",") for word in words):
        return [word.replace(",", ".") for word in words]
    return re.findall(r"[^\s,]+", line)


def _rows_of_numbers(text: str) -> Iterator[Numbers]:
    for line in text.split("\n", 1000)[:1000]:
        with suppress(ValueError):
            yield [float(word) for word in _words(line)[1:]]


def _share(test: Callable[[Numbers], bool], rows: list[Numbers]) -> float:
    return fmean(map(test, rows))


def _holds(box: Numbers, x: float, y: float) -> bool:
    centre_x, centre_y, width, height = box[:4]
    return abs(x - centre_x) <= width / 2 + _SLACK and abs(y - centre_y) <= height / 2 + _SLACK


def _fits_image(box: Numbers) -> bool:
    centre_x, centre_y, width, height = box
    overhang = max(abs(centre_x - 0.5) + width / 2, abs(centre_y - 0.5) + height / 2) - 0.5
    return overhang <= _SLACK


def _have_visibilities(rows: list[Numbers]) -> bool:
    return all(len(row) % 3 == 1 and set(row[6::3]) <= {0, 1, 2} for row in rows)


def _are_poses(rows: list[Numbers]) -> bool:
    """Keypoints lie in their box. Read as a box, a polygon's start holds its second point too."""

    def is_pose(row: Numbers) -> bool:
        points = zip(row[4::2], row[5::2], strict=False)
        return _fits_image(row[:4]) and all(_holds(row, x, y) for x, y in points if x or y)

    is_one_length = len(set(map(len, rows))) == 1
    holds_own_size = _share(lambda row: _holds(row, row[2], row[3]), rows)
    return is_one_length and _share(is_pose, rows) >= 0.8 and holds_own_size <= 0.7


def _is_score_first(rows: list[Numbers], root: str) -> bool:
    lasts = [row[4] for row in rows]
    are_whole = all(value % 1 == 0 for value in lasts)
    are_degrees = max(lasts) >= 15 and all(value % 5 == 0 for value in lasts)
    if min(lasts) < -are_whole or are_degrees or (max(lasts) > 1 and not are_whole):
        raise PBAError(
            f"The label files in {root} have a fifth number that looks like an angle. Write each "
            "rotated box as its four corners, as YOLO does, or remove that number."
        )
    if are_whole:
        return False
    fit_without_last = _share(lambda row: _fits_image(row[:4]), rows)
    fit_without_first = _share(lambda row: _fits_image(row[1:]), rows)
    if fit_without_last != fit_without_first:
        return fit_without_first > fit_without_last
    # Scores are mostly high, and boxes lie anywhere.
    return min(row[0] for row in rows) > max(0.5, min(lasts))
