"""What a reader has to say about how it read the files."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple, Self

from pba.core.errors import PBAError


class Level(Enum):
    NOTE = auto()  # how the data was read
    WARNING = auto()
    QUESTION = auto()  # the command stops, and the text names the remedy


class Topic(Enum):
    """What a doubt is about, so that a caller can pass over those that do not concern it."""

    FILES = auto()  # which images there are, and their masks and boxes
    LABELS = auto()  # which folders or columns are to be learned
    SPLITS = auto()
    UNREAD_LABELS = auto()  # files that look like labels, and that no reader explains


class Doubt(NamedTuple):
    level: Level
    text: str
    topic: Topic

    @classmethod
    def note(cls, text: str, topic: Topic = Topic.FILES) -> Self:
        return cls(Level.NOTE, text, topic)

    @classmethod
    def warning(cls, text: str, topic: Topic = Topic.FILES) -> Self:
        return cls(Level.WARNING, text, topic)

    @classmethod
    def question(cls, text: str, topic: Topic = Topic.FILES) -> Self:
        return cls(Level.QUESTION, text, topic)


def ask_first_question(doubts: Iterable[Doubt]) -> None:
    for doubt in doubts:
        if doubt.level is Level.QUESTION:
            raise PBAError(doubt.text)
