"""Doubts about the data that only the user can settle, with --assume."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from pba.core.errors import PBAError

# What each value of --assume does.
ASSUMPTIONS = {
    "independent": "take the images for unrelated, whatever their names and likeness suggest",
    "made-splits": "take that split from the training images",
    "known-classes": "leave those labels out",
    "exact-labels": "take every label as it is written",
    "absent-tags": "read an empty cell as 0",
    "backgrounds": "take them to show no object",
    "resized": "scale the boxes with their images",
    "upright-masks": "take the masks to be drawn on the upright images",
    "fixed-labels": "keep the labels as they are while the images move",
    "first-page": "use the first page of each",
    "stacks-are-bands": "take the pages of each for its bands",
}


_MOST_UNKNOWN = 0.05  # of a split's labels


class Unanswered(PBAError):
    """The data could be read, but going on could give a wrong model or number."""


class Question(NamedTuple):
    finding: str
    remedy: str  # for a user who does not want the assumption
    assumption: str

    def ask(self, assumed: Collection[str]) -> str:
        """Stops, unless --assume has the answer. Then it returns a note of what was done."""
        effect = ASSUMPTIONS[self.assumption]
        if self.assumption in assumed:
            return f"{self.finding} You chose to {effect}."
        raise Unanswered(
            f"{self.finding} {self.remedy} Or give --assume {self.assumption}, to {effect}."
        )


def unknown_labels(
    finding: str,
    names: Collection[str],
    known: Collection[str],
    share: float,
    assumed: Collection[str],
) -> str:
    """A note on labels that are left out, or a question if they are many or may be misspelt."""
    spellings = [name.casefold() for name in known]
    # Numbered names, such as class11 and class12, are alike without being misspelt.
    may_be_misspelt = any(
        name.casefold() in spellings
        or (not re.search(r"\d", name) and get_close_matches(name.casefold(), spellings, 1, 0.8))
        for name in islice(names, 100)
    )
    if share <= _MOST_UNKNOWN and not may_be_misspelt:
        return f"{finding} They are left out."
    remedy = "Name them as in train, or add training images of them."
    return Question(finding, remedy, "known-classes").ask(assumed)
