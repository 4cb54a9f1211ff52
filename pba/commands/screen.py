"""pba screen"""

import time
from dataclasses import replace

from pba.cli.terminal import say
from pba.core.log import progress
from pba.core.settings import ScreenConfig
from pba.evolution.knob_space import KnobSpace
from pba.policy.schedule import Schedule
from pba.report.screen_page import write_screen_report
from pba.runs.placement import job_for_this_process
from pba.runs.results import ScreenResult, ScreenSummary
from pba.runs.run import Run, open_run, permitted
from pba.runs.screening import screen_of, tell_screening
from pba.runs.seen import record_seen
from pba.runs.settings import command_line
from pba.training.trainer import Trainer, torch_settings


def screen(config: ScreenConfig) -> ScreenResult:
    """Find which knobs keep the label, and write a first schedule. Resumes like the rest."""
    with open_run("screen", config, ScreenConfig, needs=("val",)) as run:
        folder = run.folder
        if not folder.is_finished:
            _screen(run)
        summary = ScreenSummary.read(folder.summary)
        found = summary.screen
        tell_screening(found, run.catalog.task)
        if not found.can_judge:
            say("So the schedule has no flips, and none of it was checked against your labels.")
        say(f"Schedule: {folder.shown / 'schedule.json'}\nReport:   {folder.shown / 'report.html'}")
        for purpose, command in summary.next.items():
            say(f"{purpose}\n  {command}")
        verdicts = {finding.knob: found.verdict(finding.knob) for finding in found.findings}
        return ScreenResult(folder.shown, Schedule.load(folder.path), found.can_judge, verdicts)


def _screen(run: Run[ScreenConfig]) -> None:
    started = time.monotonic()
    config = run.config
    folder = run.folder
    job = job_for_this_process(run)
    run.begin(job, threads=job.threads)
    with torch_settings(job), progress("Screening", 1) as update:
        found = screen_of(run).run(Trainer(job), update)

    space = KnobSpace(job.task.DEFAULTS.starters, found, job.has_large_images())
    schedule = permitted(space.first_guess(job.recipe.epochs), config)
    schedule = replace(schedule, source=run.source(job))
    schedule.save(folder.path / "schedule.json")
    record_seen(folder.path, job)
    here = str(folder.shown)
    commands = {
        "Train with it:": command_line("train", config, job.recipe, here),
        "Search for a better one:": command_line("search", config, job.recipe),
    }
    write_screen_report(run.page(job, schedule, commands), found)
    seconds = round(time.monotonic() - started, 2)
    ScreenSummary(screen=found, seconds=seconds, next=commands).write(folder.summary)
