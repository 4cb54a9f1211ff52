"""The screen as part of a run: what `pba screen` and the default search share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pba.cli.terminal import say, say_under
from pba.evolution.screen import Screen
from pba.evolution.screening import Screening
from pba.report.screen_words import class_lines, headline, verdict_lines
from pba.runs.run import Run
from pba.tasks.full import FullTask
from pba.training.job import Job
from pba.training.trainer import Trainer, torch_settings

if TYPE_CHECKING:
    from pba.tuning.worker import Pool

_CLASSES_NAMED = 12


def screen_of(run: Run[Any]) -> Screen:
    config = run.config
    return Screen(config.seed, config.metric, tuple(config.forbid), run.folder.work)


def screened(
    run: Run[Any], job: Job, pool: "Pool", on_progress: Callable[[float], None]
) -> Screening:
    """A search's screen. It is kept, so that a resumed search has the same starters."""
    from pba.tuning.worker import on_a_worker

    record = run.folder.work / "screen.json"
    if record.exists():
        screening = Screening.read(record)
    elif pool.shared or pool.workers.gpus:
        # A cluster's driver may be a small machine, and a GPU's memory is for the workers.
        screening = on_a_worker(screen_of(run).run, pool)
    else:
        with torch_settings(job):
            screening = screen_of(run).run(Trainer(job), on_progress)
    screening.write(record)
    tell_screening(screening, job.task)
    return screening


def tell_screening(screening: Screening, task: FullTask) -> None:
    say(headline(screening, task.shown))
    if screening.findings:
        say("Here is its error under each change to the images:")
    for heading, line in verdict_lines(screening, task.shown).items():
        say_under(f"{heading}:", line, indent=19)
    for line in class_lines(screening, _CLASSES_NAMED):
        say(line)
