"""The default preset where validation is at another site.

What is best at home is often the worst there. So most members start wide, and none finishes clean
unless that turns out better at the other site.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from random import Random

from pba.evolution.history import Round
from pba.evolution.knob_search import KnobSearch
from pba.evolution.knob_space import GENTLER, STRONGER, KnobSpace
from pba.policy.knobs import SITE_KNOBS
from pba.policy.policy import Policy
from pba.policy.strength import scaled_value


class SiteSearch(KnobSearch):
    def starters(self, rng: Random) -> Iterator[Policy]:
        assert self.screening, "the screen runs first"
        wide = self.screening.with_operations(self.usual.wide())
        yield wide
        yield replace(_widened(wide, STRONGER), share=1)
        if wide.operations:  # a twin without them shows what they do
            yield replace(wide, operations=())
        else:
            yield _widened(wide, GENTLER)
        yield self.screening.fitted(self.usual.medium)  # in case the sites hardly differ
        for factor in cycle([STRONGER, GENTLER]):
            yield self._space.mutated(wide, factor, rng)

    def carried_on(self, policy: Policy, rounds: list[Round]) -> Policy:
        return policy

    @property
    def _space(self) -> KnobSpace:
        assert self.screening, "the screen runs first"
        usual = self.usual._replace(heavy=self.usual.wide())
        return KnobSpace(usual, self.screening, self.zooms)


def _widened(policy: Policy, factor: float) -> Policy:
    values = {name: scaled_value(name, getattr(policy, name), factor) for name in SITE_KNOBS}
    return replace(policy, **values)  # type: ignore[arg-type]
