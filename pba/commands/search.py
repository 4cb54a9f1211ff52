"""pba search"""

import math
import time
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from pba.commands.planning import (
    begin,
    job_for_workers,
    learner_for_workers,
    offer_fine_tuning,
    shared_paths,
)
from pba.commands.run import Finished, Run, check_kind, complete
from pba.commands.search_output import SearchOutput
from pba.core.choices import DEFAULT_PRESET
from pba.core.errors import PBAError, RunError
from pba.core.log import Update, note, progress, warn
from pba.core.settings import SearchConfig
from pba.core.wording import counted
from pba.evolution.budget import Budget
from pba.evolution.journal import Journal
from pba.evolution.population import Population
from pba.evolution.presets import pbt_for, preset_for
from pba.evolution.scores import score_name
from pba.evolution.screen import Screen
from pba.evolution.screening import Screening
from pba.report.screen_words import log_main_findings
from pba.runs.results import SearchSummary
from pba.training.built_in_learner import open_learner, profile_of, seconds_per_image
from pba.training.job import Job
from pba.training.predictor import MODEL_FILE
from pba.training.recipe import usual_work
from pba.training.resources import Workers
from pba.tuning.placement import Placement, placed

if TYPE_CHECKING:
    from pba.tuning.pool import Pool

_UNUSUAL_WORK = 3  # times the usual


def search(config: SearchConfig, started: float) -> Finished[SearchSummary]:
    """Runs a search. The time limit counts from `started`, on the clock of time.monotonic."""
    check_kind(config, SearchConfig)
    finished = complete("search", config, partial(_search, started), SearchSummary, needs=("val",))
    if not (finished.out / MODEL_FILE).exists():
        warn(f"Its {MODEL_FILE} is missing. `pba train` with its schedule makes a new model.")
    return finished


def _search(started: float, run: Run[SearchConfig]) -> SearchSummary:
    preset = run.planned().preset or DEFAULT_PRESET
    run = replace(run, config=run.config.updated(preset=preset))
    with placed(run.config, shared_paths(run)) as placement:
        job, budget, workers = _plan(run, placement, started)
        begin(run, job, population=budget.population, interval=budget.interval, preset=preset)
        note(
            f"      {preset} search of {budget.population} members, {workers.count} at a time, "
            f"in rounds of up to {counted(budget.interval, 'epoch')}."
        )
        offer_fine_tuning(run, job)
        # Ray comes first, so that its workers load their libraries during the screen.
        learner = learner_for_workers(job, workers)
        with placement.started(learner, workers, run.folder.work) as pool:
            output = _evolve(run, job, budget, pool)
    return output.finish(time.monotonic() - started)


def _plan(
    run: Run[SearchConfig], placement: Placement, started: float
) -> tuple[Job, Budget, Workers]:
    config = run.planned()
    job = job_for_workers(run, placement)
    preset = preset_for(config, profile_of(job))
    if job.operations and not preset.SCREENS:
        raise PBAError(
            f"--preset {config.preset} cannot search --operation. Leave one of them out."
        )

    def interval(epochs: int) -> int:
        return config.interval or preset.interval(epochs)

    epochs = job.recipe.epochs
    population = config.population or preset.usual_population(bool(placement.device.gpus))
    workers = placement.workers(job.training_bytes(), population)
    budget = Budget(
        epochs=epochs,
        population=population,
        interval=interval(epochs),
        workers=workers.count,
        deadline=started + (config.time_limit or math.inf),
        preset=preset,
    )
    if config.time_limit:
        # This machine's speed says nothing of a cluster's GPUs.
        can_measure = job.device == "cpu" or not placement.shared
        if can_measure and not run.folder.has_begun:
            budget.cut_in_advance(profile_of(job), interval, _seconds_per_image(job, workers))
    else:
        work = epochs * run.catalog.counts["train"] * job.footprint.multiplications
        times = work / usual_work(job.device, placement.device.card)
        if times > _UNUSUAL_WORK:
            warn(f"This is {times:.0f} times the usual work. --train-size or --time-limit cuts it.")
    return job.lasting(budget.epochs), budget, replace(workers, count=budget.workers)


def _seconds_per_image(job: Job, workers: Workers) -> float:
    if not workers.gpus:
        return seconds_per_image(job)
    from pba.tuning.worker import in_another_process

    # Here it would leave a context and cached memory on the GPU, in the workers' way.
    on_gpu = replace(job, device=f"cuda:{workers.gpus[0]}")
    return in_another_process(partial(seconds_per_image, on_gpu))


def _evolve(run: Run[SearchConfig], job: Job, budget: Budget, pool: "Pool") -> SearchOutput:
    config = run.config
    profile = profile_of(job)
    journal = Journal(run.folder.work)
    if journal.rounds:
        budget.epochs = journal.rounds[-1].epochs
        note(f"Resuming after epoch {journal.rounds[-1].stop}.")

    def on_screening(share: float) -> None:
        update(budget.share_done(share, 0), "screening")

    def on_result(epochs: float) -> None:
        remark = ""
        if journal.rounds:
            score = output.best()[1].shown(config.metric, profile.is_share)
            remark = f"best validation {score_name(config.metric)} {score}"
        update(budget.share_done(1, epochs), remark)

    with progress("Searching", 1) as update:
        screening = None
        if budget.preset.SCREENS:
            screening = _screening(run, job, pool, journal, budget, on_screening)
            log_main_findings(screening, profile.is_share)
        pbt = pbt_for(config, budget.population, profile, screening)
        output = SearchOutput(run, job, pbt, budget, journal)
        pool.evolve(Population(pbt, budget, journal, on_result, output.update))
    if not journal.rounds or journal.rounds[-1].is_trunk:
        raise RunError("--time-limit ran out before the first round ended. Raise it.")
    return output


def _screening(
    run: Run[SearchConfig],
    job: Job,
    pool: "Pool",
    journal: Journal,
    budget: Budget,
    on_progress: Update,
) -> Screening:
    """Runs the screen, whose scout becomes the journal's first round.

    Its findings are stored, so that a resumed search has the same starters.
    """
    config = run.config
    record = run.folder.work / "screen.json"
    if journal.rounds and record.exists():
        return Screening.read(record)
    screen = Screen(config.seed, config.metric, config.forbid, journal.trunk_folder)
    if pool.shared or pool.workers.gpus:
        # A cluster's driver may be a small machine, and a GPU's memory is for the workers.
        screening, trunk = pool.run_one(screen.run)
    else:
        with open_learner(job) as learner:
            screening, trunk = screen.run(learner, on_progress)
    screening.write(record)
    is_shared = budget.preset.HAS_TRUNK and screening.scout_epochs < budget.epochs
    if trunk and is_shared and not journal.rounds:
        journal.begin_with(trunk, screening.scout_epochs, budget.epochs, budget.population)
    return screening
