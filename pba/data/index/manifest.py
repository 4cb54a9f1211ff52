"""Indexes a table of images and their labels, with optional splits and groups."""

import os
from collections.abc import Iterator
from pathlib import Path

from pba.config.settings import DataConfig
from pba.data.index.columns import Columns, find_columns
from pba.data.index.entries import SPLITS, TRAIN, Index, IndexBuilder, Skipped, source_of_copy
from pba.data.index.locator import Locator
from pba.data.index.sources import Files
from pba.data.index.split_names import split_in_name, split_named
from pba.data.index.tables import Table
from pba.errors import PBAError
from pba.errors.wording import brief, listing, suggest
from pba.tasks.labels import SEPARATOR


def index_manifest(path: Path, config: DataConfig) -> Index:
    builder = IndexBuilder()
    files = Files(str(path.absolute().parent))
    add_manifest(Table(path, config.path_column), builder, files, config)
    if not len(files):
        raise PBAError(f"{path} lists no image below its header.")
    return builder.finish(files)


def list_manifest(path: Path, path_column: str | None) -> Files:
    """The image of every row, whatever its other cells hold."""
    table = Table(path, path_column)
    files = Files(str(path.absolute().parent))
    columns = find_columns(table, DataConfig(path_column=path_column))
    for image, _, _ in listed_files(table, columns):
        files.append(image.removeprefix(os.path.join(files.root, "")))
    if not len(files):
        raise PBAError(f"{path} lists no image below its header.")
    return files


def listed_files(
    table: Table, columns: Columns, usual: int | None = None
) -> Iterator[tuple[str, str, list[str]]]:
    """The whole paths of each row's image and mask, with its cells."""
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
        self._folder = table.path.absolute().parent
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


def add_manifest(
    table: Table, builder: IndexBuilder, files: Files, config: DataConfig, usual: int = TRAIN
) -> None:
    """`usual` is the split of rows that name none."""
    path = table.path
    columns = find_columns(table, config)
    labels = _in_the_order_so_far(table, columns.labels, builder)
    if columns.unused:
        builder.warnings.append(
            f"{path.name} has columns that go unused: "
            f"{listing([repr(table.header[n]) for n in columns.unused], 30)}. If one of them gives "
            "the split, or keeps a patient's or a scene's images together, name it with "
            "--split-column or --group-column."
        )
    locator = _RowLocator(table, columns)
    inside = os.path.join(files.root, "")
    if columns.mask is not None and builder.masks is None:
        builder.masks = Files(files.root)
    for line, row in table.rows():
        image = row[columns.path]
        split_name = _cell(row, columns.split)
        group = _cell(row, columns.group)
        mask = _cell(row, columns.mask)
        cells = [row[column] for column in labels]
        if any("\n" in cell for cell in (image, split_name, group, mask, *cells)):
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
        image_path, mask_path = locator.find(row, split)
        files.append(image_path.removeprefix(inside))
        if isinstance(builder.masks, Files):
            builder.masks.append(mask_path.removeprefix(inside))
        label = SEPARATOR.join(cells) if any(cells) else None
        builder.add(label, split, group or source_of_copy(image))


def _in_the_order_so_far(table: Table, labels: list[int], builder: IndexBuilder) -> list[int]:
    """The files of several splits must have the same labels."""
    names = [table.header[column] for column in labels]
    if len(set(names)) < len(names):
        raise PBAError(
            f"{table.path} has two columns of one name among {listing(names, 30)}. Rename one."
        )
    if not builder.columns:
        builder.columns = names
    if len(names) == len(builder.columns) == 1:
        return labels
    if set(names) != set(builder.columns):
        raise PBAError(
            f"{table.path} has the labels {listing(names, 20)}, but another split has "
            f"{listing(builder.columns, 20)}. Give all the same columns."
        )
    return [labels[names.index(name)] for name in builder.columns]
