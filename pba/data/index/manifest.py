"""Indexes a table of images and their labels, with optional splits and groups."""

import os
from collections.abc import Callable, Iterator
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
    for image, *_ in listed_files(table, find_columns(table, DataConfig(path_column=path_column))):
        files.append(image.removeprefix(os.path.join(files.root, "")))
    if not len(files):
        raise PBAError(f"{path} lists no image below its header.")
    return files


def listed_files(
    table: Table, columns: Columns, usual: int | None = None
) -> Iterator[tuple[str, str, list[str]]]:
    """The whole paths of each row's image and mask, with its cells."""
    locate = _locator(table, columns)
    for _, row in table.rows():
        if row[columns.path]:
            split = None if columns.split is None else split_named(row[columns.split])
            yield *locate(row, usual if split is None else split), row


def _locator(table: Table, columns: Columns) -> Callable[[list[str], int | None], tuple[str, str]]:
    folder = table.path.absolute().parent
    in_name = split_in_name(table.path.stem)

    def finder(column: int | None, prefers: str) -> Callable[[list[str], int | None], str]:
        if column is None:
            return lambda *_: ""
        locator = Locator(table.path, [row[column] for row in table.sample], prefers)
        return lambda row, split: (
            row[column] and os.path.join(folder, locator.find(row[column], split))
        )

    image = finder(columns.path, "images")
    mask = finder(columns.mask, "masks")

    def locate(row: list[str], split: int | None) -> tuple[str, str]:
        split = in_name[0] if in_name and columns.split is None else split
        return image(row, split), mask(row, split)

    return locate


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
    locate = _locator(table, columns)
    inside = os.path.join(files.root, "")
    if columns.mask is not None and builder.masks is None:
        builder.masks = Files(files.root)
    for line, row in table.rows():
        image, given, group, mask = (
            "" if column is None else row[column]
            for column in (columns.path, columns.split, columns.group, columns.mask)
        )
        cells = [row[column] for column in labels]
        if any("\n" in cell for cell in (image, given, group, mask, *cells)):
            raise table.mismatch(line)
        if not image or (columns.mask is not None and not mask):
            missing = "mask" if image else "path"
            builder.skipped.append(Skipped(image or str(path), f"line {line} has no {missing}"))
            continue
        split = split_named(given) if given else usual
        if split is None:
            raise PBAError(
                f"{path}, line {line}: unknown split {brief(given)}. {suggest(given, SPLITS)}"
            )
        if group and (before := builder.split_of_group.setdefault(group, split)) != split:
            raise PBAError(
                f"{path}, line {line}: group {brief(group)} is in both {SPLITS[split]} and "
                f"{SPLITS[before]}. Put it in one, or drop the split column."
            )
        image_path, mask_path = locate(row, split)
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
    builder.columns = builder.columns or names
    if len(names) == len(builder.columns) == 1:
        return labels
    if set(names) != set(builder.columns):
        raise PBAError(
            f"{table.path} has the labels {listing(names, 20)}, but another split has "
            f"{listing(builder.columns, 20)}. Give all the same columns."
        )
    return [labels[names.index(name)] for name in builder.columns]
