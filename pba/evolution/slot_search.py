"""The presets that evolve the paper's slots: paper, and wide, which also evolves a few knobs."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from random import Random

from pba.evolution.history import Round
from pba.evolution.pbt import PBT, Assignment
from pba.policy.operations import LEVELS, OPERATIONS
from pba.policy.policy import NAMED_POLICIES, VECTOR_LENGTH, Policy, Slot

PAPER_START = NAMED_POLICIES["standard"].with_slots_of(Policy.from_vector([0] * VECTOR_LENGTH))

_FLIP_CHANCE = 0.15
_SILENT = tuple(Slot(name, 0, 0) for name in [*OPERATIONS] * 2)


class SlotSearch(PBT):
    """After each round, the worst quarter copy the best quarter."""

    @property
    def _quarter(self) -> int:
        return max(1, self.population // 4)

    def survivors(self, rounds: list[Round]) -> list[int]:
        return rounds[-1].ranking(self.metric)[: self.population - self._quarter]

    def children(
        self, rounds: list[Round], survivors: list[int], rng: Random
    ) -> Iterator[Assignment]:
        while True:
            donor = rng.choice(survivors[: self._quarter])
            yield Assignment(donor, self.mutate(rounds[-1].members[donor].policy, rng))

    @abstractmethod
    def mutate(self, policy: Policy, rng: Random) -> Policy: ...


class PaperSearch(SlotSearch):
    @staticmethod
    def interval(epochs: int) -> int:
        return 3

    def starters(self, rng: Random) -> Iterator[Policy]:
        return repeat(PAPER_START)

    def mutate(self, policy: Policy, rng: Random) -> Policy:
        return mutate_paper(policy, rng)


class WideSearch(SlotSearch):
    AVERAGED_SHARE = 2 / 3

    @staticmethod
    def interval(epochs: int) -> int:
        return max(1, round(epochs / 16))

    def starters(self, rng: Random) -> Iterator[Policy]:
        return wide_starters(rng, self.zooms)

    def survivors(self, rounds: list[Round]) -> list[int]:
        last = rounds[-1]
        if last.stop < last.epochs / 4:  # scores then favour weak augmentation
            return last.ranking(self.metric)
        return super().survivors(rounds)

    def mutate(self, policy: Policy, rng: Random) -> Policy:
        return mutate_wide(policy, rng, self.zooms)


def perturb(value: int, top: int, rng: Random) -> int:
    """Ho et al.: redraw with chance 0.2, or else move up or down by 0 to 3."""
    if rng.random() < 0.2:
        return rng.randint(0, top)
    return min(top, max(0, value + rng.choice((-1, 1)) * rng.randint(0, 3)))


def _perturb_share(share: float, top: int, out_of: int, rng: Random) -> float:
    return perturb(round(share * out_of), top, rng) / out_of


def mutate_paper(policy: Policy, rng: Random) -> Policy:
    """Perturb the probability and the level of every slot."""
    slots = (
        Slot(name, _perturb_share(probability, 10, 10, rng), perturb(level, LEVELS - 1, rng))
        for name, probability, level in policy.slots
    )
    return replace(policy, slots=tuple(slots))


def mutate_wide(policy: Policy, rng: Random, zooms: bool) -> Policy:
    """The paper's mutation, extended to what the paper keeps fixed."""
    return replace(
        mutate_paper(policy, rng),
        trivial=_perturb_share(policy.trivial, 10, 10, rng),
        shift=_perturb_share(policy.shift, 8, 32, rng),
        cutout=_perturb_share(policy.cutout, 10, 16, rng),
        mirror=policy.mirror ^ (rng.random() < _FLIP_CHANCE),
        turn=policy.turn ^ (rng.random() < _FLIP_CHANCE),
        zoom=max(0.08, _perturb_share(policy.zoom, 10, 10, rng)) if zooms else 1,
    )


def wide_starters(rng: Random, zooms: bool) -> Iterator[Policy]:
    """Five recipes, each without flips, with mirror, and with mirror and turn; then random ones.

    They include TrivialAugment as `pba compare` runs it, so the baselines start in the race.
    """
    plain = Policy(slots=_SILENT, shift=1 / 8)
    if zooms:
        yield replace(NAMED_POLICIES["trivial-zoom"], slots=_SILENT)
    recipes = [
        replace(plain, trivial=0.4),
        plain,
        replace(plain, trivial=1),
        replace(plain, slots=_random_slots(rng), cutout=3 / 8, zoom=0.5 if zooms else 1),
        replace(plain, trivial=1, cutout=1 / 2),
    ]
    while True:
        recipe = recipes.pop(0) if recipes else replace(plain, slots=_random_slots(rng))
        for mirror, turn in ((False, False), (True, False), (True, True)):
            yield replace(recipe, mirror=mirror, turn=turn)


def _random_slots(rng: Random) -> tuple[Slot, ...]:
    return tuple(Slot(name, rng.randint(0, 10) / 10, rng.randrange(LEVELS)) for name, *_ in _SILENT)
