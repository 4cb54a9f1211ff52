"""The search algorithm: Population Based Training over policies (Ho et al. 2019).

    start every member from the same weights, each with its own policy
    for each round:
        train every member for an interval, and score it on validation data     (member.py)
        each member of the worst quarter
            copies the weights of one of the best quarter                       (exploit)
            and takes a mutation of that one's policy                           (explore)
    return the policies that the best member's weights were trained under       (history.py)

Everything here is a pure function of the seed and the scores, which is what lets a search repeat
and resume exactly.
"""

from dataclasses import dataclass
from itertools import islice
from random import Random
from typing import NamedTuple

from pba.evolution.history import Round
from pba.evolution.presets import Preset
from pba.policy.forbid import without
from pba.policy.policy import Policy


class Assignment(NamedTuple):
    """In the next round a member trains under `policy`, on the weights of `parent`."""

    parent: int
    policy: Policy


@dataclass(frozen=True)
class PBT:
    preset: Preset
    population: int
    seed: int
    metric: str = "accuracy"
    forbidden: tuple[str, ...] = ()
    zooms: bool = False  # small images have no pixels to spare for it

    def start(self) -> list[Assignment]:
        starters = self.preset.starters(Random(f"{self.seed}/start"), self.zooms)
        return [
            Assignment(member, without(policy, self.forbidden))
            for member, policy in enumerate(islice(starters, self.population))
        ]

    def after(self, last: Round) -> list[Assignment]:
        rng = Random(f"{self.seed}/{last.stop}")
        ranking, quarter = last.ranking(self.metric), max(1, self.population // 4)
        losers = [member for member in range(self.population) if member not in ranking]  # failed
        if last.stop >= self.preset.burn_in * last.epochs:
            losers += ranking[self.population - quarter :]

        members = [Assignment(member, did.policy) for member, did in enumerate(last.members)]
        for loser in losers:
            donor = rng.choice(ranking[:quarter])  # exploit
            policy = self.preset.mutate(last.members[donor].policy, rng, self.zooms)  # explore
            members[loser] = Assignment(donor, without(policy, self.forbidden))
        return members
