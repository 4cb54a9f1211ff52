"""The rows of a table, each with its files found and its split checked."""

import os
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pba.core.errors import PBAError
from pba.core.wording import brief, listing, suggest
from pba.formats.doubts import Doubt, Topic
from pba.formats.index import SPLITS, TEST, TRAIN, Skipped
from pba.formats.labels import as_number
from pba.formats.list_cells import listed
from pba.formats.matching import Matcher
from pba.formats.split_names import split_in_path, split_named
from pba.formats.tables.columns import Columns, split_of_flag
from pba.formats.tables.parsing import Table
from pba.formats.tree import Tree


class LabelTable(NamedTuple):
    table: Table
    columns: Columns
    split: int | None = None  # of the rows that name none, if the table was found in a folder


class Row(NamedTuple):
    line: int
    image: str  # a whole path, like the mask; empty if its cell is
    mask: str
    split: int | None  # None if its cell names no split
    group: str
    cells: list[str]


class PathColumn:
    """Finds the files that a column names.

    A cell is a path from the table's folder. Where most are not, the images below that folder are
    searched: tables often leave out a subfolder or the suffix.
    """

    def __init__(self, table: Table, column: int | None, holds_masks: bool = False) -> None:
        self._table = table.path
        self._folder = str(table.path.absolute().parent)
        self._column = column
        self._holds_masks = holds_masks
        examples = [_cell(cells, column) for cells in table.sample]
        direct = sum(self._as_written(cell) is not None for cell in examples if cell)
        self._searches = 2 * direct < len(examples)

    def find(self, cells: list[str], split: int | None) -> str:
        """The whole path of a row's file. What cannot be found stays as written."""
        cell = _cell(cells, self._column)
        return cell and os.path.join(self._folder, self._find(cell, split))

    def _find(self, cell: str, split: int | None) -> str:
        if not self._searches and cell.isascii() and "\\" not in cell:
            return cell
        path = self._as_written(cell)
        if path is not None or not self._searches:
            return path or cell.replace("\\", "/")
        found = self._matcher.find(cell, split, is_mask=self._holds_masks)
        if len(found) > 1:
            raise PBAError(
                f"In {self._table}, {cell!r} could mean {listing(found)}. Write the folder and the "
                "suffix in that column."
            )
        return found[0] if found else cell

    def _as_written(self, cell: str) -> str | None:
        for path in dict.fromkeys((cell, cell.replace("\\", "/"))):
            forms = [path]
            if not path.isascii():
                forms += [unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)]
            for form in forms:
                if os.path.isfile(os.path.join(self._folder, form)):
                    return form
        return None

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(Tree(Path(self._folder)).images())


def rows_of(source: LabelTable) -> Iterator[Row]:
    """Every row, whatever its cells hold."""
    table, columns, usual = source
    images = PathColumn(table, columns.path)
    masks = PathColumn(table, columns.mask, holds_masks=True)
    # The images of test.csv are those in test/, even where its rows are for training.
    named_split = split_in_path(table.path.stem) if columns.split is None else None
    flagged = split_of_flag(_cell(table.header, columns.split))
    for line, cells in table.rows():
        name = _cell(cells, columns.split)
        split = split_named(name) if name else usual or TRAIN
        if flagged is not None and name:
            otherwise = TEST if flagged == TRAIN else usual or TRAIN
            split = {1.0: flagged, 0.0: otherwise}.get(as_number(name))
        place = split if named_split is None else named_split
        group = _cell(cells, columns.group)
        yield Row(line, images.find(cells, place), masks.find(cells, place), split, group, cells)


def checked_rows(source: LabelTable) -> Iterator[Row | Skipped | Doubt]:
    """The rows that name their files."""
    table, columns, _ = source
    used = [columns.path, columns.split, columns.group, columns.mask, *columns.labels]
    unknown_splits = set()
    for row in rows_of(source):
        where = f"{table.path}, line {row.line}"
        # A quote that was left open swallows the next lines. But NumPy also wraps a long list.
        cells = [_cell(row.cells, column) for column in used]
        if any("\n" in cell and listed(cell) is None for cell in cells):
            yield Doubt.question(table.mismatch(row.line), Topic.LABELS)
        if not row.image or (columns.mask is not None and not row.mask):
            missing = "mask" if row.image else "path"
            name = row.cells[columns.path] or str(table.path)
            yield Skipped(name, f"line {row.line} has no {missing}", row.split or TRAIN)
            continue
        name = _cell(row.cells, columns.split)
        if row.split is None and name not in unknown_splits:
            unknown_splits.add(name)
            text = f"{where}: unknown split {brief(name)}. {suggest(name, SPLITS)}"
            yield Doubt.question(text, Topic.SPLITS)
        yield row


def _cell(cells: list[str], column: int | None) -> str:
    return "" if column is None else cells[column]
