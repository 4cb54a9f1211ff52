"""The boxes of an index, as their files give them."""

from array import array
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pba.formats.sources import Files
from pba.images.boxes import Role


class Box(NamedTuple):
    corners: tuple[float, float, float, float]  # x1, y1, x2, y2
    name: str
    role: Role = Role.OBJECT


class Copy(NamedTuple):
    """An augmented copy. Its paths are relative to the folder of all copies."""

    row: int  # of its original
    path: Path
    label_file: Path  # the place that its original's has
    split: int
    size: tuple[int, int]  # height and width
    boxes: list[Box]  # in pixels


# Gives the path and the text of every file that labels the copies.
Writer = Callable[["BoxTable", list[Copy]], Iterator[tuple[Path, str]]]


class BoxTable:
    """Flat arrays, filled image by image in the order of the index."""

    def __init__(self, root: str, writer: Writer, in_shares: bool = False) -> None:
        self.writer = writer
        self.in_shares = in_shares  # of the image's sides, and otherwise in pixels
        self.label_files = Files(root)
        self.ids: dict[str, int] = {}  # of the classes whose files number them
        self.left_behind = ""  # what else the files hold, which `writer` does not write
        self.carried_columns: list[str] = []  # of a table, which `writer` copies as they are
        self._places: dict[str, int] = {}
        self._values = array("f")
        self._counts = array("i")
        self._stated_sizes = array("f")

    def add(
        self, boxes: Iterable[Box], label_file: str, stated_size: tuple[float, float] = (0, 0)
    ) -> None:
        """`stated_size` is the height and width that the file takes the image to have."""
        count = 0
        for corners, name, role in boxes:
            place = self._places.setdefault(name, len(self._places))
            self._values.extend((*corners, place, role))
            count += 1
        self._counts.append(count)
        self._stated_sizes.extend(stated_size)
        self.label_files.append(label_file)

    @property
    def names(self) -> list[str]:
        return list(self._places)

    def rows(self) -> np.ndarray:
        """As images/boxes.py describes them, with places in `names` as classes."""
        return np.array(self._values, np.float32).reshape(-1, 6)

    def owners(self) -> np.ndarray:
        return np.arange(len(self._counts), dtype=np.int32).repeat(self._counts)

    def stated_sizes(self) -> np.ndarray:
        return np.array(self._stated_sizes, np.float32).reshape(-1, 2)


def from_corner(
    x: float, y: float, width: float, height: float
) -> tuple[float, float, float, float]:
    return x, y, x + width, y + height


def from_centre(
    x: float, y: float, width: float, height: float
) -> tuple[float, float, float, float]:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def around(points: list[float]) -> tuple[float, float, float, float]:
    """`points` are x, y, x, y and so on."""
    xs = points[0::2]
    ys = points[1::2]
    return min(xs), min(ys), max(xs), max(ys)
