"""The shape of a search: its training job, members, rounds and slots."""

import time
from dataclasses import dataclass, field, replace
from functools import partial

from pba.commands import setup, time_limit
from pba.commands.placement import Placement
from pba.commands.run_folder import RunFolder
from pba.config.settings import SearchConfig
from pba.console import say, warn
from pba.data.catalog import Catalog
from pba.training.hardware import Slots
from pba.training.job import Job
from pba.training.planning import times_the_usual_work

_ROUNDS = 16
_PAPER_INTERVAL = 3


@dataclass
class SearchPlan:
    job: Job
    population: int
    interval: int
    slots: Slots
    cuts: list[str] = field(default_factory=list)

    def cut(self, epochs: int, population: int) -> None:
        """Shrink the plan for the time limit, and say so."""
        for what, before, after in (
            ("epochs", self.job.recipe.epochs, epochs),
            ("population", self.population, population),
        ):
            if after < before:
                self.cuts.append(f"{what} from {before} to {after}")
                say(f"To fit --time-limit, cut {self.cuts[-1]}.")
        self.job = replace(self.job, recipe=replace(self.job.recipe, epochs=epochs))
        self.population = population
        self.slots = self.slots._replace(number=min(self.slots.number, population))


def plan_search(
    run: RunFolder,
    config: SearchConfig,
    catalog: Catalog,
    placement: Placement,
    deadline: float | None,
) -> SearchPlan:
    """A resumed search keeps the plan of its first attempt."""
    config = replace(config, **run.planned)
    job, footprint = setup.plan_job(config, catalog, placement.device, placement.threads)
    interval = partial(_interval, config)
    slots = placement.slots(job, footprint, config.population)
    plan = SearchPlan(job, config.population, interval(job.recipe.epochs), slots)
    # This machine's speed says nothing of a cluster's GPUs.
    can_measure = job.device == "cpu" or not placement.shared
    if deadline and can_measure and not run.planned:
        per_image = time_limit.seconds_per_image(job)
        left = deadline - time.monotonic()
        plan.cut(*time_limit.fit_in(left, per_image, job, plan.population, slots.number, interval))
        plan.interval = interval(plan.job.recipe.epochs)
    elif not deadline and (usual := times_the_usual_work(job, footprint)) > 3:
        warn(f"This is {usual:.0f} times the usual work. --train-size or --time-limit cuts it.")
    return plan


def _interval(config: SearchConfig, epochs: int) -> int:
    usual = _PAPER_INTERVAL if config.preset == "paper" else max(1, round(epochs / _ROUNDS))
    return config.interval or usual
