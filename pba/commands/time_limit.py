"""Fits a search into --time-limit before it starts. `Population` corrects the plan as it runs."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from pba.errors import PBAError
from pba.policy.policy import NAMED_POLICIES
from pba.training.job import Job
from pba.training.trainer import Trainer, torch_settings

FINISHING_SECONDS = 7  # to stop Ray and write the report
_STARTING_SECONDS = 12  # to start Ray and its workers
_TURN_SECONDS = 0.04  # Tune's cost for one member's round
_MEASURED_STEPS = 6
_FEWEST_EPOCHS, _FEWEST_MEMBERS = 4, 4


def seconds_per_image(job: Job) -> float:
    """Time a few steps of the real training."""
    count = min(len(job.catalog.spans["train"]), _MEASURED_STEPS * job.recipe.batch_size)
    few = replace(job.catalog, spans={**job.catalog.spans, "train": range(count)})
    times = []
    with torch_settings(job):
        trainer = Trainer(replace(job, catalog=few))
        trainer.reset(0)
        for epoch in range(3):
            start = time.monotonic()
            trainer.train_epoch([(NAMED_POLICIES["trivial"], 1)], epoch, 3, seed=0)
            times.append(time.monotonic() - start)
            if epoch and sum(times) > 2:
                break
    return min(times) / (trainer.steps_per_epoch * job.recipe.batch_size)


def fit_in(
    seconds: float,
    per_image: float,
    job: Job,
    population: int,
    slots: int,
    interval: Callable[[int], int],
) -> tuple[int, int]:
    """The (epochs, population) that fit. Epochs go first; members only when few epochs are left."""
    counts = job.catalog.counts
    training, validation = per_image * counts["train"], per_image * counts["val"] / 3

    def cost(epochs: int, members: int) -> float:
        turns = epochs * training + math.ceil(epochs / interval(epochs)) * (
            validation + _TURN_SECONDS
        )
        return _STARTING_SECONDS + 1.1 * math.ceil(members / slots) * turns

    fewest_epochs = min(_FEWEST_EPOCHS, job.recipe.epochs)
    while population > _FEWEST_MEMBERS and cost(fewest_epochs, population) > seconds:
        population -= 1
    for epochs in range(min(job.recipe.epochs, int(seconds / training)), 0, -1):
        if cost(epochs, population) <= seconds:
            return epochs, population
    raise PBAError(
        f"--time-limit is too short: one epoch of {population} members needs about "
        f"{math.ceil(cost(1, population) - seconds)} s more. Raise it, or lower --train-size or "
        "--image-size."
    )
