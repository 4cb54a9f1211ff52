"""The columns of a table that mark places or directions in an image, by their names or cells."""

import re
from collections.abc import Iterable
from itertools import pairwise

from pba.core.errors import PBAError
from pba.formats.list_cells import is_nested
from pba.formats.split_names import words_of
from pba.formats.tables.parsing import Table
from pba.formats.tree import names_image

_PLACES = re.compile(
    r"b?box(es)?|bndbox|(key)?points?|kpts?|landmarks?|polygons?|coord(inate)?s?|contours?"
    r"|segmentations?|rle|encoded ?pixels|(steering )?angle|yaw|roll"
)
_AXES = (
    ("x", "y"),
    ("xmin", "ymin"),
    ("xmax", "ymax"),
    ("cx", "cy"),
    ("left", "top"),
    ("col", "row"),
)


def place_columns(table: Table, columns: list[int], path_column: int) -> list[str]:
    """The names of those `columns` that would be wrong once their images have been moved."""
    named = named_as_places(table.header[column] for column in columns)
    found = []
    for column in columns:
        name = table.header[column]
        has_shapes = any(is_nested(row[column]) for row in table.sample)
        is_place = name in named or has_shapes or _names_other_images(table, column, path_column)
        if is_place and column != path_column:
            found.append(name)
    return found


def _names_other_images(table: Table, column: int, own: int) -> bool:
    """Whether a column names files such as masks or depth maps. A group names the original."""
    rows = [row for row in table.sample if row[column]]
    if not rows or table.header[column].lower() == "group":
        return False
    folder = table.path.parent
    return all(
        names_image(row[column]) and row[column] != row[own] and (folder / row[column]).is_file()
        for row in rows
    )


def run_length_columns(table: Table, columns: Iterable[int]) -> list[str]:
    found = []
    for column in columns:
        name = table.header[column]
        cells = [row[column] for row in table.sample if row[column].strip(" -1")]
        is_named = re.fullmatch(r"(mask )?rles?( mask)?|encoded ?pixels", " ".join(words_of(name)))
        if is_named or (cells and all(map(is_run_length, cells))):
            found.append(name)
    return found


def is_run_length(cell: str) -> bool:
    """Whether it holds a mask as COCO's counts, or as Kaggle's pairs of a start and a length."""
    if re.match(r"\{.*[\"']counts[\"']", cell):
        return True
    if not re.fullmatch(r"\d{1,9}( \d{1,9} \d{1,9}){2,} \d{1,9}", cell):
        return False
    numbers = list(map(int, cell.split()))
    runs = list(zip(numbers[::2], numbers[1::2], strict=True))
    are_apart = all(sum(run) <= following for run, (following, _) in pairwise(runs))
    return are_apart and numbers != sorted(numbers)  # as the numbers of tags would be


def run_length_error(column: str) -> PBAError:
    return PBAError(
        f"The column {column!r} holds run-length masks, which are not read. Save each mask as a "
        "PNG, and list those in a column called mask. Or name other labels with --label-column."
    )


def named_as_places(columns: Iterable[str]) -> list[str]:
    """Coordinates come in pairs, such as nose_x and nose_y."""
    words = {column: words_of(column) for column in columns}
    all_words = {tuple(each) for each in words.values()}
    found = []
    for column, own in words.items():
        name = " ".join(filter(str.isalpha, own))
        if _PLACES.fullmatch(name) or all_words.intersection(_other_axis(own)):
            found.append(column)
    return found


def _other_axis(words: list[str]) -> Iterable[tuple[str, ...]]:
    for axes in _AXES:
        for this, other in (axes, axes[::-1]):
            if this in words:
                yield tuple(other if word == this else word for word in words)
    glued = {"x": "y", "y": "x"}.get(words[-1][-1]) if words else None
    if glued:  # as in nosex
        yield (*words[:-1], words[-1][:-1] + glued)
