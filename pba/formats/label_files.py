"""Finds the tables that label a folder's images, as Kaggle, Roboflow and others leave them."""

import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from pba.core.errors import PBAError
from pba.core.settings import DataConfig
from pba.core.wording import listing
from pba.formats.columns import find_columns
from pba.formats.index import TRAIN
from pba.formats.locator import Locator
from pba.formats.split_names import split_in_name
from pba.formats.tables import TABLE_SUFFIXES, Table
from pba.formats.tree import Tree


class LabelFile(NamedTuple):
    table: Table
    split: int


def find_label_files(tree: Tree, folders: list[str], config: DataConfig) -> list[LabelFile]:
    """In these folders and those above them. A table counts if it labels images that exist."""
    places: set[Path] = set()
    for folder in map(Path, folders):
        places.update(Path(tree.root, step) for step in (folder, *folder.parents))
    paths: list[Path] = []
    for place in places:
        paths += place.glob("[!.]*.[cCtTjJ][sS]*")  # a quick first sieve for TABLE_SUFFIXES
    found = []
    for path in sorted(paths):
        is_answer_sheet = "submission" in path.name.lower()
        if path.suffix.lower() in TABLE_SUFFIXES and not is_answer_sheet:
            label_file = _label_file(path, _split_of(path, tree.root), config)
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


def _split_of(path: Path, root: str) -> int:
    """By the table's name, or else by the nearest folder above it that names one."""
    folders = path.parent.relative_to(root).parts
    for name in (path.stem, *reversed(folders)):
        found = split_in_name(name)
        if found:
            return found[0]
    return TRAIN


def _label_file(path: Path, split: int, config: DataConfig) -> LabelFile | None:
    try:
        table = Table(path, config.path_column)
        columns = find_columns(table, config)
    except PBAError:
        return None  # some other table, such as a list of the classes
    cells = [row[columns.path] for row in table.sample]
    locator = Locator(path, cells)
    images = [locator.find(cell, split) for cell in cells]
    existing = sum(os.path.isfile(os.path.join(path.parent, image)) for image in images)
    has_labels = any(row[column] for row in table.sample for column in columns.labels)
    is_labelled = has_labels or columns.mask is not None
    if not is_labelled or 2 * existing <= len(images):
        return None
    return LabelFile(table, split)
