"""The columns of a table that tell where its images come from, such as patient_id."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from pba.core.questions import Question
from pba.formats.doubts import Doubt, Topic
from pba.formats.group_names import SOURCE_WORDS
from pba.formats.labels import as_number, is_missing, plain_number
from pba.formats.options import ReadOptions
from pba.formats.split_names import words_of
from pba.formats.tables.parsing import Table

_ID = "u?u?id|no|nr|num|number|name|code|key|idx|index|file|path"
_SOURCE_COLUMN = re.compile(
    rf"(source|anon|orig(inal)?|parent)?({SOURCE_WORDS}|user|individual|pid|mrn)(instance)?({_ID})?"
    rf"|(source|orig(inal)?|parent)(image|photo)({_ID})?"
)
_WHO = re.compile("(anon ?)?(pat|sub|participant|volunteer|donor|pid|mrn)")
_ID_COLUMN = re.compile(r".*\bu?u?id")
# These have few values or many, but do not say whose or which an image is.
_OTHER_COLUMN = re.compile(
    "class|label|categor|target|site|hospital|cent(er|re)|clinic|camera|device|scanner|annotat|fold"
    "|licen[cs]e|track|object|frame|slice|width|height|size|split"
)
_ROWS_JUDGED = 20_000
_FEWEST_IDS = 10
_FEWEST_IN_DOUBT = 5
_LEAST_SIZE = 1.5  # images of a group, on average


class GroupColumns(NamedTuple):
    columns: list[int]
    doubts: list[Doubt]

    def names(self, cells: list[str]) -> tuple[str, ...]:
        """The names of a row's groups, which are empty where it has none."""
        return tuple(_spelled(cells[column]) for column in self.columns)


def names_a_source(name: str) -> bool:
    return bool(_SOURCE_COLUMN.fullmatch("".join(words_of(name))))


def find_group_columns(
    table: Table, path: int, labels: Sequence[int], others: Sequence[int], options: ReadOptions
) -> GroupColumns:
    """Those of the `others` that keep images together. It asks about any that only might."""
    if not others or "independent" in options.assume:
        return GroupColumns([], [])
    rows = list({cells[path]: cells for _, cells in islice(table.rows(), _ROWS_JUDGED)}.values())
    answers = [tuple(row[column] for column in labels) for row in rows]
    may_ask = not options.group_column and not options.to_copy
    has_people = any(
        names_a_source(name) and _WHO.match(" ".join(words_of(name)))
        for column, name in enumerate(table.header)
        if column not in labels and column != path
    )
    found = GroupColumns([], [])
    for column in others:
        name = table.header[column]
        words = " ".join(words_of(name))
        cells = [_spelled(row[column]) for row in rows]
        pairs = [pair for pair in zip(cells, answers, strict=True) if pair[0]]
        count = len({cell for cell, _ in pairs})
        is_other = _OTHER_COLUMN.search(words) or (labels and _restates_labels(pairs))
        if names_a_source(name):
            # Beside patients, a visit or a series may be numbered anew for each.
            is_id = _tell_sources(cells) and (bool(_WHO.match(words)) or not has_people)
        else:
            is_id = bool(_ID_COLUMN.fullmatch(words)) and count >= _FEWEST_IDS and not is_other
        if is_id and (count < len(pairs) or names_a_source(name)):
            found.columns.append(column)
            text = f"The images of one {name!r} stay in one split."
            found.doubts.append(Doubt.note(text, Topic.SPLITS))
        elif may_ask and not (is_other or has_people) and _may_be_ids(pairs, count):
            Question(
                f"In {table.path}, several images share each value of the column {name!r}, as a "
                "patient's or a video's do.",
                "If they must stay in one split, name it with --group-column.",
                "independent",
            ).ask(options.assume)
    return found


def _spelled(cell: str) -> str:
    return "" if is_missing(cell) else plain_number(cell).casefold()


def _tell_sources(cells: list[str]) -> bool:
    """A few words are rather kinds, such as a scene that is indoor or outdoor."""
    values = set(cells) - {""}
    are_numbered = all(re.search(r"\d", value) for value in values) and not values <= {"0", "1"}
    return are_numbered or len(values) >= _FEWEST_IN_DOUBT


def _restates_labels(pairs: list[tuple[str, tuple[str, ...]]]) -> bool:
    return len(set(pairs)) == len({answer for _, answer in pairs})


def _may_be_ids(pairs: list[tuple[str, tuple[str, ...]]], count: int) -> bool:
    """Whether values repeat, and either look like P017 or all but settle the label."""
    if count < _FEWEST_IN_DOUBT or len(pairs) < _LEAST_SIZE * count:
        return False
    cells = {cell for cell, _ in pairs}
    if all(re.fullmatch(r"[^\W\d][\w-]*\d[\w-]*", cell) for cell in cells):
        return True
    if any(0 < as_number(cell) % 1 < 1 for cell in cells):  # a measure
        return False
    # How often an image has another label than the one before it of its value, and of any value.
    last: dict[str, tuple[str, ...]] = {}
    changes = 0
    for cell, answer in pairs:
        changes += last.get(cell, answer) != answer
        last[cell] = answer
    shares = [number / len(pairs) for number in Counter(answer for _, answer in pairs).values()]
    by_chance = (len(pairs) - count) * (1 - sum(share**2 for share in shares))
    return by_chance >= 10 and changes < by_chance / 10
