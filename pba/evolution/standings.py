"""Who is ahead after a round of the default search, and how surely.

Strong augmentation looks bad until training ends on clean images. So until then the best policy
is taken to be the leader's or a stronger one, and a lead over a stronger member counts for little.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from pba.evolution.history import Round, after_the_trunk, ancestry
from pba.evolution.phases import has_finished_clean
from pba.policy.strength import strength

_TRAINING_NOISE = 0.04  # the deviation of a whole training's score, beyond what its images show
_CLEAR = 1.5  # standard errors
_CATCH_UP = 0.5  # the gap to a gentler member that can still be made up


@dataclass(frozen=True)
class Standings:
    rounds: list[Round]
    metric: str
    incumbents: tuple[int, ...] = ()  # starters that count as parents of all who come after them

    @cached_property
    def by_promise(self) -> list[int]:
        """The leader, then those that may catch up with it, then the rest."""
        leader, *others = self.ranking
        return [leader, *sorted(others, key=lambda each: not self._may_catch_up(each, leader))]

    @property
    def winner(self) -> int:
        """The best of those that have earned each of their mutations."""
        return next(member for member in self.ranking if not self.unbeaten(member))

    def unbeaten(self, member: int) -> list[int]:
        """The members that went on unchanged where this lineage mutated, and that it has not
        clearly beaten. The eldest comes first.
        """
        return [parent for parent in self._parents(member) if not self._outdoes(member, parent)]

    def _outdoes(self, member: int, parent: int) -> bool:
        """Once any member has clearly beaten an incumbent, being ahead of that is enough."""
        if parent not in self.reigning:
            return self.beats(member, parent)
        is_beaten = any(self.beats(each, parent) for each in self.ranking)
        return is_beaten and self.is_ahead(member, parent)

    @cached_property
    def reigning(self) -> list[int]:
        """The incumbents that still train, each for as long as it is ahead of those before it."""
        found: list[int] = []
        for member in self.incumbents:
            is_left = member in self.ranking and set(self._line(member)) == {member}
            if is_left and all(self.is_ahead(member, elder) for elder in found):
                found.append(member)
        return found

    def beats(self, member: int, other: int) -> bool:
        """The member is clearly ahead, by more than the other could make up."""
        last = self.rounds[-1]
        gap = last.members[other].gap_to(last.members[member])
        noise = training_noise(self.rounds, self._line(member), self._line(other))
        head_start = _CATCH_UP if self._may_catch_up(other, member) else 0
        return gap.value > head_start + _CLEAR * math.hypot(gap.error, noise)

    def is_ahead(self, member: int, other: int) -> bool:
        return self.ranking.index(member) < self.ranking.index(other)

    @cached_property
    def ranking(self) -> list[int]:
        return self.rounds[-1].ranking(self.metric)

    def _line(self, member: int) -> list[int]:
        return ancestry(self.rounds, member)

    def _parents(self, member: int) -> list[int]:
        line = self._line(member)
        first = len(self.rounds) - len(after_the_trunk(self.rounds))  # the round of the starters
        parents = list(takewhile(lambda each: each != member, self.reigning))
        for number in range(first + 1, len(line)):
            donor = line[number - 1]
            is_a_copy = line[number] != donor
            if is_a_copy and donor in self.ranking and set(self._line(donor)[number:]) == {donor}:
                parents.append(donor)
        return list(dict.fromkeys(parents))

    def _may_catch_up(self, member: int, other: int) -> bool:
        """The member is the stronger, and that still holds it back."""
        last = self.rounds[-1]
        if has_finished_clean(last):
            return False
        return strength(last.members[member].policy) > strength(last.members[other].policy)


def training_noise(rounds: list[Round], line: list[int], other_line: list[int]) -> float:
    """The deviation of the gap between two lineages that only luck has set apart."""
    steps = zip(rounds, line, other_line, strict=False)
    epochs_apart = sum(finished.stop - finished.start for finished, a, b in steps if a != b)
    return _TRAINING_NOISE * math.sqrt(2 * epochs_apart / rounds[-1].stop)
