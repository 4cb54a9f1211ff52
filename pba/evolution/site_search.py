"""The default preset where validation is at another site.

What is best at home is often the worst there, so most members start wide, from the first epoch.
Those never finish clean: a few clean epochs undo what protects a model at sites that validation
cannot show.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from random import Random

from pba.evolution.knob_search import KnobSearch
from pba.evolution.knob_space import GENTLER, STRONGER, KnobSpace
from pba.policy.knobs import SITE_KNOBS
from pba.policy.policy import Policy
from pba.policy.strength import scaled_value

_WIDER = 1.2  # with much more, a small network no longer learns its own site


class SiteSearch(KnobSearch):
    HAS_TRUNK = False

    def starters(self, rng: Random) -> Iterator[Policy]:
        assert self.screening, "the screen runs first"
        wide = self.screening.with_operations(self.usual.wide())
        yield wide
        yield _widened(wide, _WIDER)
        if wide.operations:  # a twin without them shows what they do
            yield replace(wide, operations=())
        else:
            yield _widened(wide, GENTLER)
        yield self.screening.fitted(self.usual.medium)  # in case the sites hardly differ
        for factor in cycle([STRONGER, GENTLER]):
            yield self._space.mutated(wide, factor, rng)

    def _finishes_clean(self, policy: Policy) -> bool:
        """No mutation changes the share, so it marks the lineages that started wide."""
        return policy.share <= self.usual.medium.share

    @property
    def _space(self) -> KnobSpace:
        assert self.screening, "the screen runs first"
        usual = self.usual._replace(heavy=self.usual.wide())
        return KnobSpace(usual, self.screening, self.zooms)


def _widened(policy: Policy, factor: float) -> Policy:
    values = {name: scaled_value(name, getattr(policy, name), factor) for name in SITE_KNOBS}
    return replace(policy, **values)  # type: ignore[arg-type]
