"""Columns whose names say that they mark places or directions in an image."""

import re
from collections.abc import Iterable

from pba.data.index.split_names import words_of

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


def columns_of_places(columns: Iterable[str]) -> list[str]:
    """Coordinates come in pairs, such as nose_x and nose_y."""
    words = {column: words_of(column) for column in columns}
    all_words = {tuple(each) for each in words.values()}
    found = []
    for column, own in words.items():
        if _PLACES.fullmatch(" ".join(own)) or any(twin in all_words for twin in _other_axis(own)):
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
