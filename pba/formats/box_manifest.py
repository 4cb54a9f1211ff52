"""Indexes a table with a row for each box."""

import math
import os
from array import array
from collections import defaultdict

import numpy as np

from pba.core.errors import PBAError
from pba.core.settings import DataConfig
from pba.core.wording import brief, listing
from pba.formats.box_columns import BoxColumns, find_box_columns, numbers_in
from pba.formats.box_table import Box, BoxTable
from pba.formats.box_writer import Sheet, TableWriter
from pba.formats.columns import Columns, find_columns
from pba.formats.index import IndexBuilder, canonical
from pba.formats.labels import as_number
from pba.formats.sources import Files
from pba.formats.table_rows import Row, checked_rows
from pba.formats.tables import Table
from pba.images.boxes import Role
from pba.tasks.choice import column_word, wanted_by

_UNNAMED = "object"
_NAME_COLUMNS = ("name", "object", "objectname", "type", "categoryname", "categoryid", "cls")
_LARGEST_SHARE = 1.5
_SLACK = 0.01  # by which a carelessly drawn box overhangs its image
_MOST_REPEATED = 0.05  # of the rows; with more, there is a row for each object
_IN_WORDS = {
    "xyxy": "two corners",
    "xywh": "the top left corner and the sides",
    "cxcywh": "the centre and the sides",
}


def boxes_meant(table: Table, config: DataConfig, warnings: list[str]) -> BoxColumns | None:
    """One box for each image, without a class, may as well be four numbers to learn."""
    wanted = wanted_by(config.task)
    boxes = find_box_columns(table, config) if wanted.boxes or wanted.is_open else None
    if boxes is None or wanted.boxes or config.box_format:
        return boxes
    columns = find_columns(table, config)
    if columns.mask is not None or (config.label_column and set(columns.labels) & set(boxes.all())):
        return None
    if not config.label_column and _columns_beside(table, boxes, config).labels:
        return boxes
    images = [cells[columns.path] for _, cells in table.rows()]
    if len(set(images)) < (1 - _MOST_REPEATED) * len(images):
        return boxes
    names = listing([repr(table.header[n]) for n in boxes.values])
    warnings.append(
        f"{table.path.name} seems to hold boxes in {names}. To find them, give --task detection."
    )
    return None


def _columns_beside(table: Table, boxes: BoxColumns, config: DataConfig) -> Columns:
    """With the column of the classes as `labels`, if there is one."""
    columns = find_columns(table, config.updated(task=None))
    labels = [n for n in columns.labels if n not in boxes.all()]
    if not config.label_column and len(labels) < len(columns.labels):  # no name pointed to them
        named = [n for n, name in enumerate(table.header) if column_word(name) in _NAME_COLUMNS]
        labels = [n for n in named if n != columns.path][:1]
    if len(labels) > 1:
        names = listing([repr(table.header[n]) for n in labels])
        raise PBAError(f"A box has one class. Name one of {names} with --label-column.")
    return columns._replace(labels=labels, mask=None)


class _Rows:
    """A table's boxes in flat arrays, and which of them each image has."""

    def __init__(self, table: Table, columns: Columns, boxes: BoxColumns) -> None:
        self._table = table
        self._columns = columns
        self._boxes = boxes
        self.others = sorted(set(range(len(table.header))) - {*columns.labels, *boxes.all()})
        self.varying: set[int] = set()  # those other columns that differ within an image
        self.firsts: dict[str, Row] = {}
        self.places: dict[str, list[int]] = defaultdict(list)
        self.names: list[str] = []
        self.roles = array("b")
        self.values = array("d")

    def add(self, row: Row) -> None:
        first = self.firsts.setdefault(row.image, row)
        if first.split != row.split:
            raise PBAError(
                f"{self._table.path}, lines {first.line} and {row.line}: one image is in two "
                "splits. Give all of its boxes the same."
            )
        self.varying.update(n for n in self.others if row.cells[n] != first.cells[n])
        numbers = _numbers(self._table, self._boxes, row)
        if numbers:
            self.places[row.image].append(len(self.names))
            self.names.append(_name(self._table, self._columns, row))
            self.roles.append(_role(self._boxes, row))
            self.values.extend(numbers)

    def carried(self) -> list[int]:
        """The columns that still hold for an augmented copy."""
        header = self._table.header
        steady = [n for n in self.others if n not in self.varying]
        return sorted(
            {self._columns.path, *(n for n in steady if column_word(header[n]) != "area")}
        )


def add_box_manifest(
    table: Table, boxes: BoxColumns, builder: IndexBuilder, files: Files, config: DataConfig,
    usual: int,
) -> None:  # fmt: skip
    columns = _columns_beside(table, boxes, config)
    rows = _Rows(table, columns, boxes)
    for row in checked_rows(table, columns, builder, usual):
        rows.add(row)
    given = np.array(rows.values).reshape(-1, 4)
    in_shares = bool(len(given) and np.median(given.max(1)) <= _LARGEST_SHARE)
    form = boxes.form or _form(table, boxes, given, in_shares)
    corners = _as_corners(given, form)
    builder.notes.append(_note(table, columns, boxes, form, in_shares))

    path = str(table.path.absolute())
    writer = _open_box_table(table, builder, files, in_shares)
    assert builder.boxes
    for image, first in rows.firsts.items():
        places = rows.places[image]
        own = [Box(tuple(corners[n].tolist()), rows.names[n], Role(rows.roles[n])) for n in places]
        files.append(image.removeprefix(os.path.join(files.root, "")))
        builder.add(None, first.split, first.group)
        builder.boxes.add(own, path, _stated_size(boxes, first))
        writer.first_rows.append("\0".join(first.cells))

    carried = rows.carried()
    writer.sheets[path] = Sheet(table.header, columns, boxes._replace(form=form), carried)
    builder.boxes.carried_columns += [table.header[n] for n in carried]
    dropped = [repr(table.header[n]) for n in rows.others if n not in carried and table.header[n]]
    if dropped:
        builder.boxes.left_behind = f"the columns {listing(dropped)}"


def _note(table: Table, columns: Columns, boxes: BoxColumns, form: str, in_shares: bool) -> str:
    unit = "shares of the image" if in_shares else "pixels"
    note = f"The boxes of {table.path.name} are {_IN_WORDS[form]}, in {unit}."
    if not boxes.form:
        note += " If that is wrong, give --box-format."
    if not columns.labels:
        note += " All are of one class, unless --label-column names a column."
    return note


def _open_box_table(
    table: Table, builder: IndexBuilder, files: Files, in_shares: bool
) -> TableWriter:
    if builder.boxes is None and not len(files):
        builder.boxes = BoxTable(files.root, TableWriter(), in_shares)
    if builder.boxes is None or builder.boxes.in_shares != in_shares:
        raise unlike_the_others(table)
    assert isinstance(builder.boxes.writer, TableWriter)
    return builder.boxes.writer


def unlike_the_others(table: Table) -> PBAError:
    return PBAError(
        f"{table.path} and the table of another split do not both hold boxes in the same units. "
        "Make them alike, or give one of them as DATA."
    )


def _numbers(table: Table, boxes: BoxColumns, row: Row) -> list[float]:
    """None at all in the row of an image without objects."""
    cells = [row.cells[n] for n in boxes.values]
    if len(cells) == 1:
        cells = numbers_in(cells[0])
    numbers = list(map(as_number, cells))
    if all(map(math.isnan, numbers)):
        return []
    if len(numbers) != 4 or not all(map(math.isfinite, numbers)):
        raise PBAError(
            f"{table.path}, line {row.line}: {brief(', '.join(cells))} is not the four numbers of "
            "a box. Mend it. For an image without objects, leave those cells empty."
        )
    return numbers


def _name(table: Table, columns: Columns, row: Row) -> str:
    if not columns.labels:
        return _UNNAMED
    name = row.cells[columns.labels[0]]
    if not name:
        raise PBAError(f"{table.path}, line {row.line}: the box has no class. Give it one.")
    whole = name.removesuffix(".0")  # as pandas writes a column with empty cells
    return whole if whole.isdecimal() else canonical(name)


def _role(boxes: BoxColumns, row: Row) -> Role:
    for column, role in ((boxes.crowd, Role.CROWD), (boxes.difficult, Role.DIFFICULT)):
        if column is not None and as_number(row.cells[column]) == 1:
            return role
    return Role.OBJECT


def _stated_size(boxes: BoxColumns, row: Row) -> tuple[float, float]:
    sides = [as_number(row.cells[column]) for column in boxes.size]
    if sides and all(map(math.isfinite, sides)):
        return sides[0], sides[1]
    return 0, 0


def _form(table: Table, boxes: BoxColumns, given: np.ndarray, in_shares: bool) -> str:
    """In pixels, x, y, width and height start at a corner, as in COCO. Shares have no custom."""
    forms = ["xywh", "cxcywh"] if in_shares else ["xywh"]
    if len(boxes.values) == 1:
        forms.append("xyxy")
    fitting = []
    for form in forms:
        corners = _as_corners(given, form)
        is_misfit = (corners[:, 2:] < corners[:, :2]).any(1)
        if in_shares:
            is_misfit |= ((corners < -_SLACK) | (corners > 1 + _SLACK)).any(1)
        if is_misfit.sum() <= _SLACK * len(given):
            fitting.append(form)
    if len(fitting) == 1 or len(forms) == 1 or not len(given):
        return (fitting or forms)[0]
    choices = " or ".join(f"--box-format {form} for {_IN_WORDS[form]}" for form in fitting or forms)
    raise PBAError(f"What are the four numbers of a box in {table.path}? Give {choices}.")


def _as_corners(given: np.ndarray, form: str) -> np.ndarray:
    places, sides = np.hsplit(given, 2)
    if form == "cxcywh":
        places = places - sides / 2
    return given if form == "xyxy" else np.hstack([places, places + sides])
