"""The default preset: PBT among a few members, each of which asks a question of its own.

They branch from the screen's scout, with starters from flips alone to heavy. A member stops once
another has clearly beaten it, and a child takes its place if there is a new question to ask. A
child can win only by clearly beating its parent, so no mutation is exported by luck.
"""

import math
from collections.abc import Iterator
from itertools import islice
from random import Random

from pba.evolution.history import Round, after_the_trunk
from pba.evolution.knob_space import GENTLER, STRONGER, KnobSpace
from pba.evolution.pbt import PBT, Assignment
from pba.evolution.phases import FIRST_SELECTION, TRUNK, Phase, milestones, phase_after
from pba.evolution.screen import AVERAGED_SHARE
from pba.evolution.standings import Standings
from pba.policy.forbid import without
from pba.policy.policy import Policy
from pba.policy.strength import clean, is_clean, scaled, strength, with_smaller_shift

_ROUND = 0.2  # of the epochs
_EASED = 0.8  # the strength of a finish that is not clean


class KnobSearch(PBT):
    AVERAGED_SHARE = AVERAGED_SHARE
    IS_SMOOTH = True
    SCREENS = True
    HAS_TRUNK = True
    LATE_SEATS = 0.75  # of the population

    @staticmethod
    def usual_population(has_gpu: bool) -> int:
        return 8 if has_gpu else 4

    @staticmethod
    def interval(epochs: int) -> int:
        return math.ceil(_ROUND * epochs) + 1  # which leaves room for the milestones' rounding

    @classmethod
    def seats(cls, population: int) -> list[tuple[float, int]]:
        late = math.ceil(cls.LATE_SEATS * population)
        shared = TRUNK if cls.HAS_TRUNK else 0
        return [(FIRST_SELECTION - shared, population), (1 - FIRST_SELECTION, late)]

    def latest_stop(self, start: int, epochs: int) -> int:
        return min((epoch for epoch in milestones(epochs) if epoch > start), default=epochs)

    def starters(self, rng: Random) -> Iterator[Policy]:
        return self._space.starters(rng)

    def survivors(self, rounds: list[Round]) -> list[int]:
        standings = self._standings(rounds)
        phase = phase_after(rounds)
        if phase is Phase.WAIT:
            return standings.ranking
        is_finishing = phase in (Phase.USUAL_FINISH, Phase.LATE)
        kept: list[int] = []
        for member in standings.by_promise:
            parents = standings.unbeaten(member)
            if member in kept or any(standings.beats(other, member) for other in kept):
                continue
            if is_finishing and any(standings.is_ahead(parent, member) for parent in parents):
                continue
            # A child is of no use without the parents that it still has to beat.
            kept += [each for each in (*parents, member) if each not in kept]
        reserved = self._needs_a_child(rounds, kept)
        return kept[: max(1, self._late_seats - reserved)]

    def children(
        self, rounds: list[Round], survivors: list[int], rng: Random
    ) -> Iterator[Assignment]:
        phase = phase_after(rounds)
        seats = len(rounds[-1].active) if phase is Phase.WAIT else self._late_seats
        return islice(self._new_questions(rounds, survivors, rng), max(0, seats - len(survivors)))

    def next_policy(self, policy: Policy, rounds: list[Round]) -> Policy:
        if phase_after(rounds) is Phase.USUAL_FINISH and self._finishes_clean(policy):
            return clean(policy)
        return policy

    def winner(self, rounds: list[Round]) -> int:
        return self._standings(rounds).winner

    def _standings(self, rounds: list[Round]) -> Standings:
        return Standings(rounds, self.metric, self._incumbents)

    @property
    def _incumbents(self) -> tuple[int, ...]:
        """The starters that the others must clearly beat."""
        return ()

    def _needs_a_child(self, rounds: list[Round], kept: list[int]) -> bool:
        """When to finish clean is worth a seat in any search, and so is an open flip."""
        return phase_after(rounds) is Phase.EARLY_FINISH or bool(self._flips_to_try(rounds))

    def _new_questions(
        self, rounds: list[Round], survivors: list[int], rng: Random
    ) -> Iterator[Assignment]:
        """The survivors that are furthest ahead get the first children. Nothing is asked twice."""
        members = rounds[-1].members
        asked = {(n, self.next_policy(members[n].policy, rounds)) for n in survivors}
        for finished in after_the_trunk(rounds)[1:]:
            asked |= {
                (each.parent, each.policy)
                for n, each in finished.active.items()
                if each.parent != n
            }
        for donor in sorted(survivors, key=rounds[-1].ranking(self.metric).index):
            for variant in self._variants(donor, rounds, rng):
                child = Assignment(donor, without(variant, self.forbidden))
                if child not in asked:
                    asked.add(child)
                    yield child

    def _variants(self, donor: int, rounds: list[Round], rng: Random) -> list[Policy]:
        policy = rounds[-1].members[donor].policy
        phase = phase_after(rounds)
        if phase in (Phase.WAIT, Phase.STRENGTH) or not self._finishes_clean(policy):
            flipped = [policy.with_level(name, True) for name in self._flips_to_try(rounds)]
            ways = self._ways(donor, rounds)
            return flipped + [self._mutated(policy, factor, rng) for factor in ways]
        if is_clean(policy):
            return [with_smaller_shift(policy)]
        if phase is Phase.EARLY_FINISH:
            return [clean(policy), scaled(policy, GENTLER)]
        if phase is Phase.USUAL_FINISH:
            return [scaled(policy, _EASED), with_smaller_shift(clean(policy))]
        return [clean(policy)]

    def _mutated(self, policy: Policy, factor: float, rng: Random) -> Policy:
        return self._space.mutated(policy, factor, rng)

    def _flips_to_try(self, rounds: list[Round]) -> list[str]:
        if phase_after(rounds) is not Phase.STRENGTH:
            return []
        return self._space.untried_flips([each.policy for r in rounds for each in r.members])

    def _ways(self, donor: int, rounds: list[Round]) -> tuple[float, float]:
        """First the way that the evidence points: past the end of those tried if the donor stands
        there, or else toward the better of its neighbours.
        """
        standings = self._standings(rounds)
        members = rounds[-1].members
        ladder = sorted(standings.ranking, key=lambda member: strength(members[member].policy))
        rung = ladder.index(donor)
        if rung == len(ladder) - 1:
            return STRONGER, GENTLER
        if rung == 0 or standings.is_ahead(ladder[rung - 1], ladder[rung + 1]):
            return GENTLER, STRONGER
        return STRONGER, GENTLER

    def _finishes_clean(self, policy: Policy) -> bool:
        return True

    @property
    def _late_seats(self) -> int:
        return self.seats(self.population)[-1][1]

    @property
    def _space(self) -> KnobSpace:
        assert self.screening, "the screen runs first"
        return KnobSpace(self.usual, self.screening, self.zooms)
