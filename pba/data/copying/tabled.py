"""Originals with masks, with the cells of a table, or with no labels at all."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from pba.core.errors import PBAError
from pba.core.log import warn
from pba.core.outputs import as_csv, mirrored
from pba.core.settings import DataConfig
from pba.data.copying.originals import Originals
from pba.data.copying.places import unmovable_columns
from pba.data.inputs import images_without, list_images
from pba.data.kinds.cell_labels import Cells
from pba.data.kinds.mask_labels import Masks
from pba.data.pixels.cache import Cache
from pba.data.pixels.mask_scan import scan_masks
from pba.data.pixels.mask_values import deduce_code
from pba.formats.columns import find_columns
from pba.formats.index import SPLITS, TRAIN
from pba.formats.mask_folders import MaskPairs
from pba.formats.sources import Files
from pba.formats.table_rows import listed_files
from pba.formats.tables import Table
from pba.formats.tree import Tree


class TabledOriginals(Originals):
    needs_fresh_copies = False

    def __init__(
        self, path: Path, config: DataConfig, masks: MaskPairs | None,
        tables: Sequence[tuple[Table, int | None]],
    ) -> None:  # fmt: skip
        """Each table comes with the split that its name or place gives it."""
        self.unmovable = []
        self._columns: list[str] = []
        self._rows_of: dict[str, list[dict[str, str]]] = defaultdict(list)
        self._mask_of = masks.by_image() if masks else {}
        self._written: list[list[str]] = []
        if path.is_dir():
            self.files = images_without(path, Tree(path), masks)
        else:
            self.files = list_images(str(path), config.path_column)
        for table, split in tables:
            self._add(table, config, split)
        if (self._columns or self._mask_of) and "group" not in map(str.lower, self._columns):
            self._columns.append("group")  # so that an image's copies stay in one split
        self.kind = self._read_masks(config) if self._mask_of else Cells()
        self.noun = "images and masks" if self._mask_of else "images"

    def read(self, row: int) -> tuple[Tensor, Tensor | None]:
        if self._mask_of and _key(self.files.name(row)) not in self._mask_of:
            raise PBAError(f"{self.files.name(row)} has no mask, and is left out.")
        return super().read(row)

    def label_copy(
        self, row: int, path: Path, size: tuple[int, int], shape: Tensor | None
    ) -> dict[Path, Image.Image]:
        name = self.files.name(row)
        pictures = self.kind.written(shape, row, path, self.files.root)
        paths = [each.as_posix() for each in (path, *pictures)]
        for given in self._rows_of.get(_key(name), [{}]) if self._columns else ():
            cells = {"group": mirrored(name, self.files.root).as_posix(), **given}
            self._written.append([*paths, *(cells.get(column, "") for column in self._columns)])
        return pictures

    def label_files(self) -> Iterator[tuple[Path, str]]:
        if self._columns:
            header = ["path", *self.kind.FILE_COLUMNS, *self._columns]
            yield Path("labels.csv"), as_csv([header, *self._written])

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
        self._columns = list(dict.fromkeys([*self._columns, *names, *implied]))
        self.unmovable += unmovable_columns(table, set(names), columns.path)
        for image, mask, row in listed_files(table, columns, split):
            self._rows_of[_key(image)].append(implied | {table.header[n]: row[n] for n in kept})
            if mask and _key(self._mask_of.setdefault(_key(image), mask)) != _key(mask):
                raise PBAError(f"{table.path} gives {image} several masks. Keep one for each.")

    def _read_masks(self, config: DataConfig) -> Masks:
        images = map(self.files.name, range(len(self.files)))
        source = Files("", (self._mask_of.get(_key(image), "") for image in images))
        scan = scan_masks(source, np.full(len(source), TRAIN), None, Cache(0))
        code, note, warnings = deduce_code(scan, config.unlabelled, config.mask_values)
        note(line)
        for warning in warnings:
            warn(warning)
        return Masks(source, code)


def _key(path: str) -> str:
    return str(Path(path).absolute())
