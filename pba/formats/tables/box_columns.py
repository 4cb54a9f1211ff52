"""Which columns of a table hold a box, and in which form."""

import re
from typing import NamedTuple

from pba.formats.labels import is_number
from pba.formats.list_cells import listed
from pba.formats.tables.parsing import Table
from pba.images.boxes import Role

_PREFIX = re.compile(r"(boundingbox|bndbox|bbox|box|roi|rect)(es|s)?")
_CORNERS = (
    "xmin ymin xmax ymax",
    "minx miny maxx maxy",
    "x1 y1 x2 y2",
    "x0 y0 x1 y1",
    "left top right bottom",
    "xtl ytl xbr ybr",
    "startx starty endx endy",
)
_CENTRES = (
    "xcenter ycenter",
    "centerx centery",
    "xcentre ycentre",
    "centrex centrey",
    "cx cy",
    "xc yc",
)
_STARTS = ("xmin ymin", "left top", "x1 y1", "x0 y0")
_SIDES = ("w h", "width height")
# A form is None where the names leave it open.
_FORMS: tuple[tuple[str, str | None], ...] = (
    *((names, "xyxy") for names in _CORNERS),
    *((f"{place} {sides}", "cxcywh") for place in _CENTRES for sides in _SIDES),
    *((f"{place} {sides}", "xywh") for place in _STARTS for sides in _SIDES),
    *((f"x y {sides}", None) for sides in _SIDES),
)


_ROLES = {
    **dict.fromkeys(("iscrowd", "isgroupof", "ignore", "ignored"), Role.CROWD),
    "difficult": Role.DIFFICULT,
}


class BoxColumns(NamedTuple):
    values: list[int]  # four columns, or one whose cells hold four numbers
    box_format: str | None  # None where neither the flag nor the names settle it
    size: list[int]  # of the image's height and width, if it gives them
    flags: dict[int, Role]  # the columns in which a 1 gives the box that role

    def all(self) -> list[int]:
        return [*self.values, *self.size, *self.flags]


def find_box_columns(table: Table, box_format: str | None) -> BoxColumns | None:
    names = ["".join(filter(str.isalnum, name)).lower() for name in table.header]
    plain = {name: column for column, name in enumerate(names)}
    prefixed = {_PREFIX.sub("", name, 1): plain[name] for name in names if _PREFIX.match(name)}
    found = _four_columns(prefixed) or _four_columns(plain)
    if found and _has_more_points(names):
        return None
    if not found and "" in prefixed:
        cells = [row[prefixed[""]] for row in table.sample if row[prefixed[""]]]
        if all(is_number(number) for cell in cells for number in numbers_in(cell)):
            found = [prefixed[""]], None
    if not found:
        return None
    values, form = found
    size: list[int] = []
    for prefix in ("", "image", "img"):
        columns = [plain.get(prefix + side, -1) for side in ("height", "width")]
        if -1 not in columns and columns[0] not in values:
            size = columns
    flags = {plain[name]: role for name, role in _ROLES.items() if name in plain}
    return BoxColumns(values, box_format or form, size, flags)


def _four_columns(columns: dict[str, int]) -> tuple[list[int], str | None] | None:
    for names, form in _FORMS:
        if columns.keys() >= set(names.split()):
            return [columns[name] for name in names.split()], form
    return None


def _has_more_points(names: list[str]) -> bool:
    """x1, y1, x2 and y2 are then landmarks, or the first corners of a polygon."""
    return "x3" in names or ("x0" in names and "x2" in names)


def numbers_in(cell: str) -> list[str]:
    items = listed(cell)
    return re.split(r"[\s,;]+", cell) if items is None else items
