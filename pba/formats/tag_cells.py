"""Which tags a cell holds: a list's items, or whatever a separator stands between."""

from collections import Counter
from itertools import pairwise

import numpy as np

from pba.core.errors import PBAError
from pba.core.wording import brief
from pba.formats.labels import NO_LABEL, Labels, plain_number
from pba.formats.list_cells import listed

_MARKS = ";|,"
_LEAST_PHRASES = 5  # images on which two words come only together, before that means anything


def tags_of_values(labels: Labels) -> list[list[str]]:
    separator = tag_separator(labels)
    return [tags(value, separator) for value in labels.values]


def tags(value: str, separator: str) -> list[str]:
    items = listed(value)
    if items is None:
        items = [part.strip(_MARKS + " \t") for part in value.split(separator)]
    return [plain_number(item) for item in items if item not in ("", "nan")]


def tag_separator(labels: Labels) -> str:
    """Spaces separate tags only where nothing else does. No mark inside a known tag does."""
    if labels.separator:
        return labels.separator
    plain = [value.strip(_MARKS + " ") for value in labels.values if listed(value) is None]
    for mark in _MARKS + " ":
        is_in_a_tag = any(mark in name for name in labels.known)
        if not is_in_a_tag and any(mark in value for value in plain):
            return mark
    return "\n"  # which no cell holds


def ask_if_unclear(labels: Labels) -> None:
    """Stop if the spaces in the cells could stand between tags, or within them."""
    if labels.separator or labels.known:
        return
    separator = tag_separator(labels)
    counts = np.bincount(labels.numbers[labels.numbers != NO_LABEL], minlength=len(labels.values))
    images = zip(labels.values, counts.tolist(), strict=True)
    plain = {value: count for value, count in images if listed(value) is None}
    phrase = _inseparable(plain) if separator == " " else _made_of_tags(plain, separator)
    if phrase:
        mark = ";" if separator == " " else separator
        raise PBAError(
            f"In the column {labels.columns[0]!r}, is {brief(phrase)} one tag or several? Give "
            f"--tag-separator '{mark}' for one, or --tag-separator space for several."
        )


def _inseparable(images: dict[str, int]) -> str | None:
    uses: Counter[str] = Counter()
    together: Counter[tuple[str, str]] = Counter()
    for value, count in images.items():
        words = tags(value, " ")
        uses.update(dict.fromkeys(words, count))
        together.update(dict.fromkeys(pairwise(words), count))
    for (first, second), count in together.items():
        if count >= _LEAST_PHRASES and count == uses[first] == uses[second] and first != second:
            return f"{first} {second}"
    return None


def _made_of_tags(images: dict[str, int], separator: str) -> str | None:
    """A tag whose words are all tags, if such tags are commoner than the separator."""
    uses: Counter[str] = Counter()
    for value, count in images.items():
        uses.update(dict.fromkeys(tags(value, separator), count))
    phrases = [tag for tag in uses if " " in tag and uses.keys() >= set(tag.split())]
    separated = sum(count for value, count in images.items() if separator in value)
    return phrases[0] if sum(uses[tag] for tag in phrases) > separated else None
