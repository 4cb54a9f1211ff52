"""Finds the tables that label a folder's images, as Kaggle, Roboflow and others leave them."""

import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from pba.config.settings import DataConfig
from pba.data.index.columns import find_columns
from pba.data.index.entries import TRAIN
from pba.data.index.locator import Locator
from pba.data.index.split_names import split_in_name
from pba.data.index.tables import TABLE_SUFFIXES, Table
from pba.data.index.tree import Tree
from pba.errors import PBAError
from pba.errors.wording import listing


class LabelFile(NamedTuple):
    table: Table
    split: int


def find_label_files(tree: Tree, folders: list[str], config: DataConfig) -> list[LabelFile]:
    """In these folders and those above them. A table counts if it labels images that exist."""
    places = {Path(tree.root, step) for f in folders for step in (Path(f), *Path(f).parents)}
    paths = sorted(path for place in places for path in place.glob("[!.]*.[cCtTjJ][sS]*"))
    found = []
    for path in paths:
        is_answer_sheet = "submission" in path.name.lower()
        if path.suffix.lower() in TABLE_SUFFIXES and not is_answer_sheet:
            names = (path.stem, *reversed(path.parent.relative_to(tree.root).parts))
            split = next((named[0] for name in names if (named := split_in_name(name))), None)
            label_file = _label_file(path, split, config)
            if label_file:
                found.append(label_file)
    return found


def one_for_each_split(found: list[LabelFile]) -> list[LabelFile]:
    by_split = defaultdict(list)
    for label_file in found:
        by_split[label_file.split].append(str(label_file.table.path))
    for paths in by_split.values():
        if len(paths) > 1:
            raise PBAError(f"Which file holds the labels: {listing(paths)}? Give that one as DATA.")
    return found


def _label_file(path: Path, split: int | None, config: DataConfig) -> LabelFile | None:
    try:
        table = Table(path, config.path_column)
        columns = find_columns(table, config)
    except PBAError:
        return None  # some other table, such as a list of the classes
    locator = Locator(path, cells := [row[columns.path] for row in table.sample])
    images = [locator.find(cell, TRAIN if split is None else split) for cell in cells]
    exist = sum(os.path.isfile(os.path.join(path.parent, image)) for image in images)
    labels = [tuple(row[column] for column in columns.labels) for row in table.sample]
    is_labelled = columns.mask is not None or any(map(any, labels))
    if not is_labelled or 2 * exist <= len(images):
        return None
    return LabelFile(table, TRAIN if split is None else split)
