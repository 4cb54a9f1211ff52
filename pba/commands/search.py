"""pba search"""

import math
import time
from dataclasses import replace

from pba.config.settings import SearchConfig
from pba.console import counted, progress, say, warn
from pba.errors import RunError
from pba.evolution.budget import Budget, seconds_per_image
from pba.evolution.effects import findings
from pba.evolution.journal import Journal
from pba.evolution.population import Population
from pba.evolution.presets import DEFAULT_PRESET, PRESETS
from pba.policy.schedule import Schedule
from pba.runs.finalists import train_finalists
from pba.runs.placement import Placement, placed
from pba.runs.results import SearchResult, SearchSummary
from pba.runs.run import Run, open_run
from pba.runs.search_output import SearchOutput
from pba.runs.seen import SEEN_FILE, record_seen
from pba.training.job import Job
from pba.training.predictor import MODEL_FILE
from pba.training.recipe import usual_work
from pba.training.resources import Workers


def search(config: SearchConfig) -> SearchResult:
    """Evolve an augmentation schedule. The same call again resumes, or returns the result."""
    return search_since(time.monotonic(), config)


def search_since(started: float, config: SearchConfig) -> SearchResult:
    """`started` is when the time limit began to run."""
    with open_run("search", config, SearchConfig, needs=("val",)) as run:
        folder = run.folder
        if not folder.is_finished:
            preset = run.planned().preset or DEFAULT_PRESET
            run = replace(run, config=replace(run.config, preset=preset))
            with placed(run) as placement:
                output = _evolve(run, placement, *_plan(run, placement, started))
            output.finish(time.monotonic() - started)
        elif not (folder.path / MODEL_FILE).exists():
            warn(f"Its {MODEL_FILE} is missing. `pba train` with its schedule makes a new model.")
        summary = SearchSummary.read(folder.summary)
        for verdict, line in findings(summary.effects, summary.effects_on).items():
            say(f"{verdict + ':':9}{line}")
        say(summary.message)
        say(f"Schedule: {folder.shown / 'schedule.json'}\nReport:   {folder.shown / 'report.html'}")
        for purpose, command in summary.next.items():
            say(f"{purpose}\n  {command}")
        schedule = Schedule.load(folder.path)
        return SearchResult(folder.shown, schedule, summary.val_error, summary.winner)


def _plan(run: Run[SearchConfig], placement: Placement, started: float) -> tuple[Job, Budget]:
    config = run.planned()
    job = placement.job(run)

    preset = PRESETS[str(config.preset)]

    def interval(epochs: int) -> int:
        return config.interval or preset.interval(epochs)

    epochs, workers = job.recipe.epochs, placement.workers(job, config.population)
    deadline = started + float(config.time_limit or math.inf)
    budget = Budget(
        epochs, config.population, interval(epochs), workers, deadline, preset.finalist_count
    )
    work = epochs * run.catalog.counts["train"] * job.footprint.multiplications
    # This machine's speed says nothing of a cluster's GPUs.
    can_measure = job.device == "cpu" or not placement.shared
    if config.time_limit and can_measure and not run.folder.planned:
        budget.cut_in_advance(job, interval, _seconds_per_image(job, workers))
    elif (
        not config.time_limit
        and (times := work / usual_work(job.device, placement.device.card)) > 3
    ):
        warn(f"This is {times:.0f} times the usual work. --train-size or --time-limit cuts it.")
    return job.lasting(budget.epochs), budget


def _seconds_per_image(job: Job, workers: Workers) -> float:
    if not workers.gpus:
        return seconds_per_image(job)
    from pba.tuning.worker import in_another_process

    # Here it would leave a context and cached memory on the GPU, in the workers' way.
    return in_another_process(seconds_per_image, replace(job, device=f"cuda:{workers.gpus[0]}"))


def _evolve(run: Run[SearchConfig], placement: Placement, job: Job, budget: Budget) -> SearchOutput:
    config, journal = run.config, Journal(run.folder.work)
    run.begin(job, population=budget.population, interval=budget.interval, preset=config.preset)
    if not (journal.rounds and (run.folder.path / SEEN_FILE).exists()):
        record_seen(run.folder.path, job)
    pbt = PRESETS[str(config.preset)](
        budget.population,
        config.seed,
        config.metric,
        tuple(config.forbid),
        job.has_large_images(),
        job.task.NAME,
    )
    rounds, output = journal.rounds, SearchOutput(run, job, pbt, budget, journal)
    done, budget.epochs = (rounds[-1].stop, rounds[-1].epochs) if rounds else (0, budget.epochs)
    finalists = pbt.finalist_count(budget.population)
    say(
        f"      {config.preset} search of {budget.population} members, {budget.workers.count} at a "
        f"time, in rounds of {counted(budget.interval, 'epoch')}"
        f"{'; then finalists' * bool(finalists)}."
    )
    run.offer_fine_tuning(job)
    if done:
        say(f"Resuming after epoch {done}.")

    def show_progress(epochs_done: float) -> None:
        best = f"best validation error {job.task.shown(output.best()[1].error)}" if rounds else ""
        update(epochs_done, best, budget.epochs)

    from pba.tuning.experiment import evolve  # Ray takes seconds to import

    with placement.started(job, budget.workers) as pool:
        with progress("Searching", budget.epochs, done) as update:
            evolve(Population(pbt, budget, journal, show_progress, output.update), pool)
        if not rounds:
            raise RunError("--time-limit ran out before the first round ended. Raise it.")
        if finalists:
            output.finalists = train_finalists(pbt, rounds, job, budget, run.folder, pool)
    return output
