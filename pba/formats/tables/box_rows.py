"""Tables with a row for each box."""

import math
import os
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from pba.core.errors import PBAError
from pba.core.outputs import as_csv, mirrored
from pba.core.wording import brief
from pba.formats.box_table import Box, ImageBoxes, written_values
from pba.formats.doubts import Doubt, Topic
from pba.formats.index import TRAIN, Copy, Entry, Index, Sample, Writer, canonical, collect
from pba.formats.labels import as_number, column_word, plain_number
from pba.formats.options import ANY_LABELS, ReadOptions
from pba.formats.tables.box_columns import BoxColumns, find_box_columns, numbers_in
from pba.formats.tables.columns import Columns, find_columns
from pba.formats.tables.group_columns import find_group_columns
from pba.formats.tables.parsing import Table
from pba.formats.tables.place_columns import place_columns
from pba.formats.tables.rows import LabelTable, Row, checked_rows
from pba.images.boxes import Role, convert_boxes

_UNNAMED = "object"
_NAME_COLUMNS = ("name", "object", "objectname", "type", "categoryname", "categoryid", "cls")
_ANGLES = ("angle", "rotation", "theta")
_LARGEST_SHARE = 1.5
_SLACK = 0.01  # by which a carelessly drawn box overhangs its image
_MOST_REPEATED = 0.05  # of the rows; with more, there is a row for each object
_IN_WORDS = {
    "xyxy": "two corners",
    "xywh": "the top left corner and the sides",
    "cxcywh": "the centre and the sides",
}


def read(root: str, tables: list[LabelTable], options: ReadOptions) -> Index | None:
    """Index tables of boxes, or return None if they hold other labels."""
    sheets = []
    for source in tables:
        boxes = _box_columns(source, options)
        if boxes and not _may_be_amounts(source, boxes, options):
            columns = _other_columns(source.table, boxes, options)
            sheets.append(_Sheet(source._replace(columns=columns), boxes, options))
    if not sheets:
        return None
    if len(sheets) < len(tables) or len({sheet.in_shares for sheet in sheets}) > 1:
        raise PBAError(
            f"{tables[-1].table.path} and the table of another split do not both hold boxes in the "
            "same units. Make them alike, or give one of them as DATA."
        )
    dropped = next(filter(None, (sheet.dropped() for sheet in sheets)), "")
    places = [name for sheet in sheets for name in sheet.place_columns()]
    writer = Writer(partial(_write, sheets), dropped and f"the columns {dropped}", places)
    return collect(root, chain.from_iterable(sheet.entries() for sheet in sheets), writer=writer)


def doubts_of_amounts(source: LabelTable, options: ReadOptions) -> Iterator[Doubt]:
    """What to say of a table that `read` left, if it might hold boxes all the same."""
    boxes = _box_columns(source, options)
    if boxes:
        yield Doubt.warning(
            f"{source.table.path.name} seems to hold boxes in {source.table.named(boxes.values)}. "
            "To find them, give --task detection.",
            Topic.LABELS,
        )


def _box_columns(source: LabelTable, options: ReadOptions) -> BoxColumns | None:
    """The columns of a box, unless the task, a column of masks or a flag means other labels."""
    table, columns, _ = source
    wanted = options.wanted
    boxes = find_box_columns(table, options.box_format) if wanted.boxes or wanted.is_open else None
    if boxes is None or (not options.to_copy and (wanted.boxes or options.box_format)):
        return boxes
    are_labels = options.label_column and set(columns.labels) & set(boxes.all())
    if columns.mask is not None or (are_labels and not options.to_copy):
        return None
    return boxes


def _may_be_amounts(source: LabelTable, boxes: BoxColumns, options: ReadOptions) -> bool:
    """One box for each image, without a class, may as well be four numbers to learn."""
    if options.wanted.boxes or options.box_format or options.to_copy:
        return False
    if not options.label_column and _other_columns(source.table, boxes, options).labels:
        return False
    images = [cells[source.columns.path] for _, cells in source.table.rows()]
    return len(set(images)) >= (1 - _MOST_REPEATED) * len(images)


def _other_columns(table: Table, boxes: BoxColumns, options: ReadOptions) -> Columns:
    """The columns beside the box's, with that of the classes as `labels` if there is one."""
    columns = find_columns(table, replace(options, wanted=ANY_LABELS))
    labels = [n for n in columns.labels if n not in boxes.all()]
    if not options.label_column and len(labels) < len(columns.labels):  # no name pointed to them
        named = [n for n, name in enumerate(table.header) if column_word(name) in _NAME_COLUMNS]
        labels = [n for n in named if n != columns.path][:1]
    if len(labels) > 1:
        raise PBAError(
            f"A box has one class. Name one of {table.named(labels)} with --label-column."
        )
    return columns._replace(labels=labels, mask=None)


class _Sheet:
    """One table's boxes in flat arrays, and which of them each image has."""

    def __init__(self, source: LabelTable, boxes: BoxColumns, options: ReadOptions) -> None:
        self._table, self._columns, _ = source
        self._boxes = boxes
        self.path = str(self._table.path.absolute())
        self._others = set(range(len(self._table.header))) - {*self._columns.labels, *boxes.all()}
        # The other columns that hold for an image, and so for its copies.
        self._carried = {n for n in self._others if column_word(self._table.header[n]) != "area"}
        self._remarks: list[Entry] = []
        self._first_rows: dict[str, Row] = {}
        self._places: dict[str, list[int]] = defaultdict(list)
        self._names: list[str] = []
        self._roles = array("b")
        self._values = array("d")
        self._angles = [n for n in self._others if column_word(self._table.header[n]) in _ANGLES]
        for row in checked_rows(source):
            if isinstance(row, Row):
                self._add(row)
            else:
                self._remarks.append(row)
        path, _, _, split, group, _ = self._columns
        free = sorted(n for n in self._carried - {path, split, group} if self._table.header[n])
        self._groups = find_group_columns(self._table, path, [], free, options)
        self._carried.add(path)
        given = np.array(self._values).reshape(-1, 4)
        self.in_shares = bool(len(given) and np.median(given.max(1)) <= _LARGEST_SHARE)
        self._format = boxes.box_format or self._fitting_format(given)

    def _add(self, row: Row) -> None:
        first = self._first_rows.setdefault(row.image, row)
        if first.split != row.split:
            raise PBAError(
                f"{self._table.path}, lines {first.line} and {row.line}: one image is in two "
                "splits. Give all of its boxes the same."
            )
        self._carried -= {n for n in self._carried if row.cells[n] != first.cells[n]}
        cells = [row.cells[n] for n in self._boxes.values]
        if len(cells) == 1:
            cells = numbers_in(cells[0])
        numbers = list(map(as_number, cells))
        if all(map(math.isnan, numbers)):
            return  # an image without objects
        if len(numbers) != 4 or not all(map(math.isfinite, numbers)):
            raise PBAError(
                f"{self._table.path}, line {row.line}: {brief(', '.join(cells))} is not the four "
                "numbers of a box. Mend it. For an image without objects, leave those cells empty."
            )
        for column in self._angles:
            if abs(as_number(row.cells[column])) > 0:
                raise PBAError(
                    f"{self._table.path}, line {row.line}: the box seems rotated by the column "
                    f"{self._table.header[column]!r}, whose unit and pivot are unknown. Give the "
                    "upright boxes around them, without that column."
                )
        self._places[row.image].append(len(self._names))
        self._names.append(self._name(row))
        self._roles.append(self._role(row))
        self._values.extend(numbers)

    def _name(self, row: Row) -> str:
        if not self._columns.labels:
            return _UNNAMED
        name = row.cells[self._columns.labels[0]]
        if not name:
            raise PBAError(
                f"{self._table.path}, line {row.line}: the box has no class in the column "
                f"{self._table.named(self._columns.labels)}. Give it one."
            )
        return canonical(plain_number(name))

    def _role(self, row: Row) -> Role:
        for column, role in self._boxes.flags.items():
            if as_number(row.cells[column]) == 1:
                return role
        return Role.OBJECT

    def _fitting_format(self, given: np.ndarray) -> str:
        """The form that the numbers fit. In pixels, x and y are a corner, as in COCO."""
        formats = ["xywh", "cxcywh"] if self.in_shares else ["xywh"]
        if len(self._boxes.values) == 1:
            formats.append("xyxy")
        fitting = []
        for box_format in formats:
            corners = convert_boxes(given, box_format, "xyxy")
            is_misfit = (corners[:, 2:] < corners[:, :2]).any(1)
            if self.in_shares:
                is_misfit |= ((corners < -_SLACK) | (corners > 1 + _SLACK)).any(1)
            if is_misfit.sum() <= _SLACK * len(given):
                fitting.append(box_format)
        likely = fitting or formats
        if len(likely) == 1 or not len(given):
            return likely[0]
        choices = " or ".join(f"--box-format {name} for {_IN_WORDS[name]}" for name in likely)
        raise PBAError(f"What are the four numbers of a box in {self._table.path}? Give {choices}.")

    def entries(self) -> Iterator[Entry]:
        yield from self._remarks
        yield from self._groups.doubts
        unit = "shares of the image" if self.in_shares else "pixels"
        note = f"The boxes of {self._table.path.name} are {_IN_WORDS[self._format]}, in {unit}."
        if not self._boxes.box_format:
            note += " If that is wrong, give --box-format."
        if not self._columns.labels:
            note += " All are of one class, unless --label-column names a column."
        yield Doubt.note(note)
        for image, first in self._first_rows.items():
            boxes = []
            for n in self._places[image]:
                values = self._values[4 * n : 4 * n + 4]
                boxes.append(Box(values, self._names[n], Role(self._roles[n]), self._format))
            sides = [as_number(first.cells[column]) for column in self._boxes.size]
            size = (sides[0], sides[1]) if sides and all(map(math.isfinite, sides)) else (0, 0)
            found = ImageBoxes(boxes, self.path, size, self.in_shares)
            ties = self._groups.names(first.cells)
            yield Sample(image, first.split or TRAIN, group=first.group, boxes=found, ties=ties)

    def dropped(self) -> str:
        """In words, the columns that copies do not get."""
        header = self._table.header
        return self._table.named([n for n in sorted(self._others - self._carried) if header[n]])

    def place_columns(self) -> list[str]:
        return place_columns(self._table, sorted(self._carried), self._columns.path)

    def as_csv(self, index: Index, copies: list[Copy], folder: Path) -> str:
        """A table like this one for the copies of its images, to lie in `folder`."""
        kept = sorted({*self._carried, *self._columns.labels, *self._boxes.all()})
        rows = [[self._table.header[n] for n in kept]]
        for copy in copies:
            blank = list(self._first_rows[index.source.name(copy.row)].cells)
            blank[self._columns.path] = Path(os.path.relpath(copy.path, folder)).as_posix()
            rows += [[cells[n] for n in kept] for cells in self._rows_of_copy(copy, blank)]
        return as_csv(rows)

    def _rows_of_copy(self, copy: Copy, blank: list[str]) -> Iterator[list[str]]:
        """An image without boxes has one row, with those cells empty."""
        for column in (*self._boxes.all(), *self._columns.labels):
            blank[column] = ""
        for column, side in zip(self._boxes.size, copy.size, strict=False):
            blank[column] = str(side)
        if not copy.boxes:
            yield blank
        numbers = written_values(copy.boxes, self._format, copy.size if self.in_shares else (1, 1))
        for box, values in zip(copy.boxes, numbers, strict=True):
            texts = [f"{value:.{6 if self.in_shares else 2}f}" for value in values]
            if len(self._boxes.values) == 1:
                texts = [f"[{', '.join(texts)}]"]
            cells = list(blank)
            for column, text in zip(self._boxes.values, texts, strict=True):
                cells[column] = text
            for column in self._columns.labels:
                cells[column] = box.name
            for column, role in self._boxes.flags.items():
                cells[column] = str(int(box.role == role))
            yield cells


def _write(sheets: list[_Sheet], index: Index, copies: list[Copy]) -> Iterator[tuple[Path, str]]:
    for sheet in sheets:
        path = mirrored(sheet.path, index.source.root)
        own = [copy for copy in copies if copy.label_file == path]
        yield path.with_suffix(".csv"), sheet.as_csv(index, own, path.parent)
