"""When the default search selects, and what each selection is about."""

from enum import Enum, auto
from typing import NamedTuple, Self

from pba.evolution.history import Round

# Shares of the epochs.
_FIRST_SELECTION = 0.4
_EARLY_FINISH, USUAL_FINISH, _LAST_SELECTION = 0.7, 0.85, 0.925


class Phase(Enum):
    WAIT = auto()  # nobody copies
    STRENGTH = auto()  # children try a stronger or a gentler policy
    EARLY_FINISH = auto()  # children finish clean from now on
    USUAL_FINISH = auto()  # all finish clean, but for the children
    LAST = auto()  # children change how they finish


class Milestones(NamedTuple):
    """The epochs after which a round always ends, whatever --interval is."""

    early_finish: int
    usual_finish: int
    last: int

    @classmethod
    def of(cls, epochs: int) -> Self:
        """They differ even in a search of four epochs."""
        last = min(round(_LAST_SELECTION * epochs), epochs - 1)
        usual = min(round(USUAL_FINISH * epochs), last - 1)
        early = min(round(_EARLY_FINISH * epochs), usual - 1)
        return cls(max(1, early), max(1, usual), max(1, last))


def phase_after(rounds: list[Round]) -> Phase:
    last = rounds[-1]
    passed = _passed(last)
    newly_passed = passed - _passed(rounds[-2]) if len(rounds) > 1 else passed
    for phase in (Phase.USUAL_FINISH, Phase.EARLY_FINISH, Phase.LAST):
        if phase in newly_passed:
            return phase
    if not passed and last.stop >= _FIRST_SELECTION * last.epochs:
        return Phase.STRENGTH
    return Phase.WAIT


def _passed(finished: Round) -> set[Phase]:
    """By the round's own plan, since a time limit may have shortened the search after it."""
    phases = (Phase.EARLY_FINISH, Phase.USUAL_FINISH, Phase.LAST)
    milestones = zip(phases, Milestones.of(finished.epochs), strict=True)
    return {phase for phase, epoch in milestones if finished.stop >= epoch}
