"""pba search"""

import math
import time

from pba.commands import retell, setup
from pba.commands.placement import Placement, placed
from pba.commands.results import SearchResult
from pba.commands.run_folder import RunFolder, open_run
from pba.commands.search_output import SearchOutput
from pba.commands.search_plan import SearchPlan, plan_search
from pba.commands.time_limit import FINISHING_SECONDS
from pba.config.settings import SearchConfig
from pba.console import progress, say
from pba.errors import RunError, with_advice
from pba.policy.evolution import Evolution
from pba.policy.schedule import Schedule
from pba.training.planning import has_large_images
from pba.tuning.journal import Journal
from pba.tuning.population import Population


def search(config: SearchConfig) -> SearchResult:
    """Evolve an augmentation schedule. The same call again resumes, or returns the result."""
    return search_since(time.monotonic(), config)


def search_since(started: float, config: SearchConfig) -> SearchResult:
    """`started` is when the time limit began to run."""
    config = setup.expect(config, SearchConfig)
    deadline = started + float(config.time_limit) - FINISHING_SECONDS if config.time_limit else None
    with with_advice(), open_run("search", config, retell.short_name(config.data)) as run:
        catalog = setup.checked_catalog(config, "val")
        inputs = setup.fingerprints(catalog, "train", "val")
        run.check_inputs(inputs)
        if run.is_finished:
            say(f"The search in {run.shown} has already finished.")
        else:
            with placed(config, run, catalog) as placement:
                plan = plan_search(run, config, catalog, placement, deadline)
                shape = {"population": plan.population, "interval": plan.interval}
                setup.begin(run, config, plan.job, inputs, **shape)
                output = _evolve(run, config, plan, placement, deadline)
            output.finish(time.monotonic() - started)
        summary = run.summary()
        say(summary["message"])
        say(f"Schedule: {run.shown / 'schedule.json'}\nReport:   {run.shown / 'report.html'}")
        for purpose, command in summary["next"].items():
            say(f"{purpose}\n  {command}")
        schedule = Schedule.load(run.path)
        return SearchResult(run.shown, schedule, summary["val_error"], summary["winner"])


def _evolve(
    run: RunFolder,
    config: SearchConfig,
    plan: SearchPlan,
    placement: Placement,
    deadline: float | None,
) -> SearchOutput:
    job, journal = plan.job, Journal(run.work)
    rounds, output = journal.rounds, SearchOutput(run, config, plan, journal)
    done, epochs = (rounds[-1].stop, rounds[-1].epochs) if rounds else (0, job.recipe.epochs)
    say(f"Plan: {retell.describe_plan(job)}.")
    say(
        f"      {config.preset} search of {plan.population} members, {plan.slots.number} at a "
        f"time, in {math.ceil(epochs / plan.interval)} rounds."
    )
    if done:
        say(f"Resuming after epoch {done}.")

    def show_progress(epochs_done: float) -> None:
        best = f"best validation error {output.best()[1].error:.1%}" if rounds else ""
        update(epochs_done, best, population.epochs)

    from pba.tuning.experiment import evolve  # Ray takes seconds to import

    with (
        placement.workers(run, job, plan.slots) as job_path,
        progress("Searching", epochs, done) as update,
    ):
        population = Population(
            evolution=Evolution(
                population=plan.population,
                seed=config.seed,
                paper=config.preset == "paper",
                forbidden=tuple(config.forbid),
                zooms=has_large_images(job),
            ),
            journal=journal,
            job_path=job_path,
            epochs=epochs,
            interval=plan.interval,
            metric=config.metric,
            deadline=deadline,
            on_turn=show_progress,
            on_round=output.add_round,
        )
        evolve(population, plan.slots, job.threads, placement.shared)
    if not rounds:
        raise RunError("--time-limit ran out before the first round ended. Raise it.")
    plan.cut(rounds[-1].stop, plan.population)
    return output
