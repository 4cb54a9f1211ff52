"""The built-in tasks by name, and which of them some labels mean."""

import re
from collections import Counter
from pkgutil import resolve_name
from typing import Any

import numpy as np

from pba.config.choices import TASKS
from pba.errors import PBAError
from pba.errors.wording import brief, listing
from pba.tasks.classification import Classification
from pba.tasks.full import FullTask
from pba.tasks.labels import NO_LABEL, Labels
from pba.tasks.multilabel import Multilabel, tag_separator, tags
from pba.tasks.reading import Wanted
from pba.tasks.regression import Regression
from pba.tasks.text import Text

CLASS_COLUMNS = ("label", "class", "classname", "category")
TEXT_COLUMNS = Text.WANTED.columns
_FEW = 20  # values, up to which numbers may as well name classes
_LEAST_IMAGES_A_CLASS = 2  # on average; with fewer, labels are hardly classes


def built_in_task(given: Any) -> type[FullTask] | None:
    """The task that --task names, unless it was left open or is the user's own."""
    if isinstance(given, str) and given in TASKS:
        return resolve_name(TASKS[given])
    return None


def wanted_by(given: Any) -> Wanted:
    task = built_in_task(given)
    return task.WANTED if task else Wanted(is_open=True)


def column_word(name: str) -> str:
    return "".join(filter(str.isalpha, name)).lower()


def task_meant(labels: Labels) -> type[FullTask]:
    """Raises where the labels could mean two things."""
    if not labels.columns or not labels.values:
        return Classification
    if len(labels.columns) > 1:
        return _of_several_columns(labels)
    word = column_word(labels.columns[0])
    numbers = labels.table()[:, 0]
    if word in TEXT_COLUMNS:
        return Text
    if word in ("tags", "tag"):
        return Multilabel
    given = numbers[~np.isnan(numbers)]
    is_numeric = len(given) > 0 and np.isfinite(given).mean() >= 0.9
    if not is_numeric and _holds_tags(labels):
        return Multilabel

    count = len(labels.values)
    is_sparse = count > max(_FEW, (labels.numbers != NO_LABEL).sum() / _LEAST_IMAGES_A_CLASS)
    if not is_numeric:
        if is_sparse:
            raise _doubt(labels, "text", "multilabel")
        return Classification
    names_classes = word in (*CLASS_COLUMNS, "labels", "classes", "classid", "labelid")
    has_fractions = bool((given[np.isfinite(given)] % 1).any())
    if count > _FEW and (has_fractions or not (names_classes or word == "target")):
        return Regression
    if has_fractions and not names_classes:
        return Regression
    if is_sparse or (count > 2 and not names_classes and (word != "target" or count > _FEW)):
        raise _doubt(labels, "regression")
    return Classification


def _of_several_columns(labels: Labels) -> type[FullTask]:
    flags = labels.flags()
    if flags is not None:
        return Classification if (flags.sum(1)[~np.isnan(flags).any(1)] == 1).all() else Multilabel
    columns = [column[~np.isnan(column)] for column in labels.table().T]
    if all(
        np.isfinite(c).mean() >= 0.9 and not np.isin(c, (-1, 0, 1)).all() for c in columns if len(c)
    ):
        return Regression
    odd = [brief(labels.cells()[row][n]) for row, n in np.argwhere(np.isinf(labels.table()))[:1]]
    raise PBAError(
        f"Which columns hold the labels? There are {listing(list(map(repr, labels.columns)), 20)}, "
        f"which are neither all 0 and 1 nor all numbers{f' (one holds {odd[0]})' if odd else ''}. "
        "Name one or more with --label-column."
    )


def _holds_tags(labels: Labels) -> bool:
    separator = tag_separator(labels.values)
    split = [tags(value, separator) for value in labels.values]
    uses = Counter(tag for parts in split for tag in set(parts))
    if max(map(len, split)) < 2 or max(uses.values()) < 2:
        return False
    alone = {parts[0] for parts in split if len(parts) == 1}
    combines = any(len(parts) > 1 and alone.issuperset(parts) for parts in split)
    is_listed = all(re.fullmatch(r"\[.*\]", value) for value in labels.values)
    is_plural = column_word(labels.columns[0]).endswith(("labels", "classes", "s"))
    is_plural &= column_word(labels.columns[0]) not in ("class", "species", "diagnosis", "status")
    if is_listed or (combines and (separator in ";|" or is_plural)):
        return True
    # "hot dog" beside "dog", or "animal|cat" beside "animal|dog", is still one class.
    if combines or (separator in ";|" and len(uses) < len(split)):
        raise _doubt(labels, "multilabel")
    return False


def _doubt(labels: Labels, *others: str) -> PBAError:
    examples = listing(
        [brief(value) for value in labels.values[:: len(labels.values) // 3 or 1][:3]]
    )
    return PBAError(
        f"The column {labels.columns[0]!r} has {len(labels.values):,} different values, such as "
        f"{examples}. They may be classes or not. Give --task classification, or "
        f"{' or '.join(f'--task {other}' for other in others)}."
    )
