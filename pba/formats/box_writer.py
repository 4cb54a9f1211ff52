"""Writes the boxes of augmented copies in tables like those of their originals."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pba.core.outputs import as_csv, mirrored
from pba.formats.box_columns import BoxColumns
from pba.formats.box_table import BoxTable, Copy
from pba.formats.columns import Columns
from pba.images.boxes import Role


@dataclass
class Sheet:
    """What a table for the copies must know of their originals' table."""

    header: list[str]
    columns: Columns
    boxes: BoxColumns
    carried: list[int]  # the other columns whose cells are alike in all rows of an image


@dataclass
class TableWriter:
    sheets: dict[str, Sheet] = field(default_factory=dict)
    first_rows: list[str] = field(default_factory=list)  # of each image, joined by NUL

    def __call__(self, table: BoxTable, copies: list[Copy]) -> Iterator[tuple[Path, str]]:
        by_file = defaultdict(list)
        for copy in copies:
            by_file[copy.label_file].append(copy)
        for name, sheet in self.sheets.items():
            path = mirrored(name, table.label_files.root)
            kept = sorted({*sheet.carried, *sheet.columns.labels, *sheet.boxes.all()})
            rows = [[sheet.header[n] for n in kept]]
            for copy in by_file[path]:
                for cells in self._rows(sheet, copy, table.in_shares):
                    cells[sheet.columns.path] = Path(
                        os.path.relpath(copy.path, path.parent)
                    ).as_posix()
                    rows.append([cells[n] for n in kept])
            yield path.with_suffix(".csv"), as_csv(rows)

    def _rows(self, sheet: Sheet, copy: Copy, in_shares: bool) -> Iterator[list[str]]:
        """An image without boxes has one row, with those cells empty."""
        boxes = sheet.boxes
        blank = self.first_rows[copy.row].split("\0")
        for column in (*boxes.all(), *sheet.columns.labels):
            blank[column] = ""
        for column, side in zip(boxes.size, copy.size, strict=False):
            blank[column] = str(side)
        if not copy.boxes:
            yield blank
        for corners, name, role in copy.boxes:
            values = _in_form(np.array(corners), boxes.form)
            if in_shares:
                values /= np.tile(copy.size[::-1], 2)
            texts = [f"{value:.{6 if in_shares else 2}f}" for value in values]
            if len(boxes.values) == 1:
                texts = [f"[{', '.join(texts)}]"]
            cells = list(blank)
            for column, text in zip(boxes.values, texts, strict=True):
                cells[column] = text
            for column in sheet.columns.labels:
                cells[column] = name
            for flag, meant in ((boxes.crowd, Role.CROWD), (boxes.difficult, Role.DIFFICULT)):
                if flag is not None:
                    cells[flag] = str(int(role == meant))
            yield cells


def _in_form(corners: np.ndarray, form: str | None) -> np.ndarray:
    low, high = corners.reshape(2, 2)
    if form == "xyxy":
        return corners
    return np.hstack([(low + high) / 2 if form == "cxcywh" else low, high - low])
