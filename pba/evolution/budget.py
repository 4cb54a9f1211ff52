"""How much a search trains, and how that shrinks to meet --time-limit."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from pba.core.errors import PBAError
from pba.core.log import note
from pba.policy.schedule import Schedule
from pba.training.job import Job
from pba.training.resources import Workers
from pba.training.trainer import Trainer, TrainingSpec, torch_settings

_STARTING_SECONDS = 12  # to start Ray and its workers
_FINISHING_SECONDS = 7  # to stop Ray and write the report
_TUNE_SECONDS = 0.04  # for one member's round
_MEASURED_STEPS = 6
_FEWEST_EPOCHS = 4
_FEWEST_MEMBERS = 4


@dataclass
class Budget:
    epochs: int
    population: int
    interval: int
    workers: Workers
    deadline: float = math.inf  # on the clock of time.monotonic
    screen_cost: float = 0  # in trainings
    cuts: list[str] = field(default_factory=list)

    def seconds_left(self) -> float:
        return self.deadline - _FINISHING_SECONDS - time.monotonic()

    def note_cut(self, what: str, before: int, after: int) -> None:
        if after < before:
            self.cuts.append(f"{what} from {before} to {after}")
            note(f"To fit --time-limit, cut {self.cuts[-1]}.")

    def cut_in_advance(self, job: Job, interval: Callable[[int], int], per_image: float) -> None:
        """Epochs go first; members only when few epochs are left."""
        counts = job.catalog.counts
        seconds = self.seconds_left()
        training = per_image * counts["train"]
        each_round = per_image * counts["val"] / 3 + _TUNE_SECONDS

        def cost(epochs: int, members: int) -> float:
            one = epochs * training + math.ceil(epochs / interval(epochs)) * each_round
            return _STARTING_SECONDS + 1.1 * (self.screen_cost + self._waves(members)) * one

        members = self.population
        fewest_epochs = min(_FEWEST_EPOCHS, self.epochs)
        while members > _FEWEST_MEMBERS and cost(fewest_epochs, members) > seconds:
            members -= 1
        lengths = range(min(self.epochs, int(seconds / training)), 0, -1)
        epochs = next((n for n in lengths if cost(n, members) <= seconds), 0)
        if not epochs:
            raise PBAError(
                f"--time-limit is too short: one epoch of {members} members needs about "
                f"{math.ceil(cost(1, members) - seconds)} s more. Raise it, or lower --train-size "
                "or --image-size."
            )
        self.note_cut("epochs", self.epochs, epochs)
        self.note_cut("population", self.population, members)
        self.epochs = epochs
        self.population = members
        self.interval = interval(epochs)
        self.workers = replace(self.workers, count=min(self.workers.count, members))

    def keep_pace(self, done: int, seconds_per_epoch: float) -> None:
        """Shorten the search now, so that the learning rate still dies down by its end."""
        affordable = max(0, self.seconds_left()) / max(seconds_per_epoch, 1e-6)
        self.epochs = int(min(self.epochs, done + affordable))

    def share_done(self, screened: float, epochs: float) -> float:
        """Of the whole search's time, from the share of the screen and the epochs that are done."""
        waves = self._waves(self.population)
        done = screened * self.screen_cost + waves * epochs / self.epochs
        return done / (self.screen_cost + waves)

    def _waves(self, trainings: int) -> int:
        return math.ceil(trainings / self.workers.count)


def seconds_per_image(job: Job) -> float:
    """Time a few steps of the real training."""
    count = min(job.catalog.counts["train"], _MEASURED_STEPS * job.recipe.batch_size)
    few = replace(job.catalog, spans={**job.catalog.spans, "train": range(count)})
    spec = TrainingSpec(Schedule.load("trivial"), epochs=3, seed=0)
    times = []
    with torch_settings(job):
        trainer = Trainer(replace(job, catalog=few))
        trainer.reset(0)
        for epoch in range(spec.epochs):
            start = time.monotonic()
            trainer.train_epoch(spec, epoch)
            times.append(time.monotonic() - start)
            if epoch and sum(times[1:]) > 1:  # the first also compiles
                break
    return min(times) / (trainer.steps_per_epoch * job.recipe.batch_size)
