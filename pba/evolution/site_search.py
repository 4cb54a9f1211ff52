"""The default preset for another site. The first member holds the place that the others must earn.

With labels there it is `robust`, and members are ranked at the site. Without, it is the screen's
schedule, and members are ranked on images from home that are changed to look like the site's.

A wide policy needs all epochs, so there is no trunk. Nor does it finish clean: a few clean epochs
undo what protects a model elsewhere.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from random import Random

from pba.evolution.knob_search import KnobSearch
from pba.evolution.knob_space import GENTLER, STRONGER
from pba.evolution.site_space import SHARE, SiteSpace
from pba.policy.policy import Policy
from pba.policy.strength import clean


class SiteSearch(KnobSearch):
    HAS_TRUNK = False
    INCUMBENT = 0

    def _finishes_clean(self, policy: Policy) -> bool:
        """No mutation changes the share, so it marks the lineages that started wide."""
        return policy.share < SHARE

    @property
    def _site(self) -> SiteSpace:
        assert self.screening, "the screen runs first"
        return SiteSpace(self.usual, self.screening)


class LabelledSiteSearch(SiteSearch):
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

    def _mutated(self, policy: Policy, factor: float, rng: Random) -> Policy:
        if self._site.screening.site_levels:
            return self._site.mutated(policy, factor, rng)
        return super()._mutated(policy, factor, rng)


class UnlabelledSiteSearch(SiteSearch):
    """An imitation cannot show what the hedge is worth, so every member keeps all of it."""

    def starters(self, rng: Random) -> Iterator[Policy]:
        return map(self._site.covering, self._space.starters(rng))

    @property
    def imitation(self) -> Policy | None:
        return self._site.imitation()

    def _mutated(self, policy: Policy, factor: float, rng: Random) -> Policy:
        return self._site.covering(super()._mutated(policy, factor, rng))
