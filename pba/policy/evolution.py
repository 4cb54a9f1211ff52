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
from itertools import chain, islice
from random import Random
from typing import NamedTuple

from pba.policy.forbid import without
from pba.policy.mutation import PAPER_START, mutate_paper, mutate_wide, wide_starters
from pba.policy.policy import NAMED_POLICIES, Policy

_BURN_IN = 0.25
_MEMBERS_PER_RIVAL = 8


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
    large_images: bool = False

    def rivals(self) -> list[Policy]:
        """The first members run TrivialAugment and are never replaced, though they can be copied.

        Strong augmentation ranks low early on and pays off late; this keeps it in the race.
        """
        names = ["trivial-zoom" if self.large_images else "trivial", "trivial-unflipped"]
        count = 0 if self.paper else self.population // _MEMBERS_PER_RIVAL
        return [NAMED_POLICIES[name] for name in names[:count]]

    def start(self) -> list[Turn]:
        if self.paper:
            policies = [without(PAPER_START, self.forbidden)] * self.population
        else:
            offered = chain(self.rivals(), wide_starters(Random(f"{self.seed}/start")))
            policies = [without(p, self.forbidden) for p in islice(offered, self.population)]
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
            exposed = [m for m in reversed(ranking[quarter:]) if m >= len(self.rivals())]
            replaced += exposed[: max(0, quarter - len(replaced))]

        mutate = mutate_paper if self.paper else mutate_wide
        turns = [Turn(member, policy) for member, policy in enumerate(policies)]
        for member in replaced:
            donor = rng.choice(best)
            turns[member] = Turn(donor, without(mutate(policies[donor], rng), self.forbidden))
        return turns
