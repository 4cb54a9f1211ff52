"""The search algorithm: Population Based Training over policies (Ho et al. 2019).

    start every member from the same weights, each with its own policy
    for each round:
        train every member for an interval, and score it on validation data     (member.py)
        each loser, by default the worst quarter,
            copies the weights of one of the best                               (exploit)
            and takes a mutated policy                                          (explore)
    return the policies that the best member's weights were trained under       (history.py)

A preset is a subclass. Everything here is a pure function of the seed and the scores, which is
what lets a search repeat and resume exactly.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from random import Random
from typing import ClassVar, NamedTuple

from pba.evolution.effects import Effect
from pba.evolution.history import Round
from pba.policy.forbid import without
from pba.policy.policy import Policy
from pba.policy.schedule import Schedule


class Assignment(NamedTuple):
    """In the next round a member trains under `policy`, on the weights of `parent`."""

    parent: int
    policy: Policy


Blocks = dict[str, list[float]]  # each finalist's smooth score, on each part of the validation set


@dataclass(frozen=True)
class PBT(ABC):
    population: int
    seed: int
    metric: str = "accuracy"
    forbidden: tuple[str, ...] = ()
    zooms: bool = False  # small images have no pixels to spare for it
    task: str = "classification"

    AVERAGED_SHARE: ClassVar[float] = 0  # of a round, over which the scored weights are averaged
    IS_SMOOTH: ClassVar[bool] = False  # rank by the smooth score, not by the metric itself

    def start(self) -> list[Assignment]:
        starters = islice(self.starters(Random(f"{self.seed}/start")), self.population)
        return [Assignment(n, without(policy, self.forbidden)) for n, policy in enumerate(starters)]

    def after(self, rounds: list[Round]) -> list[Assignment]:
        last = rounds[-1]
        rng = Random(f"{self.seed}/{last.stop}")
        ranking = last.ranking(self.metric)
        losers = [member for member in range(self.population) if member not in ranking]  # failed
        losers += self.losers(rounds, ranking)
        donors = [member for member in ranking if member not in losers][: self.quarter]

        members = [Assignment(member, did.policy) for member, did in enumerate(last.members)]
        for loser in losers:
            donor = rng.choice(donors)  # exploit
            policy = self.mutate(loser, donor, rounds, rng)  # explore
            members[loser] = Assignment(donor, without(policy, self.forbidden))
        return members

    @staticmethod
    @abstractmethod
    def interval(epochs: int) -> int:
        """The epochs of a round, from those of the search."""

    @abstractmethod
    def starters(self, rng: Random) -> Iterator[Policy]: ...

    @abstractmethod
    def mutate(self, member: int, donor: int, rounds: list[Round], rng: Random) -> Policy: ...

    @property
    def quarter(self) -> int:
        return max(1, self.population // 4)

    def losers(self, rounds: list[Round], ranking: list[int]) -> list[int]:
        """Those of the ranking that copy a better member now."""
        return ranking[self.population - self.quarter :]

    def latest_stop(self, start: int, epochs: int) -> int:
        """Of a round that begins at `start`."""
        return epochs

    @classmethod
    def finalist_count(cls, population: int) -> int:
        return 0

    def finalists(self, rounds: list[Round]) -> dict[str, Schedule]:
        """Schedules to train from scratch after the last round."""
        return {}

    def choose(self, rounds: list[Round], finalists: Blocks) -> str | None:
        """The finalist to export, or None for the best member's ancestry."""
        return None

    def effects(self, rounds: list[Round], finalists: Blocks) -> dict[str, Effect]:
        return {}
