"""A comparison as a race: free policies stop once they cannot be the best on validation.

the schedule and the user's rivals train with every seed
free policies that the screen ruled out never start
the others train a part of their first seed, and the hopeless stop
before each further seed, those stop that are too far behind the best free policy

Test images play no part in it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np

from pba.analysis.arms import ArmResult, ArmTraining
from pba.core.wording import counted
from pba.evolution.blocks import BLOCKS, Gap, block_means, gap_between
from pba.evolution.learner import Profile
from pba.evolution.scores import METRICS, Evaluation
from pba.evolution.screening import Screening
from pba.policy.knobs import knob_named
from pba.policy.policy import Policy
from pba.policy.strength import strength

_EARLY = 0.3  # of the epochs
_FEWEST_EARLY_STEPS = 50  # before which the scores say little
# Gaps in the smooth score, beyond its noise, that are not made up later. Strong augmentation
# starts slowly, so it may lag much further behind a gentler policy.
_BEHIND_A_STRONGER = 0.05
_BEHIND_A_GENTLER = 0.5
_STANDARD_ERRORS = 1.5


class Leg(NamedTuple):
    """A training, up to an early look or else to its end."""

    training: ArmTraining
    early_stop: int | None = None

    def is_done(self) -> bool:
        return self.training.is_done() or bool(self.early_stop and self.training.has_early_look())


@dataclass
class Race:
    profile: Profile
    metric: str
    trainings: Mapping[str, Sequence[ArmTraining]]  # of each arm, one for each seed
    free: Mapping[str, Policy]
    stopped: dict[str, str] = field(default_factory=dict)  # and why

    def rule_out(self, screening: Screening) -> None:
        """Only flips and the like count, since another knob may be gentler than it was tried."""
        for arm, policy in self.free.items():
            knobs = [knob for knob in policy.in_use() if knob_named(knob).is_all_or_nothing]
            harmful = [knob for knob in knobs if screening.verdict(knob) == "changes"]
            if harmful and len(self._running()) > 1:
                self.stopped[arm] = f"the screen ruled out {knob_named(harmful[0]).words}"

    def run(self, train: Callable[[list[Leg]], None]) -> None:
        """`train` runs some legs, in any order. Those that are done it leaves alone."""
        certain = [arm for arm in self.trainings if arm not in self.free]
        legs = [Leg(training) for arm in certain for training in self.trainings[arm]]
        early = round(_EARLY * self.profile.epochs)
        if early * self.profile.steps_per_epoch >= _FEWEST_EARLY_STEPS:
            train(legs + [Leg(self.trainings[arm][0], early) for arm in self._running()])
            self._stop_the_hopeless(early)
        seeds = len(self.trainings[certain[0]])
        for done in range(seeds):
            if done:
                self._stop_those_behind(done, seeds)
            train(legs + [Leg(self.trainings[arm][done]) for arm in self._running()])

    def results(self) -> dict[str, list[ArmResult]]:
        """Of the trainings that reached their end."""
        found = {
            arm: [training.result() for training in trainings if training.is_done()]
            for arm, trainings in self.trainings.items()
        }
        return {arm: results for arm, results in found.items() if results}

    def work_done(self) -> float:
        """In trainings."""
        return sum(training.share_done() for each in self.trainings.values() for training in each)

    def work_left(self, is_full: bool) -> float:
        """At most."""
        arms = [arm for arm in self.trainings if is_full or arm not in self.stopped]
        return sum(1 - training.share_done() for arm in arms for training in self.trainings[arm])

    def _running(self) -> list[str]:
        return [arm for arm in self.free if arm not in self.stopped]

    def _stop_the_hopeless(self, epoch: int) -> None:
        blocks = self.profile.units["val"] % BLOCKS
        scores = {}
        for arm in self._running():
            if self.trainings[arm][0].has_early_look():
                look = self.trainings[arm][0].early_look()
                values = self.profile.scoring.smooth_scores(look, self.metric, blocks)
                scores[arm] = block_means(values, blocks)
        for arm in scores:
            for other in scores:
                gap = self._gap(scores[arm], scores[other])
                is_stronger = strength(self.free[other]) >= strength(self.free[arm])
                margin = _BEHIND_A_STRONGER if is_stronger else _BEHIND_A_GENTLER
                if gap.value > margin + _STANDARD_ERRORS * gap.error:
                    self.stopped[arm] = f"far behind after {counted(epoch, 'epoch')}"

    def _stop_those_behind(self, done: int, seeds: int) -> None:
        """The lead that the remaining seeds could undo shrinks, from one standard error."""
        scores = {}
        for arm in self._running():
            results = [training.result() for training in self.trainings[arm][:done]]
            scores[arm] = np.mean([self._scores(result.val) for result in results], 0).tolist()
        best = min(scores.values(), key=sum)
        for arm, own in scores.items():
            gap = self._gap(own, best)
            if gap.value > gap.error * (seeds - done) / (seeds - 1):
                self.stopped[arm] = f"behind after {counted(done, 'seed')}"

    def _gap(self, ours: list[float], theirs: list[float]) -> Gap:
        hidden_error = self.profile.hidden_error("val", fmean(ours), fmean(theirs))
        return gap_between(ours, theirs, hidden_error)

    def _scores(self, val: Evaluation) -> list[float]:
        blocks = self.profile.units["val"] % BLOCKS
        values = self.profile.scoring.image_scores(val, METRICS[self.metric], blocks)
        return block_means(values, blocks)
