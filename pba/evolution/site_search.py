"""The default preset for another site. The first member holds the place that the others must earn.

With labels there it is `robust`, with the screen's schedule next in line, and members are ranked at
the site. Without, it is the screen's schedule, and members are ranked on images from home that are
changed to look like the site's.

A wide policy needs all epochs, so there is no trunk. Nor does it finish clean: a few clean epochs
undo what protects a model elsewhere.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from random import Random

from pba.evolution.history import Round, ancestry
from pba.evolution.knob_search import KnobSearch
from pba.evolution.knob_space import GENTLER, STRONGER
from pba.evolution.pbt import Assignment
from pba.evolution.phases import Phase, phase_after
from pba.evolution.site_space import SHARE, SiteSpace
from pba.policy.policy import Policy
from pba.policy.strength import clean

_FIRST, _SECOND = 0, 1  # of the starters
_SEATS_FOR_A_DUEL = 3  # `robust`, its rival, and the child of both


class SiteSearch(KnobSearch):
    HAS_TRUNK = False

    @property
    def _incumbents(self) -> tuple[int, ...]:
        return (_FIRST,)

    def _finishes_clean(self, policy: Policy) -> bool:
        """No mutation changes the share, so it marks the lineages that started wide."""
        return policy.share < SHARE

    @property
    def _site(self) -> SiteSpace:
        assert self.screening, "the screen runs first"
        return SiteSpace(self.usual, self.screening)


class LabelledSiteSearch(SiteSearch):
    LATE_SEATS = 1  # since two of them may go to incumbents

    def starters(self, rng: Random) -> Iterator[Policy]:
        site = self._site
        yield site.robust()
        if not site.screening.site_levels:
            yield from self._space.starters(rng)
        first = site.first_guess()
        yield first
        # The labels can tell whether the hedge is needed.
        medium = site.screening.with_operations(self.usual.medium)
        yield site.covering(medium, site.found_levels())
        yield site.covering(clean(medium))
        if first.operations:  # a twin without them shows what they do
            yield replace(first, operations=())
        for factor in cycle([STRONGER, GENTLER]):
            yield self._mutated(first, factor, rng)

    def is_robust(self, rounds: list[Round], member: int) -> bool:
        return set(ancestry(rounds, member)) == {_FIRST}

    @property
    def _incumbents(self) -> tuple[int, ...]:
        """A few labels must not talk us out of what would be exported without any."""
        return (_FIRST, _SECOND) if self._site.screening.site_levels else (_FIRST,)

    def _needs_a_child(self, rounds: list[Round], kept: list[int]) -> bool:
        if self.population < _SEATS_FOR_A_DUEL:  # the child would cost `robust` its only rival
            return False
        return bool(self._duel(rounds, kept)) or super()._needs_a_child(rounds, kept)

    def _new_questions(
        self, rounds: list[Round], survivors: list[int], rng: Random
    ) -> Iterator[Assignment]:
        duel = self._duel(rounds, survivors)
        if duel:
            yield duel
        yield from super()._new_questions(rounds, survivors, rng)

    def _duel(self, rounds: list[Round], kept: list[int]) -> Assignment | None:
        """If `robust` still stands before the last round, a copy of it takes its rival's policy.

        Two whole trainings make different mistakes, which on few images can hide a large gap.
        Two that part this late differ by little but their policies.
        """
        robust = [member for member in kept if self.is_robust(rounds, member)]
        rivals = [member for member in kept if member not in robust]
        if phase_after(rounds) is not Phase.LATE or not robust or not rivals:
            return None
        return Assignment(robust[0], rounds[-1].members[rivals[0]].policy)

    def _mutated(self, policy: Policy, factor: float, rng: Random) -> Policy:
        if self._site.screening.site_levels:
            return self._site.mutated(policy, factor, rng)
        return super()._mutated(policy, factor, rng)


class UnlabelledSiteSearch(SiteSearch):
    """An imitation cannot show what the hedge or varied colours are worth, so all keep them."""

    def starters(self, rng: Random) -> Iterator[Policy]:
        return map(self._site.hedged, self._space.starters(rng))

    @property
    def imitation(self) -> Policy | None:
        return self._site.imitation()

    def _mutated(self, policy: Policy, factor: float, rng: Random) -> Policy:
        return self._site.hedged(super()._mutated(policy, factor, rng))
