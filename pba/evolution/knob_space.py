"""The policies that the default search may try: its starters, and their mutations."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from random import Random
from typing import Any

from pba.evolution.phases import USUAL_FINISH
from pba.evolution.screening import Screening
from pba.evolution.site_space import SiteSpace
from pba.policy.knobs import SEARCHED_KNOBS, knob_named
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule
from pba.policy.starters import Starters
from pba.policy.strength import clean, is_clean, scaled, scaled_value, with_smaller_shift

STRONGER = 1.4
GENTLER = 0.7
_MOST_TIMES_USUAL = 3


@dataclass(frozen=True)
class KnobSpace:
    """The task says what is usual, and the screen what fits these images."""

    usual: Starters
    screening: Screening
    zooms: bool  # small images have no pixels to spare for it

    def starters(self, rng: Random) -> Iterator[Policy]:
        """From flips alone to heavy. A larger population has those of a smaller one, and more."""
        medium = self.screening.with_operations(self.usual.medium)
        heavy = self.screening.with_operations(
            replace(self.usual.heavy, zoom=0.5 if self.zooms else 1)
        )
        starters = [medium, clean(medium), heavy]
        if medium.operations:  # a twin without them shows what they do
            starters.append(replace(medium, operations=()))
        # Only a training can settle a flip that the screen left open.
        twins = []
        flipped = medium
        for name in self._open_flips():
            flipped = flipped.with_level(name, True)
            twins.append(flipped)
        if all(map(self.screening.nearly_keeps, self._open_flips())):
            twins.reverse()  # the one with all of them is then the likeliest to win
        starters += twins
        starters.insert(4, self.screening.without_doubts(self.usual.light))
        yield from starters
        for parent, factor in cycle([(heavy, STRONGER), (medium, GENTLER), (medium, STRONGER)]):
            yield self.mutated(parent, factor, rng)

    def untried_flips(self, tried: list[Policy]) -> list[str]:
        """The open flips that no member has had a place for."""
        return [name for name in self._open_flips() if not any(p.level(name) for p in tried)]

    def mutated(self, policy: Policy, factor: float, rng: Random) -> Policy:
        """Stronger and with one more knob, or gentler and with one fewer."""
        if is_clean(policy):  # it has no knob but its shift
            light = self.screening.without_doubts(self.usual.light)
            stronger = replace(light, mirror=policy.mirror, turn=policy.turn)
            return stronger if factor > 1 else with_smaller_shift(policy)
        child = scaled(policy, factor)
        in_use = [name for name in self._switchable() if name in child.in_use()]
        unused = [name for name in self._switchable() if name not in child.in_use()]
        if factor > 1 and unused:
            name = rng.choice(unused)
            child = child.with_level(name, self.usual.level(name))
        elif factor < 1 and in_use:
            name = rng.choice(in_use)
            child = child.with_level(name, knob_named(name).off)
        child = replace(
            self.screening.fitted(self._bounded(child)), mirror=policy.mirror, turn=policy.turn
        )
        if child == policy:  # it can go no further
            return scaled(policy, GENTLER)
        return child

    def first_guess(self, epochs: int) -> Schedule:
        """The screen's schedule: the medium starter, finished cleanly or widened for a site."""
        if self.screening.site_levels:
            policy = SiteSpace(self.usual, self.screening).first_guess()
            return Schedule.from_changes(epochs, [(0, policy)])
        policy = self.screening.with_operations(self.usual.medium)
        return finished_cleanly(policy, epochs)

    def _bounded(self, policy: Policy) -> Policy:
        for name, value in policy.knobs().items():
            knob = SEARCHED_KNOBS.get(name)
            if knob and not knob.is_all_or_nothing:
                most = scaled_value(name, self.usual.level(name), _MOST_TIMES_USUAL)
                policy = policy.with_level(name, min(value, most, key=knob.strength))
        return policy

    def _open_flips(self) -> list[str]:
        permitted = self.usual.medium.knobs().keys() - self.screening.forbidden
        return [
            name
            for name in ("mirror", "turn")
            if name in permitted and self.screening.verdict(name) == "unclear"
        ]

    def _switchable(self) -> list[str]:
        """Flips and shifts stay, since they are all that a clean finish has."""
        fixed = {"mirror", "turn", "shift"} if self.zooms else {"mirror", "turn", "shift", "zoom"}
        everything: dict[str, Any] = {name: self.usual.level(name) for name in SEARCHED_KNOBS}
        allowed = self.screening.with_operations(Policy(**everything)).in_use()
        return [name for name in allowed if name not in fixed]


def finished_cleanly(policy: Policy, epochs: int) -> Schedule:
    stages = [(0, policy)]
    finish = round(USUAL_FINISH * epochs)
    if finish < epochs:
        stages.append((finish, clean(policy)))
    return Schedule.from_changes(epochs, stages)
