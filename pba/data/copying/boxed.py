"""Originals with boxes, whose copies get label files of the same format."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from pba.core.errors import PBAError
from pba.core.log import warn
from pba.core.outputs import mirrored
from pba.core.settings import DataConfig
from pba.data.catalog import scan_images
from pba.data.copying.originals import Originals
from pba.data.copying.places import unmovable_columns
from pba.data.kinds.box_labels import Boxes
from pba.formats.box_table import Box, Copy
from pba.formats.columns import find_columns
from pba.formats.index import TRAIN, Index
from pba.formats.tables import Table
from pba.images.boxes import Role
from pba.tasks.detection import Detection


class BoxedOriginals(Originals):
    noun = "images"
    needs_fresh_copies = True

    def __init__(self, index: Index, config: DataConfig, tables: list[Table]) -> None:
        """`tables` are any that the boxes may have come from."""
        assert index.boxes
        self._table = index.boxes
        self._splits = index.splits
        self._copies: list[Copy] = []
        self.files = index.source
        self.unmovable = []
        for table in tables:
            path_column = find_columns(table, config).path
            self.unmovable += unmovable_columns(table, self._table.carried_columns, path_column)
        facts, _ = scan_images(config.updated(cache_gb=0), index)
        all_classes = replace(index, splits=np.full_like(index.splits, TRAIN))
        found = Boxes.read(Detection, config, all_classes, facts)
        self.kind = found.kind
        self._names = found.task.names
        self._skipped = dict(found.skipped)
        for line in index.notes:
            note(line)
        for path, reason in index.skipped:
            warn(f"Skipped {path}: {reason}.")
        for warning in index.warnings + found.warnings:
            warn(warning)
        if self._table.left_behind:
            warn(f"The copies get the boxes, but not {self._table.left_behind}.")

    def read(self, row: int) -> tuple[Tensor, Tensor | None]:
        name = self.files.name(row)
        if name in self._skipped:
            raise PBAError(f"Skipped {name}: {self._skipped[name]}.")
        return super().read(row)

    def label_copy(
        self, row: int, path: Path, size: tuple[int, int], shape: Tensor | None
    ) -> dict[Path, Image.Image]:
        assert shape is not None
        boxes = []
        for left, top, right, bottom, number, role in shape.tolist():
            if role != Role.NOTHING:
                boxes.append(Box((left, top, right, bottom), self._names[int(number)], Role(role)))
        label_file = mirrored(self._table.label_files.name(row), self.files.root)
        self._copies.append(Copy(row, path, label_file, int(self._splits[row]), size, boxes))
        return {}

    def label_files(self) -> Iterator[tuple[Path, str]]:
        return self._table.writer(self._table, self._copies)
