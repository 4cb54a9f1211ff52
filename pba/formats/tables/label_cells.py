"""Tables that hold several labels of an image in one cell, or spread them over several rows."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.formats.doubts import Doubt
from pba.formats.index import Index
from pba.formats.labels import NO_LABEL, SEPARATOR, TAG_COLUMNS, Labels, column_word
from pba.formats.list_cells import is_nested, listed
from pba.formats.options import ReadOptions, Wanted
from pba.formats.sources import Files
from pba.formats.tables.place_columns import is_run_length, run_length_error
from pba.formats.tag_cells import tag_separator, tags

_MOST_CONFLICTS = 0.1  # of the images; fewer with two labels are slips, and get a warning


def with_whole_labels(
    index: Index, options: ReadOptions, are_classes: Callable[[Labels], bool]
) -> Index:
    """Give each image one row, and each number a column. `are_classes` judges open labels."""
    if len(index.labels.columns) != 1:
        return index
    wanted = options.wanted
    labels = index.labels
    nested = next(filter(is_nested, labels.values), None)
    if nested and not wanted.text and not wanted.classes:
        raise PBAError(
            f"The column {labels.columns[0]!r} holds nested values, such as {brief(nested)}. Name "
            "another with --label-column. If they are boxes, give each a row of its own, with the "
            "columns path, class, xmin, ymin, xmax and ymax."
        )
    if not wanted.text and labels.values and all(map(is_run_length, labels.values[:50])):
        raise run_length_error(labels.columns[0])
    if options.tag_separator:
        labels = labels._replace(separator=options.tag_separator.replace("space", " "))
    elif not wanted.text:
        labels = _in_columns(labels, wanted)
    index = replace(index, labels=labels)
    if len(labels.columns) == 1 and (wanted.tags or wanted.is_open):
        return _with_rows_joined(index, wanted, are_classes)
    return index


def _in_columns(labels: Labels, wanted: Wanted) -> Labels:
    """Unpack a column whose cells all list equally many numbers, as in [0, 1, 1] or (12.5, 4)."""
    first = listed(labels.values[0]) if labels.values else None
    if not first or len(first) < 2:
        return labels
    lists = [listed(value) or [] for value in labels.values]
    if any(len(items) != len(first) for items in lists):
        return labels
    name = labels.columns[0]
    unpacked = labels._replace(
        columns=[f"{name} {place}" for place in range(len(first))],
        values=list(map(SEPARATOR.join, lists)),
    )
    table = unpacked.table()
    if np.isinf(table).any():
        return labels
    has_repeats = any(len(set(items)) < len(items) for items in lists)
    if has_repeats or unpacked.flags() is not None or (np.nan_to_num(table) % 1).any():
        return unpacked
    if not wanted.is_open:
        return labels if wanted.tags or wanted.classes else unpacked
    if column_word(name) in (*TAG_COLUMNS, "labels"):
        return labels
    raise PBAError(
        f"The column {name!r} holds lists such as {brief(labels.values[0])}. Give --task "
        "regression if these are amounts, or --task multilabel if they are the numbers of tags."
    )


def _with_rows_joined(index: Index, wanted: Wanted, are_classes: Callable[[Labels], bool]) -> Index:
    labels = index.labels
    images = zip(map(index.source.name, range(len(index.source))), index.splits, strict=True)
    hashes = np.fromiter(map(hash, images), np.int64)
    if len(np.unique(hashes)) == len(hashes):
        return index
    rows_of = defaultdict(list)
    for row, key in enumerate(hashes.tolist()):
        rows_of[key].append(row)
    differing = [rows for rows in rows_of.values() if len(set(labels.numbers[rows])) > 1]
    if not differing:
        return index
    is_named_tags = column_word(labels.columns[0]) in TAG_COLUMNS
    if wanted.tags or labels.separator or is_named_tags:
        return _joined(index, list(rows_of.values()))
    if len(differing) > _MOST_CONFLICTS * len(rows_of) and are_classes(labels):
        raise PBAError(
            f"{len(differing):,} images have several rows with different labels, such as "
            f"{index.source.name(differing[0][0])}. Give --task multilabel to learn all labels of "
            "an image, or --task classification to take each row by itself."
        )
    return index


def _joined(index: Index, groups: list[list[int]]) -> Index:
    """In a row for each tag, a space is part of the tag."""
    labels = index.labels
    separator = tag_separator(labels)
    if separator == " " and not labels.separator:
        separator = ";"
    tags_of = [*(tags(value, separator) for value in labels.values), []]  # NO_LABEL picks the last
    places: dict[str, int] = {}
    numbers = []
    for rows in groups:
        own = sorted({tag for number in labels.numbers[rows] for tag in tags_of[number]})
        value = json.dumps(own, ensure_ascii=False)
        numbers.append(places.setdefault(value, len(places)) if own else NO_LABEL)
    firsts = [rows[0] for rows in groups]
    return replace(
        index,
        source=Files(index.source.root, map(index.source.name, firsts)),
        labels=index.labels._replace(values=list(places), numbers=np.array(numbers, np.int32)),
        splits=index.splits[firsts],
        groups=index.groups[firsts],
        ties=[column[firsts] for column in index.ties],
        doubts=[*index.doubts, Doubt.note("The rows of one image are joined, and give its tags.")],
    )
