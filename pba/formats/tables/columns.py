"""What the columns of a table mean: by a flag, else by their names, else by what they hold."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from pba.core.errors import PBAError
from pba.formats.labels import CLASS_COLUMNS, TEXT_COLUMNS, as_number, column_word, is_number
from pba.formats.options import ReadOptions, Wanted
from pba.formats.split_names import split_in_name, split_named, words_of
from pba.formats.tables.group_columns import names_a_source
from pba.formats.tables.parsing import ID_COLUMN, PATH_COLUMNS, Table
from pba.formats.tree import names_image

_LABEL_COLUMNS = ("labels", "target", "tags", "tag", "classes", "labelname", "classid", "labelid")
_MASK_COLUMN = re.compile(r"(mask|segmentation|annotation|label|gt)s?(path|file|filename|name)?")
_BOOKKEEPING = {"id", "index", "unnamed", "fold", "kfold", "url", "date", "source", "license"}


class Columns(NamedTuple):
    path: int
    labels: list[int]
    mask: int | None
    split: int | None
    group: int | None
    unused: list[int]


def find_columns(table: Table, options: ReadOptions) -> Columns:
    """Each column gets one role, so the order of these steps is their precedence."""
    columns = _FreeColumns(table)
    path = columns.take_flagged("--path-column", options.path_column)
    split = columns.take_flagged("--split-column", options.split_column)
    group = columns.take_flagged("--group-column", options.group_column)
    labels = []
    for name in options.label_column:
        column = columns.take_flagged("--label-column", name)
        if column is not None:
            labels.append(column)

    files = columns.holding(names_image)
    masks = [n for n in files if _MASK_COLUMN.fullmatch(columns.words[n])]
    if path is None:
        path = _take_path(columns, files, masks)
    if split is None:
        flags = [n for n in columns.free if split_of_flag(table.header[n]) is not None]
        split = columns.take([*columns.named("split", "subset"), *flags])
    if group is None:
        group = columns.take(columns.named("group"))
    without_numbers = columns.holding(lambda cell: not is_number(cell))
    masks += [n for n in columns.named("mask") if n in without_numbers]

    wanted = options.wanted
    mask = None
    if not labels:
        labels, mask = _take_labels_or_mask(columns, wanted, files, masks)
    elif len(labels) == 1 and (wanted.masks or labels[0] in masks):
        mask = labels.pop()
    elif all(names_image(row[labels[0]]) for row in table.sample):
        mask = labels.pop(0)

    is_labelled = bool(labels) or mask is not None
    # A last column is the label, even if it holds words such as "train".
    if split is None and (is_labelled or len(columns.free) > 1):
        split = columns.take(columns.holding(lambda cell: split_named(cell) is not None))
    if not is_labelled:
        labels = _remaining_labels(columns, files)
    unused = [n for n in sorted(set(columns.free) - set(labels)) if table.header[n]]
    return Columns(path, labels, mask, split, group, unused)


class _FreeColumns:
    """A table's columns by number, and which of them have no role yet."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.words = [column_word(name) for name in table.header]
        self.free = list(range(len(table.header)))

    def take(self, candidates: Iterable[int]) -> int | None:
        """The first candidate that is still free."""
        for column in candidates:
            if column in self.free:
                self.free.remove(column)
                return column
        return None

    def take_flagged(self, flag: str, name: str | None) -> int | None:
        if name is None:
            return None
        header = self.table.header
        exact = [n for n, cell in enumerate(header) if cell == name]
        alike = [n for n, cell in enumerate(header) if words_of(cell) == words_of(name)]
        column = self.take([*exact, *alike])
        if column is None:
            raise PBAError(
                f"{flag} is {name!r}, but {self.table.path} has the columns {self.listed()}."
            )
        return column

    def named(self, *aliases: str) -> list[int]:
        """The columns with these names, free or not, in the order of the aliases."""
        columns = []
        for alias in aliases:
            columns += [n for n, word in enumerate(self.words) if word == alias]
        return columns

    def holding(self, test: Callable[[str], object]) -> list[int]:
        """The free columns whose filled cells all pass the test."""
        columns = []
        for column in self.free:
            cells = [row[column] for row in self.table.sample if row[column]]
            if cells and all(map(test, cells)):
                columns.append(column)
        return columns

    def listed(self) -> str:
        return self.table.named(range(len(self.words)), 30)


def _take_path(columns: _FreeColumns, files: list[int], masks: list[int]) -> int:
    words = columns.words
    images = [n for n in files if n not in masks]
    ids = [n for n in columns.free if words[n] and ID_COLUMN.fullmatch(words[n])]
    ids.sort(key=lambda n: words[n] in ("id", "name"))  # the vaguest last
    path = columns.take([*columns.named(*PATH_COLUMNS), *images, *ids])
    if path is None:
        raise PBAError(
            f"Which column of {columns.table.path} names the images? It has {columns.listed()}. "
            "Give --path-column."
        )
    return path


def _take_labels_or_mask(
    columns: _FreeColumns, wanted: Wanted, files: list[int], masks: list[int]
) -> tuple[list[int], int | None]:
    """One column of masks, or else one whose name says that it holds labels, or neither."""
    words = columns.words
    # label_1 and label_2 are several labels, not one.
    classes = [
        n for n in columns.named(*CLASS_COLUMNS) if n not in masks and words.count(words[n]) == 1
    ]
    mask = None
    if wanted.masks:
        mask = columns.take([*masks, *files])
    elif not classes and not wanted.classes:
        mask = columns.take(masks)
    if mask is not None:
        return [], mask

    texts = columns.named(*TEXT_COLUMNS)
    if len(columns.free) != 1:
        flags = columns.holding(lambda cell: as_number(cell) in (-1, 0, 1))  # of a tag "text"
        texts = [n for n in texts if n not in flags]
    label = columns.take(
        [*columns.named(*wanted.columns), *classes, *columns.named(*_LABEL_COLUMNS), *texts]
    )
    if label is None:
        return [], None
    return [label], None


def _remaining_labels(columns: _FreeColumns, files: list[int]) -> list[int]:
    """Where no name points to the labels, they are all columns that could be."""
    header = columns.table.header
    labels = [n for n in columns.free if n not in files and not _is_bookkeeping(header[n])]
    flags = columns.holding(lambda cell: as_number(cell) in (-1, 0, 1))  # of a tag "person"
    labels = [n for n in labels if n in flags or not _numbers_sources(columns, n)] or labels
    if "width" in columns.words and "height" in columns.words:
        sides = columns.named("width", "height")
        without_sides = [n for n in labels if n not in sides]
        if without_sides:
            return without_sides
    return labels


def _numbers_sources(columns: _FreeColumns, column: int) -> bool:
    """A column such as patient is no label. But one such as volume may be an amount."""
    cells = (row[column] for row in columns.table.sample)
    is_amount = any(0 < as_number(cell) % 1 < 1 for cell in cells)
    return names_a_source(columns.table.header[column]) and not is_amount


def _is_bookkeeping(name: str) -> bool:
    is_flag = split_of_flag(name) is not None
    return not name or is_flag or bool(_BOOKKEEPING.intersection(words_of(name)))


def split_of_flag(name: str) -> int | None:
    """The split that a column such as is_valid marks."""
    found = split_in_name(name)
    return found[0] if found and found[1] == "is" else None
