"""The search algorithm: Population Based Training over policies (Ho et al. 2019).

    start every member from the same weights, each with its own policy
    for each round:
        train the members for an interval, and score them on validation data    (member.py)
        the survivors, by default the best three quarters, go on
        each other member stops, or has a child in its place, which
            copies the weights of a survivor                                    (exploit)
            and takes a mutation of that one's policy                           (explore)
    return the policies that the winner's weights were trained under            (history.py)

A preset is a subclass. Everything here is a pure function of the seed and the scores, which is
what lets a search repeat and resume exactly.
"""

from abc import ABC, abstractmethod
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
    HAS_TRUNK: ClassVar[bool] = False  # its members go on from the screen's scout

    def next_round(self, rounds: list[Round]) -> dict[int, Assignment]:
        """What each member does. One that is left out is idle."""
        if not rounds or rounds[-1].is_trunk:
            starters = islice(self.starters(Random(f"{self.seed}/start")), self.population)
            return {
                member: self._assignment(0 if rounds else member, policy)
                for member, policy in enumerate(starters)
            }
        last = rounds[-1]
        survivors = self.survivors(rounds)
        members = {
            member: Assignment(member, self.next_policy(last.members[member].policy, rounds))
            for member in survivors
        }
        ranking = last.ranking(self.metric)
        failed = [member for member in last.active if member not in ranking]
        losers = [member for member in ranking if member not in survivors]
        idle = [member for member in range(self.population) if member not in last.active]
        children = self.children(rounds, survivors, Random(f"{self.seed}/{last.stop}"))
        for member, child in zip([*failed, *losers, *idle], children, strict=False):
            members[member] = self._assignment(*child)
        return dict(sorted(members.items()))

    def _assignment(self, parent: int, policy: Policy) -> Assignment:
        return Assignment(parent, without(policy, self.forbidden))

    @staticmethod
    def usual_population(has_gpu: bool) -> int:
        return 16

    @staticmethod
    @abstractmethod
    def interval(epochs: int) -> int:
        """The epochs of a round, from those of the search."""

    @classmethod
    def seats(cls, population: int) -> list[tuple[float, int]]:
        """Shares of the epochs, and the most members that train in each. The trunk is not here."""
        return [(1, population)]

    @property
    def imitation(self) -> Policy | None:
        """The change under which members are ranked, to stand in for a site without labels."""
        return None

    def latest_stop(self, start: int, epochs: int) -> int:
        """The epoch by which a round that begins at `start` must end."""
        return epochs

    @abstractmethod
    def starters(self, rng: Random) -> Iterator[Policy]: ...

    @abstractmethod
    def survivors(self, rounds: list[Round]) -> list[int]:
        """The members that go on from their own weights, best first."""

    @abstractmethod
    def children(
        self, rounds: list[Round], survivors: list[int], rng: Random
    ) -> Iterator[Assignment]:
        """Copies of survivors with mutated policies, for as many places as are to be filled."""

    def next_policy(self, policy: Policy, rounds: list[Round]) -> Policy:
        """The policy that a member goes on with, if it keeps its weights."""
        return policy

    def winner(self, rounds: list[Round]) -> int:
        return rounds[-1].ranking(self.metric)[0]
