"""When the default search selects, and what each selection is about."""

from enum import Enum, auto

from pba.evolution.history import Round

# Shares of the epochs.
TRUNK = 0.3
FIRST_SELECTION = 0.5
_EARLY_FINISH = 0.7
USUAL_FINISH = 0.85
_LATE_SELECTION = 0.92


class Phase(Enum):
    WAIT = auto()  # nobody copies or stops
    STRENGTH = auto()  # children try a stronger or a gentler policy
    EARLY_FINISH = auto()  # children finish clean from now on
    USUAL_FINISH = auto()  # all finish clean, but for the children
    LATE = auto()  # children finish with a smaller shift


def milestones(epochs: int) -> dict[int, Phase]:
    """The epochs after which a round ends, whatever --interval is, and what is then selected.

    The first ends the trunk. In a short search they move forward, so that each has an epoch of
    its own.
    """
    wanted = [
        (TRUNK, Phase.WAIT),
        (FIRST_SELECTION, Phase.STRENGTH),
        (_EARLY_FINISH, Phase.EARLY_FINISH),
        (USUAL_FINISH, Phase.USUAL_FINISH),
        (_LATE_SELECTION, Phase.LATE),
    ]
    found = {}
    epoch = epochs
    for share, phase in reversed(wanted):
        epoch = max(1, min(round(share * epochs), epoch - 1))
        found[epoch] = phase
    return dict(sorted(found.items()))


def trunk_epochs(epochs: int) -> int:
    return min(milestones(epochs))


def phase_after(rounds: list[Round]) -> Phase:
    passed = _passed(rounds[-1])
    passed_before = _passed(rounds[-2]) if len(rounds) > 1 else []
    newly_passed = passed[len(passed_before) :]
    if Phase.USUAL_FINISH in newly_passed:
        return Phase.USUAL_FINISH
    if newly_passed:
        return newly_passed[-1]
    if passed[-1:] == [Phase.STRENGTH]:
        return Phase.STRENGTH
    return Phase.WAIT


def has_finished_clean(finished: Round) -> bool:
    """Every member has had some of its clean finish, so that a strong one no longer looks bad."""
    return Phase.LATE in _passed(finished) or finished.stop >= finished.epochs


def _passed(finished: Round) -> list[Phase]:
    """The phases passed, by the round's own plan: a time limit may since have cut the search."""
    return [phase for epoch, phase in milestones(finished.epochs).items() if epoch <= finished.stop]
