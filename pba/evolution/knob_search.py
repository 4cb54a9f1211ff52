"""The default preset: PBT among a few starters that differ in strength.

Strong augmentation looks bad until training ends on clean images. So until the clean finish has
shown its effect, a member gives way only to one that is ahead although it is at least as strong.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from pba.evolution.blocks import gap_between
from pba.evolution.history import Round, ancestry
from pba.evolution.knob_space import GENTLER, STRONGER, KnobSpace
from pba.evolution.pbt import PBT
from pba.evolution.phases import Phase, milestones, phase_after
from pba.policy.policy import Policy
from pba.policy.strength import clean, is_clean, scaled, strength

_ROUND = 0.15  # of the epochs
_CLEAR_LEAD = 0.02  # in the score, and also more than its standard error
_LEAST_SHIFT_TO_CUT = 1 / 24
_EASED = (0.8, 0.5, 0.25)  # the strengths at which a donor's children go on, as it finishes clean


class KnobSearch(PBT):
    AVERAGED_SHARE = 1 / 3
    IS_SMOOTH = True
    SCREENS = True

    @staticmethod
    def usual_population(has_gpu: bool) -> int:
        return 8 if has_gpu else 4

    @staticmethod
    def interval(epochs: int) -> int:
        return math.ceil(_ROUND * epochs)

    def latest_stop(self, start: int, epochs: int) -> int:
        return min((epoch for epoch in milestones(epochs) if epoch > start), default=epochs)

    def starters(self, rng: Random) -> Iterator[Policy]:
        return self._space.starters(rng)

    def losers(self, rounds: list[Round], ranking: list[int]) -> list[int]:
        phase = phase_after(rounds)
        if phase is Phase.WAIT:
            return []
        if phase is Phase.LATE:
            return ranking[1:][-self.quarter :]
        outdone = [member for member in ranking if _stronger_leaders(rounds[-1], member, ranking)]
        if phase is Phase.EARLY_FINISH and not outdone:
            return _nearest_to_outdone(rounds[-1], ranking)[:1]
        return outdone[-self.quarter :]

    def donors(self, loser: int, rounds: list[Round], survivors: list[int]) -> list[int]:
        last = rounds[-1]
        phase = phase_after(rounds)
        ranking = last.ranking(self.metric)
        if loser not in ranking:  # it failed
            return survivors[: self.quarter]
        better = [each for each in survivors if ranking.index(each) < ranking.index(loser)]
        preferred = []
        if phase is Phase.EARLY_FINISH:
            # The stronger a policy, the more it gains from finishing early.
            preferred = sorted(better, key=lambda each: -strength(last.members[each].policy))
        elif phase is not Phase.LATE:
            preferred = _stronger_leaders(last, loser, better)
        return (preferred or better)[: self.quarter]

    def next_policy(self, policy: Policy, rounds: list[Round]) -> Policy:
        if phase_after(rounds) is Phase.USUAL_FINISH:
            return clean(policy)
        return policy

    def mutate(self, donor: int, siblings: int, rounds: list[Round], rng: Random) -> Policy:
        """Children of one donor each try something else."""
        phase = phase_after(rounds)
        policy = rounds[-1].members[donor].policy
        if phase in (Phase.WAIT, Phase.STRENGTH):
            return self._space.mutated(policy, GENTLER if siblings % 2 else STRONGER, rng)
        if phase is not Phase.USUAL_FINISH and not siblings:
            if not is_clean(policy):
                return clean(policy)
            if policy.shift >= _LEAST_SHIFT_TO_CUT:
                return replace(policy, shift=round(policy.shift / 4, 4))
        return scaled(_before_its_finish(rounds, donor), _EASED[siblings % len(_EASED)])

    @property
    def _space(self) -> KnobSpace:
        assert self.screening, "the screen runs first"
        return KnobSpace(self.usual, self.screening, self.zooms)


def _stronger_leaders(finished: Round, member: int, others: list[int]) -> list[int]:
    """The others that are clearly ahead of the member, although they are at least as strong."""
    own = finished.members[member]
    leaders = []
    for other in others:
        theirs = finished.members[other]
        gap = gap_between(own.blocks, theirs.blocks)
        is_ahead = gap.value > max(_CLEAR_LEAD, gap.error)
        if is_ahead and strength(theirs.policy) >= strength(own.policy):
            leaders.append(other)
    return leaders


def _nearest_to_outdone(finished: Round, ranking: list[int]) -> list[int]:
    """All but the best, by how much stronger each is than any that is ahead of it."""
    strengths = [strength(finished.members[member].policy) for member in ranking]
    places = range(1, len(ranking))
    places_in_order = sorted(places, key=lambda place: strengths[place] - max(strengths[:place]))
    return [ranking[place] for place in places_in_order]


def _before_its_finish(rounds: list[Round], member: int) -> Policy:
    line = zip(rounds, ancestry(rounds, member), strict=True)
    policies = [finished.members[who].policy for finished, who in line]
    unclean = [policy for policy in policies if not is_clean(policy)]
    return (unclean or policies)[-1]
