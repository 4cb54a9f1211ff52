"""Whole images, with the masks and the table cells that must go along with copies of them."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pba.config.settings import DataConfig
from pba.data.index import list_folder, list_images
from pba.data.index.columns import find_columns
from pba.data.index.entries import SPLITS
from pba.data.index.folders import label_files_of
from pba.data.index.manifest import listed_files
from pba.data.index.sources import Files, Source
from pba.data.index.tables import Table, is_table
from pba.data.kinds.cells import Cells
from pba.data.kinds.kind import LabelKind
from pba.data.kinds.masks import Masks
from pba.data.pixels.cache import Cache
from pba.data.pixels.mask_values import deduce_code, scan_masks
from pba.data.pixels.reading import load
from pba.data.pixels.resize import Resize
from pba.errors import PBAError
from pba.storage.outputs import mirrored
from pba.system.console import say, warn


class Originals:
    """Nothing here needs to know the task, so labels of any kind, or none, are carried over."""

    def __init__(self, given: str, path_column: str | None, unlabelled: str | None) -> None:
        path = Path(given).expanduser()
        config = DataConfig(path_column=path_column)
        self.files: Source
        self.columns: list[str] = []
        self._cells: dict[str, dict[str, str]] = {}
        self._mask_of: dict[str, str] = {}
        if path.is_dir():
            self.files, self._mask_of = list_folder(path)
            for label_file in label_files_of(path, config):
                self._add(label_file.table, config, label_file.split)
        else:
            self.files = list_images(given, path_column)
        if path.is_file() and is_table(path):
            self._add(Table(path, path_column), config, None)
        if (self.columns or self._mask_of) and "group" not in map(str.lower, self.columns):
            self.columns.append("group")  # so that an image's copies stay in one split
        self.kind: LabelKind = self._read_masks(unlabelled) if self._mask_of else Cells()

    def cells(self, row: int) -> list[str]:
        name = self.files.name(row)
        cells = {
            "group": mirrored(name, self.files.root).as_posix(),
            **self._cells.get(_key(name), {}),
        }
        return [cells.get(column, "") for column in self.columns]

    def read(self, row: int) -> tuple[Tensor, Tensor | None]:
        image = torch.from_numpy(load(self.files, row, Resize()))
        if self._mask_of and not self.kind.file(row):
            raise PBAError(f"{self.files.name(row)} has no mask, and is left out.")
        _, height, width = image.shape
        return image, self.kind.shape(row, Resize(), (height, width))

    def _add(self, table: Table, config: DataConfig, split: int | None) -> None:
        columns = find_columns(table, config)
        kept = [
            n
            for n, name in enumerate(table.header)
            if name and n not in (columns.path, columns.mask)
        ]
        implied = {}
        if split is not None and columns.split is None and kept:
            implied["split"] = SPLITS[split]
        names = [table.header[n] for n in kept]
        self.columns = list(dict.fromkeys([*self.columns, *names, *implied]))
        for image, mask, row in listed_files(table, columns, split):
            self._cells[_key(image)] = implied | {table.header[n]: row[n] for n in kept}
            if mask:
                self._mask_of[_key(image)] = mask

    def _read_masks(self, unlabelled: str | None) -> Masks:
        names = (
            self._mask_of.get(_key(self.files.name(row)), "") for row in range(len(self.files))
        )
        source = Files("", names)
        scan = scan_masks(source, np.ones(len(source), bool), None, Cache(0))
        code, note, warnings = deduce_code(scan, unlabelled)
        say(note)
        for warning in warnings:
            warn(warning)
        return Masks(source, code)


def _key(path: str) -> str:
    return str(Path(path).absolute())
