"""pba search"""

import math
import time
from dataclasses import replace

from pba.analysis.effects import findings
from pba.cli.terminal import say, say_under
from pba.core.choices import DEFAULT_PRESET
from pba.core.errors import PBAError, RunError
from pba.core.log import progress, warn
from pba.core.settings import SearchConfig
from pba.core.wording import counted
from pba.evolution import screen as scout
from pba.evolution.budget import Budget, seconds_per_image
from pba.evolution.journal import Journal
from pba.evolution.knob_search import KnobSearch
from pba.evolution.pbt import preset_named
from pba.evolution.population import Population
from pba.evolution.site_search import SiteSearch
from pba.policy.schedule import Schedule
from pba.report.describe import describe_stages
from pba.runs.placement import Placement, placed
from pba.runs.results import SearchResult, SearchSummary
from pba.runs.run import Run, open_run
from pba.runs.screening import screened
from pba.runs.search_output import SearchOutput
from pba.runs.seen import SEEN_FILE, record_seen
from pba.training.job import Job
from pba.training.predictor import MODEL_FILE
from pba.training.recipe import usual_work
from pba.training.resources import Workers

_UNUSUAL_WORK = 3  # times the usual


def search(config: SearchConfig) -> SearchResult:
    """Evolve an augmentation schedule. The same call again resumes, or returns the result."""
    return search_since(time.monotonic(), config)


def search_since(started: float, config: SearchConfig) -> SearchResult:
    """`started` is when the time limit began to run."""
    with open_run("search", config, SearchConfig, needs=("val",)) as run:
        folder = run.folder
        if not folder.is_finished:
            preset = run.planned().preset or DEFAULT_PRESET
            run = replace(run, config=run.config.updated(preset=preset))
            with placed(run) as placement:
                job, budget = _plan(run, placement, started)
                _begin(run, job, budget)
                output = _evolve(run, placement, job, budget)
            output.finish(time.monotonic() - started)
        elif not (folder.path / MODEL_FILE).exists():
            warn(f"Its {MODEL_FILE} is missing. `pba train` with its schedule makes a new model.")
        summary = SearchSummary.read(folder.summary)
        for verdict, line in findings(summary.effects, summary.effects_on).items():
            say_under(f"{verdict}:", line, indent=9)
        schedule = Schedule.load(folder.path)
        if summary.screen:  # the other presets have too many stages to print
            for epochs, policy in describe_stages(schedule):
                say_under(f"{epochs.capitalize()}:", policy, indent=17)
        say(summary.message)
        say(f"Schedule: {folder.shown / 'schedule.json'}\nReport:   {folder.shown / 'report.html'}")
        for purpose, command in summary.next.items():
            say(f"{purpose}\n  {command}")
        return SearchResult(
            folder.shown, schedule, summary.val_error, summary.winner, summary.home_error
        )


def _plan(run: Run[SearchConfig], placement: Placement, started: float) -> tuple[Job, Budget]:
    config = run.planned()
    job = placement.job(run)
    preset = preset_named(str(config.preset))

    if job.operations and not preset.SCREENS:
        raise PBAError(
            f"--preset {config.preset} cannot search --operation. Leave one of them out."
        )

    def interval(epochs: int) -> int:
        return config.interval or preset.interval(epochs)

    epochs = job.recipe.epochs
    population = config.population or preset.usual_population(bool(placement.device.gpus))
    budget = Budget(
        epochs=epochs,
        population=population,
        interval=interval(epochs),
        workers=placement.workers(job, population),
        deadline=started + float(config.time_limit or math.inf),
        screen_cost=scout.COST if preset.SCREENS else 0,
    )
    if config.time_limit:
        # This machine's speed says nothing of a cluster's GPUs.
        can_measure = job.device == "cpu" or not placement.shared
        if can_measure and not run.folder.planned:
            budget.cut_in_advance(job, interval, _seconds_per_image(job, budget.workers))
    else:
        work = epochs * run.catalog.counts["train"] * job.footprint.multiplications
        times = work / usual_work(job.device, placement.device.card)
        if times > _UNUSUAL_WORK:
            warn(f"This is {times:.0f} times the usual work. --train-size or --time-limit cuts it.")
    return job.lasting(budget.epochs), budget


def _seconds_per_image(job: Job, workers: Workers) -> float:
    if not workers.gpus:
        return seconds_per_image(job)
    from pba.tuning.worker import in_another_process

    # Here it would leave a context and cached memory on the GPU, in the workers' way.
    return in_another_process(seconds_per_image, replace(job, device=f"cuda:{workers.gpus[0]}"))


def _begin(run: Run[SearchConfig], job: Job, budget: Budget) -> None:
    preset = run.config.preset
    is_recorded = run.folder.planned and (run.folder.path / SEEN_FILE).exists()
    run.begin(job, population=budget.population, interval=budget.interval, preset=preset)
    if not is_recorded:
        record_seen(run.folder.path, job)
    say(
        f"      {preset} search of {budget.population} members, {budget.workers.count} at a time, "
        f"in rounds of up to {counted(budget.interval, 'epoch')}."
    )
    run.offer_fine_tuning(job)


def _evolve(run: Run[SearchConfig], placement: Placement, job: Job, budget: Budget) -> SearchOutput:
    config = run.config
    journal = Journal(run.folder.work)
    rounds = journal.rounds
    if rounds:
        budget.epochs = rounds[-1].epochs
        say(f"Resuming after epoch {rounds[-1].stop}.")

    def on_screening(share: float) -> None:
        update(budget.share_done(share, 0), "screening")

    def on_result(epochs: float) -> None:
        note = ""
        if rounds:
            note = f"best validation error {job.task.shown(output.best()[1].error)}"
        update(budget.share_done(1, epochs), note)

    preset = preset_named(str(config.preset))
    if preset is KnobSearch and "val" in job.catalog.away:
        preset = SiteSearch
    # Ray comes first, so that its workers load their libraries during the screen.
    with placement.started(job, budget.workers) as pool, progress("Searching", 1) as update:
        from pba.tuning.experiment import evolve  # Ray takes seconds to import

        pbt = preset(
            population=budget.population,
            seed=config.seed,
            metric=config.metric,
            forbidden=tuple(config.forbid),
            zooms=job.has_large_images(),
            usual=job.task.DEFAULTS.starters,
            screening=screened(run, job, pool, on_screening) if preset.SCREENS else None,
        )
        output = SearchOutput(run, job, pbt, budget, journal)
        evolve(Population(pbt, budget, journal, on_result, output.update), pool)
    if not rounds:
        raise RunError("--time-limit ran out before the first round ended. Raise it.")
    return output
