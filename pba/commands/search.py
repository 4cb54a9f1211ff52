"""pba search"""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from pba.commands.planning import trainee_on_workers
from pba.commands.run import Finished, Run, check_kind, complete
from pba.commands.search_output import SearchOutput
from pba.commands.trainee import Trainee
from pba.core.choices import DEFAULT_PRESET
from pba.core.errors import PBAError, RunError
from pba.core.log import Update, note, progress, warn
from pba.core.settings import SearchConfig
from pba.core.wording import counted
from pba.evolution.budget import Budget
from pba.evolution.diagnosis import Diagnosis
from pba.evolution.journal import Journal
from pba.evolution.population import Population
from pba.evolution.presets import pbt_for, preset_for, preset_named
from pba.evolution.scores import score_name
from pba.evolution.screen import Screen
from pba.evolution.screening import Screening
from pba.report.screen_words import log_main_findings
from pba.report.site_words import diagnosis_lines
from pba.runs.results import SearchSummary
from pba.training.model_card import MODEL_FILE
from pba.training.resources import Workers
from pba.tuning.placement import Placement

if TYPE_CHECKING:
    from pba.tuning.pool import Pool

_SCREEN_FILE = "screen.json"


def search(config: SearchConfig, started: float) -> Finished[SearchSummary]:
    """Runs a search. The time limit counts from `started`, on the clock of time.monotonic."""
    check_kind(config, SearchConfig)
    finished = complete("search", config, partial(_search, started), SearchSummary, needs=("val",))
    if not config.program and not (finished.out / MODEL_FILE).exists():
        warn(f"Its {MODEL_FILE} is missing. `pba train` with its schedule makes a new model.")
    return finished


def _search(started: float, run: Run[SearchConfig]) -> SearchSummary:
    preset = run.planned().preset or DEFAULT_PRESET
    run = replace(run, config=run.config.updated(preset=preset))
    with trainee_on_workers(run) as (trainee, placement):
        site = _diagnosis(trainee)
        budget, workers = _plan(trainee, placement, started, site)
        trainee.begin(population=budget.population, interval=budget.interval, preset=preset)
        note(
            f"      {preset} search of {budget.population} members, {workers.count} at a time, "
            f"in rounds of up to {counted(budget.interval, 'epoch')}."
        )
        trainee.offer_fine_tuning()
        for line in diagnosis_lines(site) if site else ():
            note(line)
        with ExitStack() as stack:
            started_ray = placement.started(trainee.for_workers(workers), workers, run.folder.work)
            pool = cache(partial(stack.enter_context, started_ray))
            output = _evolve(trainee, budget, placement, pool, workers, site)
    return output.finish(time.monotonic() - started)


def _diagnosis(trainee: Trainee) -> Diagnosis | None:
    """A resumed search keeps its first, which another processor might not quite repeat."""
    config = trainee.run.config
    if not preset_named(config.preset).SCREENS:
        if config.site_images:
            raise PBAError(
                f"--preset {config.preset} cannot use --site-images. Leave one of them out."
            )
        return None
    site = trainee.diagnose_site()
    record = trainee.run.folder.work / _SCREEN_FILE
    if trainee.run.folder.has_begun and record.exists():
        return Screening.read(record).site
    return site


def _plan(
    trainee: Trainee, placement: Placement, started: float, site: Diagnosis | None
) -> tuple[Budget, Workers]:
    config = trainee.run.planned()
    profile = trainee.profile
    preset = preset_for(config, profile, site)
    if profile.operations and not preset.SCREENS:
        raise PBAError(
            f"--preset {config.preset} cannot search --operation. Leave one of them out."
        )
    trainee.check_search(placement, preset.SCREENS)

    def interval(epochs: int) -> int:
        return config.interval or preset.interval(epochs)

    population = config.population or preset.usual_population(bool(placement.device.gpus))
    workers = trainee.workers(placement, population)
    budget = Budget(
        epochs=profile.epochs,
        population=population,
        interval=interval(profile.epochs),
        workers=workers.count,
        deadline=started + (config.time_limit or math.inf),
        preset=preset,
    )
    if config.time_limit and not trainee.run.folder.has_begun:
        pace = trainee.pace(placement, workers)
        if pace:
            budget.cut_in_advance(pace, interval)
            trainee.shorten(budget.epochs)
    return budget, replace(workers, count=budget.workers)


def _evolve(
    trainee: Trainee,
    budget: Budget,
    placement: Placement,
    pool: Callable[[], "Pool"],
    workers: Workers,
    site: Diagnosis | None,
) -> SearchOutput:
    """The first call of `pool` starts Ray."""
    config = trainee.run.config
    profile = trainee.profile
    journal = Journal(trainee.run.folder.work)
    if journal.rounds:
        budget.epochs = journal.rounds[-1].epochs
        note(f"Resuming after epoch {journal.rounds[-1].stop}.")

    def on_screening(share: float) -> None:
        update(budget.share_done(share, 0), "screening")
        if share:  # training is seen to work, and the workers can load their libraries meanwhile
            pool()

    def on_result(epochs: float) -> None:
        remark = ""
        if journal.rounds:
            score = output.best()[1].shown(config.metric, profile.is_share)
            remark = f"best validation {score_name(config.metric)} {score}"
        update(budget.share_done(1, epochs), remark)

    with progress("Searching", 1) as update:
        screening = None
        if budget.preset.SCREENS:
            is_here = trainee.screens_here(placement, workers)
            screeners = None if is_here else pool()
            screening = _screening(trainee, screeners, journal, budget, site, on_screening)
            log_main_findings(screening, profile.is_share)
            pool().workers = trainee.refitted(placement, workers)
            budget.workers = pool().workers.count
        pbt = pbt_for(config, budget.population, profile, screening)
        output = SearchOutput(trainee, pbt, budget, journal)
        pool().evolve(Population(pbt, budget, journal, on_result, output.update))
    if not journal.rounds or journal.rounds[-1].is_trunk:
        raise RunError("--time-limit ran out before the first round ended. Raise it.")
    return output


def _screening(
    trainee: Trainee,
    pool: "Pool | None",
    journal: Journal,
    budget: Budget,
    site: Diagnosis | None,
    on_progress: Update,
) -> Screening:
    """Runs the screen, whose scout becomes the journal's first round.

    Its findings are stored, so that a resumed search has the same starters.
    """
    config = trainee.run.config
    record = journal.work / _SCREEN_FILE
    if journal.rounds and record.exists():
        return Screening.read(record)
    screen = Screen(config.seed, config.metric, trainee.forbidden, journal.trunk_folder, site)
    screening, trunk = trainee.screen(screen, pool, on_progress)
    screening.write(record)
    is_shared = budget.preset.HAS_TRUNK and screening.scout_epochs < budget.epochs
    if trunk and is_shared and not journal.rounds:
        journal.begin_with(trunk, screening.scout_epochs, budget.epochs, budget.population)
    return screening
