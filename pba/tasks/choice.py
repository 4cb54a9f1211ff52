"""The built-in tasks by name, and which of them some labels mean."""

import re
from collections import Counter
from itertools import pairwise
from pkgutil import resolve_name
from typing import Any

import numpy as np

from pba.core.choices import TASKS
from pba.core.errors import PBAError
from pba.core.wording import brief, listing
from pba.formats.labels import (
    CLASS_COLUMNS,
    NO_LABEL,
    TAG_COLUMNS,
    TEXT_COLUMNS,
    Labels,
    column_word,
)
from pba.formats.list_cells import listed
from pba.formats.options import ANY_LABELS, Wanted
from pba.formats.tag_cells import tag_separator, tags_of_values
from pba.tasks.classification import Classification
from pba.tasks.composed import ComposedTask
from pba.tasks.multilabel import Multilabel, refuse_unsure_flags
from pba.tasks.regression import Regression
from pba.tasks.text import Text

_LABEL_WORDS = (*CLASS_COLUMNS, "labels", "classes", "classid", "labelid")
_CODES = re.compile("code|captcha|plate|serial|digits")
_FEW = 20  # values, up to which numbers may as well name classes
_LEAST_IMAGES_A_CLASS = 2  # on average; with fewer, labels are hardly classes


def built_in_task(given: Any) -> type[ComposedTask] | None:
    """The task that --task names, unless it was left open or is the user's own."""
    if isinstance(given, str) and given in TASKS:
        return resolve_name(TASKS[given])
    return None


def wanted_by(given: Any) -> Wanted:
    task = built_in_task(given)
    return task.WANTED if task else ANY_LABELS


def task_meant(labels: Labels) -> type[ComposedTask]:
    """The task of a table's or folders' labels. Raises where they could mean two things."""
    if not labels.columns or not labels.values:
        return Classification
    if len(labels.columns) > 1:
        return _of_several_columns(labels)
    word = column_word(labels.columns[0])
    numbers = labels.table()[:, 0]
    if word in TAG_COLUMNS or labels.separator:
        return Multilabel
    if word in TEXT_COLUMNS:
        return Text
    given = numbers[~np.isnan(numbers)]
    if len(given) > 0 and _is_numeric(given):
        return _of_numbers(labels, word, given)
    if _holds_tags(labels):
        return Multilabel
    if _is_sparse(labels):
        raise _doubt(labels, "text", "multilabel")
    return Classification


def _is_numeric(column: np.ndarray) -> bool:
    """Whether nearly all filled cells of a column of `Labels.table` are numbers."""
    return bool(np.isfinite(column).mean() >= 0.9)


def _is_sparse(labels: Labels) -> bool:
    """Whether there are too many different values for them to be classes."""
    labelled = (labels.numbers != NO_LABEL).sum()
    return len(labels.values) > max(_FEW, labelled / _LEAST_IMAGES_A_CLASS)


def _of_numbers(labels: Labels, word: str, numbers: np.ndarray) -> type[ComposedTask]:
    """Decides whether a column of numbers, called `word`, holds amounts or classes."""
    count = len(labels.values)
    names_classes = word in _LABEL_WORDS
    may_name_classes = names_classes or word == "target"
    if _may_be_numbered_tags(labels, may_name_classes):
        example = next(value for value in labels.values if "," in value)
        raise PBAError(
            f"In the column {labels.columns[0]!r}, {brief(example)} may be several tags or one "
            "number. Give --task multilabel or --task regression."
        )
    has_fractions = bool((numbers[np.isfinite(numbers)] % 1).any())
    are_many_amounts = count > _FEW and (has_fractions or not may_name_classes)
    if are_many_amounts or (has_fractions and not names_classes):
        _ask_if_written(labels, word)
        return Regression
    is_small_target = word == "target" and count <= _FEW
    looks_like_classes = count <= 2 or names_classes or is_small_target
    may_be_amounts = count > _FEW and numbers.min() > 1  # classes are counted from 0 or 1
    if _is_sparse(labels) or may_be_amounts or not looks_like_classes:
        may_be_written = count > _FEW and not has_fractions
        raise (
            _doubt(labels, "regression", "text") if may_be_written else _doubt(labels, "regression")
        )
    return Classification


def _may_be_numbered_tags(labels: Labels, has_name_of_labels: bool) -> bool:
    """Whether cells such as 2,5 may be tags, which are mostly in order and never repeat."""
    if not all(re.fullmatch(r"(0|[1-9]\d*)(,(0|[1-9]\d*))*", value) for value in labels.values):
        return False
    lists = [list(map(int, value.split(","))) for value in labels.values if "," in value]
    if not lists or any(len(set(numbers)) < len(numbers) for numbers in lists):
        return False
    ascend = all(numbers == sorted(numbers) for numbers in lists)
    alone = {int(value) for value in labels.values if "," not in value}
    combine = sum(alone.issuperset(numbers) for numbers in lists) > 5
    return has_name_of_labels or (ascend and combine)


def _ask_if_written(labels: Labels, word: str) -> None:
    """Raises if numbers look like codes, by leading zeros or by one length with any first digit."""
    values = labels.values
    example = next((value for value in values if re.match(r"0\d", value)), None)
    are_codes = all(value.isdecimal() and len(value) == len(values[0]) > 3 for value in values)
    if are_codes and (_CODES.search(word) or len({value[0] for value in values}) > 7):
        example = values[0]
    if example:
        raise PBAError(
            f"In the column {labels.columns[0]!r}, {brief(example)} may be text or an amount. Give "
            "--task text to read the digits off the images, or --task regression."
        )


def _of_several_columns(labels: Labels) -> type[ComposedTask]:
    flags = labels.flags()
    if flags is not None:
        is_complete = ~np.isnan(flags).any(1)
        counts = np.nansum(flags, 1)
        is_one_hot = (counts[is_complete] == 1).all() and counts.max() <= 1
        return Classification if is_one_hot else Multilabel
    table = labels.table()
    columns = [column[~np.isnan(column)] for column in table.T]
    if all(_holds_amounts(column) for column in columns if len(column)):
        return Regression
    refuse_unsure_flags(labels)
    example = ""
    not_numbers = np.argwhere(np.isinf(table))
    if len(not_numbers):
        row, column = not_numbers[0]
        example = f" (one holds {brief(labels.cells()[row][column])})"
    raise PBAError(
        f"Which columns hold the labels? There are {listing(list(map(repr, labels.columns)), 20)}, "
        f"which are neither all 0 and 1 nor all numbers{example}. "
        "Name one or more with --label-column."
    )


def _holds_amounts(column: np.ndarray) -> bool:
    return _is_numeric(column) and not np.isin(column, (-1, 0, 1)).all()


def _holds_tags(labels: Labels) -> bool:
    separator = tag_separator(labels)
    split = tags_of_values(labels)
    if all(listed(value) is not None for value in labels.values):
        return any(len(parts) != 1 for parts in split)
    uses = Counter(tag for parts in split for tag in set(parts))
    if max(map(len, split)) < 2 or max(uses.values()) < 2:
        return False
    alone = {parts[0] for parts in split if len(parts) == 1}
    combines = any(len(parts) > 1 and alone.issuperset(parts) for parts in split)
    word = column_word(labels.columns[0])
    is_plural = word.endswith("s") and word not in ("class", "species", "diagnosis", "status")
    if combines and separator == " " and _may_be_prose(word, split):
        raise _doubt(labels, "text", "multilabel")
    if combines and (separator in ";|" or is_plural):
        return True
    # "hot dog" beside "dog", or "animal|cat" beside "animal|dog", is still one class.
    if combines or (separator in ";|" and len(uses) < len(split)):
        raise _doubt(labels, "multilabel")
    return False


def _may_be_prose(word: str, split: list[list[str]]) -> bool:
    """Whether words may be a text. Tags do not repeat, and seldom change their order."""
    if word.removesuffix("s") in (*TEXT_COLUMNS, "line", "sentence", "caption"):
        return True
    if any(len(set(parts)) < len(parts) for parts in split):
        return True
    pairs = {pair for parts in split for pair in pairwise(parts)}
    return word not in _LABEL_WORDS and any(pair[::-1] in pairs for pair in pairs)


def _doubt(labels: Labels, *others: str) -> PBAError:
    stride = max(1, len(labels.values) // 3)
    examples = listing([brief(value) for value in labels.values[::stride][:3]])
    alternatives = " or ".join(f"--task {other}" for other in others)
    return PBAError(
        f"The column {labels.columns[0]!r} has {len(labels.values):,} different values, such as "
        f"{examples}. They may be classes or not. Give --task classification, or {alternatives}."
    )
