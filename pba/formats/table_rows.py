"""The rows of a table, each with its files found and its split checked."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from pba.core.errors import PBAError
from pba.core.wording import brief, suggest
from pba.formats.columns import Columns
from pba.formats.index import SPLITS, IndexBuilder, Skipped, source_of_copy
from pba.formats.list_cells import listed
from pba.formats.locator import Locator
from pba.formats.split_names import split_in_name, split_named
from pba.formats.tables import Table


class Row(NamedTuple):
    line: int
    image: str  # a whole path
    mask: str
    split: int
    group: str
    cells: list[str]


def checked_rows(
    table: Table, columns: Columns, builder: IndexBuilder, usual: int
) -> Iterator[Row]:
    """`usual` is the split of rows that name none."""
    path = table.path
    locator = _RowLocator(table, columns)
    for line, cells in table.rows():
        image = cells[columns.path]
        split_name = _cell(cells, columns.split)
        group = _cell(cells, columns.group)
        mask = _cell(cells, columns.mask)
        for cell in (image, split_name, group, mask, *(cells[n] for n in columns.labels)):
            if "\n" in cell and listed(cell) is None:  # NumPy wraps a long list
                raise table.mismatch(line)
        if not image or (columns.mask is not None and not mask):
            missing = "mask" if image else "path"
            builder.skipped.append(Skipped(image or str(path), f"line {line} has no {missing}"))
            continue
        split = split_named(split_name) if split_name else usual
        if split is None:
            raise PBAError(
                f"{path}, line {line}: unknown split {brief(split_name)}. "
                f"{suggest(split_name, SPLITS)}"
            )
        if group:
            before = builder.split_of_group.setdefault(group, split)
            if before != split:
                raise PBAError(
                    f"{path}, line {line}: group {brief(group)} is in both {SPLITS[split]} and "
                    f"{SPLITS[before]}. Put it in one, or drop the split column."
                )
        image_path, mask_path = locator.find(cells, split)
        yield Row(line, image_path, mask_path, split, group or source_of_copy(image), cells)


def listed_files(
    table: Table, columns: Columns, usual: int | None = None
) -> Iterator[tuple[str, str, list[str]]]:
    """The whole paths of each row's image and mask, with its cells, whatever those hold."""
    locator = _RowLocator(table, columns)
    for _, row in table.rows():
        if row[columns.path]:
            split = split_named(_cell(row, columns.split))
            image, mask = locator.find(row, usual if split is None else split)
            yield image, mask, row


class _RowLocator:
    """Finds the whole paths of a row's image and mask. An empty cell gives an empty path."""

    def __init__(self, table: Table, columns: Columns) -> None:
        self._columns = columns
        self._folder = str(table.path.absolute().parent)
        self._split_of_table = None
        in_name = split_in_name(table.path.stem)
        if in_name and columns.split is None:
            self._split_of_table = in_name[0]
        self._images = Locator(table.path, [row[columns.path] for row in table.sample], "images")
        self._masks = None
        if columns.mask is not None:
            self._masks = Locator(table.path, [row[columns.mask] for row in table.sample], "masks")

    def find(self, row: list[str], split: int | None) -> tuple[str, str]:
        if self._split_of_table is not None:
            split = self._split_of_table
        image = row[self._columns.path]
        if image:
            image = os.path.join(self._folder, self._images.find(image, split))
        mask = _cell(row, self._columns.mask)
        if mask and self._masks is not None:
            mask = os.path.join(self._folder, self._masks.find(mask, split))
        return image, mask


def _cell(row: list[str], column: int | None) -> str:
    return "" if column is None else row[column]
