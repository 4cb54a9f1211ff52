"""Indexes a table of images and their labels, with optional splits and groups."""

import os
from pathlib import Path

from pba.core.errors import PBAError
from pba.core.settings import DataConfig
from pba.core.wording import listing
from pba.formats.box_manifest import add_box_manifest, boxes_meant, unlike_the_others
from pba.formats.columns import find_columns
from pba.formats.index import TRAIN, Index, IndexBuilder, Rules
from pba.formats.labels import SEPARATOR
from pba.formats.sources import Files
from pba.formats.table_rows import checked_rows, listed_files
from pba.formats.tables import Table


def index_manifest(path: Path, config: DataConfig, rules: Rules = Rules.USUAL) -> Index:
    builder = IndexBuilder(rules)
    files = Files(str(path.absolute().parent))
    add_manifest(Table(path, config.path_column), builder, files, config)
    if not len(files):
        raise PBAError(f"{path} lists no image below its header.")
    return builder.finish(files)


def list_manifest(path: Path, path_column: str | None) -> Files:
    """Each image that a row names, once, whatever the other cells hold."""
    table = Table(path, path_column)
    files = Files(str(path.absolute().parent))
    columns = find_columns(table, DataConfig(path_column=path_column))
    for image in dict.fromkeys(image for image, _, _ in listed_files(table, columns)):
        files.append(image.removeprefix(os.path.join(files.root, "")))
    if not len(files):
        raise PBAError(f"{path} lists no image below its header.")
    return files


def add_manifest(
    table: Table, builder: IndexBuilder, files: Files, config: DataConfig, usual: int = TRAIN
) -> None:
    """`usual` is the split of rows that name none."""
    path = table.path
    boxes = None
    if builder.rules is not Rules.RELEASE_2:
        boxes = boxes_meant(table, config, builder.warnings)
    if boxes:
        add_box_manifest(table, boxes, builder, files, config, usual)
        return
    if builder.boxes:
        raise unlike_the_others(table)
    columns = find_columns(table, config)
    labels = _in_the_order_so_far(table, columns.labels, builder)
    if columns.unused:
        builder.warnings.append(
            f"{path.name} has columns that go unused: "
            f"{listing([repr(table.header[n]) for n in columns.unused], 30)}. If one of them gives "
            "the split, or keeps a patient's or a scene's images together, name it with "
            "--split-column or --group-column."
        )
    inside = os.path.join(files.root, "")
    if columns.mask is not None and builder.masks is None:
        builder.masks = Files(files.root)
    for row in checked_rows(table, columns, builder, usual):
        files.append(row.image.removeprefix(inside))
        if isinstance(builder.masks, Files):
            builder.masks.append(row.mask.removeprefix(inside))
        cells = [row.cells[column] for column in labels]
        builder.add(SEPARATOR.join(cells) if any(cells) else None, row.split, row.group)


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
    by_name = dict(zip(names, labels, strict=True))
    return [by_name[name] for name in builder.columns]
