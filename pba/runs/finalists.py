"""The finalists of a search: trained from scratch, and judged on validation data alone."""

from collections import defaultdict
from contextlib import closing, suppress
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, NamedTuple

from pba.comparison.arms import ArmTraining
from pba.console import progress
from pba.evolution.budget import Budget
from pba.evolution.history import Round
from pba.evolution.member import block_scores
from pba.evolution.pbt import PBT
from pba.files import write_atomically
from pba.runs.folder import RunFolder
from pba.tasks.scores import Scores
from pba.training.checkpoint import CHECKPOINT_FILE
from pba.training.job import Job
from pba.training.loop import Diverged
from pba.training.trainer import Course, Trainer

if TYPE_CHECKING:
    from pba.tuning.worker import Pool


class FinalistTraining(ArmTraining):
    SPLITS, KEEPS_MODEL = ("val",), True

    def start_from(self, twin: "FinalistTraining") -> None:
        if not (own := self._work / CHECKPOINT_FILE).exists():
            write_atomically(own, (twin._work / CHECKPOINT_FILE).read_bytes())


class Leg(NamedTuple):
    """Some epochs of a finalist, and of its twins for as long as they have its policy."""

    training: FinalistTraining
    epochs: range
    sequels: list["Leg"]

    def is_done(self) -> bool:
        return self.training.is_done()

    def run(self, trainer: Trainer) -> None:
        with suppress(Diverged):  # it is then simply out of the race
            if not self.sequels:
                self.training.run(trainer)
            # A resumed one may be past the fork, and then its twins have their copies.
            elif len(self.training.advance(trainer, self.epochs.stop).curve) == self.epochs.stop:
                for sequel in self.sequels:
                    sequel.training.start_from(self.training)

    def all_epochs(self) -> int:
        return len(self.epochs) + sum(sequel.all_epochs() for sequel in self.sequels)


def first_legs(trainings: list[FinalistTraining], epochs: int) -> list[Leg]:
    """Twins fork at the clean finish. A stop half way there lets two workers share three stems."""
    fork = max((training.course.schedule.stages[-1].start for training in trainings), default=0)
    stretches = [range(*ends) for ends in pairwise(sorted({0, fork // 2, fork, epochs}))]

    def legs(trainings: list[FinalistTraining], stretches: list[range]) -> list[Leg]:
        if not stretches:
            return []
        now, *later = stretches
        twins = defaultdict(list)
        for training in trainings:
            twins[tuple(training.course.schedule.at(n, epochs) for n in now)].append(training)
        return [Leg(group[0], now, legs(group, later)) for group in twins.values()]

    return legs(trainings, stretches)


class Finalist(NamedTuple):
    training: FinalistTraining
    scores: Scores
    blocks: list[float]


def train_finalists(
    pbt: PBT, rounds: list[Round], job: Job, budget: Budget, folder: RunFolder, pool: "Pool"
) -> dict[str, Finalist]:
    """They begin from the members' weights and see their order of images, so luck plays less."""
    from pba.tuning.worker import train_arms

    trainings = [
        FinalistTraining(
            f"finalist-{name}",
            Course(schedule, rounds[-1].stop, pbt.seed, member=pbt.population),
            folder.work,
            folder.tensorboard,
        )
        for name, schedule in pbt.finalists(rounds).items()
    ]
    left = [training for training in trainings if not training.is_done()]
    legs = first_legs(left[: budget.finalists_that_fit(len(left), rounds)], rounds[-1].stop)
    with (
        progress("Finalists", sum(leg.all_epochs() for leg in legs)) as update,
        closing(train_arms(legs, pool, lambda leg: leg.sequels)) as ended,
    ):
        for done in accumulate(len(leg.epochs) for leg in ended):
            update(done)
    finalists = {}
    for training in filter(ArmTraining.is_done, trainings):
        val = training.result().val
        scores, blocks = job.catalog.task.scores(val), block_scores(job.catalog, val, pbt.metric)
        finalists[training.arm.removeprefix("finalist-")] = Finalist(training, scores, blocks)
    return finalists
