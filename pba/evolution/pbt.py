"""The search algorithm: Population Based Training over policies (Ho et al. 2019).

    start every member from the same weights, each with its own policy
    for each round:
        train every member for an interval, and score it on validation data     (member.py)
        each loser, by default the worst quarter,
            copies the weights of one of the best                               (exploit)
            and takes a mutation of that one's policy                           (explore)
    return the policies that the best member's weights were trained under       (history.py)

A preset is a subclass. Everything here is a pure function of the seed and the scores, which is
what lets a search repeat and resume exactly.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random
from typing import ClassVar, NamedTuple

from pba.evolution.history import Round
from pba.evolution.screening import Screening
from pba.policy.forbid import without
from pba.policy.policy import Policy
from pba.policy.starters import FOR_PICTURES, Starters


class Assignment(NamedTuple):
    """In the next round a member trains under `policy`, on the weights of `parent`."""

    parent: int
    policy: Policy


@dataclass(frozen=True)
class PBT(ABC):
    population: int
    seed: int
    metric: str = "accuracy"
    forbidden: Sequence[str] = ()
    zooms: bool = False  # small images have no pixels to spare for it
    usual: Starters = FOR_PICTURES  # the learner's
    screening: Screening | None = None

    AVERAGED_SHARE: ClassVar[float] = 0  # of a round, over which the scored weights are averaged
    IS_SMOOTH: ClassVar[bool] = False  # rank by the smooth score, not by the metric itself
    SCREENS: ClassVar[bool] = False  # it needs a `screening`

    def start(self) -> list[Assignment]:
        starters = islice(self.starters(Random(f"{self.seed}/start")), self.population)
        return [self._assignment(member, policy) for member, policy in enumerate(starters)]

    def after(self, rounds: list[Round]) -> list[Assignment]:
        last = rounds[-1]
        rng = Random(f"{self.seed}/{last.stop}")
        ranking = last.ranking(self.metric)
        failed = [member for member in range(self.population) if member not in ranking]
        losers = failed + self.losers(rounds, ranking)
        survivors = [member for member in ranking if member not in losers]

        members = [
            Assignment(member, self.next_policy(outcome.policy, rounds))
            for member, outcome in enumerate(last.members)
        ]
        children: Counter[int] = Counter()
        for loser in losers:
            donor = rng.choice(self.donors(loser, rounds, survivors))  # exploit
            policy = self.mutate(donor, children[donor], rounds, rng)  # explore
            members[loser] = self._assignment(donor, policy)
            children[donor] += 1
        return members

    def _assignment(self, parent: int, policy: Policy) -> Assignment:
        return Assignment(parent, without(policy, self.forbidden))

    @staticmethod
    def usual_population(has_gpu: bool) -> int:
        return 16

    @staticmethod
    @abstractmethod
    def interval(epochs: int) -> int:
        """The epochs of a round, from those of the search."""

    def latest_stop(self, start: int, epochs: int) -> int:
        """The epoch by which a round that begins at `start` must end."""
        return epochs

    @abstractmethod
    def starters(self, rng: Random) -> Iterator[Policy]: ...

    @property
    def quarter(self) -> int:
        return max(1, self.population // 4)

    def losers(self, rounds: list[Round], ranking: list[int]) -> list[int]:
        """The members that copy a better one now."""
        return ranking[self.population - self.quarter :]

    def donors(self, loser: int, rounds: list[Round], survivors: list[int]) -> list[int]:
        """The members that the loser may copy. The survivors come best first."""
        return survivors[: self.quarter]

    def next_policy(self, policy: Policy, rounds: list[Round]) -> Policy:
        """The policy that a member goes on with, if it keeps its weights."""
        return policy

    @abstractmethod
    def mutate(self, donor: int, siblings: int, rounds: list[Round], rng: Random) -> Policy:
        """The policy of a donor's child, which has so many older `siblings` in this round."""
