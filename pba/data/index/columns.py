"""What the columns of a table mean: by a flag, else by their names, else by what they hold."""

import math
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from pba.config.settings import DataConfig
from pba.data.index.split_names import split_in_name, split_named, words_of
from pba.data.index.tables import ID_COLUMN, PATH_COLUMNS, Table, names_image
from pba.errors import PBAError
from pba.errors.wording import listing
from pba.tasks.choice import CLASS_COLUMNS, TEXT_COLUMNS, column_word, wanted_by
from pba.tasks.labels import as_number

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


def find_columns(table: Table, config: DataConfig) -> Columns:
    header = table.header
    words = [column_word(name) for name in table.header]
    free = list(range(len(header)))
    found = listing([repr(name) for name in header], 30)

    def take(candidates: Iterable[int]) -> int | None:
        column = next((each for each in candidates if each in free), None)
        if column is not None:
            free.remove(column)
        return column

    def flagged(flag: str, name: str | None) -> int | None:
        if name is None:
            return None
        exact = [n for n, cell in enumerate(header) if cell == name]
        alike = [n for n, cell in enumerate(header) if words_of(cell) == words_of(name)]
        column = take([*exact, *alike])
        if column is None:
            raise PBAError(f"{flag} is {name!r}, but {table.path} has the columns {found}.")
        return column

    def named(*aliases: str) -> list[int]:
        return [n for alias in aliases for n, word in enumerate(words) if word == alias]

    def holding(test: Callable[[str], object]) -> list[int]:
        cells = {n: [row[n] for row in table.sample if row[n]] for n in free}
        return [n for n in free if cells[n] and all(map(test, cells[n]))]

    def either(given: int | None, candidates: list[int]) -> int | None:
        return take(candidates) if given is None else given

    path = flagged("--path-column", config.path_column)
    split = flagged("--split-column", config.split_column)
    group = flagged("--group-column", config.group_column)
    labels = [
        n for name in config.label_column if (n := flagged("--label-column", name)) is not None
    ]

    files = holding(names_image)
    masks = [n for n in files if _MASK_COLUMN.fullmatch(words[n])]
    ids = [n for n in free if words[n] and ID_COLUMN.fullmatch(words[n])]
    ids.sort(key=lambda n: words[n] in ("id", "name"))
    path = either(path, [*named(*PATH_COLUMNS), *(n for n in files if n not in masks), *ids])
    if path is None:
        raise PBAError(
            f"Which column of {table.path} names the images? It has {found}. Give --path-column."
        )
    split = either(split, named("split", "subset"))
    group = either(group, named("group"))
    masks += [n for n in named("mask") if n in holding(lambda cell: math.isinf(as_number(cell)))]

    wanted = wanted_by(config.task)
    mask = None
    if len(labels) == 1 and (wanted.masks or labels[0] in masks):
        mask = labels.pop()
    elif labels and all(names_image(row[labels[0]]) for row in table.sample):
        mask = labels.pop(0)
    elif not labels:
        # label_1 and label_2 are several labels, not one.
        classes = [
            n for n in named(*CLASS_COLUMNS) if n not in masks and words.count(words[n]) == 1
        ]
        numeric = holding(lambda cell: not math.isinf(as_number(cell)))
        texts = [n for n in named(*TEXT_COLUMNS) if n not in numeric or len(free) == 1]
        if wanted.masks or (not classes and not wanted.classes):
            mask = take([*masks, *(files if wanted.masks else ())])
        candidates = [
            *named(*wanted.columns),
            *classes,
            *named(*_LABEL_COLUMNS),
            *texts,
        ]
        labels = [n] if mask is None and (n := take(candidates)) is not None else []
    if labels or mask is not None or len(free) > 1:
        split = either(split, holding(lambda cell: split_named(cell) is not None))
    if not labels and mask is None:
        sides = named("width", "height") if {"width", "height"} <= set(words) else []
        aside = [n for n in free if not header[n] or _BOOKKEEPING & set(words_of(header[n]))]
        aside += [n for n in free if words_of(header[n])[:1] == ["is"] and split_in_name(header[n])]
        labels = [n for n in free if n not in (*aside, *files)]
        labels = [n for n in labels if n not in sides] or labels
    unused = [n for n in free if n not in labels and header[n]]
    return Columns(path, labels, mask, split, group, unused)
