"""The boxes of an index, as their files give them."""

import math
import re
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pba.formats.sources import Files
from pba.images.boxes import BOX_WIDTH, CLASS, ROLE, Role, convert_boxes

BOX_FORMATS = ("xyxy", "xywh", "cxcywh")
_IGNORED_CLASS = re.compile(r"dont[-_ ]?care|ignored?([-_ ]regions?)?", re.IGNORECASE)


class Box(NamedTuple):
    values: Sequence[float]  # four
    name: str
    role: Role = Role.OBJECT
    box_format: str = "xyxy"


class ImageBoxes(NamedTuple):
    boxes: Sequence[Box]
    label_file: str
    stated_size: tuple[float, float] = (0, 0)  # the image's height and width, as the file has them
    in_shares: bool = False  # of the image's sides, and otherwise in pixels


class BoxTable:
    """Flat arrays, filled image by image in the order of the index."""

    def __init__(self, root: str) -> None:
        self.in_shares = False
        self.label_files = Files(root)
        self.ids: dict[str, int] = {}  # of the classes whose files number them
        self._places: dict[str, int] = {}
        self._values = array("d")
        self._formats = array("b")
        self._counts = array("i")
        self._stated_sizes = array("f")

    def add(self, image: ImageBoxes) -> None:
        for values, name, role, box_format in image.boxes:
            place = self._places.setdefault(name, len(self._places))
            self._values.extend((*values, place, role))
            self._formats.append(BOX_FORMATS.index(box_format))
        self._counts.append(len(image.boxes))
        self._stated_sizes.extend(image.stated_size)
        self.label_files.append(image.label_file)
        self.in_shares = image.in_shares

    @property
    def names(self) -> list[str]:
        return list(self._places)

    def rows(self) -> np.ndarray:
        """All boxes as images/boxes.py describes them, with places in `names` as classes."""
        rows = np.array(self._values).reshape(-1, BOX_WIDTH)
        ignored = [place for name, place in self._places.items() if _IGNORED_CLASS.fullmatch(name)]
        rows[np.isin(rows[:, CLASS], ignored), ROLE] = Role.CROWD
        formats = np.asarray(self._formats)
        for number in np.unique(formats):
            chosen = formats == number
            rows[chosen, :4] = convert_boxes(rows[chosen, :4], BOX_FORMATS[number], "xyxy")
        with np.errstate(over="ignore"):
            return rows.astype(np.float32)

    def owners(self) -> np.ndarray:
        return np.arange(len(self._counts), dtype=np.int32).repeat(self._counts)

    def stated_sizes(self) -> np.ndarray:
        return np.array(self._stated_sizes, np.float32).reshape(-1, 2)

    def all_ids(self, first: int) -> dict[str, int]:
        """A number for every class: the files' own, and then the next free ones from `first`."""
        ids = dict(self.ids)
        for name in self.names:
            if name not in ids:
                ids[name] = max(ids.values(), default=first - 1) + 1
        return ids


def corners_around(points: Sequence[float]) -> tuple[float, float, float, float]:
    """`points` are x, y, x, y and so on."""
    xs = points[0::2]
    ys = points[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def upright_around(
    centre_x: float, centre_y: float, width: float, height: float, radians: float
) -> tuple[float, float, float, float]:
    """The corners around a box that was turned about its centre."""
    cosine = abs(math.cos(radians))
    sine = abs(math.sin(radians))
    across = (width * cosine + height * sine) / 2
    down = (width * sine + height * cosine) / 2
    return centre_x - across, centre_y - down, centre_x + across, centre_y + down


def written_values(
    boxes: Sequence[Box], box_format: str, size: tuple[int, int] = (1, 1)
) -> list[list[float]]:
    """The numbers of a copy's boxes for a file: in pixels, or in shares of the image's `size`."""
    corners = np.array([box.values for box in boxes], float).reshape(-1, 4)
    height, width = size
    return (convert_boxes(corners, "xyxy", box_format) / (width, height, width, height)).tolist()
