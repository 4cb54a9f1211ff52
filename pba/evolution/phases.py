"""When the default search selects, and what each selection is about."""

from enum import Enum, auto

from pba.evolution.history import Round

# Shares of the epochs.
_FIRST_SELECTION = 0.4
_EARLY_FINISH = 0.7
USUAL_FINISH = 0.85
_LATE_SELECTIONS = (0.92, 0.96)


class Phase(Enum):
    WAIT = auto()  # nobody copies
    STRENGTH = auto()  # children try a stronger policy
    EARLY_FINISH = auto()  # children finish clean from now on
    USUAL_FINISH = auto()  # all finish clean, but for the children
    LATE = auto()  # children change how they finish


def milestones(epochs: int) -> dict[int, Phase]:
    """The epochs after which a round ends, whatever --interval is, and what is then selected.

    In a short search they move forward, so that each has an epoch of its own.
    """
    wanted = [(_EARLY_FINISH, Phase.EARLY_FINISH), (USUAL_FINISH, Phase.USUAL_FINISH)]
    wanted += [(share, Phase.LATE) for share in _LATE_SELECTIONS]
    found = {}
    epoch = epochs
    for share, phase in reversed(wanted):
        epoch = max(1, min(round(share * epochs), epoch - 1))
        found[epoch] = phase
    return dict(sorted(found.items()))


def phase_after(rounds: list[Round]) -> Phase:
    last = rounds[-1]
    passed = _passed(last)
    passed_before = _passed(rounds[-2]) if len(rounds) > 1 else []
    newly_passed = passed[len(passed_before) :]
    if Phase.USUAL_FINISH in newly_passed:
        return Phase.USUAL_FINISH
    if newly_passed:
        return newly_passed[-1]
    if not passed and last.stop >= _FIRST_SELECTION * last.epochs:
        return Phase.STRENGTH
    return Phase.WAIT


def _passed(finished: Round) -> list[Phase]:
    """The phases passed, by the round's own plan: a time limit may since have cut the search."""
    return [phase for epoch, phase in milestones(finished.epochs).items() if epoch <= finished.stop]
