"""The search algorithm: Population Based Training over policies.

    start every member from the same weights, each with its own policy
    for each round:
        train every member for an interval, and score it on validation data
        each member of the worst quarter
            copies the weights of one of the best quarter         (exploit)
            and takes a mutation of that one's policy             (explore)
    return the policies that the best member's weights were trained under

Everything here is a pure function of the seed and the scores, which is what lets a search repeat
and resume exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, repeat
from random import Random
from typing import NamedTuple

from pba.policy.forbid import without
from pba.policy.mutation import PAPER_START, mutate_paper, mutate_wide, wide_starters
from pba.policy.policy import Policy

_BURN_IN = 0.25  # the wide search first selects this far in: early scores favour weak policies


class Turn(NamedTuple):
    """In the next round a member trains `policy` on the weights of `parent`."""

    parent: int
    policy: Policy


@dataclass(frozen=True)
class Evolution:
    population: int
    seed: int
    paper: bool = False
    forbidden: tuple[str, ...] = ()
    zooms: bool = False  # small images have no pixels to spare for it

    def start(self) -> list[Turn]:
        rng = Random(f"{self.seed}/start")
        offered = repeat(PAPER_START) if self.paper else wide_starters(rng, self.zooms)
        policies = [without(policy, self.forbidden) for policy in islice(offered, self.population)]
        return [Turn(member, policy) for member, policy in enumerate(policies)]

    def next_round(
        self, policies: Sequence[Policy], ranking: Sequence[int], epoch: int, epochs: int
    ) -> list[Turn]:
        """`ranking` lists the members best first, and leaves out those that failed or diverged."""
        rng = Random(f"{self.seed}/{epoch}")
        quarter = max(1, self.population // 4)
        best = ranking[:quarter]
        replaced = [member for member in range(self.population) if member not in ranking]
        if self.paper or epoch >= _BURN_IN * epochs:
            replaced += ranking[self.population - quarter :]

        turns = [Turn(member, policy) for member, policy in enumerate(policies)]
        for member in replaced:
            donor = rng.choice(best)
            turns[member] = Turn(donor, self._explore(policies[donor], rng))
        return turns

    def _explore(self, policy: Policy, rng: Random) -> Policy:
        mutated = mutate_paper(policy, rng) if self.paper else mutate_wide(policy, rng, self.zooms)
        return without(mutated, self.forbidden)
