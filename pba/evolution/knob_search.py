"""The knobs preset: PBT whose population is a designed experiment.

Strong augmentation looks bad until training ends on clean images. So only flips, which stay on
through that clean finish, are judged early. Everything else is judged by the finished members, and
what they show shapes a few finalists.
"""

import math
from collections.abc import Container, Iterator
from functools import cached_property
from random import Random

import numpy as np

from pba.evolution.design import Estimate, Fit, design
from pba.evolution.effects import CLEAN_FINISH, Effect
from pba.evolution.factors import FLIPS, Factor, Space, clean, space_for
from pba.evolution.history import Round
from pba.evolution.pbt import PBT, Assignment, Blocks
from pba.policy.forbid import without
from pba.policy.policy import NAMED_POLICIES, Policy
from pba.policy.schedule import Schedule

# The finalists with and without a clean finish, by rival. Mild is nearly clean throughout.
_TWINS = {
    "trivial": ("trivial-clean-finish", "trivial"),
    "mild": ("predicted", "predicted-throughout"),
}
_FINISH = 0.15  # the share of the epochs that are clean
_SELECTION = (1 / 4, 1 / 2)  # the first round that ends in this part of the search selects
_RUINOUS = math.log(1.2)  # early on, even a flip that will help can cost 10%
_BOLDER = 1.5


def finish_start(epochs: int) -> int:
    return epochs - round(_FINISH * epochs)


def finished_cleanly(policy: Policy, epochs: int) -> Schedule:
    stages = [(0, policy), (finish_start(epochs), clean(policy))]
    return Schedule.from_changes(epochs, [stage for stage in stages if stage[0] < epochs])


class KnobSearch(PBT):
    AVERAGED_SHARE, IS_SMOOTH = 1 / 3, True

    @cached_property
    def space(self) -> Space:
        return space_for(self.task, self.zooms, self.forbidden)

    @cached_property
    def _rows(self) -> np.ndarray:
        kinds = [factor.moves_pixels for factor in self.space.allowed()]
        return design(self.population, kinds, Random(f"{self.seed}/design"))

    @cached_property
    def _factors(self) -> list[Factor]:
        return self.space.allowed()[: self._rows.shape[1]]

    @staticmethod
    def interval(epochs: int) -> int:
        return math.ceil(finish_start(epochs) / 5)

    def latest_stop(self, start: int, epochs: int) -> int:
        return finish_start(epochs) if start < finish_start(epochs) else epochs

    def starters(self, rng: Random) -> Iterator[Policy]:
        return (self.space.policy(self._levels(n, [])) for n in range(self.population))

    def after(self, rounds: list[Round]) -> list[Assignment]:
        members = super().after(rounds)
        if rounds[-1].stop < finish_start(rounds[-1].epochs):
            return members
        return [Assignment(parent, clean(policy)) for parent, policy in members]

    def losers(self, rounds: list[Round], ranking: list[int]) -> list[int]:
        """Once, all but the best: the head start of only a few would pass for an effect."""
        if _selection(rounds) is not rounds[-1]:
            return []
        ruined = self._ruined(rounds)
        sound = (n for n in ranking if not ruined.keys() & rounds[-1].members[n].policy.knobs())
        best = next(sound, ranking[0])
        return [member for member in ranking if member != best]

    def mutate(self, member: int, donor: int, rounds: list[Round], rng: Random) -> Policy:
        """Its own row of the design, so that it stays balanced, less what has proved ruinous."""
        return self.space.policy(self._levels(member, rounds))

    @classmethod
    def finalist_count(cls, population: int) -> int:
        return min(4, max(1, population // 4))

    def finalists(self, rounds: list[Round]) -> dict[str, Schedule]:
        (found, _), epochs = self._conclusion(rounds), rounds[-1].stop
        winner = self._levels(rounds[-1].ranking(self.metric)[0], rounds)
        predicted, mutated = {}, {}
        for factor in self._factors:
            name, z = factor.name, found[factor.name].z if factor.name in found else 0
            predicted[name] = factor.predicted(z)
            mutated[name] = _BOLDER if z < -1 else 0 if z > 1 else winner[name]
        rival, mirrors = self.space.rival, predicted.get("mirror", 0) > 0.5
        free = without(NAMED_POLICIES[rival + "-unflipped" * (not mirrors)], self.forbidden)
        likeliest = self.space.policy(predicted)
        finalists = {
            rival: Schedule.from_changes(epochs, [(0, free)]),
            "predicted": finished_cleanly(likeliest, epochs),
            "mutated-winner": finished_cleanly(self.space.policy(mutated), epochs),
        }
        finished, unfinished = _TWINS[rival]
        finalists.setdefault(finished, finished_cleanly(free, epochs))
        finalists.setdefault(unfinished, Schedule.from_changes(epochs, [(0, likeliest)]))
        kept = list(finalists.items())[: self.finalist_count(self.population)]
        return {name: s for n, (name, s) in enumerate(kept) if s not in dict(kept[:n]).values()}

    def choose(self, rounds: list[Round], finalists: Blocks) -> str | None:
        last, (_, fit) = rounds[-1], self._conclusion(rounds)
        winner = np.mean(last.members[last.ranking(self.metric)[0]].blocks)
        # The best of many members was also lucky, by about one standard deviation.
        scores: dict[str | None, float] = {None: winner + abs(winner) * fit.noise()}
        scores |= {name: float(np.mean(blocks)) for name, blocks in finalists.items()}
        return min(scores, key=scores.__getitem__)

    def effects(self, rounds: list[Round], finalists: Blocks) -> dict[str, Effect]:
        found, fit = self._conclusion(rounds)
        effects: dict[str, Effect] = {}
        for factor in (factor for factor in self._factors if factor.name in found):
            tried = self.space.policy({factor.name: 1}).knobs()
            effect = Effect.of(factor.words, found[factor.name])
            effects |= {knob: effect for knob in factor.on if knob in tried}
        if finalists.keys() >= set(names := _TWINS[self.space.rival]):
            twins = np.array([finalists[name] for name in names])
            finish = fit.contrast(np.array([1, -1]), twins, are_twins=True)
            effects[CLEAN_FINISH] = Effect.of("a clean finish", finish)
        return effects

    def _levels(self, member: int, rounds: list[Round]) -> dict[str, float]:
        row = zip(self._factors, self._rows[member], strict=True)
        return {f.name: float(sign > 0) for f, sign in row} | dict.fromkeys(self._ruined(rounds), 0)

    def _ruined(self, rounds: list[Round]) -> dict[str, Estimate]:
        """The flips that were switched off for everyone, with the harm that they did."""
        if not (selection := _selection(rounds)):
            return {}
        # A ruined member stays near chance whatever else it does, so here nothing multiplies.
        found, _ = self._fit(selection, by_ratio=False)
        return {
            name: estimate
            for name, estimate in found.items()
            if name in FLIPS and estimate.value > max(_RUINOUS, estimate.margin)
        }

    def _conclusion(self, rounds: list[Round]) -> tuple[dict[str, Estimate], Fit]:
        ruined = self._ruined(rounds) if _selection(rounds) is not rounds[-1] else {}
        found, fit = self._fit(rounds[-1], leave_out=ruined)
        return found | ruined, fit

    def _fit(
        self, finished: Round, leave_out: Container[str] = (), by_ratio: bool = True
    ) -> tuple[dict[str, Estimate], Fit]:
        alive = sorted(finished.ranking(self.metric))
        columns = {
            factor.name: self._rows[alive, column]
            for column, factor in enumerate(self._factors)
            if factor.name not in leave_out
        }
        # Either flip makes the other matter less.
        interplay = set(FLIPS) <= columns.keys() and len(alive) > len(columns) + 2
        both = [columns["mirror"] * columns["turn"]] if interplay else []
        rows = np.reshape([*columns.values(), *both], (-1, len(alive))).T
        fit = Fit(rows, np.array([finished.members[n].blocks for n in alive]), by_ratio)
        return {name: fit.effects[n] for n, name in enumerate(columns) if n in fit.effects}, fit


def _selection(rounds: list[Round]) -> Round | None:
    low, high = _SELECTION
    return next((r for r in rounds if low * r.epochs <= r.stop <= high * r.epochs), None)
