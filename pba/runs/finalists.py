"""The finalists of a search: trained from scratch, and judged on validation data alone."""

from contextlib import closing, suppress
from typing import TYPE_CHECKING, NamedTuple

from pba.comparison.arms import ArmTraining
from pba.console import progress
from pba.evolution.budget import Budget
from pba.evolution.history import Round
from pba.evolution.member import block_scores
from pba.evolution.pbt import PBT
from pba.runs.folder import RunFolder
from pba.tasks.scores import Scores
from pba.training.job import Job
from pba.training.loop import Diverged
from pba.training.trainer import Course, Trainer

if TYPE_CHECKING:
    from pba.tuning.worker import Pool


class FinalistTraining(ArmTraining):
    SPLITS, KEEPS_MODEL = ("val",), True

    def run(self, trainer: Trainer) -> None:
        with suppress(Diverged):  # it is then simply out of the race
            super().run(trainer)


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
    left = left[: budget.finalists_that_fit(len(left), rounds)]
    with progress("Finalists", len(left)) as update, closing(train_arms(left, pool)) as ended:
        for done, _ in enumerate(ended, 1):
            update(done)
    finalists = {}
    for training in filter(ArmTraining.is_done, trainings):
        val = training.result().val
        scores, blocks = job.catalog.task.scores(val), block_scores(job.catalog, val, pbt.metric)
        finalists[training.arm.removeprefix("finalist-")] = Finalist(training, scores, blocks)
    return finalists
