"""Doubts about the data that only the user can settle, with --assume."""

from collections.abc import Collection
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
    "first-bands": "use the first bands as grey, or as red, green and blue",
}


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
